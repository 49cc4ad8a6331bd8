package window_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/state"
	"ecad/rules"
	"ecad/rules/internal/window"
)

const (
	figured  = "aggregate: {n: count(), d: distinct(new.v), l: last(new.v), fragile: '" + fragile + "'}"
	standing = "size: all, aggregate: {n: count(), d: distinct(row.v), lo: min(row.v), fragile: 'sum(1 / (row.v - 1.3))'}, "
)

// spreadRules share no partials, so their gauges add up to one machine's.
var spreadRules = []string{
	rule("sessions", "group_by: {g: new.g}, gap: 6s, time: new.at, lateness: 3s, "+figured, ""),
	rule("visits", "group_by: {g: new.g, big: new.v > 2}, gap: 4s, "+figured, ""),
	rule("idle-sessions", "group_by: {g: new.g}, gap: 6s, time: new.at, idle: 2s, "+figured, ""),
	rule("stock", standing+"group_by: {g: row.g}", "[g, n, d, lo, len(named)]", "with: {named: {rows: labels, where: it.g == g}}"),
	rule("by-value", standing+"group_by: {v: 1 / (row.v - 1.1)}", ""),
	rule("total", standing+"having: n % 5 == 0", ""),
	rule("days", "group_by: {g: new.g}, size: 1d, zone: Asia/Tokyo, time: new.at, idle: 11s, "+figured, ""),
	rule("spelling", "group_by: {doc: new.doc}, size: 9s, "+figured, ""),
	rule("failing", "group_by: {v: 1 / (new.v - 1.1)}, size: 30s, advance: 10s, time: new.at, "+figured, ""),
	rule("held", "group_by: {doc: new.doc}, size: 5s, time: new.at, having: n > 1, "+figured, "", "for: 7s", "resolve: {sink: out}"),
	rule("asking", "group_by: {g: new.g}, size: 8s, aggregate: {n: sum(len(found))}", "", "with: {found: {query: select 1}}"),
}

// These share partials, but their actions' keys differ, and so do the groups' shards.
var renamedRules = rule("named", "group_by: {g: new.g, v: new.v}, size: 7s, "+figured, "") + rule("renamed", "group_by: {a: new.g, b: new.v}, size: 7s, "+figured, "")

var spellings = []string{"1", "1.0", "true", "1e0", "20.50", "20.5", `{"a":1,"b":[0]}`, `{"b":[-0.0],"a":1.0}`}

// playShards feeds one seeded stream to one machine, to shards, and to one machine that becomes 4 shards and then 8.
func playShards(t *testing.T, seed uint64, ruleList string, addsUp int) {
	const steps = 90
	r, w := rand.New(rand.NewPCG(seed, 3)), newWorld(t)
	w.settings = parse(t, ruleList)
	one, raised := newFleet(w, 1, 0), newFleet(w, 1, pick(r, 0, 6000))
	fleets, sent := []*fleet{one, raised, newFleet(w, pick(r, 4, 8), 0)}, 0
	clock, lag := int64(0), pick[int64](r, -20, 0, 100)
	for w.commits = 1; w.commits < steps; w.commits++ {
		if w.commits%(steps/3) == 0 {
			raised.raise(4 * w.commits / (steps / 3))
		}
		clock, w.pending = clock+pick[int64](r, 0, 1, 1, 1, 2, 2, pick[int64](r, 3, 12, 70)), nil
		for range pick(r, 1, 1, 3, 12) {
			w.lastID++
			w.put(events, w.lastID, append(randomEvent(r, 12, 0, clock-lag).cells(), "-", pick(r, spellings...))...)
		}
		w.put(events, r.IntN(w.lastID))
		w.put(labels, r.IntN(6), fmt.Sprint("g", r.IntN(12)))
		name := pick(r, w.settings.Rules...).Name.Value
		w.paused[name] = r.IntN(20) == 0
		for _, f := range fleets {
			for _, p := range f.parts {
				p.SetPaused(name, w.paused[name])
				p.transaction(noon.Add(time.Duration(clock) * time.Second))
				if r.IntN(60) == 0 {
					p.commit()
					p.start()
				}
			}
		}
		sent += len(one.sent)
		compareFleets(t, fleets, addsUp)
	}
	if sent < steps/2 {
		t.Errorf("only %d outputs were compared", sent)
	}
}

// compareFleets compares what each has done since the last call with the first, and the gauges of so many rules.
func compareFleets(t *testing.T, fleets []*fleet, addsUp int) {
	one := fleets[0]
	for _, f := range fleets[1:] {
		where := fmt.Sprintf("at step %d on %d shards", f.commits, f.parts[0].id.Count)
		for _, key := range slices.Concat(slices.Collect(maps.Keys(one.sent)), slices.Collect(maps.Keys(f.sent))) {
			if !slices.Equal(f.sent[key], one.sent[key]) {
				t.Fatalf("%s, for %s\ngot  %s\nwant %s", where, key, f.sent[key], one.sent[key])
			}
		}
		if f.asked != one.asked {
			t.Fatalf("%s, there have been %d queries, want %d", where, f.asked, one.asked)
		}
		for i, status := range one.parts[0].Status()[:addsUp] {
			gauges := []string{"groups", "distinct_values"}
			if _, hasGroups := status.Holding["groups"]; !hasGroups {
				gauges = []string{"open_windows"}
			}
			for _, gauge := range gauges {
				if got := f.holding(i, gauge); got != status.Holding[gauge] {
					t.Fatalf("%s, %s has %d %s, want %d", where, status.Name, got, gauge, status.Holding[gauge])
				}
			}
		}
		if reader := f.parts[len(f.parts)-1]; len(f.parts) > 1 {
			if due, found := reader.NextDue(); found {
				t.Fatalf("%s, the reader has a timer for %s", where, due)
			}
		}
		clear(f.sent)
	}
	clear(one.sent)
}

