package channel_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/deadletter"
	"ecad/internal/shard"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/internal/testing/story"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

// part is one shard's rules and store.
type part struct {
	*rules.Engine
	*fleet
	id      shard.ID
	state   *store.Writer
	channel *rules.Channel
}

// fleet is all the shards, and then the reader if there are several. It is their outbox.
type fleet struct {
	*world
	parts    []*part
	sequence uint64
	told     []string // a line for each subscription of an action, and for each dead letter
	sent     map[string]bool
}

func newFleet(w *world, count int) *fleet {
	f := &fleet{world: w, sent: map[string]bool{}}
	f.raise(count)
	return f
}

// raise makes each shard from a copy of its parent's store.
func (f *fleet) raise(count int) {
	parents := f.parts
	f.parts = nil
	for i := range count + min(count-1, 1) {
		p := &part{fleet: f, id: shard.ID{Index: i, Count: count}}
		data, err := store.InMemory(store.Options{})
		f.must(err)
		f.t.Cleanup(func() { f.must(data.Close()) })
		p.state = data.Writer()
		if i == count {
			p.id = shard.Reader
		}
		if len(parents) > 0 {
			parent := parents[i%parents[0].id.Count]
			if p.id == shard.Reader {
				parent = parents[len(parents)-1]
			}
			parent.commit()
			parent.state.Scan([]byte{0}, []byte{0xff}, func(key, value []byte) bool { p.state.Set(key, value); return true })
		}
		p.start()
		p.Prune(p.commit)
		p.Prune(p.commit)
		f.parts = append(f.parts, p)
	}
}

func (p *part) commit() {
	p.Flush()
	p.must(p.state.Commit(nil))
}

func (p *part) start() {
	_, _, engine, err := compile(p.text)
	p.must(err)
	for _, table := range engine.MissingCopies(p.state) {
		loader := engine.LoadCopy(p.state, table)
		for _, cells := range p.rows[table.Name] {
			loader.Add(rowOf(tables[table.Name], cells))
		}
		loader.Finish("", time.Time{})
	}
	engine.AdoptCopies(p.state, false)
	engine.Start(rules.Host{State: p.state, Outbox: p, Shard: p.id, Started: story.Start})
	p.Engine = engine
	p.channel, err = engine.Channel("c")
	p.must(err)
}

func (f *fleet) NextSequence() uint64 {
	f.sequence++
	return f.sequence
}

func (f *fleet) Bury(letter *deadletter.Letter) { f.told = append(f.told, letter.Cause) }

func (p *part) Enqueue(sink string, action *sinks.Action) {
	var body struct {
		ID, Time string
		Data     struct {
			Change        string
			Result        json.RawMessage
			Subscriptions []string
		}
	}
	p.must(json.Unmarshal(action.Body, &body))
	if p.sent[body.ID] {
		p.t.Fatalf("two actions have the id of %s", action.Body)
	}
	p.sent[body.ID] = true
	for _, id := range body.Data.Subscriptions {
		if !p.id.Owns([]byte(id)) {
			p.t.Fatalf("%v has sent %s", p.id, action.Body)
		}
		p.told = append(p.told, fmt.Sprintf("%s %s %s %s %s %s", id, sink, body.Time, action.Key, body.Data.Change, body.Data.Result))
	}
}

func (p *part) transaction(writes []change.Change) {
	assembler := txnassembler.New(txnassembler.Options{})
	for _, write := range writes {
		_, err := assembler.Add(&replication.Event{Kind: replication.Write, Change: write})
		p.must(err)
	}
	txn, err := assembler.Add(&replication.Event{Kind: replication.Commit, Commit: change.Commit{Position: strconv.Itoa(p.serial), Time: p.now}})
	p.must(err)
	if txn != nil {
		effect, err := netdelta.New(netdelta.Options{}).Fold(txn)
		p.must(err)
		p.must(p.Transaction(txn, effect))
	}
}

func (f *fleet) subscriptions() (count int64) {
	for _, p := range f.parts {
		count += p.Status()[0].Holding["subscriptions"]
	}
	return count
}

// answers says what the API would about an id.
func (f *fleet) answers(id string) string {
	own := f.parts[shard.Of([]byte(id), f.parts[0].id.Count)].channel
	subscription, found := own.Subscription(id)
	said := fmt.Sprintln(id, found, string(subscription.Params), subscription.Broker, f.parts[len(f.parts)-1].channel.FromTable(id))
	results, _ := own.Results(id, 0, 1<<20)
	var kept []string
	for _, r := range results {
		kept = append(kept, fmt.Sprintln(r.Time, r.Key, r.Change, string(r.Result)))
	}
	slices.Sort(kept)
	return said + strings.Join(kept, "")
}

func randomRequests(r *rand.Rand) (requests []rules.SubscriptionRequest) {
	for range 1 + r.IntN(6) {
		params := fmt.Sprintf(`{"k":%q,"n":%d}`, []string{"p", longKey}[r.IntN(2)], r.IntN(5))
		if r.IntN(10) == 0 {
			params = "{"
		}
		subscription := rules.Subscription{ID: strconv.Itoa(r.IntN(20)), Params: []byte(params), Broker: []string{"out", "out", "alt", "", "gone"}[r.IntN(5)]}
		requests = append(requests, rules.SubscriptionRequest{Subscription: subscription, Delete: r.IntN(6) == 0})
	}
	return requests
}

