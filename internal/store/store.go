// Package store keeps ecad's durable data in Pebble: the evaluator's state, each sink's queue and the dead letters.
package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"ecad/internal/memory"
	"ecad/internal/shardlog"
	"ecad/internal/state"
)

// Options adjust a Store. The zero value suits production.
type Options struct {
	// FS holds Pebble's files. Tests pass one that loses power or fills up.
	FS  vfs.FS
	Log *slog.Logger
	// Fatal is called when the disk fails, or when Pebble meets Damage at work. It must not return: Pebble cannot go
	// on. By default it prints the cause and exits with status 1.
	Fatal func(error)
	// NoFolder has Open keep all in FS, with no lock or format file on the real disk. It is for tests and sandboxes.
	NoFolder bool
	// Memory has the sizes of the store's caches. Default: those of the default setting.
	Memory memory.Budget
	// SpillBytes is the size past which an open batch goes to disk unpublished.
	SpillBytes int
	// Thorough has Open read every table whole, however large the store is.
	Thorough bool
	// ReplaceDamaged implies Thorough, and has Open begin an empty store in place of a damaged one.
	ReplaceDamaged bool
}

func (o Options) withDefaults() Options {
	o.FS, o.Log = cmp.Or(o.FS, vfs.Default), cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Memory = cmp.Or(o.Memory, memory.Divide(memory.Default))
	if o.Fatal == nil {
		o.Fatal = exit
	}
	return o
}

// Store is an open data_dir.
type Store struct {
	*database
	writer    *Writer
	journaler *journaler // nil outside a cluster
	secrets   concealer
	// beforeWrite, if set, is called before each write.
	beforeWrite func() error
	// release closes the database, or hands it back to its Replica.
	release func() error

	reclaimer   reclaimer
	stopTending func()

	// published is the last sequence number whose commit is synced. Pebble shows later ones too.
	published atomic.Uint64
	unsynced  atomic.Bool // a settlement awaits a sync
	// unpublished is the size of the actions and dead letters in commits whose sync is under way.
	unpublished atomic.Int64
	letters     letterCounts

	queueMemory *memory.Pool // for the queues' caches

	mu     sync.Mutex
	queues map[string]*Queue
}

// Open opens a data_dir, making it if needed, and takes back a commit that was cut off. A damaged one is refused
// with Damage, and left as it is.
func Open(dir string, options Options) (*Store, error) {
	options = options.withDefaults()
	d, err := openFolder(dir, options)
	if err != nil {
		return nil, err
	}
	s := newStore(d, options)
	s.release = d.close
	if err = s.leaveCluster(); err == nil {
		err = s.load(options)
	}
	if err != nil {
		return nil, unreadable(dir, errors.Join(err, d.close()))
	}
	return s, nil
}

// InMemory opens an empty store that leaves nothing behind.
func InMemory(options Options) (*Store, error) {
	options.FS, options.NoFolder = vfs.NewMem(), true
	return Open("", options)
}

func newStore(d *database, options Options) *Store {
	return &Store{database: d, queues: map[string]*Queue{}, queueMemory: memory.NewPool(options.Memory.Queues)}
}

func (s *Store) load(options Options) error {
	if err := s.undo(undoKeys); err != nil {
		return err
	}
	sequence, err := get(s.db, []byte{sequenceKey})
	if err != nil {
		return err
	}
	s.writer = newWriter(s, lastNumber(sequence), options)
	s.published.Store(s.writer.sequence)
	if err := errors.Join(s.loadQueues(), s.countLetters()); err != nil {
		return err
	}
	s.startTending(options.Log)
	return nil
}

// Writer returns the store's one writer.
func (s *Store) Writer() *Writer { return s.writer }

// Published returns the last sequence number whose commit is durable.
func (s *Store) Published() uint64 { return s.published.Load() }

// Queues lists every queue that ever held an action or was asked for, by name.
func (s *Store) Queues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.queues), func(a, b *Queue) int { return cmp.Compare(a.sink, b.sink) })
}

// SinkQueues is Queues without the one for the shards' log.
func (s *Store) SinkQueues() []*Queue {
	return slices.DeleteFunc(s.Queues(), func(q *Queue) bool { return q.sink == shardlog.Queue })
}

