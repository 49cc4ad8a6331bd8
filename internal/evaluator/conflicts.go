package evaluator

import (
	"fmt"
	"slices"
	"strings"

	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/refusal"
	"ecad/internal/shard"
	"ecad/internal/stamp"
	"ecad/internal/state"
)

// Holdings is what one store has that a change of plan could discard.
type Holdings struct {
	Shard  shard.ID        `json:"shard"`
	Losses []RefusedLoss   `json:"losses,omitempty"`
	Queues []QueuedActions `json:"queues,omitempty"`
}

// RefusedLoss is a loss, with the words in which it is refused.
type RefusedLoss struct {
	config.Loss
	Refusal config.Error `json:"refusal"`
}

// QueuedActions describes a queue that has some.
type QueuedActions struct {
	Sink    string `json:"sink"`
	Actions int64  `json:"actions"`
	IsSQL   bool   `json:"is_sql,omitempty"`
	// IsHeld means that the sink is paused, and will deliver none of them.
	IsHeld bool `json:"is_held,omitempty"`
}

// Holdings commits, and describes this store. Without a plan it lists no losses.
func (e *Evaluator) Holdings(next *plan.Plan) (Holdings, error) {
	h := Holdings{Shard: e.view.Shard.ID}
	if e.engine != nil {
		if err := e.CommitAndWait(); err != nil {
			return h, err
		}
	}
	if next != nil {
		refusals := next.Engine.Conflicts(e.writer, "")
		for i, loss := range next.Engine.Losses(e.writer) {
			h.Losses = append(h.Losses, RefusedLoss{loss, refusals[i]})
		}
	}
	for _, queue := range e.options.Store.Queues() {
		first, err := queue.First()
		if err != nil {
			return h, err
		}
		backlog, err := queue.Backlog()
		if err != nil {
			return h, err
		}
		if first != nil {
			h.Queues = append(h.Queues, QueuedActions{queue.Sink(), backlog.Actions, stamp.KindOf(first) == stamp.SQL, backlog.Held})
		}
	}
	return h, nil
}

// HoldingsUnder is Holdings on a shard, for the description of the reader's next plan, or nil.
func (e *Evaluator) HoldingsUnder(description []byte) (_ Holdings, err error) {
	var next *plan.Plan
	if description != nil {
		if next, err = e.compile(description); err != nil {
			return Holdings{}, err
		}
	}
	return e.Holdings(next)
}

// ErrNoAnswer is in the error of AskShards if a shard is away or behind.
var ErrNoAnswer = refusal.New(refusal.ErrBusy, "see ecad status, and try again once every shard runs and has caught up")

// sinksKey has the outlines of the sinks that a reader has last put in force.
var sinksKey = state.Plans.Key("sinks")

// allHoldings is Holdings, but on the reader it adds up the shards', as of the end of the log. It spares them the question
// if the plan could discard nothing, so that most edits need not wait for a shard that is behind or away.
func (e *Evaluator) allHoldings(next *plan.Plan, withLosses bool) (all Holdings, err error) {
	if e.recorder == nil && withLosses {
		return e.Holdings(next)
	} else if e.recorder == nil {
		return e.Holdings(nil)
	}
	if err := e.CommitAndWait(); err != nil || e.view.Position == nil {
		return all, err
	}
	var description []byte
	if withLosses && next.Engine.MayConflict(e.writer) {
		description = next.Describe()
	}
	var before []config.SinkOutline
	keepsSinks := state.Load(e.writer, sinksKey, &before) && !slices.ContainsFunc(before, func(was config.SinkOutline) bool {
		sink, kept := next.Config.Sinks.Get(was.Name)
		return !kept || (sink.SQL != nil) != (was.Kind == "sql")
	})
	if description == nil && keepsSinks {
		return all, nil
	}
	each, err := e.options.AskShards(e.view.Shard.Place.Frame.Chunks, description)
	return addUp(each, next.Config), err
}

func addUp(each []Holdings, settings *config.Config) (all Holdings) {
	for _, h := range each {
		for _, loss := range h.Losses {
			at := slices.IndexFunc(all.Losses, func(known RefusedLoss) bool { return known.Rule == loss.Rule })
			shown, held := loss.Held, fmt.Sprintf("%s on shard %d", loss.Held, h.Shard.Index)
			if at < 0 {
				loss.Refusal.At = settings.PlaceOf(loss.Rule) // the shard has only the rules' text, and not the file
				at, all.Losses = len(all.Losses), append(all.Losses, loss)
			} else {
				shown, held = all.Losses[at].Held, all.Losses[at].Held+"; "+held
			}
			sum := &all.Losses[at]
			sum.Held, sum.Refusal.Message = held, strings.Replace(sum.Refusal.Message, "("+shown+")", "("+held+")", 1)
		}
		for _, queue := range h.Queues {
			if at := slices.IndexFunc(all.Queues, func(known QueuedActions) bool { return known.Sink == queue.Sink }); at >= 0 {
				all.Queues[at].Actions += queue.Actions
			} else {
				all.Queues = append(all.Queues, queue)
			}
		}
	}
	return all
}

// Conflicts describes what a switch would discard: rules' state, or queued actions. Its error is config.Errors,
// unless the store has failed, the plan is out of date, or a shard has not answered.
func (e *Evaluator) Conflicts(s Switch) error {
	if e.outdates(s.Plan) {
		return ErrSuperseded
	}
	held, err := e.allHoldings(s.Plan, !s.ResetChanged)
	if err != nil {
		return err
	}
	var mistakes config.Errors
	for _, loss := range held.Losses {
		if loss.Rule != s.Reset {
			mistakes = append(mistakes, loss.Refusal)
		}
	}
	settings := s.Plan.Config
	for _, queue := range held.Queues {
		switch sink, kept := settings.Sinks.Get(queue.Sink); {
		case !kept:
			mistakes.Add(settings.At, "removing the sink %s would discard its %d queued actions; put it back until they are delivered, or discard them with: ecad reset sink %[1]s", queue.Sink, queue.Actions)
		case queue.IsSQL != (sink.SQL != nil):
			mistakes.Add(settings.At, "the sink %s cannot change to or from sql while it has queued actions; put it back until they are delivered, or discard them with: ecad reset sink %[1]s", queue.Sink)
		}
	}
	return mistakes.Err()
}

// Losses lists what a switch would discard because of ResetChanged. The rest of those rules' state stays.
func (e *Evaluator) Losses(s Switch) (losses []config.Loss) {
	switch {
	case !s.ResetChanged:
	case e.recorder == nil:
		e.flush()
		losses = s.Plan.Engine.Losses(e.writer)
	default:
		held, _ := e.allHoldings(s.Plan, true) // the state of a shard that does not answer goes all the same
		for _, loss := range held.Losses {
			losses = append(losses, loss.Loss)
		}
	}
	return losses
}

func (e *Evaluator) reportLosses(s Switch, losses []config.Loss) {
	for _, loss := range losses {
		e.options.Log.Warn("--reset-changed: discarded the state that this config cannot take over", "rule", loss.Rule, "held", loss.Held)
		if loss.Remedy != "" {
			e.options.Log.Warn(loss.Remedy, "rule", loss.Rule)
		}
	}
	if s.Discarded != nil {
		s.Discarded(losses)
	}
}
