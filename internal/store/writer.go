package store

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"ecad/internal/deadletter"
	"ecad/internal/shard"
	"ecad/internal/state"
	"ecad/sinks"
)

const maxSpillBytes = 4 << 20

// Writer gathers state, actions and dead letters, and commits them as one. It is for one goroutine.
//
// What outgrows memory goes to disk early, with a record of what it overwrote. Sinks do not see it before the
// commit, and Open takes it back if the commit never came.
type Writer struct {
	store       *Store
	batch       *pebble.Batch
	spillBytes  int
	fullBytes   int
	spills      uint64 // the undo records since the last commit
	undone      int64  // their size
	err         error
	interrupted atomic.Bool

	sequence  uint64
	given     uint64 // counts the sequence numbers since Open
	shard     shard.ID
	outboxes  map[string]*outbox
	touched   []*outbox
	buffered  int // bytes of actions beyond those that they take in the batch
	openBytes int // the size of the open segments
	// cacheRoom is what is left of cacheBytes for this commit's segments. Below 0, the queues must read them from the disk.
	cacheRoom, cacheBytes int
	// produced is the size of all actions and dead letters so far, and committed is that at the last commit.
	produced, committed int64
	letters             []letterChange
	discards            [][]byte
	key                 []byte
	packed              []byte

	synced chan struct{} // closed when the last commit is durable and published
}

func newWriter(store *Store, sequence uint64, options Options) *Writer {
	batchBytes := min(maxSpillBytes, options.Memory.Store/maxMemtables/2)
	w := &Writer{
		store: store, batch: store.db.NewIndexedBatch(), cacheRoom: options.Memory.Queues, cacheBytes: options.Memory.Queues,
		spillBytes: cmp.Or(options.SpillBytes, batchBytes), fullBytes: batchBytes * 3 / 4,
		sequence: sequence, outboxes: map[string]*outbox{}, synced: make(chan struct{}),
	}
	close(w.synced)
	if sequence == 0 {
		w.Leap()
	}
	return w
}

// Leap moves the sequence above all that an older store, or a later copy of this one, has given out, unless that
// gave out a thousand million numbers a second.
func (w *Writer) Leap() { w.sequence = max(w.sequence, uint64(time.Now().UnixNano())) }

// Sequence returns the last number given out.
func (w *Writer) Sequence() uint64 { return w.sequence }

// Given counts the numbers that this writer has given out. They need not be consecutive.
func (w *Writer) Given() uint64 { return w.given }

// NumberFor gives out only the numbers that leave a shard's index when divided by its count. No two shards then share
// one, nor across a raise: a child's are a subset of those that its parent would have gone on with.
func (w *Writer) NumberFor(id shard.ID) { w.shard = id }

// NextSequence gives out the number for an action or a dead letter.
func (w *Writer) NextSequence() uint64 {
	w.sequence++
	w.given++
	if count := uint64(w.shard.Count); count > 1 {
		w.sequence += (uint64(w.shard.Index) + count - w.sequence%count) % count
	}
	return w.sequence
}

// Enqueue copies an action into a sink's queue. Its Sequence must be above every earlier one's.
func (w *Writer) Enqueue(sink string, action *sinks.Action) { w.enqueue(sink, action, true) }

// Requeue is Enqueue for an action that was queued before. It gets a new place, and is not retained twice.
func (w *Writer) Requeue(sink string, action sinks.Action) {
	action.Sequence = w.NextSequence()
	w.enqueue(sink, &action, false)
}

// Bury stores a dead letter under a new ID.
func (w *Writer) Bury(letter *deadletter.Letter) {
	letter.ID = w.NextSequence()
	head, err := encodeLetterHead(letter)
	if err != nil {
		w.Fail(err)
		return
	}
	setRecord(w.set, numberKey(letterKeys, letter.ID), head, letter.Retry)
	size := len(head) + len(letter.Retry)
	w.countLetter(letter, size, +1)
	w.produced += int64(size)
}

// Produced returns the size of all the actions and dead letters that the writer was given. It is cheap.
func (w *Writer) Produced() int64 { return w.produced }

// OutboxBytes is the store's, with what is not published yet.
func (w *Writer) OutboxBytes() int64 {
	return w.produced - w.committed + w.store.unpublished.Load() + w.store.OutboxBytes()
}

// Size is the number of bytes that the next commit holds, before compression.
func (w *Writer) Size() int {
	if w.spills > 0 {
		return w.spillBytes
	}
	if w.batch.Empty() {
		return w.buffered + len(w.discards)
	}
	return w.batch.Len() + w.buffered
}

// IsFull reports that the batch should be committed even if that means waiting for the disk: soon it would spill, and
// its actions would not stay in memory until they are sent.
func (w *Writer) IsFull() bool { return w.Size() >= w.fullBytes }

// Synced is closed once the last commit is durable and its actions are readable, or the store has an Err.
func (w *Writer) Synced() <-chan struct{} { return w.synced }

// Wait returns when Synced is closed.
func (w *Writer) Wait() { <-w.synced }

// Commit writes all that was gathered, and returns while the disk syncs. Afterwards, on another goroutine, the
// actions become readable and durable is called, if it is not nil. Commits are published in order.
func (w *Writer) Commit(durable func()) error {
	arrivals := w.closeOutboxes()
	w.Fail(w.batch.Set([]byte{sequenceKey}, numberKey(0, w.sequence)[1:], nil))
	w.deleteDiscarded()
	if w.spills > 0 {
		w.Fail(w.batch.DeleteRange([]byte{undoKeys}, []byte{undoKeys + 1}, nil))
	}
	if w.err != nil {
		return w.err
	}
	w.Wait()
	batch, sequence, letters, synced := w.batch, w.sequence, w.letters, make(chan struct{})
	started, err := w.store.write(batch, true)
	if err != nil {
		w.Fail(err)
		return w.err
	}
	w.batch, w.synced = w.store.db.NewIndexedBatch(), synced
	w.spills, w.undone, w.letters, w.discards = 0, 0, nil, nil
	size := w.produced - w.committed
	w.committed = w.produced
	w.store.unpublished.Add(size)
	go func() {
		defer close(synced)
		w.store.awaitSync(started)
		if w.store.Err() != nil {
			return
		}
		w.store.letters.apply(letters...)
		w.store.published.Store(sequence)
		for _, arrival := range arrivals {
			arrival.queue.publish(arrival)
		}
		w.store.unpublished.Add(-size)
		if durable != nil {
			durable()
		}
	}()
	return nil
}

func (w *Writer) deleteDiscarded() {
	for _, prefix := range w.discards {
		w.Fail(w.batch.DeleteRange(prefix, state.PrefixEnd(prefix), nil))
	}
}

// Fail remembers the first error that is not nil.
func (w *Writer) Fail(err error) {
	if err == nil || w.err != nil {
		return
	}
	if _, isDamaged := errors.AsType[*Damage](err); !isDamaged && !errors.Is(err, ErrDiskFull) && !errors.Is(err, ErrJournalLost) {
		err = fmt.Errorf("data_dir: %w", err)
	}
	w.err = err
}

// Err returns that error. After one, nothing more is committed.
func (w *Writer) Err() error {
	switch {
	case w.err != nil:
		return w.err
	case w.interrupted.Load():
		return ErrInterrupted
	}
	return w.store.Err()
}

func (w *Writer) set(key, value []byte) {
	w.Fail(w.batch.Set(key, value, nil))
	w.spillIfFull()
}

func (w *Writer) delete(key []byte) {
	w.Fail(w.batch.Delete(key, nil))
	w.spillIfFull()
}
