package shardhost

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/journal"
	"ecad/internal/memory"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/replication"
)

// errUnsealed is what a child waits for while shards are raised.
var errUnsealed = errors.New("its parent has yet to deliver what it has queued; see in ecad status which sink is paused or down")

// follow applies one fetch, and reports whether the folder is then up to date.
func (s *slot) follow(ctx context.Context, waits bool) (isCurrent bool, err error) {
	var wait time.Duration
	if waits {
		wait = followWait
	}
	wasAttached := s.follower != nil
	if !wasAttached {
		err = s.locate(ctx)
	}
	if err == nil {
		isCurrent, err = s.follower.Step(ctx, wait)
	}
	if err != nil {
		if s.follower = nil; wasAttached && journal.MustAttach(err) {
			return false, nil
		}
		return false, err
	}
	if lag := s.follower.Lag(); lag.IsRebuilding {
		s.setCause(fmt.Sprintf("it has read %.0f%% of its state from Kafka", 100*lag.Rebuilt))
	} else if waits {
		s.setCause("")
	}
	if !isCurrent || !waits || s.followed == s.id && s.follower.Head().HasState() {
		return isCurrent, nil
	}
	backoff.Sleep(ctx, surveyPause) // Step does not wait for a state to begin
	head, err := s.own.Peek(ctx)
	if head.HasState() {
		s.follower = nil
	}
	return !head.HasState(), err
}

func (s *slot) catchUp(ctx context.Context) error {
	for {
		if isCurrent, err := s.follow(ctx, false); isCurrent || err != nil {
			return err
		}
	}
}

// locate attaches the folder to the shard's own state, or while it has none, to its parent's.
func (s *slot) locate(ctx context.Context) error {
	// In this order, a shard that has no state though all have Begun has lost it.
	layout := s.Layout()
	if layout.Count != s.id.Count {
		return fmt.Errorf("the cluster has gone on to %d shards", layout.Count)
	}
	head, err := s.own.Peek(ctx)
	if err != nil {
		return err
	}
	switch {
	case head.HasState() && head.Shard.Log != layout.Log && layout.Parents > 0:
		return &replication.Problem{
			Cause: fmt.Sprintf("the topic %s is left from an earlier cluster of this name", s.own.Name()), Remedy: "delete that topic",
		}
	case head.HasState(), layout.Begun, layout.Parents == 0:
		if err := s.attach(ctx, s.id); err != nil || !layout.Begun || s.follower.Head().HasState() || s.follower.Fills() {
			return err
		}
		return s.excuseLoss(layout)
	}
	parent := s.id.Parent(layout.Parents)
	if parent.Index == s.id.Index && s.replica == nil {
		_ = s.folders.Move(s.folderOf(parent), s.folderOf(s.id)) // it only spares a rebuild
	}
	if err = s.attach(ctx, parent); err == nil && !s.follower.Head().HasState() && !s.follower.Fills() {
		err = s.lost(parent)
	}
	if needsPerson(err) { // the parent is deleted once all its children have begun
		if head, peekErr := s.own.Peek(ctx); peekErr != nil || head.HasState() {
			return errors.New("it has begun on another member meanwhile")
		}
	}
	return err
}

func (s *slot) attach(ctx context.Context, id shard.ID) (err error) {
	folder := s.folderOf(s.id)
	if s.replica == nil {
		s.shares = s.memoryShares()
		if s.replica, err = store.OpenReplica(folder, s.daemonOptions().StoreOptions(s.ownConfig())); err != nil {
			return &replication.Problem{Cause: fmt.Sprintf("%s cannot be opened: %v", s.id, err), Remedy: "see to data_dir"}
		}
	}
	s.followed = id
	s.follower, err = s.topic(id).Attach(ctx, s.replica, journal.AttachOptions{Log: s.logger, DataDir: folder, AcceptLoss: s.acceptsLoss.Load()})
	return err
}

// excuseLoss returns nil if a shard whose state is gone may begin empty.
func (s *slot) excuseLoss(layout *shard.Layout) error {
	switch {
	case !s.acceptsLoss.Load():
		return s.lost(s.id)
	case layout.Restart == nil:
		return errors.New("its state is lost, and it waits for a member that was started with --accept-gap store to become the active one")
	}
	s.logger.Warn("a shard begins with an empty state, as --accept-gap store allows")
	return nil
}

func (s *slot) lost(id shard.ID) error {
	return &replication.Problem{
		Cause:  fmt.Sprintf("the state of %s is lost: neither the topic %s nor this data_dir has it", id, s.topic(id).Name()),
		Remedy: journal.RefillShards,
	}
}

// requireSealed holds back a child that is not its parent's heir.
func (s *slot) requireSealed() error {
	if s.followed.Index != s.id.Index && !s.isParentSealed() {
		return errUnsealed
	}
	return nil
}

func (s *slot) isParentSealed() bool {
	parent := s.follower.Head().Shard
	return parent != nil && parent.Sealed
}

// ownConfig is the member's, with the shard's folder and its share of the memory.
func (s *slot) ownConfig() *config.Config {
	settings := *s.rereadConfig()
	settings.DataDir = config.Path(s.folderOf(s.id))
	settings.Memory.Value = config.Size(memory.Portion(int64(settings.Memory.Value), s.shares))
	settings.CopyCache /= config.Size(s.shares)
	return &settings
}
