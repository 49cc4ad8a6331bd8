package window_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"ecad/change"
	"ecad/internal/deadletter"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

// fleet is all the shards of a world's rules, and then the reader if there are several. It is their outbox.
type fleet struct {
	*world
	cacheBytes int
	parts      []*part
	sequence   uint64
	// sent has the actions by rule and key, and the dead letters each by itself.
	sent  map[string][]string
	asked int
}

// part is one shard's rules and store.
type part struct {
	*rules.Engine
	fleet *fleet
	id    shard.ID
	state *store.Writer
}

func newFleet(w *world, count, cacheBytes int) *fleet {
	f := &fleet{world: w, cacheBytes: cacheBytes, sent: map[string][]string{}}
	f.raise(count)
	return f
}

// raise makes each shard from a copy of its parent's store.
func (f *fleet) raise(count int) {
	parents := f.parts
	f.parts = nil
	for i := range count + min(count-1, 1) {
		data, err := store.InMemory(store.Options{})
		f.check(err)
		f.t.Cleanup(func() { f.check(data.Close()) })
		p := &part{fleet: f, id: shard.ID{Index: i, Count: count}, state: data.Writer()}
		if i == count {
			p.id = shard.Reader
		}
		if len(parents) > 0 {
			parent := parents[i%parents[0].id.Count]
			if p.id == shard.Reader {
				parent = parents[len(parents)-1]
			}
			parent.commit()
			parent.state.Scan([]byte{0}, nil, func(key, value []byte) bool { p.state.Set(key, value); return true })
		}
		p.start()
		for range 1 + i%2 {
			p.Prune(p.commit)
		}
		f.parts = append(f.parts, p)
	}
}

func (p *part) commit() {
	p.Flush()
	p.fleet.check(p.state.Commit(nil))
}

func (p *part) start() {
	f := p.fleet
	engine, mistakes := rules.Compile(f.settings, schemaOf(f.settings))
	f.check(mistakes.Err())
	for _, table := range engine.MissingCopies(p.state) {
		engine.LoadCopy(p.state, table).Finish("", time.Time{})
	}
	engine.AdoptCopies(p.state, false)
	for rule, paused := range f.paused {
		engine.SetPaused(rule, paused)
	}
	engine.Start(rules.Host{State: p.state, Outbox: f, Shard: p.id, Started: noon, CacheBytes: f.cacheBytes, Asker: f})
	p.Engine = engine
}

// transaction evaluates the world's pending writes.
func (p *part) transaction(at time.Time) {
	f, assembler := p.fleet, txnassembler.New(txnassembler.Options{})
	for p.FireTimer(at) {
	}
	for _, write := range f.pending {
		_, err := assembler.Add(&replication.Event{Kind: replication.Write, Change: write})
		f.check(err)
	}
	txn, err := assembler.Add(&replication.Event{Kind: replication.Commit, Commit: change.Commit{Position: strconv.Itoa(f.commits), Time: at}})
	f.check(err)
	effect, err := netdelta.New(netdelta.Options{}).Fold(txn)
	f.check(err)
	f.check(p.Transaction(txn, effect))
}

// holding adds up one of a rule's gauges.
func (f *fleet) holding(rule int, gauge string) (sum int64) {
	for _, p := range f.parts {
		sum += p.Status()[rule].Holding[gauge]
	}
	return sum
}

func (f *fleet) NextSequence() uint64 {
	f.sequence++
	return f.sequence
}

func (f *fleet) Enqueue(_ string, action *sinks.Action) {
	var a sentAction
	f.check(json.Unmarshal(action.Body, &a))
	f.sent[a.Type+" "+a.PartitionKey] = append(f.sent[a.Type+" "+a.PartitionKey], fmt.Sprintf("%s %s %s", a.ID, a.Time, a.Data))
}

func (f *fleet) Bury(letter *deadletter.Letter) {
	key := fmt.Sprintf("%s %s %s", letter.Rule, letter.Change, letter.Cause)
	f.sent[key] = append(f.sent[key], letter.Time.String())
}

func (f *fleet) Query(*rules.Query) (change.Value, error) {
	f.asked++
	return change.ListValue(nil), nil
}

func (f *fleet) Get(*rules.Request) (change.Value, error) { return f.Query(nil) }
