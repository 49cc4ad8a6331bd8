// Package cluster makes an ecad one of several that share their state through Kafka. The database's lock elects the
// active member, and the producer's epoch on the state topic fences the one before it. A standby only follows that
// topic into its data_dir. The active member runs an ordinary daemon on it, for a term.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/evaluator"
	"ecad/internal/failover"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/roster"
	"ecad/internal/shardhost"
	"ecad/internal/store"
	"ecad/replication"
)

// Options adjust a Member.
type Options struct {
	daemon.Options
	Kafka kafkaclient.Options
}

// Member is a data_dir in a cluster. It is safe for concurrent use, and takes commands with or without Run.
type Member struct {
	id     string
	log    *slog.Logger
	source replication.Source
	client *kafkaclient.Client
	topic  *journal.Topic
	roster *roster.Roster
	shards *shardhost.Host
	load   func(path string) (*config.Config, config.Errors)

	// inUse is full while the fields below it are used: by one round of Run, or by a command.
	inUse    chan struct{}
	options  daemon.Options // for the next daemon
	replica  *store.Replica
	follower *journal.Follower // nil until it is attached, and after an error or a term

	mu           sync.Mutex
	settings     *config.Config
	status       monitor.MemberStatus // without what a term's daemon knows
	currentAt    time.Time            // when data_dir last had all of the topic
	term         *daemon.Term         // nil unless it is active
	courier      Courier
	isRunning    bool
	refuses      bool // its config would discard state
	hasNewConfig bool // since that was judged
}

// Open locks the config's data_dir. It does not connect yet.
func Open(settings *config.Config, options Options) (_ *Member, err error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Plan = nil       // each daemon compiles the config of its time
	host, _ := os.Hostname() // the random part will do alone
	m := &Member{
		id: strings.TrimPrefix(host+"-"+strings.ToLower(rand.Text()[:5]), "-"), log: options.Log, source: options.Source, load: options.Load,
		inUse: make(chan struct{}, 1), options: options.Options, settings: settings, currentAt: time.Now(),
	}
	m.status = monitor.MemberStatus{ID: m.id, Role: monitor.RoleStandby, Since: time.Now().UTC(), Cause: "it has not read the state topic yet"}
	if m.client, err = provision.OpenClusterKafka(settings, options.Kafka); err != nil {
		return nil, err
	}
	if m.source == nil {
		if m.source, err = provision.OpenSource(settings, m.log); err != nil {
			m.client.Close()
			return nil, err
		}
	}
	if server, ok := m.source.(failover.Server); ok {
		server.ExpectStandbys()
	}
	if m.replica, err = store.OpenReplica(string(settings.DataDir), options.StoreOptions(settings)); err != nil {
		m.source.Close()
		m.client.Close()
		return nil, err
	}
	name := settings.Source.Name.Value
	m.options.Source, m.topic, m.roster = m.source, journal.NewTopic(m.client, name), roster.New(m.client, name, m.describeSelf, m.log)
	m.shards = shardhost.New(settings, shardhost.Options{
		Options: m.options, Client: m.client, Member: m.id, Changed: m.roster.Announce,
		RunsElsewhere: func(index int) bool { return len(m.Leaders(index)) > 0 },
	})
	if count := settings.Shards(); count > 1 {
		m.status.ShardCount = count
	}
	return m, nil
}

// Close frees the data_dir. Run and all commands must have returned.
func (m *Member) Close() error {
	err := m.shards.Close()
	m.source.Close()
	m.client.Close()
	return errors.Join(err, m.replica.Close())
}

// ID is random, and new in each process.
func (m *Member) ID() string { return m.id }

// Config returns the config in force, or on a standby the one that it would take over with.
func (m *Member) Config() *config.Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.term != nil {
		return m.term.Daemon.Config()
	}
	return m.settings
}

// Listening tells the member where its routes are served. Call it before Run.
func (m *Member) Listening(address *net.TCPAddr) {
	url := advertisedURL(m.Config().Cluster, address)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.URL = url
}

