package core

import (
	"fmt"
	"sync/atomic"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// Gate stands between a rule's trigger and its actions, to delay or suppress firings.
type Gate interface {
	// Offer gets each occurrence, bound in the rule's Context and not yet tested. It calls the rule's Holds and Fire.
	Offer(*Occurrence)
}

// Rule is the part that all rules share: from an occurrence to its actions.
type Rule struct {
	Runtime  *Runtime
	Name     string
	At       config.Place
	Priority int
	Enabled  bool
	// Kind names the trigger, for people and for dead letters: a firing is retried only on a rule of the same kind.
	Kind string
	// Context is where by, lookups, the condition and the actions are compiled.
	Context *Context
	// When is the condition, and WhenKey its config key.
	When    *expr.Program
	WhenKey string
	Do      *Actions
	Gate    Gate
	// Missed, if set, is told of an occurrence for which the condition is false, while that is still bound.
	Missed func(*Occurrence)
	// OnFire, if set, is told of an occurrence for which do has fired.
	OnFire func(*Occurrence)
	// Expired, if set, reports whether an occurrence that for has kept no longer stands, though no other has come.
	Expired func(*Occurrence) bool
	// Backfills lists the tables whose rows can be backfilled into the rule.
	Backfills []change.TableName
	// Selector is set where the rule's occurrences are that selector's events, one by one.
	Selector *Selector
	// Subject is any other trigger's fingerprint of what its occurrences' By and Fields mean, for the gate's state.
	Subject string
	// Inspectors say what the rule is waiting for.
	Inspectors []Inspector
	// OnBackfill, if set, takes backfilled rows in place of the rule's listeners, which other rules may share.
	OnBackfill func(*Occurrence)
	// OnClose, if set, follows the firings of each close of a rule whose Kind is "window", even if there are none.
	// A run of empty windows counts as one close.
	OnClose func()

	rank     int
	paused   atomic.Bool
	by       *expr.Program
	bySlot   expr.Slot
	actions  []*Actions
	emits    []config.Located[string]
	spaces   []*Space
	envelope []byte // from after the id to after the type
	counts   counts
}

// NewRule adds a rule, whose trigger then declares its names in the Context.
func (rt *Runtime) NewRule(name string, at config.Place, priority int, enabled bool) *Rule {
	r := &Rule{Runtime: rt, Name: name, At: at, Priority: priority, Enabled: enabled, Context: rt.NewContext(), WhenKey: "when", bySlot: -1}
	r.envelope = change.AppendJSONString([]byte(`","source":`), "ecad/"+rt.Config.Source.Name.Value)
	r.envelope = change.AppendJSONString(append(r.envelope, `,"type":`...), name)
	rt.Rules = append(rt.Rules, r)
	return r
}

// Paused reports whether the rule is paused or disabled. Its timers still run out, but it fires nothing.
func (r *Rule) Paused() bool { return !r.Enabled || r.paused.Load() }

// SetPaused takes effect with the next moment.
func (r *Rule) SetPaused(paused bool) { r.paused.Store(paused) }

// DeclareBy adds the name by, from its expression if the rule has one.
func (r *Rule) DeclareBy(source *config.Expr) {
	c, t := r.Context, expr.Dynamic
	r.by = c.Compile(source)
	if r.by != nil {
		t = r.by.Type()
	}
	r.bySlot = c.Declare("by", t, func() (change.Value, error) {
		switch o := c.Occurrence; {
		case r.by != nil && !o.ByIsFixed:
			if c.Failing != nil {
				return change.Value{}, c.Failing
			}
			value, err := r.by.Eval(c.Frame)
			if err != nil {
				err = fmt.Errorf("by: %w", err)
			}
			return value, err
		case o.HasBy:
			return o.By, nil
		case o.Change != nil:
			return o.Change.Row().KeyValue(), nil
		}
		return change.Value{}, nil
	})
}

// ByProgram returns the rule's own by, or nil.
func (r *Rule) ByProgram() *expr.Program { return r.by }

// ByColumn tells what by is for a row event: the row's key, or else perhaps just one of its columns.
func (r *Rule) ByColumn() (column string, isKey bool) {
	if r.by == nil {
		return "", true
	}
	use, isField := r.by.Field()
	_, isImage := r.Context.images[use.Slot]
	isKey = r.Context.keys[use.Slot]
	if isField && len(use.Path) == 1 && (isImage || isKey) {
		return use.Path[0], false
	}
	return "", isField && isKey && len(use.Path) == 0
}

// By returns the key under which the bound occurrence is correlated. It is null where all share one.
func (r *Rule) By() (change.Value, error) { return r.Context.Frame.Get(r.bySlot) }

// Offer takes an occurrence from the rule's trigger.
func (r *Rule) Offer(o *Occurrence) {
	if r.Paused() {
		return
	}
	r.Context.Bind(o)
	if r.Gate != nil {
		r.Gate.Offer(o)
	} else if holds, ok := r.Holds(); holds && ok {
		r.Fire(r.Do)
	}
}

// Holds tests the condition on the bound occurrence. If that fails, it makes a dead letter and ok is false.
func (r *Rule) Holds() (holds, ok bool) {
	if r.Context.Occurrence.Lapsed {
		return false, true
	}
	holds, err := r.Context.Holds(r.WhenKey, r.When)
	if err != nil {
		r.fail(r.Context.Occurrence, retryWhen, err)
	} else if !holds && r.Missed != nil {
		r.Missed(r.Context.Occurrence)
	}
	return holds, err == nil
}

// Mark identifies an occurrence of the present moment. Stored with a timer, it becomes that firing's Identity.
func (r *Rule) Mark(o *Occurrence) Mark {
	f := &r.Runtime.firing
	f.identity = r.appendIdentity(f.identity[:0], o)
	return markOf(f.identity)
}

func (r *Rule) appendIdentity(dst []byte, o *Occurrence) []byte {
	dst = append(append(append(dst, r.Runtime.prepare().identity...), r.Name...), 0)
	return o.appendIdentity(dst)
}

// Guard suits Listening.Guard, for a rule that does nothing with its selector's events unless the condition holds.
func (r *Rule) Guard() (*Context, *expr.Program) {
	if r.Missed != nil {
		return nil, nil
	}
	return r.Context, r.When
}
