package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/internal/exactlyonce"
	"ecad/internal/failover"
	"ecad/internal/kafkaclient"
	"ecad/internal/kafkacursor"
	"ecad/internal/remedy"
	"ecad/internal/stamp"
	"ecad/sinks"
)

// maxGroups is high enough that memory is what bounds a transaction.
const maxGroups = 1 << 16

// backend sends a sink's groups in Kafka transactions, each with the cursor. It implements exactlyonce.Backend.
type backend struct {
	*sink
	kafkacursor.Options

	transactional *kafkaclient.Producer // nil until a claim
	committed     kafkacursor.Record
	// unsureThrough is the last sequence of which only the cursor can tell whether Kafka has it.
	unsureThrough uint64
	refusals      map[string]int // in a row, by topic
}

// ExactlyOnce implements kafkacursor.Sink. The sink's Send must then not be used.
func (s *sink) ExactlyOnce(options kafkacursor.Options) exactlyonce.Backend {
	return &backend{sink: s, Options: options, unsureThrough: options.Inherited}
}

func (b *backend) Traits() exactlyonce.Traits {
	return exactlyonce.Traits{
		Kind: stamp.Kafka, MaxGroups: maxGroups, Batches: true, BlocksReaders: true,
		Record: "the topic " + b.Cursor.Partition.Topic, Effects: "the sink's topics",
	}
}

func (b *backend) Progress() exactlyonce.Progress { return b.committed.Progress }

func (b *backend) ProgressOf(ctx context.Context, index int) (exactlyonce.Progress, error) {
	found, err := b.Cursor.OfShard(index).Read(ctx, b.client)
	if found == nil {
		return exactlyonce.Progress{}, err
	}
	return found.Progress, nil
}

func (b *backend) Expires() time.Time { return time.Time{} }

func (b *backend) Disconnect() { b.transactional = nil }

// Claim takes a new epoch, which ends the previous producer's transaction, and then reads what was committed.
func (b *backend) Claim(ctx context.Context, claimant exactlyonce.Claimant) error {
	ctx, cancel := context.WithTimeout(ctx, b.client.Timeout())
	defer cancel()
	err := b.claim(ctx, claimant)
	if errors.Is(err, failover.ErrOtherDatabase) {
		return exactlyonce.Stop(err)
	}
	return b.explain(err)
}

func (b *backend) claim(ctx context.Context, claimant exactlyonce.Claimant) error {
	hasHadCursor, err := b.Host.HasHadCursor()
	if err != nil {
		return exactlyonce.Stop(err)
	}
	if err := b.prepareTopic(ctx, hasHadCursor); err != nil {
		return err
	}
	if err := b.fence(ctx, claimant); err != nil {
		return err
	}
	found, err := b.Cursor.Read(ctx, b.client)
	if err != nil {
		return err
	}
	var progress exactlyonce.Progress
	if found != nil {
		progress = found.Progress
	}
	if hasHadCursor && (found == nil || found.Version < b.committed.Version && found.Store == b.committed.Store) {
		err = b.acceptLoss()
	} else if found == nil {
		b.Log.Info("the sink has no cursor yet, so all its actions count as new", "sink", b.Name, "topic", b.Cursor.Partition.Topic)
	}
	if err != nil {
		return err
	}
	if err := claimant.Adopt(ctx, &progress); err != nil {
		return err
	}
	return b.commitClaim(ctx, progress, hasHadCursor)
}

// prepareTopic makes the cursors' topic for a sink that is new, but never in place of one that was deleted.
func (b *backend) prepareTopic(ctx context.Context, hasHadCursor bool) error {
	// This is tried once, so that a cluster that is down shows in the status before the timeout.
	if _, err := b.client.Describe(ctx, "", kafkaclient.Description{}, ""); err != nil {
		return err
	}
	err := b.Cursor.CheckPolicy(ctx, b.client)
	switch {
	case !errors.Is(err, kafkaclient.ErrNoTopic):
		return err
	case hasHadCursor:
		return kafkacursor.Hold(fmt.Errorf("the topic %s, which held the sink's cursor, does not exist", b.Cursor.Partition.Topic),
			"correct the sink's brokers; or if the topic is lost, run: ecad setup")
	}
	return b.Cursor.CreateTopic(ctx, b.client)
}

