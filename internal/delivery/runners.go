// Package delivery takes actions from the store's queues to the sinks, and says which position may be
// confirmed. It also carries out what people ask of the queues: replays, resets, and the handling of dead letters.
package delivery

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/config"
	"ecad/internal/evaluator/loop"
	"ecad/internal/kafkacursor"
	"ecad/internal/memory"
	"ecad/internal/shard"
	"ecad/internal/stamp"
	"ecad/internal/store"
	"ecad/replication"
	"ecad/sinks"
	"ecad/sinks/sql"
)

// dispatcher moves a queue's actions to a sink.
type dispatcher interface {
	Run(ctx context.Context) error
	Status() sinks.Status
}

// Options say what Runners work with.
type Options struct {
	Store  *store.Store
	Loop   *loop.Loop
	Source replication.Source
	Log    *slog.Logger
	// Memory is shared by the sinks.
	Memory *memory.Pool
	// OwnTopics names the Kafka topics that no action may go to under a config.
	OwnTopics func(*config.Config) []string
	// OpenSink, if set, makes the sinks in place of the config.
	OpenSink func(name string) sinks.Sink
}

// Runners owns the open sinks, and a goroutine for each, which runs only while this ecad holds the lock. It is safe
// for concurrent use. Its mutex is never held across a wait, so the loop may call Use, and a runner may wait for the
// loop.
type Runners struct {
	Options
	// sequenceAtOpen is the store's sequence when this process opened it. No backup that it came from has later actions.
	sequenceAtOpen uint64

	mu      sync.Mutex
	session context.Context // nil while they are not to run
	lease   replication.Lease
	failed  func(error)
	failure error // the first that failed was told of in this session
	byName  map[string]*runner
	// lastJob has, for each queue, a channel that is closed when all that was started on it has ended.
	lastJob map[string]chan struct{}
	retired []chan struct{} // each is closed when a runner that Use has replaced has ended
}

// runner is one sink at work.
type runner struct {
	settings   config.Sink
	maxCascade int
	sink       sink // nil if it could not be opened
	queue      *cutQueue
	dispatcher dispatcher
	cancel     context.CancelFunc // nil while it is not running
}

// cutQueue hides the actions after a sequence from a runner that has been replaced, which may not have stopped yet.
type cutQueue struct {
	*store.Queue
	last atomic.Uint64
	// unstamps is set for a sink without groups, whose queue may hold actions from when it had exactly_once.
	unstamps bool
}

func (q *cutQueue) Read(from uint64, maxBytes int) ([]sinks.Action, error) {
	actions, err := q.Queue.Read(from, maxBytes)
	for last := q.last.Load(); len(actions) > 0 && actions[len(actions)-1].Sequence > last; {
		actions = actions[:len(actions)-1]
	}
	for i := 0; q.unstamps && i < len(actions); i++ {
		actions[i].Topic = stamp.Topic(&actions[i])
	}
	return actions, err
}

// unopened stands in for a sink that could not be opened, as when a file that its config names has gone.
type unopened struct{ status sinks.Status }

func (unopened) Run(context.Context) error { return nil }
func (u unopened) Status() sinks.Status    { return u.status }

// NewRunners returns one without sinks.
func NewRunners(options Options) *Runners {
	return &Runners{Options: options, sequenceAtOpen: options.Store.Published(), lastJob: map[string]chan struct{}{}}
}

