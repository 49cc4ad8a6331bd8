// Package core is the machinery that every kind of rule is built from.
//
// A trigger turns changes, events and timers into Occurrences, and offers them to its Rule. The rule tests its
// condition, lets its Gate decide when to fire, and renders its actions. The Runtime feeds the triggers one Moment
// at a time, and keeps their Spaces and timers in the state that it is given. All of it runs on one goroutine, and
// has neither I/O nor a clock of its own.
package core

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/state"
	"ecad/netdelta"
	"ecad/sinks"
	"ecad/txnassembler"
)

// Outbox takes what rules produce. It becomes durable together with the state.
type Outbox interface {
	NextSequence() uint64
	// Enqueue copies the action.
	Enqueue(sink string, action *sinks.Action)
	Bury(letter *deadletter.Letter)
}

// Host is the world as rules see it.
type Host struct {
	State  state.Store
	Outbox Outbox
	// Started is the source's time when these rules took over. A new schedule begins there, not at a stale clock.
	Started time.Time
	// FirstClock, if set, is where an empty state's clock begins in place of Started.
	FirstClock time.Time
	// Position stands for the last position handled until there has been a transaction.
	Position string
	// CacheBytes bounds the cache of the rules' records. With 0, it is 16 MiB.
	CacheBytes int
	// Warn, if set, is told of oddities that lose nothing.
	Warn func(message string)
	// Kept, if set, is told of each result that a channel keeps for a subscription, before that is durable.
	Kept func(channel string, subscription []byte)
	// Asker answers query and get lookups.
	Asker Asker
	// ParsePosition reads the token of a snapshot's position.
	ParsePosition func(token string) (change.Position, error)
	// OnStaleCopy, if set, is called when a copy should be taken anew.
	OnStaleCopy func()
	// CopyCacheBytes bounds the rows of copies that are kept in memory. Default: 128 MiB.
	CopyCacheBytes int
}

// Runtime is one compiled config. It is built, then started, then fed.
type Runtime struct {
	Config   *config.Config
	Schema   Schema
	Mistakes config.Errors
	Warnings config.Errors
	Rules    []*Rule // in file order

	// Set by Start.
	Host
	// Clock is the log's clock. It never goes back.
	Clock  time.Time
	Moment Moment
	// Mirror, if set, gets each transaction before any rule sees it.
	Mirror func(*txnassembler.Transaction, *netdelta.Effect) error
	// TooEarly, if set, reports that the transaction is from before the rules' start, and only for Mirror.
	TooEarly func() bool
	// Observer, if set, is shown each action.
	Observer func(*Sent)
	sent     Sent

	named, watched map[change.TableName]bool
	listeners      []*RowListener
	levels         []*level // by falling priority
	events         events
	touched        [phases][]*Hook
	spaces         spaces
	timers         timers
	cache          cache
	shapes         shapes
	shared         map[reflect.Type]any
	onStart        []func()
	onFlush        []func()
	record         engineRecord
	saved          engineRecord
	firing         firing
	writing        writing
}

// NewRuntime begins a compilation.
func NewRuntime(settings *config.Config, schema Schema) *Runtime {
	rt := &Runtime{
		Config: settings, Schema: schema, named: map[change.TableName]bool{}, watched: map[change.TableName]bool{},
	}
	rt.shapes.runtime, rt.timers.runtime = rt, rt
	return rt
}

// Shared returns the runtime's one T, which create makes when it is first asked for.
func Shared[T any](rt *Runtime, create func() *T) *T {
	key := reflect.TypeFor[T]()
	if known, found := rt.shared[key].(*T); found {
		return known
	}
	if rt.shared == nil {
		rt.shared = map[reflect.Type]any{}
	}
	created := create()
	rt.shared[key] = created
	return created
}

// OnStart runs a function once the state is there. It may set timers and touch hooks; firings belong in a hook.
func (rt *Runtime) OnStart(start func()) { rt.onStart = append(rt.onStart, start) }

// OnFlush runs a function before each commit, between moments. It must write all that is only in memory.
func (rt *Runtime) OnFlush(flush func()) { rt.onFlush = append(rt.onFlush, flush) }

// Finish ends the compilation.
func (rt *Runtime) Finish() {
	ranked := slices.Clone(rt.Rules)
	slices.SortStableFunc(ranked, func(a, b *Rule) int { return cmp.Compare(b.Priority, a.Priority) })
	for rank, rule := range ranked {
		rule.rank = rank
	}
	rt.checkEvents()
	rt.watchApplied()
}

// Start gives the rules their state. What no rule claims any more is dropped, so ask Conflicts first.
func (rt *Runtime) Start(host Host) {
	rt.Host = host
	rt.loadRecord()
	rt.openSpaces()
	rt.loadCounts()
	rt.indexListeners()
	rt.begin(change.Commit{Position: rt.record.position, Time: rt.Clock}, []byte("start"))
	for _, start := range rt.onStart {
		start()
	}
	rt.end()
}

// Flush writes what is only in memory to the state. Call it between moments, before each commit.
func (rt *Runtime) Flush() {
	for _, flush := range rt.onFlush {
		flush()
	}
	rt.saveCache()
	rt.saveSpaces()
	rt.saveRecord()
}

func (rt *Runtime) warn(message string) {
	if rt.Warn != nil {
		rt.Warn(message)
	}
}
