package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testdaemon"
)

const clusterSchema = oracle.Schema + `;
create table stock (id int primary key, n int not null);
insert into stock values (0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0);
create table payments (id int primary key, item int not null, amount int not null);
create table ledger (bookkeeper varchar(20) not null, payment int not null);
create table listings (id int primary key);
create table depots (id int primary key, name text);
insert into depots values (0, 'north'), (1, 'south'), (2, 'west')`

const (
	items, depots = 6, 3
	// loadPause is light enough for two cores to run six members, four database servers and three brokers.
	loadPause = 150 * time.Millisecond
	// commitLead is how far ahead of the real time the commits to stock and payments are dated. A tick can fall between
	// the moment at which a server dates a commit and the one at which it logs it, and ecad then evaluates the commit at
	// the tick's time. No two ecads tick together, so their timers would differ. No tick passes a commit dated ahead.
	commitLead = 10 * time.Second
	// patience bounds every wait, however many faults overlap.
	patience = 3 * time.Minute
)

// clusterLoad is the oracle's writer, one for the rules that measure time, one that makes HTTP requests, and one of visits.
type clusterLoad struct {
	oracle  *oracle.Workload
	cancel  context.CancelFunc
	writers *errgroup.Group
	// ended is closed by stop, or by a writer's failure.
	ended <-chan struct{}
}

func (r *clusterRig) startLoad(seed uint64) (_ *clusterLoad, err error) {
	l := new(clusterLoad)
	if l.oracle, err = oracle.Start(r.databases.primary().db, oracle.Options{Seed: seed, Writers: 1, Pause: r.pause, Outages: true}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.writers, ctx = errgroup.WithContext(ctx)
	l.cancel, l.ended = cancel, ctx.Done()
	repeat := func(stream uint64, write func(round int, random *rand.Rand) (pause time.Duration, err error)) {
		random := rand.New(rand.NewPCG(seed, stream))
		l.writers.Go(func() error {
			for round := 0; ctx.Err() == nil; round++ {
				pause, err := write(round, random)
				if err != nil {
					return err
				}
				select {
				case <-time.After(pause):
				case <-ctx.Done():
				}
			}
			return nil
		})
	}
	repeat(3, r.writeTimed)
	lasting := slices.Clone(r.members)
	repeat(4, func(round int, random *rand.Rand) (time.Duration, error) {
		return r.makeRequests(lasting, round, random)
	})
	if r.hasShardsRules {
		repeat(5, func(int, *rand.Rand) (time.Duration, error) {
			r.visits.Lock()
			defer r.visits.Unlock()
			r.visit()
			return 3 * r.pause, nil
		})
	}
	return l, nil
}

func (l *clusterLoad) stop() (oracle.History, error) {
	l.cancel()
	history, err := l.oracle.Stop()
	return history, errors.Join(err, l.writers.Wait())
}

// writeTimed ignores a write that an outage refuses: the reference reads the same log, whatever is in it.
func (r *clusterRig) writeTimed(round int, random *rand.Rand) (time.Duration, error) {
	var statements []string
	for range random.IntN(3) {
		statements = append(statements, fmt.Sprintf("update stock set n = %d where id = %d", random.IntN(10), random.IntN(items)))
	}
	if len(statements) == 0 || random.IntN(3) == 0 {
		statements = append(statements, fmt.Sprintf("insert into payments values (%d, %d, %d)", round, random.IntN(items), random.IntN(8)))
	}
	_ = r.databases.commitAt(time.Now().Add(commitLead), statements)
	if round%200 == 199 { // the real time catches up, and ticks fire the pending timers
		return commitLead + 5*time.Second, nil
	}
	return time.Duration(random.Int64N(int64(2 * r.pause))), nil
}

// visit needs the lock of visits.
func (r *clusterRig) visit() {
	r.visits.count++
	_ = execute(r.databases.primary().db, fmt.Sprintf("insert into visits values (%d)", r.visits.count)) // as in writeTimed
}

// makeRequests makes each request of the cluster and then of the reference. It takes effect at another place in the
// log for each, so only its order among the other requests and the listings may matter to a rule.
func (r *clusterRig) makeRequests(members []*member, round int, random *rand.Rand) (time.Duration, error) {
	scan := func(round int) request {
		return request{
			method: http.MethodPost, path: "/v1/events/scanned", idempotencyKey: fmt.Sprint("scan-", round),
			body: fmt.Sprintf(`{"round": %d, "depot": %d}`, round, round*round%7%depots),
		}
	}
	anyMember := func() *testdaemon.Ecad { return members[random.IntN(len(members))].ecad }
	both := func(q request) (inDoubt bool, err error) {
		_, inDoubt, err = q.insist(anyMember)
		_, alsoInDoubt, referenceErr := q.insist(func() *testdaemon.Ecad { return r.reference.ecad })
		return inDoubt || alsoInDoubt, errors.Join(err, referenceErr)
	}
	if _, err := both(scan(round)); err != nil {
		return 0, err
	}
	earlier := random.IntN(round + 1)
	if reply, _, err := scan(earlier).insist(anyMember); err != nil || !strings.Contains(strings.ReplaceAll(string(reply), " ", ""), `"duplicate":true`) {
		return 0, errors.Join(err, fmt.Errorf("the idempotency key of round %d, sent again in round %d, got %q", earlier, round, reply))
	}
	const roundsHeard = 20
	path := fmt.Sprint("/v1/channels/listed/subscriptions/from-", round)
	inDoubt, err := both(request{method: http.MethodPut, path: path, body: fmt.Sprintf(`{"params": {"first": %d, "last": %d}, "broker": "out"}`, round, round+roundsHeard)})
	// A PUT that got no answer may still take effect, and after the DELETE.
	if err == nil && !inDoubt && random.IntN(3) == 0 {
		_, err = both(request{method: http.MethodDelete, path: path})
	}
	_ = execute(r.databases.primary().db, fmt.Sprintf("insert into listings values (%d)", round)) // as in writeTimed
	return 3 * r.pause, err
}