// Use switches to a config's sinks. Those whose settings are as before keep their connections. It does not wait, but
// no action that is published after the call goes to a sink that it replaces.
func (rs *Runners) Use(settings *config.Config) {
	if rs.Loop.View().Layout != nil { // the shards deliver, and not their reader
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.Store.Conceal(settings.Secrets())
	next := map[string]*runner{}
	for _, entry := range settings.Sinks {
		old := rs.byName[entry.Name]
		if old != nil && config.Same(old.settings, entry.Value) && !entry.Value.ReadsFiles() && (entry.Value.SQL == nil || old.maxCascade == settings.MaxCascade) {
			next[entry.Name] = old
		} else {
			next[entry.Name] = rs.newRunner(settings, entry.Name, entry.Value)
		}
		if kafka, isKafka := next[entry.Name].sink.(kafkacursor.Sink); isKafka {
			kafka.Reserve(rs.OwnTopics(settings))
		}
	}
	for name, old := range rs.byName {
		if next[name] != old {
			old.queue.last.Store(rs.Store.Published())
			old.stop()
			rs.retired = append(rs.retired, rs.enqueue(name, old.close))
		}
	}
	rs.byName = next
	rs.runAll()
}

func (rs *Runners) newRunner(all *config.Config, name string, settings config.Sink) *runner {
	r := &runner{settings: settings, maxCascade: all.MaxCascade, queue: &cutQueue{Queue: rs.Store.Queue(name)}}
	r.queue.last.Store(math.MaxUint64)
	id := rs.Loop.View().Shard.ID
	opened, err := rs.open(all, name, settings, id)
	if err != nil {
		rs.Log.Error("a sink cannot be opened; its actions stay queued until a reload", "sink", name, "error", err.Error())
		r.dispatcher = unopened{sinks.Status{State: sinks.Held, LastError: err.Error(), LastErrorAt: time.Now()}}
		return r
	}
	r.sink = opened
	options := sinks.Options{MaxAttempts: settings.Settings().MaxAttempts, Logger: rs.Log, Memory: rs.Memory, Shard: id}
	if database, isSQL := opened.(*sql.Sink); isSQL {
		database.FollowPassword(all.PasswordOf(settings.SQL.URL))
		r.dispatcher = rs.newSQLRunner(database, r.queue, options, all.MaxCascade)
	} else if kafka, isKafka := opened.(kafkacursor.Sink); isKafka && settings.IsExactlyOnce() {
		r.dispatcher = rs.newKafkaRunner(all, kafka, r.queue, options)
	} else {
		r.queue.unstamps = true
		r.dispatcher = sinks.NewDispatcher(name, opened.(sinks.Sink), r.queue, options)
	}
	return r
}

func (rs *Runners) open(all *config.Config, name string, settings config.Sink, id shard.ID) (sink, error) {
	switch {
	case settings.IsOutline():
		return nil, fmt.Errorf("the rules in force send to the %s sink %s, which the config file of a member that runs shards lacks; add it to each member's, and run: ecad reload", settings.Kind(), name)
	case rs.OpenSink != nil:
		return rs.OpenSink(name), nil
	case settings.Webhook != nil:
		settings.Webhook = settings.Webhook.ShareOf(id)
	}
	return openSink(all.Source.Name.Value, name, settings)
}

func (r *runner) stop() {
	if r.cancel != nil {
		r.cancel()
		r.cancel = nil
	}
}

func (r *runner) close() {
	if r.sink != nil {
		_ = r.sink.Close() // what it acknowledged is safe already
	}
}

// enqueue starts a job once the sink's earlier jobs have ended, so that no two use its queue at once.
func (rs *Runners) enqueue(name string, job func()) (done chan struct{}) {
	earlier := rs.lastJob[name]
	done = make(chan struct{})
	rs.lastJob[name] = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		job()
	}()
	return done
}

func (rs *Runners) runAll() {
	for name, r := range rs.byName {
		if rs.session == nil || r.cancel != nil {
			continue
		}
		ctx, cancel := context.WithCancel(rs.session)
		r.cancel = cancel
		rs.enqueue(name, func() {
			if err := r.dispatcher.Run(ctx); err != nil {
				rs.fail(loop.Failure{Err: fmt.Errorf("sink %s: %w", name, err)})
			}
		})
	}
}

func (rs *Runners) fail(err error) {
	rs.mu.Lock()
	failed := rs.failed
	rs.failure = cmp.Or(rs.failure, err)
	rs.mu.Unlock()
	failed(err)
}

// AwaitReplaced returns once the requests to the sinks that Use has replaced have ended.
func (rs *Runners) AwaitReplaced() {
	rs.mu.Lock()
	retired := rs.retired
	rs.retired = nil
	rs.mu.Unlock()
	for _, done := range retired {
		<-done
	}
}

// Start delivers until ctx ends. failed is told if the store fails, or a sink's cursor is another database's.
func (rs *Runners) Start(ctx context.Context, lease replication.Lease, failed func(error)) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.session, rs.lease, rs.failed, rs.failure = ctx, lease, failed, nil
	rs.runAll()
}

// Stop lets the requests in flight finish. It returns a runner's failure, which may have come only now.
func (rs *Runners) Stop() error {
	rs.mu.Lock()
	rs.session = nil
	for _, r := range rs.byName {
		r.stop()
	}
	jobs := slices.Collect(maps.Values(rs.lastJob))
	rs.mu.Unlock()
	for _, done := range jobs {
		<-done
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.failure
}

// Close stops them, and closes the sinks.
func (rs *Runners) Close() {
	_ = rs.Stop() // the session has reported it
	for _, r := range rs.byName {
		r.close()
	}
}

// whileStopped runs a function while nothing else uses a sink's queue.
func (rs *Runners) whileStopped(name string, do func()) {
	rs.mu.Lock()
	if r := rs.byName[name]; r != nil {
		r.stop()
	}
	done := rs.enqueue(name, do)
	rs.runAll()
	rs.mu.Unlock()
	<-done
}

// Status describes a sink's runner.
func (rs *Runners) Status(name string) sinks.Status {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byName[name]; r != nil {
		return r.dispatcher.Status()
	}
	return sinks.Status{State: sinks.OK}
}