// fence always wins, also for an ecad that has no right to. So it first looks at whose the cursor is, and asks for the
// lock both before and after: a process can be frozen between any two steps.
func (b *backend) fence(ctx context.Context, claimant exactlyonce.Claimant) error {
	found, err := b.Cursor.Read(ctx, b.client)
	if found != nil {
		err = claimant.Admits(&found.Progress)
	}
	if err != nil {
		return err
	}
	if err := b.Host.ConfirmLock(ctx); err != nil {
		return err
	}
	if b.transactional, err = b.client.Fence(ctx, b.Cursor.TransactionalID); err != nil {
		return err
	}
	return b.Host.ConfirmLock(ctx)
}

// acceptLoss goes on without the cursor, unless that could repeat a queued action.
func (b *backend) acceptLoss() error {
	queued, err := b.Queue.Read(0, 1)
	if err != nil {
		return exactlyonce.Stop(err)
	}
	if len(queued) > 0 && queued[0].Sequence <= b.unsureThrough && stamp.KindOf(&queued[0]) == stamp.Kafka {
		return b.Cursor.ErrLost(b.Name)
	}
	b.Log.Warn("the sink's cursor is gone, and is begun anew; it no longer keeps a restored or replaced data_dir from repeating earlier actions",
		"sink", b.Name, "topic", b.Cursor.Partition.Topic)
	return nil
}

func (b *backend) commitClaim(ctx context.Context, progress exactlyonce.Progress, hasHadCursor bool) error {
	progress.Version++
	record, err := b.Cursor.Claimed(ctx, progress)
	if err != nil {
		return err
	}
	if err := b.Cursor.Write(ctx, b.transactional, &record); err != nil {
		return err
	}
	if err := b.transactional.Commit(ctx); err != nil {
		return err
	}
	b.committed, b.unsureThrough = record, 0
	if b.refusals, err = b.Queue.Refusals(); err == nil && !hasHadCursor {
		err = b.Host.Sync()
	}
	return exactlyonce.Stop(err)
}

// Apply sends all the groups in one transaction.
func (b *backend) Apply(ctx context.Context, work *exactlyonce.Work) error {
	t := &transaction{backend: b, work: work, record: b.committed, routes: map[string]*route{}}
	err := t.run(ctx)
	if err == nil {
		b.committed, b.unsureThrough = t.record, 0
	}
	t.end(err)
	return err
}

// explain classifies an error of the client. It names the topic already, if it is about one.
func (b *backend) explain(err error) error {
	switch {
	case err == nil, exactlyonce.IsStop(err), errors.As(err, new(*sinks.Failure)):
		return err
	case remedy.Of(err) != "" && (kafkaclient.NeedsPerson(err) || kafkaclient.IsLoading(err)):
		return &sinks.Failure{Fault: sinks.BadSink, Err: err}
	case errors.Is(err, kafkaclient.ErrFenced), errors.Is(err, kafkaclient.ErrNoTopic), kafkaclient.HasCode(err, kafkago.InvalidTransactionState), blamesProducerID(err):
		// The next try has a new epoch and fresh metadata. It creates a missing topic, or says what to do about it.
		return fmt.Errorf("%w; %w", err, exactlyonce.ErrConflict)
	}
	err = b.classify("", err)
	if failure, ok := errors.AsType[*sinks.Failure](err); ok && failure.Fault == sinks.BadAction {
		failure.Fault = sinks.Transient // only a refusal that is traced to one action makes a dead letter
	}
	return err
}
