package evaluator

import (
	"crypto/sha256"
	"time"
	"weak"

	"ecad/change"
	"ecad/internal/deadletter"
	"ecad/internal/plan"
	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/sinks"
	"ecad/txnassembler"
)

// This file is the reader's side of shards. The reader's evaluator decides on the order of things as any other does, but
// its rules own no key. It records each step that they take, and replay.go has each shard take the same ones.
//
// The records are queued in the commit that holds their cause, so the log has exactly the steps that were committed.

// recorder is nil unless the evaluator is the reader's.
type recorder struct {
	shardlog.Writer
	// named is the plan that the log has described last, and digest that of the description. The weak pointer lets a plan
	// be freed that was refused.
	named  weak.Pointer[plan.Plan]
	digest [sha256.Size]byte
	// hasSpoken means that the log knows that this evaluator was opened.
	hasSpoken bool
}

// LoadLayout returns nil unless the store is a reader's.
func LoadLayout(store state.Store) (layout *shard.Layout) {
	state.Load(store, state.Layout.Key(), &layout)
	return layout
}

// SetLayout is for a reader, and must not change the Log.
func (e *Evaluator) SetLayout(layout shard.Layout) {
	e.view.Layout = &layout
	state.Save(e.writer, state.Layout.Key(), layout)
}

func (e *Evaluator) loadShard() {
	e.view.Shard = shard.Progress{}
	state.Load(e.writer, state.Shard.Key(), &e.view.Shard)
	e.writer.NumberFor(e.view.Shard.ID)
	if e.view.Layout = LoadLayout(e.writer); e.view.Layout != nil {
		hasSpoken := e.recorder != nil && e.view.Started // which it is only after a commit
		e.recorder = &recorder{Writer: shardlog.Writer{Log: e.view.Layout.Log, End: e.view.Shard.Place.Frame}, hasSpoken: hasSpoken}
	}
}

// saveShard goes with each commit.
func (e *Evaluator) saveShard() {
	if e.recorder != nil {
		e.endFrame()
		e.view.Shard.Place.Frame = e.recorder.End
	}
	if e.view.Shard.Count > 0 {
		state.Save(e.writer, state.Shard.Key(), e.view.Shard)
	}
}

func (e *Evaluator) endFrame() {
	e.recorder.EndFrame(func(chunk []byte) {
		e.writer.Enqueue(shardlog.Queue, &sinks.Action{Sequence: e.writer.NextSequence(), Body: chunk})
	})
}

func (e *Evaluator) record(record *shardlog.Record) {
	r := e.recorder
	if r == nil {
		return
	}
	if !r.hasSpoken {
		r.hasSpoken = true
		e.instruct(shardlog.Instruction{Op: shardlog.Reopened})
	}
	e.batch.awaited = true
	e.fail(r.Add(record))
	if r.IsFull() {
		e.endFrame()
	}
}

func (e *Evaluator) instruct(instruction shardlog.Instruction) {
	if e.recorder != nil {
		e.record(&shardlog.Record{Kind: shardlog.Control, Control: &instruction})
	}
}

// namePlan comes before an instruction that refers to a plan.
func (e *Evaluator) namePlan(named *plan.Plan) {
	r := e.recorder
	if r == nil || r.named.Value() == named {
		return
	}
	description := named.Describe()
	r.named = weak.Make(named)
	if digest := sha256.Sum256(description); digest != r.digest {
		r.digest = digest
		e.instruct(shardlog.Instruction{Op: shardlog.Plan, Data: description})
	}
}

func (e *Evaluator) recordTick(to time.Time) {
	if e.recorder != nil {
		e.record(&shardlog.Record{Kind: shardlog.Tick, Time: to, Position: e.view.Position.Token()})
	}
}

func (e *Evaluator) recordRows(inserts []change.Change) {
	for i := 0; e.recorder != nil && i < len(inserts); i++ {
		e.record(&shardlog.Record{Kind: shardlog.Row, Change: inserts[i]})
	}
}

func (e *Evaluator) recordTransaction(txn *txnassembler.Transaction) {
	if e.recorder == nil {
		return
	}
	e.fail(txn.Each(func(write *change.Change) error {
		e.record(&shardlog.Record{Kind: shardlog.Write, Change: *write})
		return e.Err()
	}))
	recordMessage := func(message txnassembler.Message) error {
		e.record(&shardlog.Record{Kind: shardlog.Message, Name: message.Name, Payload: message.Payload})
		return e.Err()
	}
	for _, message := range txn.Messages {
		e.fail(recordMessage(message))
	}
	e.fail(e.messages.each(recordMessage))
	commit := shardlog.Record{Kind: shardlog.Commit, Commit: txn.Commit, Position: txn.End.Token(), Time: txn.Clock}
	if len(txn.Altered) > 0 {
		commit.Control = &shardlog.Instruction{DroppedConstraints: txn.DroppedConstraints}
	}
	for _, table := range txn.Altered {
		columns, onlyColumns := txn.AlteredColumns[table]
		commit.Control.Alterations = append(commit.Control.Alterations, shardlog.Alteration{Table: table, OnlyColumns: onlyColumns, Columns: columns})
	}
	e.record(&commit)
}

// prune drops the state that came with the store and belongs to other shards. It follows the rules' start.
func (e *Evaluator) prune() {
	if e.view.Shard.Unpruned && e.Err() == nil {
		e.engine.Prune(e.CommitIfLarge)
		e.view.Shard.Unpruned = false
		e.fail(e.Commit())
	}
}

// NoOutbox is for rules whose actions are not wanted.
type NoOutbox struct{}

// NextSequence implements rules.Outbox, as do the methods below.
func (NoOutbox) NextSequence() uint64 { return 0 }

// Enqueue does nothing.
func (NoOutbox) Enqueue(string, *sinks.Action) {}

// Bury does nothing.
func (NoOutbox) Bury(*deadletter.Letter) {}
