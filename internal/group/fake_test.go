package group

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/replication"
)

// onFake runs a test on kfake, and on a clock that moves only when all wait. So its times are exact.
func onFake(t *testing.T, settings map[string]string, test func(*cluster, *kfake.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		var pipes kfake.VirtualNetwork
		brokers, err := kfake.NewCluster(kfake.Ports(1, 2, 3), kfake.ListenFn(pipes.Listen), kfake.BrokerConfigs(settings))
		must(t, err)
		t.Cleanup(brokers.Close)
		test(newCluster(t, brokers.ListenAddrs(), pipes.DialContext), brokers)
	})
}

// startPair returns two members that have two shards each, after six grants.
func (c *cluster) startPair() (a, b *member) {
	a = c.start("a", 4)
	c.awaitBalance(a)
	b = c.start("b", 4)
	c.awaitBalance(a, b)
	return a, b
}

func wantSince(t *testing.T, what string, since time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(since); took < least || took > most {
		t.Errorf("%s took %v, want %v to %v", what, took, least, most)
	}
}

func TestOnKfake(t *testing.T) {
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			onFake(t, nil, func(c *cluster, _ *kfake.Cluster) { scenario.run(c.t, c) })
		})
	}
}

func TestHandOverTakesOneHeartbeat(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a := c.start("a", 2)
		c.awaitBalance(a)
		release := a.releasing.shut()
		b := c.start("b", 2)
		time.Sleep(time.Minute)
		c.wantLeases(2, 0)
		began := time.Now()
		release()
		c.awaitBalance(a, b)
		wantSince(c.t, "the move", began, 0, beatInterval+10*time.Millisecond)
	})
}

func TestSilentMemberLosesItsLeasesBeforeItsShardsAreDealt(t *testing.T) {
	for _, timeout := range []time.Duration{6 * time.Second, 15 * time.Second} {
		onFake(t, map[string]string{"group.min.session.timeout.ms": fmt.Sprint(timeout.Milliseconds())}, func(c *cluster, _ *kfake.Cluster) {
			a, b := c.startPair()
			lease, began := c.holder(b.holds()[0]), time.Now()
			defer b.network.traffic.shut()()
			<-lease.Lost()
			wantSince(c.t, "the loss", began, 5*time.Second-beatInterval, 5*time.Second)
			c.awaitBalance(a)
			wantSince(c.t, "the deal", began, timeout-beatInterval, timeout+2*beatInterval)
			c.wantLeases(8, 2)
		})
	}
}

func TestNoSessionTimeoutIsAccepted(t *testing.T) {
	onFake(t, map[string]string{"group.min.session.timeout.ms": "1000", "group.max.session.timeout.ms": "2000"}, func(c *cluster, _ *kfake.Cluster) {
		err := c.newMember("a", 2).Run(c.t.Context())
		if problem, ok := errors.AsType[*replication.Problem](err); !ok || !strings.Contains(problem.Remedy, "group.max.session.timeout.ms") {
			c.t.Errorf("Run returned %v", err)
		}
	})
}

func TestStoppedMemberIsNotWaitedFor(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a, b := c.startPair()
		began := time.Now()
		b.stop()
		c.awaitBalance(a)
		wantSince(c.t, "the deal", began, 0, 2*beatInterval)
	})
}

func TestLeasesOutlastBriefTrouble(t *testing.T) {
	onFake(t, nil, func(c *cluster, brokers *kfake.Cluster) {
		a, b := c.startPair()
		for first := brokers.CoordinatorFor(c.name); brokers.CoordinatorFor(c.name) == first; {
			brokers.RehashCoordinators()
		}
		thaw := b.network.traffic.shut()
		time.Sleep(4 * time.Second)
		thaw()
		time.Sleep(time.Minute)
		c.awaitBalance(a, b)
		c.wantLeases(6, 0)
	})
}

func TestMemberThatCannotJoinLosesItsLeasesBeforeItIsExpelled(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a := c.start("a", 2)
		c.awaitBalance(a)
		defer a.network.joins.shut()()
		lease, began := c.holder(0), time.Now()
		b := c.start("b", 2)
		<-lease.Lost()
		wantSince(c.t, "the loss", began, 16*time.Second, 17*time.Second)
		c.awaitBalance(b)
	})
}

