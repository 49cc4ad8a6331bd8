package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/failover"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/roster"
	"ecad/replication"
)

// lockEvery is how often a standby that has caught up tries the lock. It waits for the topic's news meanwhile.
const lockEvery = 50 * time.Millisecond

var retry = backoff.Policy{First: 50 * time.Millisecond, Max: time.Second}

// run is one call of Run. Only its goroutine touches the fields.
type run struct {
	*Member
	began   time.Time
	verdict verdict
	// rulesAtStart is the remembered text of the rules that were in force when this member first looked.
	rulesAtStart []byte
	// join lists this member in the roster, unless that has been done. Where the database keeps no position, it is
	// called only once there is a state, since refuseLostState takes a heartbeat for proof of one.
	join func()
	// hasSeenActive means that some member has been active while this one ran.
	hasSeenActive bool
	// hasWorked means that source.url has led to a database: there is a state, or this member got the lock.
	hasWorked   bool
	triedLockAt time.Time

	failures     int // in a row
	failingSince time.Time
	logged       string // the kind of the last wait that was logged
	loggedAt     time.Time
}

// errBehind is the outcome of a round that has left records to read.
var errBehind = errors.New("it is catching up with the state topic")

// Run follows the state topic, and is the daemon whenever this member has the lock. It returns as a daemon's Run does.
func (m *Member) Run(ctx context.Context) error {
	if !m.options.UntilCaughtUp {
		m.log.Info("joining the cluster", "member", m.id, "brokers", strings.Join(m.Config().Cluster.Kafka.Brokers, ","))
	}
	if err := m.checkPermissions(ctx); err != nil {
		return err
	}
	join, leave := m.prepareRoster()
	defer leave()
	if m.source.KeepsPosition() {
		join()
	}
	return m.shards.RunDuring(ctx, (&run{Member: m, join: join, began: time.Now()}).rounds)
}

func (r *run) rounds(ctx context.Context) error {
	for {
		err := r.round(ctx)
		switch {
		case err == nil, needsPerson(err):
			return err
		case ctx.Err() != nil && r.options.UntilCaughtUp:
			return r.notCaughtUp(err)
		case ctx.Err() != nil:
			return nil
		}
		if err := r.pause(ctx, err); err != nil {
			return explain(err)
		}
	}
}

// checkPermissions keeps a standby from looking ready until the day that it has to take over. Other errors are left
// to the rounds, which retry.
func (m *Member) checkPermissions(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, journal.Patience)
	defer cancel()
	err := m.client.CheckAccess(ctx, kafkaclient.Partition{Topic: roster.Topic(m.Config().Source.Name.Value)})
	if err == nil {
		err = m.topic.CheckWriting(ctx)
	}
	if err == nil {
		err = m.shards.CheckAccess(ctx)
	}
	if kafkaclient.NeedsPerson(err) {
		return kafkaFailure(err)
	}
	return nil
}

// prepareRoster marks this member as running. It is listed in the roster from the first call of join until leave.
func (m *Member) prepareRoster() (join, leave func()) {
	m.setRunning(true)
	ctx, cancel := context.WithCancel(context.Background())
	var announcing sync.WaitGroup
	join = sync.OnceFunc(func() { announcing.Go(func() { m.roster.Run(ctx) }) })
	return join, func() {
		cancel()
		announcing.Wait()
		m.setRunning(false)
	}
}

