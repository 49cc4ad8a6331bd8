package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/monitor"
	"ecad/internal/refusal"
	"ecad/internal/shard"
	"ecad/internal/shardhost"
)

// This file takes a call to the daemon of a shard, wherever that is: in this process, on another member, or, for a
// command, only in Kafka. What the routes ask, and how they merge the answers, is beside those routes.

const (
	// questionRoute is for members, which are all of one release. Like any route it needs the token.
	questionRoute = "POST /members/shards/{index}/{question}"
	// maxQuestionBytes leaves room for a plan of many tables.
	maxQuestionBytes = 64 << 20
	// catchUpWait is how long a shard may take to reach the end of the log, before it answers as it is. It must answer
	// while it is blocked, since dropping dead letters may be the remedy.
	catchUpWait = 200 * time.Millisecond
)

// theReader takes the place of a shard's index, to ask the active member.
var theReader = shard.Reader.Index

// question is a function of a daemon that can be called across members. Q and A go as JSON.
type question[Q, A any] struct {
	name string
	// purpose is Read if it changes nothing, and so may be asked twice.
	purpose cluster.Purpose
	answer  func(context.Context, *daemon.Daemon, Q) (A, error)
}

// questions has the handler of each, by name.
var questions = map[string]func(m *cluster.Member, index int, w http.ResponseWriter, r *http.Request){}

func newQuestion[Q, A any](name string, purpose cluster.Purpose, answer func(context.Context, *daemon.Daemon, Q) (A, error)) question[Q, A] {
	q := question[Q, A]{name, purpose, answer}
	questions[name] = q.serve
	return q
}

// asOf says how much of the reader's log an answer should reflect.
type asOf struct {
	Chunks uint64 `json:"chunks"`
	// OrFail makes a shard refuse if it is still behind after takeoverWait.
	OrFail bool `json:"or_fail"`
}

type asked[Q any] struct {
	AsOf asOf `json:"as_of"`
	Of   Q    `json:"of"`
}

// reply is one shard's answer, or why there is none.
type reply[A any] struct {
	answer A
	member string // the last one that was tried
	err    error
}

// errNotHere means that nothing was done, and that asking again may help.
var errNotHere = errors.New("the shard does not run on this member")

// awayError is a shard that could not be asked.
type awayError struct {
	index int
	cause error
}

func (e awayError) Error() string {
	if e.index == theReader {
		return fmt.Sprintf("%v; see ecad status, and try again", e.cause)
	}
	return fmt.Sprintf("shard %d does not answer: %v; see ecad status, and try again", e.index, e.cause)
}

func (awayError) Unwrap() error { return refusal.ErrBusy }

// ofShard asks one, and waits for it if it is moving.
func (q question[Q, A]) ofShard(ctx context.Context, m *cluster.Member, index int, in asked[Q]) reply[A] {
	for began := time.Now(); ; {
		got, isAway := q.try(ctx, m, index, in)
		if !isAway {
			return got
		}
		if isUndivided(ctx, m, index) {
			got.err = fmt.Errorf("%w, since its parent still runs: %w", shardhost.ErrNotBegun, got.err)
			return got
		}
		if errors.Is(got.err, errUnanswered) || errors.Is(got.err, errListenOff) || time.Since(began) > takeoverWait || !backoff.Sleep(ctx, takeoverPoll) {
			got.err = awayError{index, got.err}
			return got
		}
	}
}

// isUndivided reports whether shards are being raised, and a shard's keys are still its parent's. That lasts until the
// parent has delivered its queues, so the commands that mend a sink must work meanwhile.
func isUndivided(ctx context.Context, m *cluster.Member, index int) bool {
	parents := m.Parents()
	if parents == 0 || index < parents {
		return false
	}
	heir, _ := askPresence.try(ctx, m, index%parents, asked[struct{}]{})
	return heir.answer.Count == parents
}

