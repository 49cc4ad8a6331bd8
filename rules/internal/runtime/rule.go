package runtime

import (
	"sync/atomic"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
)

// Gate stands between a rule's trigger and its actions, to delay or suppress firings.
type Gate interface {
	// Offer gets each occurrence, bound in the rule's Context and not yet tested. It calls the rule's Holds and Fire.
	Offer(*eval.Occurrence)
}

// Rule is the part that all kinds of rule share: from an occurrence to its actions. Its trigger and gate fill in the
// exported fields before the start, and nothing changes them afterwards.
type Rule struct {
	Runtime  *Runtime
	Name     string
	At       config.Place
	Priority int
	Enabled  bool
	// Kind names the trigger, for people and for dead letters: a firing is retried only on a rule of the same kind.
	Kind string
	// Context is where by, lookups, the condition and the actions are evaluated.
	Context *eval.Context
	// When is the condition, and WhenKey its config key.
	When    *expr.Program
	WhenKey string
	// Do and Resolve are never nil, but may be empty.
	Do, Resolve *action.List
	Gate        Gate
	// OnMiss, if set, is called with an occurrence for which the condition is false, while that is still bound.
	OnMiss func(*eval.Occurrence)
	// OnFire, if set, is called with an occurrence for which Do has fired.
	OnFire func(*eval.Occurrence)
	// Expired, if set, reports whether an occurrence that a for gate is waiting on has ended just by the passing of
	// time.
	Expired func(*eval.Occurrence) bool
	// TakesBackfills means that it can be shown existing rows as inserts. Backfills then lists its tables, of which a
	// wildcard may have none.
	TakesBackfills bool
	Backfills      []change.TableName
	// WhyNoBackfills, if set, is why a rule that takes inserts takes none, with the remedy.
	WhyNoBackfills string
	// Recount is set for a window by event time that takes backfills.
	Recount Recount
	// Selector is set for a row or event rule, which has one occurrence for each selected event.
	Selector *eval.Selector
	// Fingerprint is set by the other triggers. It changes when the meaning of their occurrences' By or Fields does,
	// and the gate's state is then dropped.
	Fingerprint string
	// WhyWhole says why the rule lives on the first shard alone. It is empty if the rule is spread by key.
	WhyWhole string
	// SpreadBy names that key, for people. KeySpellings has the expressions that a trigger knows to give it.
	SpreadBy     string
	KeySpellings []string
	Division     Division
	// Inspectors say what the rule is waiting for.
	Inspectors []Inspector
	// OnBackfill, if set, takes backfilled rows in place of the rule's listeners, which other rules may share.
	OnBackfill func(*eval.Occurrence)
	// OnClose, if set, follows the firings of each close of a rule whose Kind is "window", even if there are none.
	// A run of empty windows counts as one close.
	OnClose func()

	rank     int // its place by priority, then file order
	paused   atomic.Bool
	spaces   []*keyspace.Space
	envelope *action.Envelope
	counts   counts
	// sharesFiring is set while it evaluates an occurrence that every shard does.
	sharesFiring bool
}

// NewRule adds a rule whose expressions are compiled against those names.
func (rt *Runtime) NewRule(name string, at config.Place, priority int, enabled bool, names *eval.Names) *Rule {
	r := &Rule{
		Runtime: rt, Name: name, At: at, Priority: priority, Enabled: enabled, Context: rt.NewContext(names), WhenKey: "when",
		Do: &action.List{}, Resolve: &action.List{}, envelope: action.NewEnvelope(rt.source, name),
	}
	rt.Rules = append(rt.Rules, r)
	return r
}

// HasWindow reports whether its trigger is a window of any kind.
func (r *Rule) HasWindow() bool {
	return r.Kind == "window" || r.Kind == "trailing" || r.Kind == "standing"
}

// Paused reports whether the rule is paused or disabled. Its timers still run out, but it fires nothing.
func (r *Rule) Paused() bool { return !r.Enabled || r.paused.Load() }

// SetPaused takes effect with the next cycle.
func (r *Rule) SetPaused(paused bool) { r.paused.Store(paused) }

// Space claims state for the rule. Call it before the start.
func (r *Rule) Space(claim keyspace.Claim) *keyspace.Space {
	space := r.Runtime.Claim(r.Name, claim)
	r.spaces = append(r.spaces, space)
	return space
}

// NotePlacement ties the rule's state to a text that changes whenever a key's shard does; see keyspace.Space.Placement.
func (r *Rule) NotePlacement(placement string) {
	for _, space := range r.spaces {
		if !space.IsShared() {
			space.Placement = placement
		}
	}
}

// Gauges sums the gauges of the rule's spaces by name. Any goroutine may call it.
func (r *Rule) Gauges() map[string]int64 {
	sums := map[string]int64{}
	for _, space := range r.spaces {
		space.AddGauges(sums)
	}
	return sums
}

// Offer takes an occurrence from the rule's trigger.
func (r *Rule) Offer(o *eval.Occurrence) {
	if r.Paused() {
		return
	}
	r.Context.Bind(o)
	switch {
	case r.Gate != nil:
		r.Gate.Offer(o)
	case r.IsDivided() && r.Division != ByState:
		r.offerDivided(o)
	default:
		r.fireIfHolds()
	}
}

func (r *Rule) fireIfHolds() {
	if holds, ok := r.Holds(); holds && ok {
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
		r.failAt(r.Context.Occurrence, atCondition, err)
	} else if !holds && r.OnMiss != nil {
		r.OnMiss(r.Context.Occurrence)
	}
	return holds, err == nil
}

// IDOf identifies an occurrence of the current cycle. A delayed firing stores it, to use as its Identity.
func (r *Rule) IDOf(o *eval.Occurrence) eval.ID {
	return r.Runtime.renderer.IDOf(r.envelope, &r.Runtime.Cycle, o)
}

// Prefilter is a ListenOptions.Prefilter for a rule that ignores an event unless the condition holds.
func (r *Rule) Prefilter() (*eval.Names, *expr.Program) {
	if r.OnMiss != nil {
		return nil, nil
	}
	return r.Context.Names, r.When
}
