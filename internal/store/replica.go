package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"ecad/internal/remedy"
	"ecad/internal/shardlog"
)

// Progress says how much of a journal a store has. It is stored in data_dir as JSON, and is zero in a store that was
// never in a cluster.
type Progress struct {
	// History names the journal's records since it was last filled, and Offset is the first of them that the store lacks.
	History string `json:"origin,omitempty"`
	Offset  int64  `json:"offset,omitempty"`
	// CurrentAt is when the store last lacked no record, or began to read them from the start.
	CurrentAt time.Time `json:"current_at,omitzero"`
	// Whole means that the store is as the active member's was at some time, and not part of the way to that.
	Whole bool `json:"whole,omitempty"`
	// Detached means that it has since been written without the journal.
	Detached bool `json:"detached,omitempty"`
}

// IsCache reports whether all that the store holds has come from the journal or was meant for it.
func (p Progress) IsCache() bool { return p.History != "" && !p.Detached }

func (d *database) progress() (progress Progress, err error) {
	record, err := get(d.db, []byte{progressKey})
	if record != nil && json.Unmarshal(record, &progress) != nil {
		err = damaged("the record of its place in the state topic cannot be read")
	}
	return progress, err
}

// applyWithProgress bypasses the journal, and closes the batch.
func (d *database) applyWithProgress(batch *pebble.Batch, progress Progress) error {
	defer batch.Close()
	record, err := json.Marshal(progress)
	if err = errors.Join(err, batch.Set([]byte{progressKey}, record, nil)); err != nil {
		return err
	}
	return d.writeToPebble(batch, false)
}

// detach keeps the writes that the journal may lack, since their actions may have left, and makes the store its own.
func (d *database) detach(progress Progress) error {
	batch := d.db.NewBatch()
	progress.Detached = true
	return errors.Join(batch.DeleteRange([]byte{unjournaledKeys}, []byte{unjournaledKeys + 1}, nil), d.applyWithProgress(batch, progress))
}

// leaveCluster readies a store that is opened without a journal. Only its first write cuts it off from the one it had.
func (s *Store) leaveCluster() error {
	progress, err := s.progress()
	switch {
	case err != nil || !progress.IsCache():
		return err
	case !progress.Whole:
		return remedy.Add(errors.New("it is a cluster member's, and holds only a part of the state"),
			"put cluster back, run ecad run --until-caught-up with no other member running, and then remove cluster")
	}
	s.beforeWrite = sync.OnceValue(func() error { return s.detach(progress) })
	return nil
}

// Replica is an open data_dir that copies a journal. It is for one goroutine, and while a Store that it has opened is
// in use, none of its methods may be called.
type Replica struct {
	// idle has no queues and no writer. It only gives disk space back, while no other Store is open.
	idle    *Store
	options Options
}

// OpenReplica is like Open, but leaves an unfinished commit for Replica.Open to take back, and sets a damaged store aside.
func OpenReplica(dir string, options Options) (*Replica, error) {
	options.Thorough, options.ReplaceDamaged = true, true
	options = options.withDefaults()
	d, err := openFolder(dir, options)
	if err != nil {
		return nil, err
	}
	r := &Replica{idle: &Store{database: d}, options: options}
	r.idle.startTending(options.Log)
	return r, nil
}

// Close frees the data_dir.
func (r *Replica) Close() error {
	r.idle.stopTending()
	return r.idle.close()
}

// Progress returns the stored one.
func (r *Replica) Progress() (Progress, error) { return r.idle.progress() }

// State returns the value of a key of package state, or nil.
func (r *Replica) State(key []byte) ([]byte, error) {
	return get(r.idle.db, append([]byte{stateKeys}, key...))
}

// QueuedSinks names those that have actions.
func (r *Replica) QueuedSinks() (names []string, failure error) {
	err := scanPrefix(r.idle.db, []byte{enqueuedKeys}, func(key, enqueued []byte) bool {
		var settled []byte
		sink := string(key[1 : len(key)-1])
		if settled, failure = get(r.idle.db, sinkKey(settledKeys, sink)); decodeTally(enqueued) != decodeTally(settled) && sink != shardlog.Queue {
			names = append(names, sink)
		}
		return failure == nil
	})
	return names, errors.Join(err, failure)
}

// Has reports whether the store has a Change's key.
func (r *Replica) Has(key []byte) (bool, error) {
	value, err := get(r.idle.db, key)
	return value != nil, err
}

