// Package group deals shards to the members of a cluster, through a Kafka consumer group of the classic protocol.
//
// # Rounds
//
// In a round, which Kafka calls a rebalance, every member sends a report, and the group's leader answers each with an
// assignment. Shards run on meanwhile. A shard is only ever given to a member when no report claims it, so a move takes
// three rounds: the target is told to follow; it reports that it is warm, and the owner is told to stop; the owner
// reports that it has released the shard, and the target is told to lead.
//
// A member drops its claims, and loses its leases, a second before the coordinator could expel it.
//
// # Format
//
// The protocol's type is "consumer", so that Kafka's tools can describe the group. Its name is "ecad-v1-8-shards", with
// the format's version and the number of shards. The coordinator refuses a member whose protocol differs from the
// others', without a round.
//
// Reports and assignments are JSON, in the user data of a subscription and an assignment of version 0 that name no
// topics. Empty fields are left out, and unknown ones are ignored, so adding one needs no new version. A report has:
//
//	version     1
//	member      the process's id
//	generation  the last that it joined, or 0
//	leads       the shards that it was told to lead
//	releasing   those that it was told to stop, and has not released yet
//	follows     those that it was told to follow
//	warm        those of follows that have caught up
//	cached      those of which its disk may hold state
//	leaving     true if it wants no shards
//
// An assignment has:
//
//	version     1
//	lead        the shards to run
//	follow      the shards to warm up
//	again       true if another round is needed at once
//	stranded    true if every member is leaving, so that none can take another's shards
package group

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"ecad/internal/kafkaclient"
)

// Options describe one member.
type Options struct {
	Client *kafkaclient.Client
	Name   string // the group's id
	Member string // this process's id, for logs and errors
	Count  int    // shards
	Cached []int  // shards of which this member's disk may hold state; preferred when dealing
	Log    *slog.Logger
}

// Group is one process's part in a group. It is safe for concurrent use.
type Group struct {
	options Options
	log     *slog.Logger
	// beatNow cuts short the wait for the next heartbeat.
	beatNow chan struct{}

	mu         sync.Mutex
	shards     []shard
	membership kafkaclient.Membership
	session    session
	cause      string
	// needsRound means that this member has news to report, or that the others wait for it.
	needsRound bool
	// abandonRound is set while a round is under way.
	abandonRound context.CancelFunc
	isLeaving    bool
	isStranded   bool
	changed      signal // of anything above
}

// New returns a member that has no duties until it runs.
func New(options Options) *Group {
	g := &Group{
		options: options, log: cmp.Or(options.Log, slog.Default()).With("group", options.Name),
		beatNow: make(chan struct{}, 1), shards: make([]shard, options.Count),
		membership: kafkaclient.Membership{Group: options.Name, Protocol: protocolName(options.Count)},
		cause:      "it has not joined the group " + options.Name + " yet", needsRound: true,
	}
	for _, index := range options.Cached {
		if g.has(index) {
			g.shards[index].isCached = true
		}
	}
	return g
}

// Cause says why this member is not in the group, or "".
func (g *Group) Cause() string {
	g.lock()
	defer g.mu.Unlock()
	return g.cause
}

// Leave asks that this member's shards move to others, warmed up first. It returns once it leads none, or no other
// member can take them, or ctx ends. The member takes no shard from then on.
func (g *Group) Leave(ctx context.Context) {
	g.lock()
	if !g.isLeaving {
		g.isLeaving = true
		g.askForRound()
	}
	g.mu.Unlock()
	g.await(ctx, func() bool { return g.isStranded || !g.claimsAny() })
}

func (g *Group) has(index int) bool { return index >= 0 && index < len(g.shards) }

// lock takes the mutex, and ends a session that is overdue. After a freeze, any goroutine may run before the timer's.
func (g *Group) lock() {
	g.mu.Lock()
	if g.session.isLive() && !time.Now().Before(g.session.deadline()) {
		g.dropDuties("the coordinator of the group " + g.options.Name + " has not confirmed this member in time")
		g.log.Warn("this member gives up its shards", "cause", g.cause)
	}
}

// await reports whether a condition came true before the context ended. It holds the mutex while it tests.
func (g *Group) await(ctx context.Context, holds func() bool) bool {
	for {
		g.lock()
		isTrue, changed := holds(), g.changed.next()
		g.mu.Unlock()
		if isTrue {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (g *Group) askForRound() {
	g.needsRound = true
	g.changed.raise()
}