// round returns nil if a term has ended as the options ask, and else why this member is not active.
func (r *run) round(ctx context.Context) error {
	release, err := r.take(ctx)
	if err != nil {
		return err
	}
	defer release()
	if other, found := r.roster.Active(); found {
		r.hasSeenActive = true
		if other.Ready && r.roster.HasHeard(other.ID) { // the gap that a flag was given for is past
			r.withdrawExcuses()
		}
	}
	if r.follower == nil {
		err := r.attachOwn(ctx, running)
		if errors.Is(err, journal.ErrFilling) {
			r.join()
		}
		if err != nil {
			return err
		}
	}
	if r.hasState() {
		r.hasWorked = true
		r.join()
	}
	if err := r.agreeOnShards(); err != nil {
		return err
	}
	if isCurrent, err := r.follow(ctx, lockEvery); err != nil {
		return err
	} else if !isCurrent {
		return errBehind
	}
	if err := r.judgeConfig(ctx); err != nil {
		return err
	}
	if r.isBeingFilled() {
		return journal.ErrFilling
	}
	if r.wouldRaise() && time.Since(r.began) < lookForActive { // for members that still run with fewer
		return errBehind
	}
	backoff.Sleep(ctx, lockEvery-time.Since(r.triedLockAt))
	r.triedLockAt = time.Now()
	lease, err := r.source.Lock(ctx)
	if err != nil {
		return databaseFailure(err)
	}
	r.hasWorked = true
	if r.follower.Head().Member != r.id && r.hasSeenActive {
		r.rereadConfig() // the active member may have been told to reload it
	}
	if r.options.ResetChanged { // the last holder of the lock may have put other rules in force since the verdict
		if err = r.catchUp(ctx); err == nil {
			err = r.limitReset()
		}
		if err != nil {
			lease.Release()
			return err
		}
	}
	err = r.lead(ctx, lease, running, r.serve)
	if mistakes, isConfig := errors.AsType[config.Errors](err); isConfig {
		return r.reconsider(ctx, mistakes)
	}
	return err
}

func (r *run) serve(ctx context.Context, d *daemon.Daemon) error {
	if !r.options.UntilCaughtUp {
		r.log.Info("this member is active", "member", r.id)
	}
	r.failures, r.logged = 0, ""
	defer r.joinOnceReady(d)()
	err := d.Run(ctx)
	if d.HasCaughtUp() {
		r.hasSeenActive, r.options.ResetChanged = true, false
		r.withdrawExcuses()
	}
	return err
}

// joinOnceReady is for a term that begins the state, whose start may yet fail.
func (r *run) joinOnceReady(d *daemon.Daemon) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for !d.Ready() {
			if !backoff.Sleep(ctx, lockEvery) {
				return
			}
		}
		r.join()
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// withdrawExcuses keeps --accept-gap, given for one gap, from excusing the next.
func (r *run) withdrawExcuses() {
	if r.options.AcceptLostStore {
		r.follower = nil
	}
	r.options.AcceptLogGap, r.options.AcceptLostStore = false, false
}

func (r *run) notCaughtUp(last error) error {
	if _, isTerms := errors.AsType[daemon.NotCaughtUp](last); isTerms {
		return last
	}
	return daemon.NotCaughtUp(r.whyNotActive())
}

// pause notes why a round has not ended the run and waits a while, or returns the error at which to give up.
func (r *run) pause(ctx context.Context, cause error) error {
	switch {
	case errors.Is(cause, replication.ErrLocked):
		r.setCause("")
		r.failures, r.hasSeenActive = 0, true
		r.logSeldom("standby", func() { r.log.Info("standing by: "+cause.Error(), "member", r.id) })
		return nil
	case errors.Is(cause, errBehind):
		r.noteBehind()
		return nil
	}
	r.setCause(cause.Error())
	if r.failures++; r.failures == 1 {
		r.failingSince = time.Now()
	}
	_, isDatabase := errors.AsType[databaseError](cause)
	// If it has never worked, this is more likely a wrong URL than an outage.
	neverWorked := isDatabase && !r.hasSeenActive && !r.hasWorked
	isJob := r.options.UntilCaughtUp
	if neverWorked || isJob && errors.Is(cause, failover.ErrSuperseded) || isJob && !r.options.HasTimeout && time.Since(r.failingSince) > daemon.JobTimeout {
		return cause
	}
	r.logSeldom(fmt.Sprintf("%T", cause), func() {
		r.log.Warn("this member is not active, and cannot take over", "member", r.id, "error", cause.Error())
	})
	backoff.Sleep(ctx, retry.After(r.failures))
	return nil
}

// logSeldom logs when the kind of wait changes, and then once in ten minutes.
func (r *run) logSeldom(kind string, log func()) {
	if kind != r.logged || time.Since(r.loggedAt) > 10*time.Minute {
		r.logged, r.loggedAt = kind, time.Now()
		log()
	}
}
