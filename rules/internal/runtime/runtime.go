// Package runtime runs compiled rules.
//
// A trigger turns changes, events and timers into occurrences, and offers them to its Rule. The rule tests its
// condition, lets its Gate decide when to fire, and renders its actions. The Runtime feeds the triggers one cycle at
// a time. It has neither I/O nor a clock of its own, and knows nothing of the compiler.
package runtime

import (
	"cmp"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/memory"
	"ecad/internal/shard"
	"ecad/internal/spill"
	"ecad/internal/state"
	"ecad/netdelta"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/sinks"
	"ecad/txnassembler"
)

// Outbox receives the actions and dead letters of the rules. It is committed together with the state.
type Outbox interface {
	NextSequence() uint64
	// Enqueue copies the action.
	Enqueue(sink string, action *sinks.Action)
	// Bury stores a dead letter.
	Bury(letter *deadletter.Letter)
}

// Host is what the caller provides to the rules: their state, their outbox and their access to the outside.
type Host struct {
	State  state.Store
	Outbox Outbox
	// Shard is the part of the work that these rules do. The zero value is all of it.
	Shard shard.ID
	// Started is the source's time when these rules took over. A new schedule begins there, not at a stale clock.
	Started time.Time
	// FirstClock, if set, is where an empty state's clock begins in place of Started.
	FirstClock time.Time
	// Position is what actions carry as their position until there has been a transaction.
	Position string
	// CacheBytes, unless 0, bounds each cache but the copies', in place of its share of the config's memory.
	CacheBytes int
	// CopyCacheBytes does the same for the rows of copies.
	CopyCacheBytes int
	// Scratch, if set, takes what a cycle has to keep past a part of SpillBytes. With 0, that is spill's default.
	Scratch    spill.Scratch
	SpillBytes int
	// LaterMessages, if set, visits the current transaction's messages that follow those in its Messages.
	LaterMessages func(visit func(txnassembler.Message) error) error
	// Warn, if set, is called for something unexpected that loses no data.
	Warn func(message string)
	// Kept, if set, is called for each result that a channel stores for a subscription, before the result is durable.
	Kept func(channel string, subscription []byte)
	// Asker answers query and get lookups.
	Asker eval.Asker
	// ParsePosition reads the token of a snapshot's position.
	ParsePosition func(token string) (change.Position, error)
	// Muted, if set, reports whether a table's changes are kept from the rules that have it only through a wildcard.
	Muted func(*change.Table) bool
	// OnStaleCopy, if set, is called when a copy needs a new snapshot.
	OnStaleCopy func()
}

// Runtime is the running state of one compiled config. Add the rules and their triggers, Start it, and then feed it
// cycles, with a Flush before each commit. It belongs to one goroutine.
type Runtime struct {
	// Secrets are kept out of the causes of dead letters.
	Secrets config.Secrets

	*keyspace.Store
	Rules []*Rule // in file order
	// Watched has the tables whose changes are needed.
	Watched map[change.TableName]bool
	// Caches bounds what the parts keep in memory.
	Caches memory.Caches

	// Set by Start.
	Host
	// Progress has the log's clock, which never goes back.
	keyspace.Progress
	Cycle eval.Cycle
	// UpdateCopies, if set, gets each transaction before any rule sees it.
	UpdateCopies func(*txnassembler.Transaction, *netdelta.Effect) error
	// InSnapshot, if set, reports whether the snapshot that the rules began from already includes the current
	// transaction. They then skip it.
	InSnapshot func() bool
	// Observer, if set, is called with each action.
	Observer func(*Sent)
	sent     Sent

	retried          retriedFiring
	source           string
	appliedTables    []change.TableName
	metaTable        *change.TableName
	rows             dispatcher
	events           events
	hooks            [phases][]*Hook // those that are scheduled
	onStart, onFlush []func()
	onPrune          []func(pause func())
	renderer         action.Renderer
	groups           *action.Groups
	key              []byte // the one whose shard is being found
	plainKeys        plainKeys
}