// errNotAsked stands for the reply of a shard that ofEach has left out.
var errNotAsked = errors.New("it was not asked")

// ofEach asks all shards at once, but for those whose question is nil. The replies are by index.
func (q question[Q, A]) ofEach(ctx context.Context, m *cluster.Member, questionFor func(index int) *asked[Q]) []reply[A] {
	replies := make([]reply[A], m.Shards())
	var asking sync.WaitGroup
	for index := range replies {
		switch in := questionFor(index); {
		case in == nil:
			replies[index].err = errNotAsked
		case m.IsRunning():
			asking.Go(func() { replies[index] = q.ofShard(ctx, m, index, *in) })
		default: // each may open a store in this process
			replies[index] = q.ofShard(ctx, m, index, *in)
		}
	}
	asking.Wait()
	return replies
}

func (q question[Q, A]) try(ctx context.Context, m *cluster.Member, index int, in asked[Q]) (got reply[A], isAway bool) {
	got.member = m.ID()
	if got.answer, got.err = q.here(ctx, m, index, in); !errors.Is(got.err, errNotHere) {
		return got, got.err != nil && ctx.Err() != nil
	}
	leaders := leadersOf(m, index)
	if len(leaders) == 0 && index != theReader && !m.IsRunning() {
		got.member = ""
		got.err = m.UseShard(ctx, index, q.purpose, func(ctx context.Context, d *daemon.Daemon) (err error) {
			got.answer, err = q.answer(ctx, d, in.Of) // it replays nothing, so it has no log to wait for
			return err
		})
		return got, false
	}
	got.member, got.err = "", whyNoLeader(m, index)
	for _, leader := range leaders {
		answer, err := q.there(ctx, m, leader, index, in)
		if _, isRefusal := errors.AsType[*Problem](err); err == nil || isRefusal {
			return reply[A]{answer, leader.ID, err}, false
		}
		got.member, got.err = leader.ID, err
		if errors.Is(err, errUnanswered) {
			break
		}
	}
	return got, true
}

func leadersOf(m *cluster.Member, index int) []monitor.MemberStatus {
	if index != theReader {
		return m.Leaders(index)
	} else if active, found := m.Active(); found {
		return []monitor.MemberStatus{active}
	}
	return nil
}

// whyNoLeader gives what the roster says of a shard that no member runs.
func whyNoLeader(m *cluster.Member, index int) error {
	if index == theReader {
		return errNoActive
	}
	why := errors.New("no member runs it")
	for _, member := range m.Cluster().Members {
		for _, dealt := range member.Shards {
			if dealt.Index != index || dealt.State == monitor.ShardRunning {
				continue
			}
			why = fmt.Errorf("the member %s is %s it", member.ID, dealt.State)
			if dealt.Cause != "" {
				return fmt.Errorf("%w: %s", why, dealt.Cause)
			}
		}
	}
	return why
}

// here answers if the shard runs in this process.
func (q question[Q, A]) here(ctx context.Context, m *cluster.Member, index int, in asked[Q]) (answer A, err error) {
	err = errNotHere
	do := func(term context.Context, d *daemon.Daemon) {
		if err = in.AsOf.await(term, d, index); err == nil {
			answer, err = q.answer(term, d, in.Of)
		}
		switch hasMoved := err != nil && term.Err() != nil && ctx.Err() == nil; {
		case hasMoved && q.purpose == cluster.Read:
			err = errNotHere
		case hasMoved:
			err = awayError{index, fmt.Errorf("it has left its member, and %w", errUnanswered)}
		}
	}
	if index == theReader {
		m.IfConfirmedActive(ctx, do)
	} else {
		m.IfLeads(ctx, index, do)
	}
	return answer, err
}

