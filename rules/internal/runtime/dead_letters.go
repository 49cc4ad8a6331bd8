package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ecad/internal/codec"
	"ecad/internal/deadletter"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
)

// atCondition is stored in a dead letter in place of a list's role, where the firing failed before its actions.
const atCondition action.Role = 0

// Fail makes a dead letter of an event that the rule's trigger or gate could not take. It cannot be retried, since
// its place among the other events has passed. The occurrence may be nil.
func (r *Rule) Fail(o *eval.Occurrence, cause error) {
	if o != nil {
		o.ShowsSchema = r.Context.ShowsSchema // it need not be bound
	}
	r.deadLetter(o, nil, cause)
}

// failAt makes a dead letter that can be retried. A gated rule's failed condition is the exception: the gate has moved
// on without the outcome.
func (r *Rule) failAt(o *eval.Occurrence, stage action.Role, cause error) {
	if stage == atCondition && r.Gate != nil {
		r.Fail(o, cause)
		return
	}
	cycle := &r.Runtime.Cycle
	retry := codec.AppendBytes(codec.AppendCommit(codec.AppendString([]byte{byte(stage)}, r.Kind), cycle.Commit), cycle.Token)
	r.deadLetter(o, r.Runtime.appendMeta(r.Runtime.AppendOccurrence(retry, o)), cause)
}

func (r *Rule) deadLetter(o *eval.Occurrence, retry []byte, cause error) {
	if r.Paused() || !r.accountsForFiring() {
		return
	}
	commit, message := &r.Runtime.Cycle.Commit, r.Runtime.Secrets.Conceal(cause.Error())
	r.counts.failed.Add(1)
	r.counts.failure.Store(&failure{message, commit.Time})
	letter := &deadletter.Letter{
		Time: commit.Time, Rule: r.Name, Cause: message, Position: commit.Position, TxID: commit.ID,
		FirstID: r.retriedAge(), Retry: retry,
	}
	if o != nil {
		letter.Change, letter.Key = o.DataJSON(), deadletter.ShownKey(keyOf(o))
	}
	r.Runtime.Outbox.Bury(letter)
	if rt := r.Runtime; rt.Observer != nil {
		rt.Observer(&Sent{Moment: rt.Cycle.Serial, Time: commit.Time, ByTimer: rt.Cycle.Cause == eval.ByTimer, Rule: r.Name, Key: []byte(letter.Key), Failure: message})
	}
}

// keyOf evaluates no expression, since that may be what has failed.
func keyOf(o *eval.Occurrence) []byte {
	switch {
	case o.HasBy && !o.By.IsNull():
		return action.AppendKeyText(nil, o.By, o.ByIsGroup)
	case o.Change != nil && eval.HasKey(o.Change.Row()):
		return action.AppendRowKey(nil, o.Change.Row())
	}
	return nil
}

// retriedFiring is what a cycle of the cause ByRetry evaluates.
type retriedFiring struct {
	rule    *Rule
	firstID uint64
}

// retriedAge returns the ID of the first dead letter of the firing that is being retried, if the rule's actions are as
// old as that; otherwise 0. Those of a rule with state that gets the firing's events, such as a total, are new.
func (r *Rule) retriedAge() uint64 {
	rt := r.Runtime
	if rt.Cycle.Cause == eval.ByRetry && (r == rt.retried.rule || r.Kind == "event") {
		return rt.retried.firstID
	}
	return 0
}

// Retry evaluates a failed firing again, with the rule as it is now. Its actions get the ids that they would have
// had. If it fails again, that is a new dead letter; an error means that nothing was done.
func (r *Rule) Retry(letter *deadletter.Letter) error {
	if letter.Retry == nil {
		return errors.New("its place in the stream has passed, so it can only be dropped")
	}
	rt, record := r.Runtime, codec.NewReader(letter.Retry)
	stage, kind, commit, token := action.Role(record.Byte()), record.String(), record.Commit(), record.Bytes()
	o, meta := rt.ReadOccurrence(record), rt.readMeta(record)
	list := r.Do
	if stage >= action.Resolve {
		list = r.Resolve
	}
	switch {
	case record.Err() != nil:
		return record.Err()
	case r.Paused():
		return fmt.Errorf("the rule %s is paused or disabled", r.Name)
	case kind != r.Kind || stage > list.Role:
		return fmt.Errorf("the rule %s has become another kind of rule, so this can only be dropped", r.Name)
	case r.IsElsewhere() && slices.ContainsFunc(list.Actions, func(a action.Action) bool { return a.Emit != "" }):
		return fmt.Errorf("the rule %s now emits events, whose rules are on another shard, so this can only be dropped", r.Name)
	}
	rt.retried = retriedFiring{r, cmp.Or(letter.FirstID, letter.ID)}
	rt.begin(eval.ByRetry, commit, token)
	rt.Cycle.Meta = meta
	r.Context.Bind(o)
	// A gate has tested the condition already. Without one, test it again: it may have been edited.
	holds, ok := true, true
	if r.Gate == nil {
		holds, ok = r.Holds()
	}
	if holds && ok {
		r.Fire(list)
	}
	rt.end()
	return nil
}