// New returns a runtime without rules, for the source of that name. applied lists the tables in which sql sinks record
// their progress; see sqlaction.DepthOf.
func New(source string, applied []change.TableName) *Runtime {
	rt := &Runtime{Store: keyspace.NewStore(), Watched: map[change.TableName]bool{}, source: source, appliedTables: applied, groups: action.NewGroups()}
	rt.events.listeners = map[string]*eventListeners{}
	rt.rows.dispatch = rt.dispatchStep
	for _, table := range applied {
		rt.Watch(table)
	}
	return rt
}

// GroupActions has the actions of a Kafka sink with exactly_once say which of them commit together.
func (rt *Runtime) GroupActions(sink string) { rt.groups.AddKafkaSink(sink) }

// Watch makes the source stream a table.
func (rt *Runtime) Watch(table change.TableName) { rt.Watched[table] = true }

// NewContext returns a context that reads the runtime's current cycle.
func (rt *Runtime) NewContext(names *eval.Names) *eval.Context {
	return eval.NewContext(names, &rt.Cycle)
}

// OnStart registers a function to run once the state is open. It may set timers and schedule hooks. To fire a rule, it
// must use a hook.
func (rt *Runtime) OnStart(start func()) { rt.onStart = append(rt.onStart, start) }

// OnFlush registers a function to run before each commit, between cycles. It must store whatever is only in memory.
func (rt *Runtime) OnFlush(flush func()) { rt.onFlush = append(rt.onFlush, flush) }

// Start opens the state of the rules. It drops any state that no rule claims, so check Conflicts first.
func (rt *Runtime) Start(host Host) {
	rt.Host = host
	if size := host.CacheBytes; size != 0 {
		rt.Caches.Records, rt.Caches.Windows, rt.Caches.Channel = size, size, size
	}
	rt.Caches.Copies = cmp.Or(host.CopyCacheBytes, rt.Caches.Copies)
	rt.events.waiting, rt.events.delivering = spill.NewRecords(host.Scratch, rt.SpillLimit()), spill.NewRecords(host.Scratch, rt.SpillLimit())
	initial := keyspace.Progress{Clock: cmp.Or(host.FirstClock, host.Started), Position: host.Position}
	rt.Sharded = rt.Sharded || !host.Shard.IsAll()
	rt.Progress = rt.Open(host.State, initial, rt.rank(), rt.Caches.Records)
	rt.loadCounts()
	for _, r := range rt.Rules {
		r.Context.Asker = host.Asker
		if r.Kind == "window" && (r.Do.HasWrites() || r.Resolve.HasWrites()) {
			r.OnClose = r.endClose
		}
	}
	rt.Command(rt.Clock, []byte("start"), func() {
		for _, start := range rt.onStart {
			start()
		}
	})
}

// SpillLimit is how many bytes of each list that a cycle gathers stay in memory.
func (rt *Runtime) SpillLimit() int { return spill.Limit(rt.SpillBytes) / 8 }

// rank orders the rules and their listeners by priority, then as in the file. It returns each rule's place.
func (rt *Runtime) rank() map[string]int {
	ranked, ranks := slices.Clone(rt.Rules), map[string]int{}
	slices.SortStableFunc(ranked, func(a, b *Rule) int { return cmp.Compare(b.Priority, a.Priority) })
	for rank, rule := range ranked {
		rule.rank, ranks[rule.Name] = rank, rank
	}
	for _, listeners := range rt.events.listeners {
		listeners.index()
	}
	rt.rows.index()
	return ranks
}

// Flush writes what is only in memory to the state. Call it between cycles, before each commit.
func (rt *Runtime) Flush() {
	for _, flush := range rt.onFlush {
		flush()
	}
	rt.Store.Flush(rt.Progress)
}

// Warning reports something unexpected that loses no data.
func (rt *Runtime) Warning(message string) {
	if rt.Warn != nil {
		rt.Warn(message)
	}
}
