package group

import (
	"errors"
	"slices"
	"strings"
	"testing"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/internal/failover"
	"ecad/internal/kafkaclient"
	"ecad/internal/remedy"
	"ecad/replication"
)

// scenarios hold on any broker, and on any clock.
var scenarios = []struct {
	name            string
	run             func(*testing.T, *cluster)
	outlastsSession bool
}{
	{"move", testMove, false},
	{"leave", testLeave, false},
	{"deletion", testDeletion, false},
	{"expiry", testExpiry, true},
	{"disagreement", testDisagreement, true},
	{"disagreement at once", testDisagreementAtOnce, true},
}

func testMove(t *testing.T, c *cluster) {
	a := c.start("a", 4)
	c.awaitBalance(a)
	b := c.newMember("b", 4, 1, 2)
	warm, release := b.warming.shut(), a.releasing.shut()
	b.start()
	await(t, "b to follow what it has cached", func() bool { return slices.Equal(b.withDuty(Follow), []int{1, 2}) })
	moving := c.holder(1)
	must(t, moving.confirm(t.Context()))
	if leads := a.withDuty(Lead); len(leads) != 4 {
		t.Fatalf("a leads only %v before b is warm", leads)
	}

	warm()
	await(t, "a to be told to stop", func() bool { return slices.Equal(a.withDuty(None), []int{1, 2}) })
	must(t, moving.confirm(t.Context()))
	if _, err := b.Lock(1); !errors.Is(err, replication.ErrLocked) {
		t.Fatalf("before the release, b's Lock returned %v", err)
	}

	release()
	c.awaitBalance(a, b)
	c.wantLeases(6, 0)
	if err := moving.confirm(t.Context()); !errors.Is(err, failover.ErrLockLost) {
		t.Errorf("after the release, Confirm returned %v", err)
	}
}

func testLeave(t *testing.T, c *cluster) {
	a := c.start("a", 4)
	c.awaitBalance(a)
	b := c.start("b", 4)
	c.awaitBalance(a, b)

	a.Leave(t.Context())
	if held := a.holds(); len(held) > 0 {
		t.Fatalf("Leave returned while a held %v", held)
	}
	c.awaitBalance(b)
	b.Leave(t.Context())
	if held := b.holds(); len(held) != 4 {
		t.Fatalf("the last member holds only %v after Leave", held)
	}
	c.wantLeases(8, 0)

	last := c.holder(0)
	b.stop()
	if b.err != nil || b.Cause() == "" || !isClosed(last.Lost()) {
		t.Errorf("Run returned %v with the cause %q; the lease is lost: %v", b.err, b.Cause(), isClosed(last.Lost()))
	}
}

func testExpiry(t *testing.T, c *cluster) {
	a := c.start("a", 6)
	c.awaitBalance(a)
	b := c.start("b", 6)
	c.awaitBalance(a, b)
	stale := c.holder(b.holds()[0])

	thaw := b.network.traffic.shut()
	defer thaw()
	newcomer := c.start("c", 6) // so that a's join waits for b to expire
	if err := stale.confirm(t.Context()); !errors.Is(err, failover.ErrLockLost) || !isClosed(stale.Lost()) || b.Cause() == "" {
		t.Fatalf("a frozen member's Confirm returned %v, with the cause %q", err, b.Cause())
	}
	c.awaitBalance(a, newcomer)
	c.wantLeases(12, 3)

	warm := b.warming.shut()
	thaw()
	await(t, "b to follow", func() bool { return len(b.withDuty(Follow)) == 2 })
	c.wantLeases(12, 3)
	warm()
	c.awaitBalance(a, b, newcomer)
	c.wantLeases(14, 3)
}

func testDisagreement(t *testing.T, c *cluster) {
	a := c.start("a", 4)
	c.awaitBalance(a)
	b := c.start("b", 8)
	await(t, "b's end", func() bool { return isClosed(b.ended) })
	problem, ok := errors.AsType[*replication.Problem](b.err)
	if !ok || !strings.Contains(problem.Cause, "shards: 8") || !strings.HasSuffix(problem.Cause, "have 4") {
		t.Errorf("Run returned %v", b.err)
	}
	c.wantLeases(4, 0)
}

func testDisagreementAtOnce(t *testing.T, c *cluster) {
	winners, losers := []*member{c.start("a", 4), c.start("b", 4)}, []*member{c.start("c", 6), c.start("d", 6)}
	haveEnded := func(pair []*member) bool { return isClosed(pair[0].ended) && isClosed(pair[1].ended) }
	await(t, "one pair's end", func() bool { return haveEnded(winners) || haveEnded(losers) })
	if haveEnded(winners) {
		winners, losers = losers, winners
	}
	for _, m := range losers {
		if _, ok := errors.AsType[*replication.Problem](m.err); !ok {
			t.Errorf("Run returned %v", m.err)
		}
	}
	c.awaitBalance(winners...)
}

func testDeletion(t *testing.T, c *cluster) {
	a := c.start("a", 2)
	c.awaitBalance(a)
	client := a.options.Client
	if _, err := client.DeleteGroup(t.Context(), c.name); !kafkaclient.HasCode(err, kafkago.NonEmptyGroup) || remedy.Of(err) == "" {
		t.Fatalf("with a member, DeleteGroup returned %v", err)
	}
	a.stop()
	await(t, "the deletion", func() bool { // a slow broker may miss the leave, and wait for the session to expire
		deleted, _ := client.DeleteGroup(t.Context(), c.name)
		return deleted
	})
	if deleted, err := client.DeleteGroup(t.Context(), c.name); err != nil || deleted {
		t.Fatalf("a second DeleteGroup returned %v, %v", deleted, err)
	}
}
