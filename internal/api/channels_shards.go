package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/cluster"
	"ecad/internal/commands"
	"ecad/internal/daemon"
	"ecad/internal/evaluator"
	"ecad/internal/shard"
	"ecad/internal/shardhost"
	"ecad/rules"
)

// With shards, a subscription has two homes. The reader has a request for it until the stream gets there, and from then
// on its shard has it, once that has replayed the log so far.

type subscriptionName struct {
	Channel string `json:"channel"`
	ID      string `json:"id"`
}

func subscriptionOf(r *http.Request) subscriptionName {
	return subscriptionName{r.PathValue("name"), r.PathValue("id")}
}

func (n subscriptionName) owner(m *cluster.Member) int { return shard.Of([]byte(n.ID), m.Shards()) }

// endOfLog covers all that the reader has applied, which it may have yet to commit.
func endOfLog(ctx context.Context, reader *daemon.Daemon) (asOf, error) {
	err := reader.Commands.Loop.Read(ctx, func(*evaluator.Evaluator) error { return nil })
	return asOf{Chunks: reader.Chunks(), OrFail: true}, err
}

// ofOwner asks a subscription's shard, or while that has not begun, its parent.
func (q question[Q, A]) ofOwner(ctx context.Context, m *cluster.Member, name subscriptionName, in asked[Q]) (A, error) {
	got := q.ofShard(ctx, m, name.owner(m), in)
	if parents := m.Parents(); errors.Is(got.err, shardhost.ErrNotBegun) && parents > 0 {
		got = q.ofShard(ctx, m, name.owner(m)%parents, in)
	}
	return got.answer, got.err
}

var askSubscription = newQuestion("subscription", cluster.Read, func(ctx context.Context, d *daemon.Daemon, n subscriptionName) (rules.Subscription, error) {
	return d.Commands.Subscription(ctx, n.Channel, n.ID)
})

func (s *server) subscription(r *http.Request) (rules.Subscription, error) {
	name := subscriptionOf(r)
	subscription, err := askSubscription.answer(r.Context(), s.daemon, name)
	if !errors.Is(err, commands.ErrOnShard) {
		return subscription, err
	}
	end, err := endOfLog(r.Context(), s.daemon)
	if err != nil {
		return subscription, err
	}
	return askSubscription.ofOwner(r.Context(), s.member, name, asked[subscriptionName]{end, name})
}

// awaitDeletion is for results, which are read without asking the reader as long as the shard has the subscription.
func (s *server) awaitDeletion(ctx context.Context, name subscriptionName) {
	if s.hasShards() && s.daemon.Commands.AwaitSubscription(ctx, name.Channel, name.ID) {
		s.awaitEffect(ctx, func(index int) bool { return index == name.owner(s.member) })
	}
}

type resultsRequest struct {
	subscriptionName
	After uint64 `json:"after"`
	Limit int    `json:"limit"`
	// Waits makes it a long poll, of up to a heartbeat.
	Waits bool `json:"waits"`
}

func (in resultsRequest) read(ctx context.Context, d *daemon.Daemon) (commands.ResultPage, error) {
	return d.Commands.Results(ctx, in.Channel, in.ID, rules.Sequence(in.After), in.Limit)
}

var askResults = newQuestion("results", cluster.Read, func(ctx context.Context, d *daemon.Daemon, in resultsRequest) (commands.ResultPage, error) {
	news, stop := d.Results.Watch(in.Channel, in.ID)
	defer stop()
	if page, err := in.read(ctx, d); err != nil || len(page.Results) > 0 || !in.Waits {
		return page, err
	}
	select {
	case <-news:
	case <-time.After(heartbeat):
	case <-ctx.Done():
		return commands.ResultPage{}, context.Cause(ctx)
	}
	return in.read(ctx, d)
})

// askReaderForResults returns nil if a request waits that makes the subscription, and else how far its shard must be.
var askReaderForResults = newQuestion("awaited-results", cluster.Read, func(ctx context.Context, d *daemon.Daemon, in resultsRequest) (*asOf, error) {
	if _, err := in.read(ctx, d); !errors.Is(err, commands.ErrOnShard) {
		return nil, err
	}
	end, err := endOfLog(ctx, d)
	return &end, err
})

// streamPause is how long a stream rests while its subscription is on its way to its shard, or that is away.
const streamPause = 200 * time.Millisecond

func (in resultsRequest) nothingYet(ctx context.Context) commands.ResultPage {
	if in.Waits {
		backoff.Sleep(ctx, streamPause)
	}
	return commands.ResultPage{Results: []rules.Result{}, Next: rules.Sequence(in.After)}
}

// resultsFromShard leaves the reader alone, unless the shard refuses: that may be for lack of a request on its way.
func resultsFromShard(ctx context.Context, m *cluster.Member, in resultsRequest) (commands.ResultPage, error) {
	page, err := askResults.ofOwner(ctx, m, in.subscriptionName, asked[resultsRequest]{Of: in})
	if _, isAway := errors.AsType[awayError](err); err == nil || isAway {
		return page, err
	}
	reader := askReaderForResults.ofShard(ctx, m, theReader, asked[resultsRequest]{Of: in})
	if reader.err != nil {
		return page, reader.err
	} else if reader.answer == nil {
		return in.nothingYet(ctx), nil
	}
	return askResults.ofOwner(ctx, m, in.subscriptionName, asked[resultsRequest]{*reader.answer, in})
}

// serveShardResults serves results on any member. A stream is a series of long polls, so it outlasts its shard's move.
func serveShardResults(m *cluster.Member, w http.ResponseWriter, r *http.Request) {
	always := make(chan struct{})
	close(always)
	waits := false
	serveResults(w, r, always, func(after rules.Sequence, limit int) (commands.ResultPage, error) {
		in := resultsRequest{subscriptionOf(r), uint64(after), limit, waits}
		waits = true
		page, err := resultsFromShard(r.Context(), m, in)
		if in.Waits && hasStatus(err, http.StatusServiceUnavailable) && r.Context().Err() == nil {
			return in.nothingYet(r.Context()), nil
		}
		return page, err
	})
}