func TestShardsTellEachSubscriptionWhatOneMachineDoes(t *testing.T) {
	const steps, continuous = 90, "initial: true, notify: [added, updated, removed]"
	for seed, settings := range []string{continuous, "every: 2s, recent: {x: 3s}", continuous, "every: 5s", continuous} {
		w := newWorld(t, fmt.Sprintf(`{name: c, params: [k, n], retain: 40s, %s, %s,
			subscriptions: {table: c, params: {k: row.k, n: row.v}, broker: 'row.v == 4 ? "gone" : "out"'}}`, queries[seed].channel, settings), story.Setting{})
		r := rand.New(rand.NewPCG(uint64(seed), 1))
		m := &model{world: w, put: map[string]subscription{}, random: r}
		w.writes("set c 1 p 1; set c 2 p 4; set c 3 p 2; set a 1 p 2")
		one, raised := newFleet(w, 1), newFleet(w, 1)
		fleets := []*fleet{one, raised, newFleet(w, 4+seed%2*4)}
		for w.serial = 1; w.serial <= steps; w.serial++ {
			if w.serial%(steps/3) == 0 && w.serial < steps {
				raised.raise(4 * w.serial / (steps / 3))
			}
			w.now = w.now.Add(time.Second)
			var writes []change.Change
			if line := m.nextLine(); !strings.HasPrefix(line, "put") && !strings.HasPrefix(line, "delete") {
				writes = w.writes(line)
			}
			requests := randomRequests(r)
			for _, f := range fleets {
				for _, p := range f.parts {
					for p.FireTimer(w.now) {
					}
					p.Advance(w.now)
					p.transaction(writes)
					p.channel.Apply(w.now, fmt.Append(nil, w.serial), requests)
					if r.IntN(40) == 0 {
						p.commit()
						p.start()
					}
				}
				f.told = append(f.told, fmt.Sprint(f.subscriptions(), " subscriptions"))
				for id := 0; id < 20 && w.serial%10 == 0; id++ {
					f.told = append(f.told, f.answers(strconv.Itoa(id)))
				}
			}
			for _, f := range fleets[1:] {
				m.compare(fmt.Sprint(seed, " on ", f.parts[0].id.Count, " shards"), f.told, one.told)
				f.told = nil
				holding := f.parts[len(f.parts)-1].Status()[0].Holding
				if len(f.parts) > 1 && slices.Max(slices.Collect(maps.Values(holding))) > 0 {
					t.Fatalf("the reader holds %v", holding)
				}
			}
			one.told = nil
		}
		if len(one.sent) < steps/2 {
			t.Errorf("only %d actions were compared for %s", len(one.sent), queries[seed].name)
		}
	}
}

func TestAPruneLeavesOnlyTheShardsOwnKeys(t *testing.T) {
	const count = 3000
	w := newWorld(t, `{name: c, params: n, from: {x: a}, where: x.id == params.n, initial: true}`, story.Setting{})
	var requests []rules.SubscriptionRequest
	for i := range count {
		w.writes(fmt.Sprintf("set a %d p 1", i))
		requests = append(requests, rules.SubscriptionRequest{Subscription: rules.Subscription{ID: strconv.Itoa(i), Params: fmt.Appendf(nil, `{"n":%d}`, i)}})
	}
	f := newFleet(w, 1)
	f.parts[0].channel.Apply(w.now, []byte("1"), requests)
	f.raise(2)
	for _, p := range f.parts {
		const keysEach, others = 3, 2 // a record, a result and its pointer; the fingerprint and the list of buckets
		want, got := others, 0
		for _, request := range requests {
			if p.id.Owns([]byte(request.ID)) {
				want += keysEach
			}
		}
		state.ScanPrefix(p.state, state.Operators.Key(), func(_, _ []byte) bool { got++; return true })
		if kept := p.Status()[0].Holding["kept_results"]; got != want || int(kept)*keysEach+others != want {
			t.Errorf("%v has %d keys, want %d; and it counts %d results", p.id, got, want, kept)
		}
	}
}

func TestTheReaderFindsATablesSubscriptionsInItsCopy(t *testing.T) {
	w := newWorld(t, `{name: c, params: n, from: {x: a}, where: x.v == params.n, subscriptions: {table: days, params: {n: 10 / row.v}}}`, story.Setting{})
	w.writes("set days 1 2026-03-01 1; set days 2 2026-03-01 0")
	reader := newFleet(w, 2).parts[2].channel
	for id, want := range map[string]bool{
		`{"id":1,"k":"2026-03-01"}`: true, `{"k":"2026-03-01","id":1}`: false, `{"id":1,"k":"2026-03-02"}`: false,
		`{"id":2,"k":"2026-03-01"}`: false, `{"id":1}`: false, "1": false,
	} {
		if reader.FromTable(id) != want {
			t.Errorf("FromTable(%s) is not %t", id, want)
		}
	}
}
