package txnassembler

import (
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/spill"
	"ecad/replication"
)

// Message is a transactional message from the log.
type Message struct {
	Name    string
	Payload []byte
}

// Transaction is a committed transaction without what it rolled back. It is valid until the next Add, Reset or
// Close of its Assembler, but the bytes of its rows and payloads are never overwritten.
type Transaction struct {
	Commit   change.Commit
	End      change.Position // a stream opened here continues with the next transaction
	Messages []Message       // in order
	Clock    time.Time       // what timers go by: Commit.Time, or the event's Logged if that is later
	// Altered names, once each, the tables whose rows or columns the transaction may have changed without logging
	// that. A transaction may hold nothing else.
	Altered []change.TableName
	// AlteredColumns has an entry for each Altered table in which only some columns changed. It lists their old and new
	// names, whose upper and lower case may differ from the catalog's.
	AlteredColumns map[change.TableName][]string
	// DroppedConstraints are as in replication.Alteration. They are of one table, since each ALTER commits by itself.
	DroppedConstraints []string
	// Missed has those of Altered for which the source sent a Missed event.
	Missed []change.TableName

	writes       *spill.Log
	spare        *spill.Log // empty, except during Rewrite
	prepared     bool
	preparedName string
}

func (t *Transaction) noteAltered(table change.TableName, alteration *replication.Alteration) {
	if alteration != nil {
		t.DroppedConstraints = append(t.DroppedConstraints, alteration.DroppedConstraints...)
	}
	columns, onlyColumns := t.AlteredColumns[table]
	if !slices.Contains(t.Altered, table) {
		t.Altered, onlyColumns = append(t.Altered, table), true
	}
	if !onlyColumns || alteration == nil || !alteration.OnlyColumns {
		delete(t.AlteredColumns, table)
		return
	}
	for _, column := range alteration.Columns {
		columns = append(columns, column.From, column.To)
	}
	if t.AlteredColumns == nil {
		t.AlteredColumns = map[change.TableName][]string{}
	}
	t.AlteredColumns[table] = slices.DeleteFunc(slices.Compact(columns), func(name string) bool { return name == "" })
}

// Len returns the number of writes.
func (t *Transaction) Len() int { return t.writes.Len() }

// Each visits the writes in order until visit returns an error, which Each returns. It can be run any number of
// times. visit must not alter the Change, nor keep the pointer.
func (t *Transaction) Each(visit func(*change.Change) error) error { return t.writes.Each(0, visit) }

// Rewrite replaces each write, in order, with what edit leaves in its argument.
func (t *Transaction) Rewrite(edit func(*change.Change) error) error {
	var edited change.Change
	err := t.Each(func(write *change.Change) error {
		edited = *write
		if err := edit(&edited); err != nil {
			return err
		}
		return t.spare.Append(&edited)
	})
	t.writes, t.spare = t.spare, t.writes
	t.spare.Cut(0)
	return err
}

// At returns the write at an index below Len. In a transaction that has spilled it is much slower than Each.
func (t *Transaction) At(index int) (change.Change, error) { return t.writes.At(index) }
