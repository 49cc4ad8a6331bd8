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
	feedItems       = 10   // changes, actions, and failures
	feedWrites      = 1000 // looked at for net changes
	feedValueBytes  = 200
	feedRowBytes    = 2000
	feedActionBytes = 2000
)

// FeedEntry is a transaction, or the firings of a timer or of a request: an HTTP event, a backfill or a retry.
type FeedEntry struct {
	ID       uint64    `json:"id,string"`
	Kind     string    `json:"kind"`
	Time     time.Time `json:"time"`
	Position string    `json:"position,omitempty"`
	TxID     string    `json:"txid,omitempty"`
	// Skipped counts the transactions since the last recorded one.
	Skipped uint64       `json:"skipped"`
	Writes  int          `json:"writes"`
	Changes []FeedChange `json:"changes"`
	// MoreChanges means that Changes is only the beginning of the net effect.
	MoreChanges bool         `json:"more_changes"`
	Actions     []FeedAction `json:"actions"`
	MoreActions int          `json:"more_actions"`
	// Failures are the firings that became dead letters.
	Failures     []FeedFailure `json:"failures,omitempty"`
	MoreFailures int           `json:"more_failures,omitempty"`
}

// FeedChange is a net change as a row rule's default data has it, but with long values and wide rows cut short.
type FeedChange struct {
	Op      string          `json:"op"`
	Schema  string          `json:"schema"`
	Table   string          `json:"table"`
	Key     json.RawMessage `json:"key"`
	Old     json.RawMessage `json:"old"`
	New     json.RawMessage `json:"new"`
	Changed []string        `json:"changed"`
}

// FeedAction is an action, or with Emit a derived event. Long Data is replaced by a string of its beginning.
type FeedAction struct {
	Rule string          `json:"rule"`
	Sink string          `json:"sink,omitempty"`
	Emit string          `json:"emit,omitempty"`
	Key  string          `json:"key,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
	// Request is such as "PUT /people/7", for an action that has its own method, path or params.
	Request string `json:"request,omitempty"`
}

// FeedFailure is a firing that became a dead letter.
type FeedFailure struct {
	Rule  string `json:"rule"`
	Key   string `json:"key,omitempty"`
	Cause string `json:"cause"`
}

func otherEntry(first *rules.Sent) *FeedEntry {
	entry := &FeedEntry{Kind: "request", Time: first.Time.UTC(), Changes: []FeedChange{}}
	if first.ByTimer {
		entry.Kind = "timer"
	}
	return entry
}

var errEnough = errors.New("the entry is full")

func transactionEntry(txn *txnassembler.Transaction, effect *netdelta.Effect, named func(change.TableName) bool) *FeedEntry {
	entry := &FeedEntry{
		Kind: "transaction", Time: txn.Commit.Time, Position: txn.Commit.Position, TxID: txn.Commit.ID, Writes: txn.Len(),
		Changes: []FeedChange{}, Actions: []FeedAction{},
	}
	visited := 0
	// The rules meet any other error again, and report it.
	entry.MoreChanges = nil != effect.Each(func(step *netdelta.Step) error {
		visited++
		if visited > feedWrites {
			return errEnough
		}
		if !named(step.Write.Table.TableName) {
			return nil
		}
		for i := range step.Net {
			if len(entry.Changes) == feedItems {
				return errEnough
			}
			entry.Changes = append(entry.Changes, abridgedChange(&step.Net[i]))
		}
		return nil
	})
	return entry
}

func (e *FeedEntry) addFailure(sent *rules.Sent) {
	if len(e.Failures) == feedItems {
		e.MoreFailures++
		return
	}
	e.Failures = append(e.Failures, FeedFailure{Rule: sent.Rule, Key: string(sent.Key), Cause: abridged([]byte(sent.Failure), feedActionBytes)})
}

func (e *FeedEntry) addAction(sent *rules.Sent) {
	if len(e.Actions) == feedItems {
		e.MoreActions++
		return
	}
	action := FeedAction{Rule: sent.Rule, Sink: sent.Sink, Emit: sent.Emit, Key: abridged(sent.Key, feedValueBytes)}
	request := extras.Of(&sinks.Action{Extras: sent.Extras}).Request
	action.Request = abridged([]byte(request.Target().Line()), feedValueBytes)
	switch {
	case request.NoBody:
	case len(sent.Data) <= feedActionBytes:
		action.Data = slices.Clone(sent.Data)
	default:
		action.Data = change.AppendJSONString(nil, abridged(sent.Data, feedActionBytes))
	}
	e.Actions = append(e.Actions, action)
}

func abridged(text []byte, limit int) string {
	if len(text) <= limit {
		return string(text)
	}
	return fmt.Sprintf("%s… (%d bytes)", strings.ToValidUTF8(string(text[:limit]), ""), len(text))
}

func abridgedChange(c *change.Change) FeedChange {
	shown := FeedChange{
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
		if len(out) > feedRowBytes {
			return append(out, `"…":"more columns"}`...)
		}
		out = append(change.AppendJSONString(out, column.Name), ':')
		switch {
		case len(cell) <= feedValueBytes:
			out = change.AppendCellJSON(out, column, cell)
		case column.Kind == change.BytesColumn:
			out = fmt.Appendf(out, `"… (%d bytes)"`, len(cell))
		default:
			out = change.AppendJSONString(out, abridged(cell, feedValueBytes))
		}
	}
	return append(out, '}')
}
