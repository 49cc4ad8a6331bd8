package simulator

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/kafkaclient"
	"ecad/internal/store"
	"ecad/internal/testing/fakesource"
	"ecad/internal/testing/faultydisk"
	"ecad/sinks"
	kafkasink "ecad/sinks/kafka"
)

// member is one life of a cluster's member. Like a process, a killed one is shut down in good order, unheard.
type member struct {
	*cluster.Member
	kafka  *kafka
	trap   *atomic.Pointer[trap]
	source *fakesource.Source
	disk   *faultydisk.Disk

	life      context.Context // ends when it is killed or closed
	die       context.CancelFunc
	running   context.Context // ends with SIGTERM too
	terminate context.CancelFunc
	ended     chan error // gets Run's

	toKafka, toDatabase link
	// frozen stops each goroutine where it next deals with the outside, whatever its deadline.
	frozen outage
}

var errDead = errors.New("the process is dead")

// maxWakeDelay is how long after a thaw a goroutine may go on, so that they do so in any order.
const maxWakeDelay = 300 * time.Millisecond

func (m *member) awaitThaw() error {
	for m.frozen.lasts() && m.frozen.await(m.life) {
		time.Sleep(rand.N(maxWakeDelay) >> rand.N(10))
	}
	if m.life.Err() != nil {
		return errDead
	}
	return nil
}

func (m *member) dial(_ context.Context, _, address string) (net.Conn, error) {
	if err := m.awaitThaw(); err != nil {
		return nil, err
	}
	b, pipe, err := m.kafka.dial(address)
	if err != nil {
		return nil, err
	}
	return connect(m, b, pipe), nil
}

func (m *member) reachDatabase(ctx context.Context) error {
	err := m.toDatabase.pass(ctx)
	return errors.Join(err, m.awaitThaw())
}

// point is a place in a member's work: before or after a request.
type point struct{ when, request string }

var beforeKept = point{"before", "Kept"}

// trap holds the next member that comes to a point, while the script strikes it.
type trap struct {
	point
	caught chan *member // has room for one
	struck chan struct{}
}

func (m *member) passes(at point) {
	if set := m.trap.Load(); set != nil && set.point == at && m.life.Err() == nil && m.trap.CompareAndSwap(set, nil) {
		set.caught <- m
		<-set.struck
	}
}

type memberSource struct {
	stampingSource
	member *member
}

func (s memberSource) Kept(ctx context.Context) (change.Position, error) {
	s.member.passes(beforeKept)
	return s.Source.Kept(ctx)
}

// memberSink sends late if its member is frozen.
type memberSink struct {
	sink
	member *member
}

func (s memberSink) Send(ctx context.Context, lane sinks.Lane, batch []sinks.Action) (int, error) {
	if err := s.member.awaitThaw(); err != nil {
		return 0, err
	}
	return s.sink.Send(ctx, lane, batch)
}

func (c *clusterWorld) open(disk *faultydisk.Disk, flags daemon.Options) *member {
	m := &member{kafka: c.kafka, trap: &c.trap, source: c.db.Connect(), disk: disk, ended: make(chan error, 1)}
	m.life, m.die = context.WithCancel(context.Background())
	m.running, m.terminate = context.WithCancel(m.life)
	m.source.Network = m.reachDatabase
	c.lives++
	settings := c.config()
	openSink := func(name string) sinks.Sink {
		for _, entry := range settings.Sinks {
			if entry.Name == name && entry.Value.Kafka != nil {
				opened, err := kafkasink.NewDialing(*entry.Value.Kafka, m.dial)
				if err != nil {
					panic(err)
				}
				return opened
			}
		}
		return memberSink{sink{c.sinks[name], &m.source.Cut}, m}
	}
	var err error
	m.Member, err = cluster.Open(settings, cluster.Options{Kafka: kafkaclient.Options{Dial: m.dial}, Options: daemon.Options{
		Load: c.loadConfig, Log: c.log.With("life", c.lives), Source: memberSource{stampingSource{m.source}, m}, OpenSink: openSink,
		SliceRows: 3, UntilCaughtUp: flags.UntilCaughtUp, AcceptLostStore: flags.AcceptLostStore,
		Store: store.Options{FS: disk, NoFolder: true, SpillBytes: pick(c.world, 0, 0, 2<<10), Fatal: func(err error) { panic(err) }},
	}})
	c.must(err)
	c.addresses.list(m)
	return m
}

func (c *clusterWorld) start(disk *faultydisk.Disk) { c.run(c.open(disk, daemon.Options{})) }

func (c *clusterWorld) run(m *member) {
	c.members = append(c.members, m)
	c.background.Go(func() {
		err := m.Run(m.running)
		m.ended <- errors.Join(err, m.close())
	})
}

func (m *member) close() error {
	defer m.die()
	return m.Close()
}
