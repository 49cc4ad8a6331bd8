package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/shard"
	"ecad/internal/shardhost"
)

// glanceWait is how long a status, a scrape or a chart waits for a shard, before it does without.
const glanceWait = time.Second

func (s *server) hasShards() bool { return s.member != nil && s.member.Shards() > 1 }

// toEach puts the same question to each shard.
func toEach[Q any](when asOf, of Q) func(int) *asked[Q] {
	return func(int) *asked[Q] { return &asked[Q]{when, of} }
}

// now covers all that the reader has committed, so that a reply reflects the commands before it.
func (s *server) now() asOf { return asOf{Chunks: s.daemon.Chunks()} }

// glance is for an answer that does without the shards that are away. A command waits, since it may have to rebuild them.
func (q question[Q, A]) glance(ctx context.Context, m *cluster.Member, in func(int) *asked[Q]) []reply[A] {
	if m.IsRunning() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, glanceWait, fmt.Errorf("it has not answered in %s", glanceWait))
		defer cancel()
	}
	return q.ofEach(ctx, m, in)
}

// ofAll returns the answer of each shard that has one, or without shards the daemon's own. If any fails, so does it.
// A question that changes something is put only once all shards are there, so that it is seldom carried out in part.
func (q question[Q, A]) ofAll(ctx context.Context, s *server, of Q) ([]A, error) {
	if s.hasShards() {
		if q.purpose != cluster.Read && s.member.IsRunning() {
			if _, err := askPresence.ofAll(ctx, s, struct{}{}); err != nil {
				return nil, err
			}
		}
		// Until a shard has begun, the reader is as empty, and knows which names there are.
		if answers, err := q.collect(q.ofEach(ctx, s.member, toEach(s.now(), of))); len(answers) > 0 || err != nil {
			return answers, err
		}
	}
	answer, err := q.answer(ctx, s.daemon, of)
	return []A{answer}, err
}

// collect returns the answers that there are, even with an error. What one shard does not know is an error only if no
// other does: a removed rule's dead letters, say, may be on one alone.
func (q question[Q, A]) collect(replies []reply[A]) (answers []A, failure error) {
	var unknown error
	var done []string
	for index, got := range replies {
		switch _, isAway := errors.AsType[awayError](got.err); {
		case got.err == nil:
			answers, done = append(answers, got.answer), append(done, strconv.Itoa(index))
		case errors.Is(got.err, shardhost.ErrNotBegun), errors.Is(got.err, errNotAsked):
		case hasStatus(got.err, http.StatusNotFound):
			unknown = got.err
		case isAway || hasStatus(got.err, http.StatusBadRequest):
			failure = cmp.Or(failure, got.err)
		default:
			failure = cmp.Or(failure, fmt.Errorf("shard %d: %w", index, got.err))
		}
	}
	if failure == nil && len(answers) == 0 {
		return nil, unknown
	} else if failure == nil {
		return answers, nil
	}
	detail := failure.Error()
	if len(done) > 0 && q.purpose != cluster.Read {
		detail += ". It was carried out on these shards only: " + strings.Join(done, ", ")
	}
	return answers, newProblem(problemOf(failure).Status, detail)
}

func hasStatus(err error, status int) bool { return err != nil && problemOf(err).Status == status }

// askPresence only has a shard say which it is, and so wait for the log if it is asked to.
var askPresence = newQuestion("presence", cluster.Read, func(_ context.Context, d *daemon.Daemon, _ struct{}) (shard.ID, error) {
	return d.Commands.Loop.View().Shard.ID, nil
})

// effectWait is how long a command that the reader has applied waits for the shards, before it answers all the same.
const effectWait = 1500 * time.Millisecond

// awaitEffect reports whether the chosen shards have soon replayed all that the reader has applied.
func (s *server) awaitEffect(ctx context.Context, isChosen func(index int) bool) bool {
	if !s.hasShards() || !s.member.IsRunning() { // they replay it before they do anything later
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, effectWait)
	defer cancel()
	now := asked[struct{}]{AsOf: asOf{Chunks: s.daemon.Chunks(), OrFail: true}}
	_, err := askPresence.collect(askPresence.ofEach(ctx, s.member, func(index int) *asked[struct{}] {
		if !isChosen(index) {
			return nil
		}
		return &now
	}))
	return err == nil
}
