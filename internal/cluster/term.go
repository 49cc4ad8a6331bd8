package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"ecad/internal/daemon"
	"ecad/internal/failover"
	"ecad/internal/firststart"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/rollout"
	"ecad/internal/roster"
	"ecad/internal/state"
	"ecad/replication"
)

// lead holds a term while work runs, and releases the lease. data_dir must be taken, and have caught up.
func (m *Member) lead(ctx context.Context, lease replication.Lease, purpose Purpose, work func(context.Context, *daemon.Daemon) error) error {
	release := sync.OnceFunc(lease.Release)
	defer release()
	defer func() { m.follower = nil }() // the term moves data_dir's progress
	var failure atomic.Pointer[error]
	writer, err := m.fence(ctx, lease, purpose, func(err error) {
		failure.Store(new(kafkaFailure(err)))
		go release() // at once: the daemon may take long to stop, and the loss of its lease tells it to
	})
	if err != nil {
		return err
	}
	var d *daemon.Daemon
	data, err := m.openForTerm(ctx, writer, lease, purpose)
	if err == nil {
		d, err = m.lend(ctx, data, lease)
	}
	if err == nil {
		end, stopShipping := m.beginTerm(d), m.shards.Ship(d)
		err = work(ctx, d)
		end()
		stopShipping()
		err = errors.Join(err, d.Close())
	}
	if cause := failure.Load(); cause != nil && err != nil {
		return *cause
	}
	if needsPerson(err) {
		return cmp.Or(m.confirmTerm(ctx), err)
	}
	return err
}

// confirmTerm returns nil if no other member has begun a term since this one's. Otherwise what looks like a problem may
// be that member's doing: to one that wakes from a pause, the log that its successor has confirmed is a gap.
func (m *Member) confirmTerm(ctx context.Context) error {
	head, err := m.topic.Head(context.WithoutCancel(ctx))
	if err == nil && head.Member != m.id {
		err = kafkaclient.ErrFenced
	}
	return kafkaFailure(err)
}

// fence makes this member the state topic's writer, once data_dir has all that the last one committed.
func (m *Member) fence(ctx context.Context, lease replication.Lease, purpose Purpose, failed func(error)) (*journal.Writer, error) {
	if err := m.catchUp(ctx); err != nil { // the last holder of the lock has written up to its release
		return nil, err
	}
	if err := m.checkHistory(ctx); err != nil {
		return nil, err
	}
	if err := m.requireState(ctx, purpose); err != nil {
		return nil, err
	}
	if m.follower.Fills() {
		m.log.Info("filling the state topic from data_dir", "topic", m.topic.Name())
	}
	if !m.follower.Exists() {
		if err := m.topic.Create(ctx); err != nil {
			return nil, kafkaFailure(err)
		}
	}
	if m.follower.Head().Origin == "" {
		if err := m.topic.AwaitCoordinator(ctx); err != nil {
			return nil, kafkaFailure(err)
		}
	}
	head, err := m.source.Head(ctx)
	if err = cmp.Or(err, failover.Confirm(ctx, lease)); err != nil {
		return nil, databaseFailure(err)
	}
	producer, err := m.topic.Fence(ctx)
	if err != nil {
		return nil, kafkaFailure(err)
	}
	if err := failover.Confirm(ctx, lease); err != nil {
		return nil, databaseFailure(err)
	}
	m.follower = nil
	if err := m.attach(ctx); err != nil {
		return nil, kafkaFailure(err)
	}
	// In a failover two members can hold a lock, and the other may have begun a term since the first look.
	if err := m.checkHistory(ctx); err != nil {
		return nil, err
	}
	writer, err := m.follower.Lead(ctx, producer, journal.Term{Member: m.id, Database: m.Config().Source.URL.Value.Database(), Server: head.Position.Token()}, failed)
	return writer, kafkaFailure(err)
}

// checkHistory refuses a state that comes from another database, or from a server that has taken this one's place.
func (m *Member) checkHistory(ctx context.Context) error {
	if m.options.AcceptLogGap {
		return nil
	}
	err := m.follower.Head().CheckHistory(ctx, m.source, m.Config().Source.URL.Value.Database())
	switch {
	case errors.Is(err, failover.ErrOtherDatabase):
		return &replication.Problem{
			Cause: fmt.Sprintf("the state topic %s cannot be used: %v", m.topic.Name(), err),
			Remedy: "correct source.url, or give this ecad another source.name;" +
				"\n  if the same database has been moved, renamed or upgraded, go on past the gap: ecad run --accept-gap log",
		}
	case errors.Is(err, failover.ErrSuperseded):
		return superseded(err)
	}
	return databaseFailure(err)
}

// refuseLostState is for a database that keeps no slot, where firststart.Find cannot tell a lost state. The roster can.
// Otherwise setup would begin at the log's end, and skip what was committed meanwhile.
func (m *Member) refuseLostState(ctx context.Context) error {
	if m.hasState() || m.source.KeepsPosition() || m.options.AcceptLostStore {
		return nil
	}
	name := m.Config().Source.Name.Value
	ctx, cancel := context.WithTimeout(ctx, journal.Patience)
	defer cancel()
	if wasUsed, err := roster.WasUsed(ctx, m.client, name); !wasUsed {
		return kafkaFailure(err)
	}
	lost := noState(m.topic.Name(), m.follower.Exists())
	return &replication.Problem{
		Cause:  fmt.Sprintf("%s, though the topic %s shows that a cluster of this name has run", lost.Cause, roster.Topic(name)),
		Remedy: rollout.StateElsewhere + ";\n  to begin anew at the log's end, run ecad teardown and then ecad setup",
	}
}

// requireState keeps a cluster from beginning with an empty state, unless that is its first start. The daemon would
// refuse too, but only after this member had made the state topic and fenced.
func (m *Member) requireState(ctx context.Context, purpose Purpose) error {
	head := m.follower.Head()
	switch {
	case m.follower.Fills():
		return nil
	case head.Filling:
		return journal.ErrFilling
	case head.Position != "", purpose == Setup, m.options.AcceptLostStore:
		return nil
	}
	if purpose == running {
		claim, err := m.replica.State(state.Starting.Key())
		if err != nil {
			return err
		}
		if found, err := firststart.Find(ctx, m.source, claim); err != nil || found.IsFirstStart() {
			return databaseFailure(err)
		}
		// If this member was frozen meanwhile, another may have begun the state, and made what the database keeps.
		if err := m.catchUp(ctx); err != nil || !reflect.DeepEqual(m.follower.Head(), head) {
			return cmp.Or(err, errBehind)
		}
	}
	return noState(m.topic.Name(), m.follower.Exists())
}