// Queue returns a sink's queue.
func (s *Store) Queue(sink string) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[sink] == nil {
		s.queues[sink] = newQueue(s, sink)
	}
	return s.queues[sink]
}

// OutboxBytes is the size of all that awaits delivery or a person.
func (s *Store) OutboxBytes() int64 { return s.letters.bytes() + s.queuedBytes() }

func (s *Store) queuedBytes() (total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, queue := range s.queues {
		total += queue.backlogBytes.Load()
	}
	return total
}

// Tidy makes deliveries durable, so that a restart repeats few. Call it about once a second.
func (s *Store) Tidy() error { return s.tidy(false) }

func (s *Store) tidy(all bool) error {
	for _, queue := range s.Queues() {
		if err := queue.tidy(all); err != nil {
			return err
		}
	}
	if !s.unsynced.Swap(false) {
		return nil
	}
	return s.Sync()
}

// Sync makes all earlier writes durable.
func (s *Store) Sync() error {
	empty := s.db.NewBatch()
	if err := empty.LogData(nil, nil); err != nil {
		return err
	}
	return s.applySynced(empty)
}

// Close drops what the writer has not committed. Nothing else may be using the store.
func (s *Store) Close() error {
	s.writer.Wait()
	err := s.tidy(true)
	s.stopTending()
	return errors.Join(err, s.release())
}

// syncing is a write whose sync has begun.
type syncing struct {
	batch  *pebble.Batch
	serial uint64 // the journaler's
}

// write is the one way for rules and queues to change a store; only a Replica and an excision bypass it.
// With sync it only starts the sync, and the caller must call awaitSync.
func (s *Store) write(batch *pebble.Batch, sync bool) (started syncing, err error) {
	if s.beforeWrite != nil {
		if err := s.beforeWrite(); err != nil {
			return started, err
		}
	}
	if !sync {
		defer s.unsynced.Store(true)
	}
	started.batch = batch
	if s.journaler == nil {
		return started, s.writeToPebble(batch, sync)
	}
	started.serial, err = s.journaler.write(batch, sync)
	return started, err
}

// awaitSync also closes the batch. The write is durable only if Err is nil afterwards.
func (s *Store) awaitSync(started syncing) {
	if s.journaler != nil {
		s.journaler.await(started.serial)
	}
	if err := started.batch.SyncWait(); err != nil {
		s.fatal(fmt.Errorf("syncing data_dir failed: %w", err))
	}
	started.batch.Close()
}

// apply writes a batch that the next sync will make durable.
func (s *Store) apply(batch *pebble.Batch) error {
	defer batch.Close()
	_, err := s.write(batch, false)
	return err
}

func (s *Store) applySynced(batch *pebble.Batch) error {
	started, err := s.write(batch, true)
	if err != nil {
		return err
	}
	s.awaitSync(started)
	return s.Err()
}

var exiting sync.Mutex

func exit(err error) {
	exiting.Lock() // several goroutines may meet the same fault
	fmt.Fprintln(os.Stderr, "ecad:", err)
	os.Exit(1)
}

// get returns a copy of the value, which is nil only if there is none.
func get(reader pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := reader.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, explain(err)
	}
	defer closer.Close()
	return append([]byte{}, value...), nil
}

// scan visits [from, to) until visit returns false.
func scan(reader pebble.Reader, from, to []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, to) >= 0 {
		return nil
	}
	keys, err := reader.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for more := keys.First(); more && visit(keys.Key(), keys.Value()); {
		more = keys.Next()
	}
	return explain(keys.Close())
}

func scanBack(reader pebble.Reader, from, to []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, to) >= 0 {
		return nil
	}
	keys, err := reader.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for more := keys.Last(); more && visit(keys.Key(), keys.Value()); {
		more = keys.Prev()
	}
	return explain(keys.Close())
}

func scanPrefix(reader pebble.Reader, prefix []byte, visit func(key, value []byte) bool) error {
	return scan(reader, prefix, state.PrefixEnd(prefix), visit)
}
