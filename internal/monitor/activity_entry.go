package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/extras"
	"ecad/netdelta"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

// What an entry holds at most, so that neither its size nor its cost depends on the transaction's.
const (
	activityItems       = 10   // changes, actions, and failures
	activityWrites      = 1000 // looked at for net changes
	activityValueBytes  = 200
	activityRowBytes    = 2000
	activityActionBytes = 2000
)

// ActivityEntry is a transaction, or the firings of a timer or of a request: an HTTP event, a backfill or a retry.
type ActivityEntry struct {
	ID       uint64    `json:"id,string"`
	Kind     string    `json:"kind"`
	Time     time.Time `json:"time"`
	Position string    `json:"position,omitempty"`
	TxID     string    `json:"txid,omitempty"`
	// Skipped counts the transactions since the last recorded one.
	Skipped uint64           `json:"skipped"`
	Writes  int              `json:"writes"`
	Changes []ActivityChange `json:"changes"`
	// MoreChanges means that Changes is only the beginning of the net effect.
	MoreChanges bool             `json:"more_changes"`
	Actions     []ActivityAction `json:"actions"`
	MoreActions int              `json:"more_actions"`
	// Failures are the firings that became dead letters.
	Failures     []ActivityFailure `json:"failures,omitempty"`
	MoreFailures int               `json:"more_failures,omitempty"`
}

// ActivityChange is a net change as a row rule's default data has it, but with long values and wide rows cut short.
type ActivityChange struct {
	Op      string          `json:"op"`
	Schema  string          `json:"schema"`
	Table   string          `json:"table"`
	Key     json.RawMessage `json:"key"`
	Old     json.RawMessage `json:"old"`
	New     json.RawMessage `json:"new"`
	Changed []string        `json:"changed"`
}

// ActivityAction is an action, or with Emit a derived event. Long Data is replaced by a string of its beginning.
type ActivityAction struct {
	Rule string          `json:"rule"`
	Sink string          `json:"sink,omitempty"`
	Emit string          `json:"emit,omitempty"`
	Key  string          `json:"key,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
	// Request is such as "PUT /people/7", for an action that has its own method, path or params.
	Request string `json:"request,omitempty"`
}

// ActivityFailure is a firing that became a dead letter.
type ActivityFailure struct {
	Rule  string `json:"rule"`
	Key   string `json:"key,omitempty"`
	Cause string `json:"cause"`
}

func otherEntry(first *rules.Sent) *ActivityEntry {
	entry := &ActivityEntry{Kind: "request", Time: first.Time.UTC(), Changes: []ActivityChange{}}
	if first.ByTimer {
		entry.Kind = "timer"
	}
	return entry
}

var errEnough = errors.New("the entry is full")

func transactionEntry(txn *txnassembler.Transaction, effect *netdelta.Effect, named func(change.TableName) bool) *ActivityEntry {
	entry := &ActivityEntry{
		Kind: "transaction", Time: txn.Commit.Time, Position: txn.Commit.Position, TxID: txn.Commit.ID, Writes: txn.Len(),
		Changes: []ActivityChange{}, Actions: []ActivityAction{},
	}
	visited := 0
	// The rules meet any other error again, and report it.
	entry.MoreChanges = nil != effect.Each(func(step *netdelta.Step) error {
		visited++
		if visited > activityWrites {
			return errEnough
		}
		if !named(step.Write.Table.TableName) {
			return nil
		}
		for i := range step.Net {
			if len(entry.Changes) == activityItems {
				return errEnough
			}
			entry.Changes = append(entry.Changes, abridgedChange(&step.Net[i]))
		}
		return nil
	})
	return entry
}

func (e *ActivityEntry) addFailure(sent *rules.Sent) {
	if len(e.Failures) == activityItems {
		e.MoreFailures++
		return
	}
	e.Failures = append(e.Failures, ActivityFailure{Rule: sent.Rule, Key: string(sent.Key), Cause: abridged([]byte(sent.Failure), activityActionBytes)})
}

func (e *ActivityEntry) addAction(sent *rules.Sent) {
	if len(e.Actions) == activityItems {
		e.MoreActions++
		return
	}
	action := ActivityAction{Rule: sent.Rule, Sink: sent.Sink, Emit: sent.Emit, Key: abridged(sent.Key, activityValueBytes)}
	request := extras.Of(&sinks.Action{Extras: sent.Extras}).Request
	action.Request = abridged([]byte(request.Target().Line()), activityValueBytes)
	switch {
	case request.NoBody:
	case len(sent.Data) <= activityActionBytes:
		action.Data = slices.Clone(sent.Data)
	default:
		action.Data = change.AppendJSONString(nil, abridged(sent.Data, activityActionBytes))
	}
	e.Actions = append(e.Actions, action)
}

func abridged(text []byte, limit int) string {
	if len(text) <= limit {
		return string(text)
	}
	return fmt.Sprintf("%s… (%d bytes)", strings.ToValidUTF8(string(text[:limit]), ""), len(text))
}

func abridgedChange(c *change.Change) ActivityChange {
	shown := ActivityChange{
		Op: c.Op.String(), Schema: c.Table.Schema, Table: c.Table.Name, Old: abridgedRow(c.Old, nil), New: abridgedRow(c.New, nil), Changed: []string{},
	}
	if row := c.Row(); row.Exists() && len(row.Table.Key) > 0 {
		shown.Key = abridgedRow(row, row.Table.Key)
	}
	for _, index := range c.AppendChanged(nil) {
		shown.Changed = append(shown.Changed, c.New.Table.Columns[index].Name)
	}
	return shown
}

// abridgedRow renders only some columns, or all if that is nil. A row that is cut short ends with the member "…".
func abridgedRow(row change.Row, only []int) json.RawMessage {
	if !row.Exists() {
		return nil
	}
	out, rest := []byte{'{'}, row.Data
	for i := range row.Table.Columns {
		var cell []byte
		column := &row.Table.Columns[i]
		cell, rest = change.NextCell(rest)
		if !column.Shown() || only != nil && !slices.Contains(only, i) {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		if len(out) > activityRowBytes {
			return append(out, `"…":"more columns"}`...)
		}
		out = append(change.AppendJSONString(out, column.Name), ':')
		switch {
		case len(cell) <= activityValueBytes:
			out = change.AppendCellJSON(out, column, cell)
		case column.Kind == change.BytesColumn:
			out = fmt.Appendf(out, `"… (%d bytes)"`, len(cell))
		default:
			out = change.AppendJSONString(out, abridged(cell, activityValueBytes))
		}
	}
	return append(out, '}')
}
