package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/logtopic"
	"ecad/internal/monitor"
	"ecad/internal/refusal"
	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/replication"
)

// Shard makes a Daemon one of a cluster's shards. It then replays the reader's log in place of the database's.
type Shard struct {
	// Read is the log topic's.
	Read func(context.Context, logtopic.ReadRequest) error
	// Layout returns the latest that this member has heard, and a channel that is closed when there is a later one.
	Layout func() (*shard.Layout, <-chan struct{})
	// OwnConfig reads this member's config file.
	OwnConfig func() *config.Config
	// IsParent makes Run return ErrSealed, once the shard has delivered all that it has queued.
	IsParent bool
}

// replaying is what a shard's daemon knows beyond its evaluator.
type replaying struct {
	hasUnread atomic.Bool
	// unsealed says what keeps a parent from being sealed.
	unsealed note
}

// note is a text that any goroutine may use.
type note struct{ text atomic.Pointer[string] }

func (n *note) set(text string) { n.text.Store(&text) }

func (n *note) get() string {
	if text := n.text.Load(); text != nil {
		return *text
	}
	return ""
}

func (d *Daemon) shard() *Shard {
	if d.options.Member == nil {
		return nil
	}
	return d.options.Member.Shard
}

// replay is the rest of a shard's session.
func (r *run) replay(ctx context.Context, stop context.CancelCauseFunc, locked context.Context, lease replication.Lease) error {
	layout, _ := r.shard().Layout()
	var heeded shard.Notices
	if err := r.heed(ctx, layout.Notices, &heeded); err != nil { // before the first step
		stop(err)
	}
	r.Sinks.Start(locked, lease, stop)
	var helpers sync.WaitGroup
	helpers.Go(func() { stop(r.followNotices(ctx, heeded)) })
	helpers.Go(func() { stop(r.keepHouse(ctx)) })
	if r.shard().IsParent {
		helpers.Go(func() { stop(r.seal(ctx)) })
	}
	stop(r.followLog(ctx))
	defer r.loop.Prioritize(stopGrace)()
	helpers.Wait()
	return r.windDown(locked, context.Cause(ctx))
}

// haltGrace is how long a step may go on once a rule has been halted.
const haltGrace = 250 * time.Millisecond

// followNotices passes on those that differ from the heeded ones, until ctx ends or the loop fails.
func (d *Daemon) followNotices(ctx context.Context, heeded shard.Notices) error {
	for ctx.Err() == nil {
		layout, changed := d.shard().Layout()
		// A later one ends the wait for a long step, since it may be the halt of that step's rule.
		current, outdate := context.WithCancel(ctx)
		go func() {
			select {
			case <-changed:
				outdate()
			case <-current.Done():
			}
		}()
		err := d.heed(current, layout.Notices, &heeded)
		if err == nil {
			<-current.Done()
		}
		isOutdated := current.Err() != nil
		if outdate(); !isOutdated {
			return err
		}
	}
	return context.Cause(ctx)
}

func (d *Daemon) heed(ctx context.Context, notices shard.Notices, heeded *shard.Notices) error {
	if notices.Equal(*heeded) {
		return nil
	}
	// Only a new halt is worth taking a long step back for.
	isNew := func(rule string) bool { return notices.Halted[rule] > max(heeded.Halted[rule], d.Chunks()) }
	if slices.ContainsFunc(slices.Collect(maps.Keys(notices.Halted)), isNew) {
		defer d.loop.Prioritize(haltGrace)()
	}
	return d.loop.Write(ctx, func(e *evaluator.Evaluator) error {
		e.Heed(notices)
		*heeded = notices
		return nil
	})
}

