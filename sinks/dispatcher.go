package sinks

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/health"
	"ecad/internal/memory"
	"ecad/internal/shard"
)

// Options adjusts a Dispatcher.
type Options struct {
	MaxAttempts int          // 0 tries for ever
	Logger      *slog.Logger // nil is silent
	Memory      *memory.Pool // shared with other dispatchers; with nil, this one has 16 MiB to itself
	// Shard is zero without shards. With them, each sends at its own instants within Limits.Interval.
	Shard shard.ID
}

// tuning holds the sizes and delays that tests shrink.
type tuning struct {
	memory       int // the most bytes for actions and lanes together; one read may exceed it
	readBytes    int
	maxLaneBytes int // the most that one lane holds, unless its batches need more
	retry        backoff.Policy
	hold         backoff.Policy // in place of retry, while a lane is held
	downPace     time.Duration  // between retries, while a sink fails every request
	grace        time.Duration
	inspect      func(*run) // lets tests check the loop's invariants
}

var defaultTuning = tuning{
	memory:       16 << 20,
	readBytes:    256 << 10,
	maxLaneBytes: 256 << 10,
	retry:        health.RetryDelay,
	hold:         health.HoldDelay,
	downPace:     50 * time.Millisecond,
	grace:        3 * time.Second,
}

// Dispatcher moves one queue's actions to one sink: at least once, in order within a lane, in bounded memory.
type Dispatcher struct {
	sink        Sink
	queue       Queue
	maxAttempts int
	health      *health.Tracker
	tuning      tuning
	share       *memory.Share
	running     atomic.Bool
	rate        rateLimit // outlasts a run, so that a pause grants no extra request
}

// NewDispatcher joins a queue to a sink. The caller still owns both, and closes them.
func NewDispatcher(name string, sink Sink, queue Queue, options Options) *Dispatcher {
	pool := cmp.Or(options.Memory, memory.NewPool(defaultTuning.memory))
	return &Dispatcher{
		sink: sink, queue: queue, maxAttempts: options.MaxAttempts, tuning: defaultTuning, share: pool.Join(),
		health: health.NewTracker(name, options.Logger), rate: rateLimit{shard: options.Shard},
	}
}

// Run delivers until ctx ends, when it returns nil, or until the queue fails. Requests in flight get a few
// seconds to finish, unless the context's cause is ErrAbort. Once it has returned it no longer uses the queue,
// and may be called again: it starts over from the oldest unsettled action.
func (d *Dispatcher) Run(ctx context.Context) error {
	if !d.running.CompareAndSwap(false, true) {
		return errors.New("the dispatcher is already running")
	}
	defer d.running.Store(false)
	defer d.share.SetBusy(false)
	d.rate.isAwaited = false

	limits := d.sink.Limits()
	refusals, err := loadRefusals(d.queue, limits.MaxRefusals, d.tuning.hold.Max)
	if err != nil {
		return err
	}
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	r := &run{
		Dispatcher: d, limits: limits, sending: sending, refusals: refusals,
		results: make(chan result, limits.InFlight), streams: map[string]*stream{}, mayHaveMore: true,
	}
	err = r.loop(ctx)
	if err != nil || errors.Is(context.Cause(ctx), ErrAbort) {
		stopSending()
	}
	defer time.AfterFunc(d.tuning.grace, stopSending).Stop()
	for ; r.inFlight > 0; r.inFlight-- {
		outcome := <-r.results
		if err == nil {
			err = outcome.queueErr
		}
	}
	r.publishStatus()
	return err
}

// run is the state of one call of Run. Only its loop touches it; the goroutines that send report through results.
//
// The loop reads the queue in order and deals each action to its lane. A lane that is full overflows: its further
// actions stay in the queue, and a refill reads them again when the lane has room. So a blocked lane holds up no other,
// and memory stays bounded.
type run struct {
	*Dispatcher
	limits   Limits
	sending  context.Context
	results  chan result
	refusals *refusals // shared with the goroutines that send

	streams     map[string]*stream // as Sink.Route names them; each has one lane or more
	recent      *stream            // the last one used, which saves a map lookup for consecutive actions of one stream
	lanes       int                // how many lanes have unsettled actions
	memory      int                // the most that lanes and actions may take for now
	laneBytes   int                // memory taken by those lanes, without their actions
	actionBytes int                // memory taken by their actions
	// spareLists has empty *[]Action, since the lanes of a sink that keeps up go idle after each request.
	spareLists sync.Pool

	bytesRead     int      // about, from the queue in this run
	head          uint64   // every action before it is settled, in a lane, or in a lane's overflow
	mayHaveMore   bool     // the queue may have more from head on
	unplaced      []Action // read, and waiting at head for room in stalledOn
	stalledOn     *lane
	overflowed    []*lane
	mayNeedRefill bool // one of overflowed may need a refill
	refills       int  // how many there have been, which numbers the present one

	ready       []*lane
	backingOff  retryHeap
	inFlight    int
	retrying    int // lanes whose backoff has ended, and whose retry has no outcome yet
	goodRetries int // retries that succeeded since the last failure
	accepted    int // requests that delivered something
	throttle    throttle

	blocked int // lanes whose last request failed
	held    int // those of them that failed with BadSink
}

func (r *run) loop(ctx context.Context) error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	busy := make(chan time.Time)
	close(busy)
	for ctx.Err() == nil {
		now := time.Now()
		progressed, err := r.read(now)
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			break
		}
		r.rate.skipMissedTurns(now, r.limits.Interval)
		progressed = r.launch(now) || progressed
		r.publishStatus()
		if r.tuning.inspect != nil {
			r.tuning.inspect(r)
		}

		var wake <-chan time.Time
		if progressed {
			wake = busy
		} else if at := r.nextDeadline(); !at.IsZero() {
			r.rate.isAwaited = at.Equal(r.rate.next)
			timer.Reset(time.Until(at))
			wake = timer.C
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-r.queue.Arrived():
			r.mayHaveMore = true
		case outcome := <-r.results:
			err = r.finish(outcome)
		}
		for err == nil && len(r.results) > 0 {
			err = r.finish(<-r.results)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextDeadline is when the loop has work even if nothing happens; zero for never.
func (r *run) nextDeadline() (at time.Time) {
	if r.inFlight < r.limits.InFlight {
		if len(r.ready) > 0 {
			at = r.nextRequestAt()
		} else if r.mayRetry() {
			at = r.nextRetry()
		}
	}
	if r.stalledOn != nil && r.stalledOn.phase != ready {
		if end := r.stalledOn.movedAt.Add(r.limits.Patience); at.IsZero() || end.Before(at) {
			at = end
		}
	}
	return at
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