func TestShardsEqualOneMachine(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("every kind/", seed), func(t *testing.T) {
			if seed == 1 {
				window.Squeeze(t)
			}
			playShards(t, seed, strings.Join(spreadRules, "")+renamedRules, len(spreadRules))
		})
	}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("shared partials/", seed), func(t *testing.T) {
			ruleList := ""
			for _, m := range randomModels(rand.New(rand.NewPCG(seed, 1))) {
				ruleList += m.source()
			}
			playShards(t, seed, ruleList, 0)
		})
	}
}

func TestARecountOnShards(t *testing.T) {
	w := newWorld(t)
	w.settings = parse(t, rule("r", "group_by: {g: new.g}, size: 1m, time: new.at, "+figured, "")+rule("s", "group_by: {g: new.g}, gap: 5s, time: new.at, "+figured, ""))
	one, raised, r := newFleet(w, 1, 0), newFleet(w, 1, 0), rand.New(rand.NewPCG(1, 1))
	inEach := func(step func(p *part, rule string)) {
		for _, p := range slices.Concat(one.parts, raised.parts) {
			step(p, "r")
			step(p, "s")
		}
	}
	inEach(func(p *part, rule string) {
		p.state.Set(state.Backfills.Key(rule), []byte("{}"))
		p.BeginRecount(rule, "token")
	})
	for count := 4; count <= 8; count *= 2 {
		var inserts []change.Change
		for range 100 {
			w.lastID++
			row := rowOf(events, append([]string{"0"}, randomEvent(r, 12, 0, -r.Int64N(600)).cells()...)...)
			inserts = append(inserts, change.Change{Op: change.Insert, Table: events, New: row, Place: uint64(w.lastID)})
		}
		inEach(func(p *part, rule string) { p.Backfill(rule, change.Commit{Time: noon}, []byte("token"), inserts) })
		raised.raise(count)
	}
	inEach(func(p *part, rule string) {
		if p.LacksRecount(rule, "token") || !p.LacksRecount(rule, "another") {
			t.Errorf("%v does not know which recount %s has begun", p.id, rule)
		}
		p.CompleteRecount(rule, "token")
		p.state.Delete(state.Backfills.Key(rule))
		p.FollowBackfill(rule, "token")
	})
	if len(one.sent) < 20 {
		t.Errorf("the recounts have sent only %v", one.sent)
	}
	compareFleets(t, []*fleet{one, raised}, 2)
}

func TestAPruneLeavesTheReaderNoGroups(t *testing.T) {
	w, r := newWorld(t), rand.New(rand.NewPCG(1, 1))
	w.settings = parse(t, strings.Join(spreadRules, "")+rule("long", "group_by: {g: new.g}, size: 1h, advance: 1s, time: new.at, lateness: 1h, "+figured, ""))
	keysOnReader := func(rows int) (keys int) {
		f := newFleet(w, 1, 6000)
		for range rows {
			w.lastID++
			w.put(events, w.lastID, randomEvent(r, 4, 0, -r.Int64N(100)).cells()...)
		}
		f.parts[0].transaction(noon)
		f.raise(2)
		reader := f.parts[2]
		reader.commit()
		state.ScanPrefix(reader.state, state.Operators.Key(), func(_, _ []byte) bool { keys++; return true })
		return keys
	}
	// What stays is each rule's progress and layout.
	if few, many := keysOnReader(50), keysOnReader(600); many != few || few > 4*len(w.settings.Rules) {
		t.Errorf("the reader has %d keys after few rows, and %d after many", few, many)
	}
}

func TestWindowsWhoseGroupsCannotBeDivided(t *testing.T) {
	const grouped = ", group_by: {g: new.g}, aggregate: {n: count()}"
	const asking = ", group_by: {g: new.g}, aggregate: {n: sum(len(found))}"
	for window, want := range map[string]string{
		"size: 1m" + asking:                                            "",
		"gap: 1m" + asking:                                             "",
		"size: 5 rows" + grouped:                                       "",
		"size: 1m, time: new.at, idle: 1m" + grouped:                   "",
		"size: 1m, aggregate: {n: count()}":                            "no group_by",
		"size: 1m, top: {n: 1, by: n}" + grouped:                       "top",
		"size: 1m, group_by: {g: len(found)}, aggregate: {n: count()}": "group_by reads a query",
		"size: 1m, time: 'found[0].at'" + grouped:                      "time reads a query",
		"gap: 1m, time: new.at, idle: 1m" + grouped:                    "with idle",
		"size: 5 rows" + asking:                                        "an aggregate reads a query",
		"size: 1m, time: new.at, idle: 1m" + asking:                    "an aggregate reads a query",
	} {
		settings := parse(t, rule("r", window, "", "with: {found: {query: select 1}}"))
		engine, mistakes := rules.Compile(settings, schemaOf(settings))
		if len(mistakes) > 0 {
			t.Fatal(mistakes)
		}
		if got := engine.Placements()[0].WhyWhole; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s is whole because %q, want %q", window, got, want)
		}
	}
}