func (a asOf) await(ctx context.Context, d *daemon.Daemon, index int) error {
	if a.Chunks == 0 {
		return nil
	}
	wait := catchUpWait
	if a.OrFail {
		wait = takeoverWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if d.AwaitChunks(ctx, a.Chunks) != nil && a.OrFail {
		return refusal.New(refusal.ErrBusy, "shard %d is behind the log; see ecad status, and try again once it has caught up", index)
	}
	return nil
}

// there asks another member. Its error is a *Problem only if that member has run the question.
func (q question[Q, A]) there(ctx context.Context, m *cluster.Member, leader monitor.MemberStatus, index int, in asked[Q]) (answer A, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return answer, problemOf(err)
	}
	ctx, cancel := untilSilent(ctx, func() bool {
		// A member that gives a shard away still answers for what it has done, so only its silence counts.
		return slices.ContainsFunc(m.Cluster().Members, func(heard monitor.MemberStatus) bool { return heard.ID == leader.ID })
	})
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("/members/shards/%d/%s", index, q.name), bytes.NewReader(body))
	if err != nil {
		return answer, problemOf(err)
	}
	var got answered[A]
	response, err := MemberTransport{leader, m.Config().Token.Value}.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK { // from the guard, a proxy, or a member that is stopping
			problem := Problem{Detail: response.Status}
			_ = json.NewDecoder(response.Body).Decode(&problem) // the status alone will do
			err = errors.New(problem.Detail)
		} else {
			err = json.NewDecoder(response.Body).Decode(&got)
		}
	}
	switch dialing, isNetwork := errors.AsType[*net.OpError](err); {
	case got.Refusal != nil:
		return answer, got.Refusal
	case err == nil:
		return got.Answer, nil
	case errors.Is(err, errListenOff):
		return answer, fmt.Errorf("the member %s cannot be asked, since %w; give each member a listen", leader.ID, errListenOff)
	case errors.Is(err, errNotActive):
		err = errors.New("it has given that up, or its address leads to another ecad")
	case q.purpose == cluster.Read || isNetwork && dialing.Op == "dial":
		err = cmp.Or(context.Cause(ctx), err)
	default:
		err = fmt.Errorf("%w; %w", cmp.Or(context.Cause(ctx), err), errUnanswered)
	}
	return answer, fmt.Errorf("the member %s at %s: %w", leader.ID, leader.URL, err)
}

// answered is a member's reply. Its status is 200 also for a refusal, to tell that from one that was met on the way.
type answered[A any] struct {
	Answer  A        `json:"answer"`
	Refusal *Problem `json:"refusal,omitempty"`
}

func (q question[Q, A]) serve(m *cluster.Member, index int, w http.ResponseWriter, r *http.Request) {
	var in asked[Q]
	body := idleTimeoutBody{http.MaxBytesReader(w, r.Body, maxQuestionBytes), http.NewResponseController(w)}
	// To its end, since the server notices only then that the asker has gone.
	if text, err := io.ReadAll(body); err != nil || json.Unmarshal(text, &in) != nil {
		writeProblem(w, badRequest("this route is for the members of a cluster, which must be of one release"))
		return
	}
	switch answer, err := q.here(r.Context(), m, index, in); {
	case errors.Is(err, errNotHere), err != nil && r.Context().Err() != nil && q.purpose == cluster.Read:
		writeProblem(w, misdirected(errNotHere.Error()))
	case err != nil:
		writeJSON(w, http.StatusOK, "application/json", answered[A]{Refusal: problemOf(err)})
	default:
		writeJSON(w, http.StatusOK, "application/json", answered[A]{Answer: answer})
	}
}

func (s *memberServer) serveQuestion(w http.ResponseWriter, r *http.Request) {
	index, err := strconv.Atoi(r.PathValue("index"))
	if serve := questions[r.PathValue("question")]; serve != nil && err == nil {
		serve(s.member, index, w, r)
	} else {
		writeProblem(w, newProblem(http.StatusNotFound, "this member does not know the question; run one release of ecad on all members"))
	}
}
