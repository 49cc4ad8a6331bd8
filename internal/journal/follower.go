package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/internal/kafkaclient"
	"ecad/internal/store"
)

// Follower brings a data_dir up to date. It is for one goroutine. After an error, attach again.
type Follower struct {
	topic   *Topic
	replica *store.Replica
	heard   func(Head)
	summary
	// fills means that data_dir has the state and the topic has not, so there is nothing to follow.
	fills        bool
	isRebuilding bool

	progress store.Progress
	next     int64 // may be past the progress, by the parts of one value
	parts    assembler
}

// fastestCleaner is the least time in which Kafka drops a tombstone, whatever the topic's setting: it has to close
// the segment, and then clean it twice.
const fastestCleaner = 15 * time.Second

var (
	// errChanged means that the topic is no longer the one that was attached.
	errChanged = errors.New("the state topic has changed")
	// errTooFarBehind means that Kafka may have dropped deletions which data_dir lacks, so the next Attach rebuilds it.
	errTooFarBehind = errors.New("this member has been behind the state topic for too long, and must rebuild")
)

// Head returns the latest that is known.
func (f *Follower) Head() Head { return f.head }

// Exists reports whether the topic does.
func (f *Follower) Exists() bool { return f.exists }

// Fills reports whether the first term will overwrite the topic with data_dir.
func (f *Follower) Fills() bool { return f.fills }

// Lag describes what a Follower has not read.
type Lag struct {
	Records int64
	// Since is when there was none.
	Since time.Time
	// Rebuilt goes from 0 to 1 while IsRebuilding.
	IsRebuilding bool
	Rebuilt      float64
}

// Lag is as of the last Step.
func (f *Follower) Lag() Lag {
	if f.fills {
		return Lag{Since: time.Now()}
	}
	lag := Lag{Records: max(f.Stable-f.next, 0), Since: f.progress.CurrentAt, IsRebuilding: f.isRebuilding}
	if f.isRebuilding {
		lag.Rebuilt = float64(f.next-f.Start) / float64(max(f.Stable-f.Start, 1))
	}
	return lag
}

// Step applies one fetch, waiting a while for news, and reports whether data_dir then has all that is committed.
// One that will fill the topic has nothing to read, and so always has.
func (f *Follower) Step(ctx context.Context, wait time.Duration) (isCurrent bool, err error) {
	if f.fills || f.head.Origin == "" {
		return true, f.requireUnchanged(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	began, batch := time.Now(), f.replica.NewBatch()
	fetched, err := f.topic.client.Fetch(ctx, f.topic.partition, f.next, wait, func(record *kafkaclient.Record) error { return f.read(record, batch) })
	if err != nil {
		return false, err
	}
	hasNews := fetched.Next > f.next
	if hasNews && f.headOffset >= f.progress.Offset && mayLackDeletions(f.progress.CurrentAt, max(f.tombstones, fastestCleaner)) {
		return false, f.tooSlow()
	}
	f.Offsets, f.next = fetched.Offsets, fetched.Next
	isCurrent = f.next >= f.Stable
	wasWhole := f.progress.Whole
	f.progress.Offset, f.progress.Whole = f.next, isCurrent && !f.head.Filling
	if f.parts.parts > 0 {
		f.progress.Offset = f.parts.first
	}
	if isCurrent {
		f.progress.CurrentAt, f.isRebuilding = began, false
	}
	if !hasNews && wasWhole == f.progress.Whole {
		return isCurrent, nil
	}
	return isCurrent, f.replica.Apply(batch, f.progress)
}

func (f *Follower) tooSlow() error {
	if f.isRebuilding {
		return f.topic.problem(fmt.Sprintf("keeps deletions for %s, which is too short for this rebuild", f.tombstones),
			f.topic.client.AlterCommand(f.topic.Name(), "delete.retention.ms=86400000"))
	}
	return errTooFarBehind
}

// requireUnchanged is for a Follower with nothing to read.
func (f *Follower) requireUnchanged(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	offsets, err := f.topic.client.Offsets(ctx, f.topic.partition)
	switch {
	case errors.Is(err, kafkaclient.ErrNoTopic) && !f.exists:
		return nil
	case err == nil && (!f.exists || offsets.Stable != f.Stable):
		return errChanged
	}
	return err
}

// MustAttach reports whether an error of Step's only asks for a new look at the topic.
func MustAttach(err error) bool {
	return errors.Is(err, errChanged) || errors.Is(err, errTooFarBehind) ||
		errors.Is(err, kafkaclient.ErrNoTopic) || errors.Is(err, kafkaclient.ErrOutOfRange)
}

func (f *Follower) read(record *kafkaclient.Record, batch store.ReplicaBatch) error {
	switch key := record.Key; {
	case len(key) > 1 && key[0] == storeKeys:
		if value, isWhole := f.parts.valueOf(record); isWhole && addChange(batch, key[1:], value) != nil {
			return f.topic.foreignRecord(record)
		}
	case len(key) > 5 && key[0] == partKeys:
		f.parts.addPart(record)
	case string(key) == headKey:
		head, err := f.topic.decodeHead(record)
		if err != nil {
			return err
		}
		if head.Origin != f.head.Origin || record.Offset > f.headOffset && head.Fill != f.head.Fill {
			return errChanged
		}
		if record.Offset > f.headOffset {
			f.head, f.headOffset = head, record.Offset
			f.heard(head)
		}
		f.parts = assembler{}
	case string(key) != originKey:
		return f.topic.foreignRecord(record)
	}
	return nil
}

// CatchUp steps until data_dir has all that is committed.
func (f *Follower) CatchUp(ctx context.Context) error {
	for {
		if isCurrent, err := f.Step(ctx, 0); isCurrent || err != nil {
			return err
		}
	}
}