// Each visits all that the store holds, as the changes that would make it from an empty one.
func (r *Replica) Each(visit func(Change) error) error {
	var failure error
	err := scan(r.idle.db, []byte{0}, []byte{0xff}, func(key, value []byte) bool {
		if isJournaled(key) {
			failure = visit(Change{Key: key, Value: append([]byte{}, value...)})
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}

// ReplicaBatch gathers changes from the journal.
type ReplicaBatch struct {
	db    *pebble.DB
	batch *pebble.Batch
}

// NewBatch returns an empty one.
func (r *Replica) NewBatch() ReplicaBatch { return ReplicaBatch{r.idle.db, r.idle.db.NewBatch()} }

// Add copies a key and its value, which is nil for a deleted one.
func (b ReplicaBatch) Add(key, value []byte) error {
	switch {
	case !isJournaled(key):
		return fmt.Errorf("%q is no key of a store", key)
	case value == nil:
		return b.batch.Delete(key, nil)
	}
	return b.batch.Set(key, value, nil)
}

// DeleteFunc deletes the keys with a prefix, in the store or in the batch, of which matches reports true.
func (b ReplicaBatch) DeleteFunc(prefix []byte, matches func(key []byte) bool) error {
	var found [][]byte
	note := func(key, _ []byte) bool {
		if bytes.HasPrefix(key, prefix) && matches(key) {
			found = append(found, bytes.Clone(key))
		}
		return true
	}
	err := scanPrefix(b.db, prefix, note)
	for records := b.batch.Reader(); err == nil && len(records) > 0; {
		var key []byte
		_, key, _, _, err = records.Next()
		note(key, nil)
	}
	for _, key := range found {
		err = errors.Join(err, b.Add(key, nil))
	}
	return err
}

// Apply writes a batch together with the progress that it makes.
func (r *Replica) Apply(b ReplicaBatch, progress Progress) error {
	if err := r.idle.disk.admit(int64(b.batch.Len()), r.idle.disk.free()); err != nil {
		return err
	}
	return r.idle.applyWithProgress(b.batch, progress)
}

// SaveProgress returns once it is durable.
func (r *Replica) SaveProgress(progress Progress) error {
	if err := r.Apply(r.NewBatch(), progress); err != nil {
		return err
	}
	return r.idle.Sync()
}

// Clear deletes all that the store holds.
func (r *Replica) Clear(progress Progress) error {
	batch := r.idle.db.NewBatch()
	return errors.Join(batch.DeleteRange([]byte{0}, []byte{0xff}, nil), r.idle.applyWithProgress(batch, progress))
}

// Detach makes the store its own, with all that was written to it, so that it can fill a journal. That is durable
// when it returns: after a crash, a cache that lacked the fill's last records would wait for another to finish it.
func (r *Replica) Detach() error {
	progress, err := r.Progress()
	if err != nil {
		return err
	}
	return errors.Join(r.idle.detach(progress), r.idle.Sync())
}

// ErrIrreversible means that a write that the journal may lack cannot be taken back, so the store must be cleared.
var ErrIrreversible = errors.New("it had begun a deletion that is too large to take back")

// TakeBack undoes the writes that the journal may lack. Call it before the first Apply, and after each term. It may
// also undo some that the journal has, so the store is not whole until it has caught up.
func (r *Replica) TakeBack() error {
	found := false
	err := scanPrefix(r.idle.db, []byte{unjournaledKeys}, func(_, _ []byte) bool { found = true; return false })
	if err != nil || !found {
		return err
	}
	progress, err := r.Progress()
	if err != nil {
		return err
	}
	if !progress.IsCache() { // a trial was cut off, and the store may have been used since
		return r.idle.detach(progress)
	}
	progress.Whole = false
	if err := r.idle.applyWithProgress(r.idle.db.NewBatch(), progress); err != nil {
		return err
	}
	return r.idle.undo(unjournaledKeys)
}

// OpenDetached detaches the replica, and returns a Store whose writes go to no journal, and stay.
func (r *Replica) OpenDetached() (*Store, error) {
	if err := r.Detach(); err != nil {
		return nil, err
	}
	return r.lend(newStore(r.idle.database, r.options), func() error { return nil })
}

// Open returns a Store whose writes go to a journal too. The replica must have all that the journal has. With a nil
// journal it is a trial: nothing waits, and Close takes every write back.
func (r *Replica) Open(journal Journal) (*Store, error) {
	s := newStore(r.idle.database, r.options)
	s.journaler = startJournaler(s, journal)
	return r.lend(s, func() error {
		s.journaler.stop()
		if journal == nil {
			return r.idle.undo(unjournaledKeys)
		}
		return nil
	})
}

func (r *Replica) lend(s *Store, finish func() error) (*Store, error) {
	r.idle.stopTending()
	s.release = func() error {
		defer r.idle.startTending(r.options.Log)
		return finish()
	}
	if err := s.load(r.options); err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}
