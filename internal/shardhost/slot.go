package shardhost

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/daemon"
	"ecad/internal/failover"
	"ecad/internal/group"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/monitor"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/replication"
)

const (
	// followWait is how long a member that follows a shard waits for news. It sees only then that it is to lead.
	followWait = 50 * time.Millisecond
	// keepFolder is how long a folder stays while its shard runs elsewhere. A member that was restarted gets its own back sooner.
	keepFolder = 20 * time.Second
)

var retry = backoff.Policy{First: 50 * time.Millisecond, Max: time.Second}

// slot is one shard, as this member holds it or not.
type slot struct {
	*Host
	id     shard.ID
	own    *journal.Topic
	logger *slog.Logger

	// inUse is full while the fields below it are used: by one round of run, or by a command.
	inUse    chan struct{}
	replica  *store.Replica    // nil while the folder is closed
	shares   int               // of the memory, as of its opening
	follower *journal.Follower // nil until it is attached, and after an error or a term
	followed shard.ID          // id, or its parent's
	hasRun   bool              // here, so --reset-changed has had its turn

	statusMu sync.Mutex
	status   monitor.MemberShard // without a State unless it is dealt to this member
	term     *daemon.Term
}

// needsPerson reports whether trying again cannot help.
func needsPerson(err error) bool { return daemon.NeedsPerson(err) || kafkaclient.NeedsPerson(err) }

// run does the shard's duty until ctx ends, or something needs a person.
func (s *slot) run(ctx context.Context, dealer *group.Group) error {
	var loggedAt time.Time
	for failures := 0; ctx.Err() == nil; {
		err := s.round(ctx, dealer)
		switch {
		case needsPerson(err):
			return err
		case err == nil, ctx.Err() != nil:
			failures = 0
			continue
		}
		s.setCause(err.Error())
		if failures++; !errors.Is(err, errUnsealed) && time.Since(loggedAt) > time.Minute {
			loggedAt = time.Now()
			s.logger.Warn("a shard does not run; trying again", "error", err.Error())
		}
		backoff.Sleep(ctx, retry.After(failures))
	}
	s.setState("")
	return nil
}

func (s *slot) round(ctx context.Context, dealer *group.Group) error {
	duty, changed := dealer.Duty(s.id.Index)
	if duty == group.None {
		dealer.SetWarm(s.id.Index, false)
		return s.rest(ctx, dealer)
	}
	release, err := s.take(ctx)
	if err != nil {
		return err
	}
	defer release()
	if duty == group.Follow {
		s.setState(monitor.ShardFollowing)
	} else {
		s.setState(monitor.ShardStarting)
	}
	isCurrent, err := s.follow(ctx, duty == group.Follow)
	if isCurrent || err != nil { // under load many a fetch ends before the topic does, and leaves it warm
		dealer.SetWarm(s.id.Index, err == nil)
	}
	if err != nil || duty == group.Follow || !isCurrent {
		return err
	}
	if err := s.requireSealed(); err != nil {
		return err
	}
	lease, err := dealer.Lock(s.id.Index)
	if errors.Is(err, replication.ErrLocked) {
		s.setCause(dealer.Cause())
		select {
		case <-changed:
		case <-ctx.Done():
		}
		return nil
	} else if err != nil {
		return err
	}
	defer lease.Release()
	leading, stop := whileDuty(ctx, dealer, s.id.Index, group.Lead)
	defer stop()
	err = s.lead(leading, lease)
	if needsPerson(err) { // to a member that wakes from a pause, what its successor has done may look like a problem
		confirming, cancel := context.WithTimeout(ctx, journal.Patience)
		defer cancel()
		return cmp.Or(failover.Confirm(confirming, lease), err)
	} else if leading.Err() != nil {
		return nil
	}
	return err
}

// whileDuty returns a context that ends when the member is given another.
func whileDuty(ctx context.Context, dealer *group.Group, index int, duty group.Duty) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for now, changed := dealer.Duty(index); now == duty && ctx.Err() == nil; now, changed = dealer.Duty(index) {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, cancel
}

// rest frees the shard's memory, and after a while its disk. It returns when there is a duty.
func (s *slot) rest(ctx context.Context, dealer *group.Group) error {
	s.setState("")
	resting, stop := whileDuty(ctx, dealer, s.id.Index, group.None)
	defer stop()
	for isOld := false; ; isOld = true {
		release, err := s.take(ctx)
		if err != nil {
			return err
		}
		err = s.close()
		if folder := s.folderOf(s.id); isOld && s.folders.Exists(folder) && s.options.RunsElsewhere(s.id.Index) {
			s.remove(folder)
		}
		release()
		if err != nil || !backoff.Sleep(resting, keepFolder) {
			return err
		}
	}
}

// take gives the caller the folder, until it calls release.
func (s *slot) take(ctx context.Context) (release func(), err error) {
	select {
	case s.inUse <- struct{}{}:
		return func() { <-s.inUse }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *slot) close() error {
	replica := s.replica
	if s.replica, s.follower = nil, nil; replica == nil {
		return nil
	}
	return replica.Close()
}

func (s *slot) setState(state monitor.ShardState) {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	if s.status.State != state {
		s.status = monitor.MemberShard{Index: s.id.Index, State: state, Since: time.Now().UTC()}
		s.options.Changed()
	}
}

func (s *slot) setCause(cause string) {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	s.status.Cause = cause
}

func (s *slot) describe() monitor.MemberShard {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	status := s.status
	if s.term != nil {
		status.Cause = cmp.Or(s.term.Daemon.WhyUnsealed(), s.term.Daemon.WhyNotReady())
	}
	return status
}

func (s *slot) currentTerm() *daemon.Term {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	return s.term
}

func (s *slot) setTerm(term *daemon.Term) {
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	s.term = term
}
