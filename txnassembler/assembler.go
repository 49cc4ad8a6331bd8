// Package txnassembler turns a source's events into committed transactions. It applies savepoints and
// rollbacks, keeps prepared transactions until their outcome, gives tables their configured keys and redacts
// columns. It does no I/O but through the interfaces in Options.
package txnassembler

import (
	"errors"
	"fmt"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/redaction"
	"ecad/internal/spill"
	"ecad/replication"
)

// Scratch creates temporary files: its one method is Create() (ScratchFile, error).
type Scratch = spill.Scratch

// ScratchFile is an io.Writer that appends, an io.ReaderAt, and an io.Closer that removes the file.
type ScratchFile = spill.File

// Options configure an Assembler.
type Options struct {
	Tables      map[change.TableName]TableSettings
	Prepared    PreparedStore // with nil, prepared transactions are kept in memory
	Scratch     Scratch       // with nil, nothing spills
	MemoryLimit int           // bytes held before spilling; 0 for 16 MiB
	// Redactions, if set, is used in place of a Tracker of the Assembler's own, and the caller must call its Bind and
	// Keep. The Assembler's own forgets what it has learnt at each SetTables.
	Redactions *redaction.Tracker
}

// Assembler builds one transaction at a time. It is for one goroutine, except for Adapt and AdaptTable.
type Assembler struct {
	adapter  adapter
	prepared PreparedStore

	txn        Transaction
	places     places
	savepoints savepoints
	open       bool  // txn has begun and not ended
	failure    error // why txn is incomplete
}

// New returns an Assembler between transactions.
func New(options Options) *Assembler {
	limit := spill.Limit(options.MemoryLimit)
	a := &Assembler{
		prepared:   options.Prepared,
		txn:        Transaction{writes: spill.NewLog(options.Scratch, limit), spare: spill.NewLog(options.Scratch, limit)},
		savepoints: savepoints{spill.NewRecords(options.Scratch, limit/8)},
	}
	if a.prepared == nil {
		a.prepared = memoryStore{}
	}
	a.adapter.tracker, a.adapter.ownsTracker = options.Redactions, options.Redactions == nil
	a.SetTables(options.Tables)
	return a
}

// Add takes the next event, and returns the transaction at Commit and CommitPrepared. It keeps the bytes that the
// event points to, but not the event.
//
// After ErrUnknownPrepared the stream may go on. After any other error something is missing, so Add repeats
// that error until Reset, and the stream must be read again from the end of the last transaction.
func (a *Assembler) Add(event *replication.Event) (*Transaction, error) {
	if a.failure != nil {
		return nil, a.failure
	}
	if !a.open {
		a.discard()
	}
	if err := a.apply(event); err != nil {
		if !errors.Is(err, ErrUnknownPrepared) {
			a.failure = err
		}
		return nil, err
	}
	if event.Kind != replication.Commit && event.Kind != replication.CommitPrepared {
		return nil, nil
	}
	a.txn.Commit, a.txn.End, a.txn.Clock = event.Commit, event.End, event.Commit.Time
	if event.Logged.After(a.txn.Clock) {
		a.txn.Clock = event.Logged
	}
	return &a.txn, nil
}

func (a *Assembler) apply(event *replication.Event) error {
	switch event.Kind {
	case replication.Write:
		a.open = true
		return a.write(event.Change)
	case replication.Message:
		a.open = true
		a.txn.Messages = append(a.txn.Messages, Message{event.Name, event.Payload})
		return nil
	case replication.Altered:
		a.open = true
		return a.alter(event.Change.Table, event.Alteration)
	case replication.Missed:
		a.open = true
		a.txn.Missed = append(a.txn.Missed, event.Change.Table.TableName)
		a.txn.noteAltered(event.Change.Table.TableName, nil)
		return nil
	case replication.Savepoint:
		a.open = true
		return a.savepoints.set(event.Name, txnSize{a.txn.Len(), len(a.txn.Messages)})
	case replication.RollbackTo:
		a.open = true
		return a.rollBackTo(event.Name)
	case replication.Commit:
		a.open = false
		return nil
	case replication.Rollback:
		a.discard()
		return nil
	case replication.Prepare:
		defer a.discard()
		return a.prepare(event.Name)
	case replication.CommitPrepared, replication.RollbackPrepared, replication.Progress:
		return a.applyBetweenTransactions(event)
	}
	return fmt.Errorf("the source sent an event of unknown kind %d", event.Kind)
}

func (a *Assembler) applyBetweenTransactions(event *replication.Event) error {
	switch {
	case a.open:
		return errors.New("the source went on without ending its transaction")
	case event.Kind == replication.CommitPrepared:
		return a.loadPrepared(event.Name)
	case event.Kind == replication.RollbackPrepared:
		return a.forgetPrepared(event.Name)
	}
	return nil
}

func (a *Assembler) write(c change.Change) error {
	if !codec.WellFormed(&c) {
		return fmt.Errorf("the source sent a write (%s) without its table or with the wrong row images", c.Op)
	}
	a.adapter.adaptChange(&c)
	count := a.places.counter(c.Table.TableName)
	c.Place = *count
	*count++
	return a.txn.writes.Append(&c)
}

func (a *Assembler) alter(table *change.Table, alteration *replication.Alteration) error {
	if table == nil {
		return errors.New("the source sent a schema change without its table")
	}
	a.adapter.alter(table.TableName, alteration)
	a.txn.noteAltered(table.TableName, alteration)
	return nil
}

func (a *Assembler) rollBackTo(name string) error {
	to, err := a.savepoints.unwind(name)
	if err != nil {
		return err
	}
	err = a.txn.writes.Each(to.writes, func(c *change.Change) error {
		*a.places.counter(c.Table.TableName)--
		return nil
	})
	a.cut(to)
	return err
}

func (a *Assembler) cut(to txnSize) {
	a.txn.writes.Cut(to.writes)
	clear(a.txn.Messages[to.messages:])
	a.txn.Messages = a.txn.Messages[:to.messages]
}

func (a *Assembler) discard() {
	a.cut(txnSize{})
	a.places.reset()
	a.savepoints.reset()
	a.txn.Altered, a.txn.AlteredColumns, a.txn.DroppedConstraints, a.txn.Missed = nil, nil, nil, nil
	a.open, a.txn.prepared = false, false
}

// InTransaction reports whether a transaction has begun and not ended.
func (a *Assembler) InTransaction() bool { return a.open }

// Reset forgets the unfinished transaction and any error, for a stream that starts again. Prepared transactions stay.
func (a *Assembler) Reset() {
	a.discard()
	a.failure = nil
}

// Close removes the temporary files.
func (a *Assembler) Close() { a.Reset() }
