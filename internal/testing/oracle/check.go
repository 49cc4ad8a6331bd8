package oracle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ecad/internal/testing/testdaemon"
)

// What Check can find.
var (
	ErrLost      = errors.New("lost")
	ErrInvented  = errors.New("invented")
	ErrAltered   = errors.New("altered")
	ErrReordered = errors.New("reordered")
)

// Order is what a sink promises about first deliveries.
type Order int

// The orders.
const (
	PerKey Order = iota
	Whole
	// PerShard is PerKey where the sequences of different keys say nothing of their order.
	PerShard
)

// Tally counts what a sink received.
type Tally struct{ Actions, Repeats int }

// received is an action in the terms of a History.
type received struct {
	testdaemon.Action
	change string
	writer int
}

// Check compares all that a sink received, in order of arrival and with its repeats, with what was committed.
func Check(history History, bodies [][]byte, order Order) (Tally, error) {
	actions, err := firstDeliveries(bodies)
	tally := Tally{len(actions), len(bodies) - len(actions)}
	if err != nil {
		return tally, err
	}
	if err := cmp.Or(checkContent(history, actions), checkArrival(actions, order)); err != nil || order == PerShard {
		return tally, err
	}
	slices.SortFunc(actions, func(a, b received) int { return strings.Compare(a.Sequence, b.Sequence) })
	return tally, checkTransactions(history, actions)
}

func firstDeliveries(bodies [][]byte) (actions []received, err error) {
	seen := make(map[string][]byte, len(bodies))
	for _, body := range bodies {
		action, err := read(body)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrAltered, err)
		}
		if first, repeated := seen[action.ID]; !repeated {
			seen[action.ID], actions = body, append(actions, action)
		} else if !bytes.Equal(first, body) {
			return nil, fmt.Errorf("%w: a repeat differs from the first delivery:\n%.600s\n%.600s", ErrAltered, first, body)
		}
	}
	return actions, nil
}

func read(body []byte) (r received, err error) {
	if r.Action, err = testdaemon.ParseAction(body); err != nil {
		return r, err
	}
	var data struct {
		Op, Table string
		Key       map[string]int
		Old, New  *row
		Changed   []string
	}
	if err := json.Unmarshal(r.Data, &data); err != nil {
		return r, fmt.Errorf("%w: %.600s", err, body)
	}
	image := cmp.Or(data.New, data.Old)
	if image == nil || r.Type != data.Table || r.Subject != data.Table ||
		data.Table == keyedTable && (r.PartitionKey != strconv.Itoa(image.ID) || data.Key["id"] != image.ID) {
		return r, fmt.Errorf("the attributes do not fit the data: %.600s", body)
	}
	r.change, r.writer, r.Data = describe(data.Table, data.Op, data.Old, data.New, data.Changed), image.ID/idsPerWriter, nil
	return r, nil
}

func checkContent(history History, actions []received) error {
	expected := map[string]int{}
	for _, txn := range history {
		for _, change := range txn.Changes {
			expected[change]++
		}
	}
	var lost, invented []string
	for _, action := range actions {
		if expected[action.change] == 0 {
			invented = append(invented, fmt.Sprintf("%s at %s", action.change, action.Position))
		} else {
			expected[action.change]--
		}
	}
	for _, txn := range slices.Backward(history) {
		for _, change := range txn.Changes {
			if expected[change] > 0 {
				expected[change]--
				lost = append(lost, fmt.Sprintf("%s of writer %d, transaction %d", change, txn.Writer, txn.Serial))
			}
		}
	}
	switch {
	case lost != nil && invented != nil:
		return fmt.Errorf("%w: %d changes are missing, such as %s; and %d never happened, such as %s", ErrAltered, len(lost), lost[0], len(invented), invented[0])
	case lost != nil:
		return fmt.Errorf("%w: %d changes, such as %s", ErrLost, len(lost), lost[0])
	case invented != nil:
		return fmt.Errorf("%w: %d changes, such as %s", ErrInvented, len(invented), invented[0])
	}
	return nil
}

func checkArrival(actions []received, order Order) error {
	last := map[string]string{}
	for _, action := range actions {
		lane := action.PartitionKey
		if order == Whole {
			lane = ""
		}
		if action.Sequence <= last[lane] {
			return fmt.Errorf("%w: %s with sequence %s came after %s", ErrReordered, action.change, action.Sequence, last[lane])
		}
		last[lane] = action.Sequence
	}
	return nil
}

// checkTransactions checks, in order of sequence, that each transaction's actions are together. No transaction may come
// before one whose commit was acknowledged before its own was sent.
func checkTransactions(history History, actions []received) error {
	waiting := map[int]History{}
	for _, txn := range history {
		waiting[txn.Writer] = append(waiting[txn.Writer], txn)
	}
	var latest Transaction
	for len(actions) > 0 {
		first := actions[0]
		var changes []string
		for ; len(actions) > 0 && actions[0].Position == first.Position; actions = actions[1:] {
			changes = append(changes, actions[0].change)
		}
		slices.Sort(changes)
		txn := waiting[first.writer][0] // there is one, since the content is right
		waiting[first.writer] = waiting[first.writer][1:]
		if !slices.Equal(changes, txn.Changes) {
			return fmt.Errorf("%w: transaction %d of writer %d did %q, but at %s came %q", ErrReordered, txn.Serial, txn.Writer, txn.Changes, first.Position, changes)
		}
		if txn.Known < latest.Sent {
			return fmt.Errorf("%w: transaction %d of writer %d committed before transaction %d of writer %d, but fired after it",
				ErrReordered, txn.Serial, txn.Writer, latest.Serial, latest.Writer)
		}
		if txn.Sent > latest.Sent {
			latest = txn
		}
	}
	return nil
}