func TestDelayedJoinFreesNoShard(t *testing.T) {
	onFake(t, nil, func(c *cluster, brokers *kfake.Cluster) {
		a := c.start("a", 4)
		c.awaitBalance(a)
		b := c.newMember("b", 4)
		var early atomic.Pointer[[]byte]
		b.network.afterRequest.Store(new(func(key kmsg.Key, request []byte) {
			if key == kmsg.JoinGroup && bytes.Contains(request, []byte(`"generation":2`)) {
				early.Store(new(bytes.Clone(request)))
			}
		}))
		c.awaitBalance(a, b.start())

		// The copy claims nothing, and stands in for b, which does not hear of that round.
		thaw := b.network.traffic.shut()
		conn, err := c.dial(c.t.Context(), "tcp", brokers.ListenAddrs()[brokers.CoordinatorFor(c.name)])
		must(c.t, err)
		defer conn.Close()
		_, err = conn.Write(*early.Load())
		must(c.t, err)
		newcomer := c.start("c", 4, b.holds()...)
		time.Sleep(2 * time.Second)
		c.wantLeases(6, 0)
		thaw()
		c.awaitBalance(a, b, newcomer)
	})
}

func TestAssignmentThatWaitedThroughAFreezeIsNotAdopted(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a, frozen := c.newMember("a", 2), make(chan func(), 1)
		a.network.afterRequest.Store(new(func(key kmsg.Key, _ []byte) {
			if key == kmsg.SyncGroup {
				a.network.afterRequest.Store(nil)
				frozen <- a.network.traffic.shut()
			}
		}))
		a.start()
		thaw := <-frozen
		b := c.start("b", 2)
		c.awaitBalance(b)
		_, changed := a.Duty(0)
		defer a.network.joins.shut()()
		defer a.network.heartbeats.shut()() // which would tell it that it was expelled
		thaw()
		time.Sleep(time.Second)
		if isClosed(changed) {
			c.t.Error("a got a duty from its old assignment")
		}
	})
}

func TestLockAndConfirmWaitForANewAnswer(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a := c.start("a", 1)
		c.awaitBalance(a)
		first := c.holder(0)
		if _, err := a.Lock(0); !errors.Is(err, replication.ErrLocked) {
			c.t.Fatalf("while the lease is held, Lock returned %v", err)
		}
		thaw := a.network.traffic.shut()
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		if err := first.confirm(ctx); !errors.Is(err, context.DeadlineExceeded) {
			c.t.Fatalf("without an answer, Confirm returned %v", err)
		}
		c.release(first)
		if _, err := a.Lock(0); !errors.Is(err, replication.ErrLocked) {
			c.t.Fatalf("without an answer, Lock returned %v", err)
		}
		thaw()
		c.awaitBalance(a)
		first.Release() // which must not touch its successor
		must(c.t, c.holder(0).confirm(c.t.Context()))
		c.wantLeases(2, 0)
	})
}

func TestCountCanChangeRightAfterAllWereKilled(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a := c.start("a", 2)
		c.awaitBalance(a)
		a.network.traffic.shut()
		c.awaitBalance(c.start("b", 4))
	})
}

func TestMoveIsCalledOffIfItsTargetGoes(t *testing.T) {
	onFake(t, nil, func(c *cluster, _ *kfake.Cluster) {
		a := c.start("a", 2)
		c.awaitBalance(a)
		b := c.newMember("b", 2)
		b.warming.shut()
		b.start()
		await(c.t, "b to follow", func() bool { return len(b.withDuty(Follow)) == 1 })
		time.AfterFunc(time.Minute, b.stop)
		began := time.Now()
		a.Leave(c.t.Context())
		wantSince(c.t, "Leave", began, time.Minute, time.Minute+time.Second)
		c.awaitBalance(a)
		c.wantLeases(2, 0)
	})
}

func TestRandomFaultsNeverGiveAShardTwoHolders(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onFake(t, nil, func(c *cluster, brokers *kfake.Cluster) {
				random := rand.New(rand.NewPCG(seed, 0))
				upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
				members := []*member{c.start("first", 8)}
				for step := range 25 {
					index := random.IntN(len(members))
					switch m, fault := members[index], random.IntN(7); {
					case fault < 2 && len(members) < 5 || len(members) == 1:
						members = append(members, c.start(fmt.Sprint("m", step), 8))
					case fault == 2:
						brokers.RehashCoordinators()
					case fault == 3:
						time.AfterFunc(upTo(10*time.Second), m.network.traffic.shut())
					case fault == 4:
						time.AfterFunc(upTo(3*time.Second), m.releasing.shut())
					default:
						if fault == 5 {
							m.network.traffic.shut() // killed
						} else {
							m.Leave(c.t.Context())
						}
						m.stop()
						members = slices.Delete(members, index, index+1)
					}
					time.Sleep(upTo(3 * time.Second >> random.IntN(6)))
				}
				time.Sleep(10 * time.Second)
				c.awaitBalance(members...)
			})
		})
	}
}