func advertisedURL(settings *config.Cluster, listening *net.TCPAddr) string {
	if settings.Advertise.Value != "" {
		return settings.Advertise.Value
	}
	address := *listening
	if address.IP.IsUnspecified() {
		// The other members are most likely on the network that leads to Kafka. A UDP socket finds it, and sends nothing.
		address.IP = net.IPv4(127, 0, 0, 1)
		broker, _, _ := strings.Cut(settings.Kafka.Brokers[0], ",")
		if route, err := net.DialTimeout("udp", strings.TrimSpace(broker), time.Second); err == nil {
			address.IP = route.LocalAddr().(*net.UDPAddr).IP
			route.Close()
		}
	}
	return "http://" + address.String()
}

// take gives the caller data_dir, until it calls release.
func (m *Member) take(ctx context.Context) (release func(), err error) {
	select {
	case m.inUse <- struct{}{}:
		return func() { <-m.inUse }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// attach is a no-op while the follower is good.
func (m *Member) attach(ctx context.Context) (err error) {
	if m.follower != nil {
		return nil
	}
	m.follower, err = m.topic.Attach(ctx, m.replica, journal.AttachOptions{
		Log: m.log, DataDir: string(cmp.Or(m.options.RealDataDir, m.Config().DataDir)), AcceptLoss: m.options.AcceptLostStore,
		Heard: func(head journal.Head) { m.shards.SetLayout(head.Layout) },
	})
	return err
}

// attachOwn refuses a topic that does not hold this ecad's state. If the database answers, that is before data_dir
// takes anything from it.
func (m *Member) attachOwn(ctx context.Context, purpose Purpose) (err error) {
	defer func() {
		if err != nil {
			m.follower = nil
		}
	}()
	if err := m.attach(ctx); err != nil {
		return kafkaFailure(err)
	}
	// A standby that has the state already asks when it gets the lock: until then its server may be a former primary,
	// which MariaDB cannot always tell from another database.
	if purpose != running || m.follower.Lag().IsRebuilding {
		asking, cancel := context.WithTimeout(ctx, ownerTimeout)
		defer cancel()
		if err := m.checkHistory(asking); needsPerson(err) {
			return err
		}
	}
	return m.refuseLostState(ctx)
}

// hasState reports whether the topic has a state, or is to be filled with one.
func (m *Member) hasState() bool {
	return m.follower.Head().Position != "" || m.follower.Head().Filling || m.follower.Fills()
}

// follow applies one fetch, and reports whether data_dir is then up to date.
func (m *Member) follow(ctx context.Context, wait time.Duration) (isCurrent bool, err error) {
	if err = m.attach(ctx); err == nil {
		isCurrent, err = m.follower.Step(ctx, wait)
	}
	if err != nil {
		wasAttached := m.follower != nil
		m.follower = nil
		if wasAttached && journal.MustAttach(err) {
			return false, nil
		}
		return false, kafkaFailure(err)
	}
	m.noteLag(m.follower.Lag())
	return isCurrent, nil
}

// isBeingFilled means by another member.
func (m *Member) isBeingFilled() bool { return m.follower.Head().Filling && !m.follower.Fills() }

func (m *Member) catchUp(ctx context.Context) error {
	for {
		if isCurrent, err := m.follow(ctx, 0); isCurrent || err != nil {
			return err
		}
	}
}

// lend opens a daemon on a store, which it closes. Without a lease it is a trial.
func (m *Member) lend(ctx context.Context, data *store.Store, lease replication.Lease) (*daemon.Daemon, error) {
	options := m.options
	options.Member = &daemon.Member{Store: data, Lease: lease, Describe: m.describe}
	options.Member.AskShards = func(asking context.Context, question daemon.Question) ([]evaluator.Holdings, error) {
		asking, cancel := context.WithCancel(asking)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		return m.askShards(asking, question, lease == nil)
	}
	return daemon.Open(m.Config(), options)
}

// try runs a function on a daemon that can change nothing.
func (m *Member) try(ctx context.Context, do func(context.Context, *daemon.Daemon) error) error {
	data, err := m.replica.Open(nil)
	if err != nil {
		return err
	}
	d, err := m.lend(ctx, data, nil)
	if err != nil {
		return err
	}
	return errors.Join(do(ctx, d), d.Close())
}
