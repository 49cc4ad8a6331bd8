package shardhost

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"ecad/internal/daemon"
	"ecad/internal/evaluator"
	"ecad/internal/failover"
	"ecad/internal/journal"
	"ecad/internal/monitor"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/replication"
)

// lead runs the shard until ctx ends. If it has no state yet, it first takes its parent's.
func (s *slot) lead(ctx context.Context, lease replication.Lease) error {
	if s.followed != s.id && !s.isParentSealed() {
		if err := s.hold(ctx, lease, s.serve); !errors.Is(err, daemon.ErrSealed) {
			return err
		}
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	if s.followed != s.id {
		if err := s.inherit(ctx); err != nil {
			s.follower = nil
			return fmt.Errorf("taking its part of %s: %w", s.followed, err)
		}
	}
	return s.hold(ctx, lease, s.serve)
}

// inherit turns the folder from a copy of the sealed parent into the child. Kafka gets only what is left after pruning.
func (s *slot) inherit(ctx context.Context) error {
	if !s.isParentSealed() {
		return errUnsealed
	}
	s.setCause("it takes its part of the state of " + s.followed.String())
	data, err := s.replica.OpenDetached()
	if err != nil {
		return err
	}
	if err := evaluator.MakeChild(data, s.id); err != nil {
		return errors.Join(err, data.Close())
	}
	d, err := s.lend(data, nil, false)
	if err != nil {
		return err
	}
	if err := errors.Join(d.Resume(ctx), d.Close()); err != nil {
		return err
	}
	return s.attach(ctx, s.id)
}

func (s *slot) serve(ctx context.Context, d *daemon.Daemon) error {
	term := daemon.NewTerm(d)
	s.setTerm(term)
	s.setState(monitor.ShardRunning)
	if !s.options.UntilCaughtUp {
		s.logger.Info("this member runs "+s.followed.String(), "member", s.options.Member)
	}
	err := d.Run(ctx)
	s.hasRun = s.hasRun || s.followed == s.id
	s.setTerm(nil)
	s.setState(monitor.ShardStarting)
	term.End()
	return err
}

// hold is a term on the state that the folder follows, while work runs.
func (s *slot) hold(ctx context.Context, lease replication.Lease, work func(context.Context, *daemon.Daemon) error) error {
	defer func() { s.follower = nil }() // the term moves the folder's progress
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure atomic.Pointer[error]
	writer, err := s.fence(ctx, lease, func(err error) {
		failure.Store(&err)
		stop()
		go lease.Release() // its loss stops deliveries at once
	})
	if err != nil {
		return err
	}
	data, err := s.replica.Open(writer)
	if err == nil {
		err = s.use(ctx, data, lease, work)
	}
	if cause := failure.Load(); cause != nil {
		return fmt.Errorf("its state cannot be written to Kafka: %w", *cause)
	}
	return err
}

// fence makes this member the writer of that state, once the folder has all that the last one committed.
func (s *slot) fence(ctx context.Context, lease replication.Lease, failed func(error)) (*journal.Writer, error) {
	topic, wasSealed := s.topic(s.followed), s.isParentSealed()
	if !s.follower.Exists() {
		if err := topic.Create(ctx); err != nil {
			return nil, err
		}
	}
	if err := failover.Confirm(ctx, lease); err != nil {
		return nil, err
	}
	producer, err := topic.Fence(ctx)
	if err != nil {
		return nil, err
	}
	if err := failover.Confirm(ctx, lease); err != nil {
		return nil, err
	}
	hadState := s.follower.Head().HasState() || s.follower.Fills()
	if err := s.attach(ctx, s.followed); err != nil {
		return nil, err
	}
	if hadState && !s.follower.Head().HasState() && !s.follower.Fills() || s.isParentSealed() != wasSealed {
		return nil, errors.New("its state topic has just changed")
	}
	return s.follower.Lead(ctx, producer, journal.Term{Member: s.options.Member}, failed)
}

// use opens a daemon on the folder's store, and closes both.
func (s *slot) use(ctx context.Context, data *store.Store, lease replication.Lease, work func(context.Context, *daemon.Daemon) error) error {
	layout := s.Layout()
	var from shard.Link
	if layout.Begun && layout.Restart != nil {
		from = *layout.Restart
	}
	if err := evaluator.MakeShard(data, s.followed, layout.Log, from); err != nil {
		return errors.Join(err, data.Close())
	}
	d, err := s.lend(data, lease, s.followed != s.id)
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, d), d.Close())
}

func (s *slot) lend(data *store.Store, lease replication.Lease, isParent bool) (*daemon.Daemon, error) {
	options := s.daemonOptions()
	options.Member = &daemon.Member{Store: data, Lease: lease, Shard: &daemon.Shard{
		Read: s.log.Read, Layout: s.watchLayout, OwnConfig: s.ownConfig, IsParent: isParent,
	}}
	return daemon.Open(s.ownConfig(), options)
}

// daemonOptions leaves out what is about the process, which the reader's daemon sees to.
func (s *slot) daemonOptions() daemon.Options {
	options := s.options.Options
	options.Log, options.UntilCaughtUp, options.Exit, options.MeasureMemory = s.logger, false, nil, nil
	options.ResetChanged = options.ResetChanged && !s.hasRun
	return options
}
