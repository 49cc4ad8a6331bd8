package core

import (
	"encoding/json"
	"errors"
	"fmt"

	"ecad/internal/codec"
	"ecad/internal/deadletter"
)

// Where a retry takes up a failed firing: at the condition, or at the list of actions with this number and 1.
const retryWhen = 0

// Fail makes a dead letter of an event that the rule's trigger or gate could not take. It cannot be retried, since
// its place among the other events has passed. The occurrence may be nil.
func (r *Rule) Fail(o *Occurrence, cause error) {
	var data json.RawMessage
	if o != nil {
		data = o.appendData(nil, new([]int))
	}
	r.bury(data, nil, cause)
}

func (r *Rule) fail(o *Occurrence, stage int, cause error) {
	if stage == retryWhen && r.Gate != nil {
		r.Fail(o, cause)
		return
	}
	m := &r.Runtime.Moment
	retry := codec.AppendBytes(codec.AppendCommit(codec.AppendString([]byte{byte(stage)}, r.Kind), m.Commit), m.token)
	r.bury(o.appendData(nil, new([]int)), r.Runtime.AppendOccurrence(retry, o), cause)
}

func (r *Rule) bury(data json.RawMessage, retry []byte, cause error) {
	if r.Paused() {
		return
	}
	commit := &r.Runtime.Moment.Commit
	r.counts.failed.Add(1)
	r.counts.failure.Store(&failure{cause.Error(), commit.Time})
	r.Runtime.Outbox.Bury(&deadletter.Letter{
		Time: commit.Time, Rule: r.Name, Cause: cause.Error(), Position: commit.Position, TxID: commit.ID,
		Change: data, Retry: retry,
	})
}

// Retry evaluates a failed firing again, with the rule as it is now. Its actions get the ids that they would have
// had. If it fails again, that is a new dead letter; an error means that nothing was done.
func (r *Rule) Retry(letter *deadletter.Letter) error {
	if letter.Retry == nil {
		return errors.New("its place in the stream has passed, so it can only be dropped")
	}
	rt, record := r.Runtime, codec.NewReader(letter.Retry)
	stage, kind, commit, token := int(record.Byte()), record.String(), record.Commit(), record.Bytes()
	o := rt.ReadOccurrence(record)
	switch {
	case record.Err() != nil:
		return record.Err()
	case r.Paused():
		return fmt.Errorf("the rule %s is paused or disabled", r.Name)
	case kind != r.Kind || stage > len(r.actions):
		return fmt.Errorf("the rule %s has become another kind of rule, so this can only be dropped", r.Name)
	}
	rt.begin(commit, token)
	rt.Moment.cause = byRetry
	r.Context.Bind(o)
	// A gate has tested the condition already. Otherwise an edited condition has its say.
	holds, ok := true, true
	if r.Gate == nil {
		holds, ok = r.Holds()
	}
	if holds && ok {
		r.Fire(r.actions[max(stage, 1)-1])
	}
	rt.end()
	return nil
}
