package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"ecad/internal/config"
	"ecad/internal/failover"
	"ecad/internal/kafkaclient"
	"ecad/internal/testing/testserver"
	"ecad/replication"
)

const patience = 2 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for", what)
		}
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// cluster is the members of one group. It fails the test if two of them ever hold a shard at once.
type cluster struct {
	t          *testing.T
	name       string
	connection config.KafkaConnection
	dial       dialer

	mu      sync.Mutex
	holders map[int]*holding // the latest of each shard
	grants  int
	losses  int
}

// holding is one lease, as the test saw it.
type holding struct {
	replication.Lease
	member     *member
	isReleased bool
}

func (h *holding) isLive() bool { return h != nil && !h.isReleased && !isClosed(h.Lost()) }

func (h *holding) confirm(ctx context.Context) error { return h.Lease.(failover.Lease).Confirm(ctx) }

func newCluster(t *testing.T, brokers []string, dial dialer) *cluster {
	return &cluster{
		t: t, name: testserver.TopicName(), dial: dial, holders: map[int]*holding{},
		connection: config.KafkaConnection{Brokers: brokers},
	}
}

// member runs a Group, and does what its duties say.
type member struct {
	*Group
	cluster *cluster
	network *network
	// Shards wait at these to become warm, and to be released.
	warming, releasing gate
	stop               func()
	ended              chan struct{}
	err                error // Run's, once it has ended
}

// newMember returns one that does not run yet.
func (c *cluster) newMember(name string, count int, cached ...int) *member {
	m := &member{cluster: c, network: &network{dial: c.dial}, ended: make(chan struct{})}
	client, err := kafkaclient.New(c.connection, kafkaclient.Options{Dial: m.network.connect})
	must(c.t, err)
	c.t.Cleanup(client.Close)
	log := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("member", name)
	m.Group = New(Options{Client: client, Name: c.name, Member: name, Count: count, Cached: cached, Log: log})
	return m
}

func (c *cluster) start(name string, count int, cached ...int) *member {
	return c.newMember(name, count, cached...).start()
}

func (m *member) start() *member {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		m.err = m.Run(ctx)
		close(m.ended)
	})
	for shard := range m.options.Count {
		running.Go(func() { m.serve(ctx, shard) })
	}
	m.stop = func() {
		cancel()
		running.Wait()
	}
	m.cluster.t.Cleanup(m.stop)
	return m
}

// serve never polls, so a change that is not signalled makes a test fail.
func (m *member) serve(ctx context.Context, shard int) {
	var held *holding
	for ctx.Err() == nil {
		duty, changed := m.Duty(shard)
		if held != nil && (duty != Lead || !m.cluster.isLive(held)) {
			m.releasing.pass(ctx)
			m.cluster.release(held)
			held = nil
			continue
		}
		var warmed <-chan struct{}
		switch duty {
		case None:
			m.SetWarm(shard, false)
		case Follow:
			if warmed = m.warming.opened(); isClosed(warmed) {
				m.SetWarm(shard, true)
				warmed = nil
			}
		case Lead:
			if held == nil {
				held = m.take(shard)
			}
		}
		select {
		case <-changed:
		case <-warmed:
		case <-ctx.Done():
		}
	}
}

func (m *member) take(shard int) *holding {
	c := m.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	lease, err := m.Lock(shard)
	if err != nil {
		if !errors.Is(err, replication.ErrLocked) {
			c.t.Errorf("Lock: %v", err)
		}
		return nil
	}
	if last := c.holders[shard]; last.isLive() {
		c.t.Errorf("%s got shard %d while %s held it", m.options.Member, shard, last.member.options.Member)
	}
	c.holders[shard] = &holding{Lease: lease, member: m}
	c.grants++
	return c.holders[shard]
}

func (c *cluster) isLive(h *holding) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return h.isLive()
}

func (c *cluster) release(h *holding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !h.isReleased && isClosed(h.Lost()) {
		c.losses++
	}
	h.isReleased = true
	h.Release()
}

func (c *cluster) holder(shard int) *holding {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holders[shard]
}

// wantLeases checks how many have been granted and lost so far, which shows any needless interruption.
func (c *cluster) wantLeases(grants, losses int) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.grants != grants || c.losses != losses {
		c.t.Fatalf("%d leases were granted and %d lost, want %d and %d", c.grants, c.losses, grants, losses)
	}
}

func (m *member) holds() (shards []int) {
	for shard := range m.options.Count {
		if h := m.cluster.holder(shard); m.cluster.isLive(h) && h.member == m {
			shards = append(shards, shard)
		}
	}
	return shards
}

func (m *member) withDuty(wanted Duty) (shards []int) {
	for shard := range m.options.Count {
		if duty, _ := m.Duty(shard); duty == wanted {
			shards = append(shards, shard)
		}
	}
	return shards
}

// awaitBalance waits until these members hold all the shards, evenly, and none is on the move.
func (c *cluster) awaitBalance(members ...*member) {
	c.t.Helper()
	await(c.t, fmt.Sprintf("a balance among %d members", len(members)), func() bool {
		var counts []int
		total := 0
		for _, m := range members {
			held := m.holds()
			if m.Cause() != "" || len(m.withDuty(Follow)) > 0 || !slices.Equal(held, m.withDuty(Lead)) {
				return false
			}
			counts, total = append(counts, len(held)), total+len(held)
		}
		return total == members[0].options.Count && slices.Max(counts)-slices.Min(counts) <= 1
	})
}

// gate is open until it is shut.
type gate struct {
	mu       sync.Mutex
	reopened chan struct{}
}

func (g *gate) shut() (open func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	reopened := make(chan struct{})
	g.reopened = reopened
	return sync.OnceFunc(func() { close(reopened) })
}

func (g *gate) opened() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened == nil {
		g.reopened = make(chan struct{})
		close(g.reopened)
	}
	return g.reopened
}

func (g *gate) pass(ctx context.Context) bool {
	select {
	case <-g.opened():
		return true
	case <-ctx.Done():
		return false
	}
}