// followLog returns when ctx ends, or with what needs a person.
func (r *run) followLog(ctx context.Context) error {
	for {
		stream, err := r.loop.OpenFrames(ctx, r.readFrames)
		if err == nil {
			err = stream.Follow(ctx)
		}
		stream.HangUp()
		view := r.loop.View()
		if gap, isGap := errors.AsType[*replication.Gap](err); isGap {
			err = r.passGap(ctx, gap)
		}
		switch {
		case ctx.Err() != nil, NeedsPerson(err):
			return err
		case view.Shard.Sealed:
			return ErrSealed
		case view.Stuck != nil:
			err = view.Stuck
		case err == nil, errors.Is(err, loop.ErrNewStream):
			continue
		}
		if err := r.backOff(ctx, err); err != nil {
			return err
		}
	}
}

func (d *Daemon) readFrames(ctx context.Context, from shard.Place, emit func(shardlog.Frame) error) error {
	return d.shard().Read(ctx, logtopic.ReadRequest{Log: d.loop.View().Shard.Log, From: from, Emit: emit, Fetched: func(unread int64) {
		d.replaying.hasUnread.Store(unread > 0)
		if d.loop.View().Stuck == nil {
			d.connection.Set(monitor.Streaming, "")
		}
	}})
}

// passGap returns nil if a person has accepted the gap, and the reader has said where to go on.
func (d *Daemon) passGap(ctx context.Context, gap *replication.Gap) error {
	layout, _ := d.shard().Layout()
	own, restart := d.loop.View().Shard, layout.Restart
	cause := fmt.Sprintf("%s cannot go on: %s", own.ID, gap.Cause)
	switch {
	case restart != nil && !own.HasPassed(*restart) && own.Place.Frame != *restart:
		d.logAcceptedGap(gap)
		return d.loop.Write(ctx, func(e *evaluator.Evaluator) error {
			e.JumpTo(*restart)
			return nil
		})
	case d.options.AcceptLogGap:
		return errors.New(cause + "; it waits for a member that was started with --accept-gap log to become the active one")
	}
	return &replication.Gap{Cause: cause, Remedy: gap.Remedy}
}

// isBehindLog is false of any daemon but a shard's.
func (d *Daemon) isBehindLog() bool {
	return d.shard() != nil && (d.replaying.hasUnread.Load() || d.loop.Blocked() != nil || d.loop.BusyFor() > time.Second)
}

// Resume starts a shard's rules, without reading the log.
func (d *Daemon) Resume(ctx context.Context) error {
	if err := d.loop.Write(ctx, (*evaluator.Evaluator).Resume); err != nil || d.loop.View().Started {
		return err
	}
	return refusal.New(refusal.ErrBusy, "the rules are not running on %s yet; see ecad status", d.loop.View().Shard.ID)
}

// Chunks returns how far a shard has replayed its log, or on the reader, where that ends.
func (d *Daemon) Chunks() uint64 { return d.loop.View().Shard.Place.Frame.Chunks }

// AwaitChunks returns once a shard has replayed so many.
func (d *Daemon) AwaitChunks(ctx context.Context, chunks uint64) error {
	d.loop.AwaitView(ctx, func(view *evaluator.View) bool { return view.Shard.Place.Frame.Chunks >= chunks })
	if d.Chunks() < chunks {
		return fmt.Errorf("it is %d chunks behind in the log: %w", chunks-d.Chunks(), context.Cause(ctx))
	}
	return nil
}

// Question is what the reader asks of a shard.
type Question struct {
	// Chunks is how far the shard must have replayed.
	Chunks uint64 `json:"chunks"`
	// Plan, if set, describes the one whose losses are wanted.
	Plan []byte `json:"plan,omitempty"`
}

// Answer is for a shard.
func (d *Daemon) Answer(ctx context.Context, question Question) (held evaluator.Holdings, err error) {
	if err := d.AwaitChunks(ctx, question.Chunks); err != nil {
		return held, err
	}
	err = d.loop.Do(ctx, func(e *evaluator.Evaluator) (err error) {
		held, err = e.HoldingsUnder(question.Plan)
		return err
	})
	return held, err
}
