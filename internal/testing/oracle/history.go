// Package oracle writes random transactions to a database, notes from the tables' contents what each one did, and
// checks afterwards that a consumer received exactly that.
package oracle

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// The watched tables. They have the same columns, but only the first has a key.
const (
	keyedTable   = "accounts"
	keylessTable = "marks"
)

// Schema suits all three databases. The table "turns" is not watched: it tells a writer whether a commit that got no
// answer took effect.
const Schema = `create table accounts (id int primary key, n bigint, note text);
create table marks (id int, n bigint, note text);
create table turns (writer int primary key, serial int not null)`

// Rules returns the rules whose actions Check expects, with one action for each sink.
func Rules(sinks ...string) string {
	actions := ""
	for _, sink := range sinks {
		actions += "      - {sink: " + sink + "}\n"
	}
	rules := "rules:\n"
	for _, table := range []string{keyedTable, keylessTable} {
		rules += fmt.Sprintf("  - name: %s\n    on: {table: %[1]s}\n    do:\n%s", table, actions)
	}
	return rules
}

// Transaction is one that committed, and changed something.
type Transaction struct {
	Writer, Serial int
	Changes        []string // sorted
	// A counter that all writers share, read before the commit was sent and after it was known to have succeeded.
	Sent, Known int64
}

// History is the transactions of all writers, each writer's in order.
type History []Transaction

// Changes counts the actions that a sink must receive.
func (h History) Changes() (count int) {
	for _, txn := range h {
		count += len(txn.Changes)
	}
	return count
}

type row struct {
	ID   int     `json:"id"`
	N    *int64  `json:"n"`
	Note *string `json:"note"`
}

// Each writer has its own range of ids, so that the rows that it reads are changed by no other.
const idsPerWriter = 100

func (r *row) cells() (n, note string) {
	n, note = "null", "null"
	if r.N != nil {
		n = strconv.FormatInt(*r.N, 10)
	}
	if r.Note != nil && len(*r.Note) > 40 {
		note = fmt.Sprintf("%d bytes, %.12x", len(*r.Note), sha256.Sum256([]byte(*r.Note)))
	} else if r.Note != nil {
		note = strconv.Quote(*r.Note)
	}
	return n, note
}

func (r *row) String() string {
	if r == nil {
		return "none"
	}
	n, note := r.cells()
	return fmt.Sprintf("(%d, %s, %s)", r.ID, n, note)
}

func describe(table, op string, old, next *row, changed []string) string {
	return fmt.Sprintf("%s %s %v -> %v %v", table, op, old, next, changed)
}

// contents is a writer's part of the two tables.
type contents struct{ keyed, keyless []row }

// difference is the net effect, worked out from nothing but the rows before and after.
func difference(before, after contents) (changes []string) {
	gone := map[int]*row{}
	for _, old := range before.keyed {
		gone[old.ID] = &old
	}
	for _, next := range after.keyed {
		if old := gone[next.ID]; old == nil {
			changes = append(changes, describe(keyedTable, "insert", nil, &next, nil))
		} else if changed := changedColumns(old, &next); changed != nil {
			changes = append(changes, describe(keyedTable, "update", old, &next, changed))
		}
		delete(gone, next.ID)
	}
	for old := range maps.Values(gone) {
		changes = append(changes, describe(keyedTable, "delete", old, nil, nil))
	}
	left := slices.Clone(before.keyless)
	for _, next := range after.keyless {
		if at := slices.IndexFunc(left, func(old row) bool { return old.String() == next.String() }); at >= 0 {
			left = slices.Delete(left, at, at+1)
		} else {
			changes = append(changes, describe(keylessTable, "insert", nil, &next, nil))
		}
	}
	for _, old := range left {
		changes = append(changes, describe(keylessTable, "delete", &old, nil, nil))
	}
	slices.Sort(changes)
	return changes
}

func changedColumns(old, next *row) (names []string) {
	oldN, oldNote := old.cells()
	nextN, nextNote := next.cells()
	if oldN != nextN {
		names = append(names, "n")
	}
	if oldNote != nextNote {
		names = append(names, "note")
	}
	return names
}
