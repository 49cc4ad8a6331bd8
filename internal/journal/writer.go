package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"ecad/internal/kafkaclient"
	"ecad/internal/store"
)

// checkEvery is how often a Writer looks whether someone has changed the topic's settings.
const checkEvery = 10 * time.Second

// Writer commits a store's changes to the topic, for one term. It implements store.Journal.
type Writer struct {
	topic    *Topic
	producer *kafkaclient.Producer
	head     Head
	// failed is told of the error that ends the term.
	failed func(error)
	heard  func(Head)

	encoder   encoder
	batch     kafkaclient.Batch
	next      int64 // no later record may land before this offset
	hasSent   bool
	checkedAt time.Time
}

// Create makes the topic if it is missing.
func (t *Topic) Create(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 4*Patience)
	defer cancel()
	_, err := t.client.CreateOwnTopic(ctx, t.Name(), max(t.shard.Count, 1), settings)
	return err
}

// Lead reads the topic to its end, or fills it, and begins a term. The producer must have fenced before Attach.
func (f *Follower) Lead(ctx context.Context, producer *kafkaclient.Producer, term Term, failed func(error)) (*Writer, error) {
	if err := f.CatchUp(ctx); err != nil {
		return nil, err
	}
	if f.head.Filling && !f.fills {
		return nil, ErrFilling
	}
	w, err := f.topic.newWriter(producer, f.summary)
	if err != nil {
		return nil, err
	}
	w.head.Term, w.failed, w.heard = term, failed, f.heard
	if f.fills {
		if err := w.fill(ctx, f); err != nil {
			return nil, fmt.Errorf("filling the state topic from data_dir: %w", err)
		}
	}
	w.head.Filling = false
	progress, err := w.commit()
	if err != nil {
		return nil, err
	}
	return w, f.replica.Apply(f.replica.NewBatch(), progress)
}

func (t *Topic) newWriter(producer *kafkaclient.Producer, found summary) (*Writer, error) {
	if found.Stable != found.End {
		return nil, errors.New("the last writer's transaction on the state topic has not ended yet")
	}
	w := &Writer{topic: t, producer: producer, head: found.head, heard: func(Head) {}, next: found.End, checkedAt: time.Now()}
	w.encoder.add, w.head.Format = w.add, format
	if w.head.Origin == "" {
		w.head.Origin = rand.Text()
		w.batch.Add([]byte(originKey), []byte(w.head.Origin))
	}
	return w, nil
}

// Seed overwrites the topic with a copy of a data_dir that belongs to another, and does not change. The producer must have fenced.
func (t *Topic) Seed(ctx context.Context, producer *kafkaclient.Producer, from *store.Replica) error {
	found, err := t.summarize(ctx)
	if err != nil {
		return err
	}
	w, err := t.newWriter(producer, found)
	if err != nil {
		return err
	}
	w.head.Fill = Fill{Name: rand.Text()}
	if _, err := w.overwrite(ctx, from, found.Offsets); err != nil {
		return err
	}
	w.head.Filling = false
	_, err = w.commit()
	return err
}

// fill makes data_dir the topic's own.
func (w *Writer) fill(ctx context.Context, f *Follower) error {
	here, err := describe(f.replica)
	if err = errors.Join(err, f.replica.Detach()); err != nil {
		return err
	}
	if !w.head.Filling || here.History != w.head.history() { // else it goes on with its own
		w.head.Fill = Fill{Name: rand.Text(), History: here.History, Offset: here.Offset}
	}
	progress, err := w.overwrite(ctx, f.replica, f.Offsets)
	if err != nil {
		return err
	}
	// From here on, a crash leaves a data_dir that knows the topic for its own.
	return f.replica.SaveProgress(progress)
}

// overwrite takes many transactions, and leaves the head Filling. Standbys follow it like any other change.
func (w *Writer) overwrite(ctx context.Context, replica *store.Replica, old kafkaclient.Offsets) (progress store.Progress, err error) {
	w.head.Filling = true
	if err := w.head.describe(w.topic, replica.State); err != nil {
		return progress, err
	}
	progress, err = w.commit()
	committedAt := time.Now()
	commitSometimes := func(err error) error {
		if err == nil && time.Since(committedAt) > time.Second {
			progress, err = w.commit()
			committedAt = time.Now()
		}
		return cmp.Or(err, ctx.Err())
	}
	for from := old.Start; err == nil && from < old.End; {
		from, err = w.deleteLeftovers(ctx, replica, from, old.End)
		err = commitSometimes(err)
	}
	if err == nil {
		err = replica.Each(func(c store.Change) error { return commitSometimes(w.encoder.change(c)) })
	}
	if err != nil {
		return progress, err
	}
	return w.commit()
}

// deleteLeftovers reads one fetch of what the topic held before, and deletes what the store will not overwrite.
func (w *Writer) deleteLeftovers(ctx context.Context, replica *store.Replica, from, end int64) (next int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	fetched, err := w.topic.client.Fetch(ctx, w.topic.partition, from, 0, func(record *kafkaclient.Record) (err error) {
		key := string(record.Key)
		isKept := record.Offset >= end || record.Value == nil || key == "" || key == originKey || key == headKey
		if !isKept && key[0] == storeKeys {
			isKept, err = replica.Has(record.Key[1:])
		}
		if isKept || err != nil {
			return err
		}
		return w.add(record.Key, nil)
	})
	return fetched.Next, err
}

// Commit implements store.Journal.
func (w *Writer) Commit(changes *store.Changes) (progress store.Progress, err error) {
	if err = errors.Join(w.head.describe(w.topic, changes.State), w.checkSometimes()); err == nil {
		err = changes.Each(w.encoder.change)
	}
	if err == nil {
		progress, err = w.commit()
	}
	if err != nil {
		w.failed(err)
	}
	return progress, err
}

func (w *Writer) checkSometimes() error {
	if time.Since(w.checkedAt) < checkEvery {
		return nil
	}
	w.checkedAt = time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_, err := w.topic.checkSettings(ctx)
	return err
}

// commit ends a transaction with the head.
func (w *Writer) commit() (store.Progress, error) {
	began := time.Now()
	head, err := json.Marshal(w.head)
	if err != nil {
		return store.Progress{}, err
	}
	w.batch.Add([]byte(headKey), head)
	if err := w.send(); err != nil {
		return store.Progress{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := w.producer.Commit(ctx); err != nil {
		return store.Progress{}, err
	}
	w.heard(w.head)
	return store.Progress{History: w.head.history(), Offset: w.next, CurrentAt: began, Whole: true}, nil
}

func (w *Writer) add(key, value []byte, headers ...kafkaclient.Header) error {
	w.batch.Add(key, value, headers...)
	if w.batch.Size() < batchBytes {
		return nil
	}
	return w.send()
}

func (w *Writer) send() error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	first, err := w.producer.Send(ctx, w.topic.partition, &w.batch)
	switch {
	case err != nil:
		return err
	case first < w.next, first > w.next && !w.hasSent: // the topic was made anew, or we have not read all of it
		return fmt.Errorf("a record for offset %d of the state topic has landed at %d", w.next, first)
	}
	w.next, w.hasSent = first+int64(w.batch.Len()), true
	w.batch.Reset()
	return nil
}

// Head returns the last that was committed. Call it only while no store uses the Writer.
func (w *Writer) Head() Head { return w.head }
