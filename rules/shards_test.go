package rules_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/shard"
	"ecad/internal/testing/story"
	"ecad/replication"
	"ecad/rules"
)

// placed has a rule of every kind, and how its placement begins. FAILS is a condition that fails for one value.
var placed = []struct{ rule, how string }{
	{`on: {table: [a, bag, days], op: [insert, update, delete, truncate]}, when: FAILS, do: {sink: out}`, "spread by the row's key"},
	{`on: {table: a}, do: [{sink: out, key: row.k}, {sink: out, key: row.k, when: FAILS}]`, "spread by row.k"},
	{`on: {table: a}, by: 12 / row.v, when: row.id > 2, do: {sink: out}`, "spread by 12 / row.v"},
	{`on: {table: b}, do: [{sink: out}, {sink: out, key: row.k, when: FAILS}]`, "spread by each action's key"},
	{`on: {table: b, op: insert}, do: {sink: out, for_each: 1..new.v, key: each}`, "spread by each action's key"},
	{`on: {table: a}, with: {x: {row: b, where: it.id == row.id}}, do: {sink: out, key: 'x?.k'}`, "spread by x.k"},
	{`on: {table: [a, bag], net: false}, when: FAILS, do: {sink: debezium}`, "spread by the row's key"},
	{`on: {table: b}, do: [{sink: debezium}, {sink: out}]`, "spread by the row's key"},
	{`on: {event: e}, do: {sink: out, key: event.k}`, "spread by event.k"},
	{`on: {event: e}, do: {sink: out}`, "whole on shard 0: its events have no key"},
	{`on: {table: bag}, do: {sink: out}`, "whole on shard 0: its rows have no key"},
	{`on: {table: a}, with: {q: {query: select 1}}, do: {sink: out, key: len(q)}`, "whole on shard 0: its key reads a query"},
	{`on: {table: a}, with: {q: {query: select 1}}, do: [{sink: out, data: q}, {sink: out, key: row.k}]`, "whole on shard 0: one firing's actions"},
	{`on: {transaction: [a, b]}, do: {sink: out}`, "whole on shard 0: it takes each transaction"},
	{`on: {every: 40s}, do: {sink: out}`, "whole on shard 0: it is a schedule"},

	{`on: {table: [a, days]}, when: FAILS, for: 20s, do: {sink: out}, resolve: {sink: out}`, "spread by the row's key"},
	{`on: {table: a}, by: new.k, when: new.v > 1, for: 9s, throttle: 30s, do: {sink: out, key: new.k}, resolve: {sink: out}`, "spread by new.k"},
	{`on: {table: a, net: false}, by: 12 / row.v, for: 5s, do: {sink: out}, resolve: {sink: out}`, "spread by 12 / row.v"},
	{`on: {table: b}, for: 7s, do: {sink: out, key: new.id}, resolve: {sink: out, key: row.id}`, "spread by the row's key"},
	{`on: {table: money}, by: row.k, for: 30s, when: new.v > 0, do: {sink: out}, resolve: {sink: out}`, "spread by row.k"},
	{`on: {table: b}, at: 'txn.time + duration("10s") * (new.v - 1)', do: {sink: out}`, "spread by the row's key"},
	{`on: {table: [b, bag], op: [insert, update, delete, truncate]}, debounce: 15s, max_wait: 1m, do: {sink: out}`, "spread by the row's key"},
	{`on: {table: b, op: [update, truncate]}, by: row.k, debounce: 25s, do: {sink: out}`, "spread by row.k"},
	{`on: {event: e}, by: event.n, debounce: 20s, do: {sink: out}`, "spread by event.n"},
	{`on: {table: [a, bag]}, when: FAILS, throttle: 1m, do: {sink: out}`, "spread by the row's key"},
	{`on: {table: a}, by: row.k, throttle: 1m, do: {sink: out}`, "spread by row.k"},
	{`on: {table: a}, throttle: 1m, do: {sink: out, key: row.k}`, "whole on shard 0: an action goes by row.k, but its state by the row's key"},
	{`on: {table: a}, by: new.k, for: 5s, do: {sink: out}, resolve: {sink: out, key: new.k}`, "whole on shard 0: the key new.k of a resolve"},
	{`on: {table: a, net: false}, for: 5s, do: {sink: out}, resolve: {sink: out}`, "whole on shard 0: with net: false"},
	{`on: {table: a}, by: new.id, debounce: 5s, do: {sink: out}`, "whole on shard 0: new.id is null for some"},
	{`on: {table: a}, with: {x: {row: b, where: it.id == row.id}}, by: 'x?.k', for: 30s, do: {sink: out}`, "whole on shard 0: its by reads a lookup"},

	{`on: {within: 1m, sequence: [{as: x, table: a, by: row.k}, {table: b, by: row.k, when: FAILS}]}, do: {sink: out, key: x.row.k}`, "spread by row.k"},
	{`on: {within: 30s, sequence: [{table: a, by: 12 / row.v, times: 2}, {event: e, by: event.n, absent: true}]}, do: {sink: out}`, "spread by 12 / row.v, event.n"},
	{`on: {within: 1m, all: [{table: money, by: row.k}, {as: y, event: e, by: event.n}]}, debounce: 20s, do: {sink: out, key: y.n}`, "spread by row.k, event.n"},
	{`on: {any: [{table: a, by: row.k}, {event: e, by: event.k}]}, throttle: 20s, do: {sink: out}`, "spread by row.k, event.k"},
	{`on: {within: 1m, sequence: [{table: a}, {table: b}]}, do: {sink: out}`, "whole on shard 0: its steps have no by"},
	{`on: {within: 1m, sequence: [{table: a, by: row.id}, {table: a, by: row.v}]}, do: {sink: out}`, "whole on shard 0: steps that take the same events"},
	{`on: {within: 1m, sequence: [{as: x, table: a, by: row.k}, {table: b, by: row.k}]}, do: {sink: out, key: x.row.id}`, "whole on shard 0: an action goes by x.row.id"},

	{`on: {table: a, op: [insert, update]}, window: {size: 30s, group_by: {k: new.k}, aggregate: {n: count()}}, for: 40s, do: {sink: out, key: k}, resolve: {sink: out}`, "spread by k"},
	{`on: {table: a, op: [insert, update]}, window: {size: 1m, advance: 30s, group_by: {k: new.k}, aggregate: {n: count()}}, do: {sink: out, key: n}`, "whole on shard 0: an action goes by n"},
	{`on: {table: b}, window: {size: 1m, advance: each, group_by: {k: new.k, v: new.v}, aggregate: {n: count()}}, throttle: 1m, do: {sink: out}`, "spread by k, v"},
	{`on: {table: b}, window: {size: all, group_by: {k: row.k}, aggregate: {n: count()}}, do: {sink: db, table: totals, mode: upsert}`, "spread by k"},
	{`on: {event: e}, window: {size: 1m, advance: each, group_by: {k: event.k}, aggregate: {n: count()}}, do: {sink: out}`, "whole on shard 0: with advance: each"},

	{`on: {table: b}, do: {emit: derived, data: row}`, "whole on shard 0: it emits derived"},
	{`on: {event: derived}, by: event.k, debounce: 10s, do: {sink: out}`, "whole on shard 0: it takes the event derived"},

	{`on: {table: a, op: insert}, do: [{sink: db, table: log, data: new}, {sink: db, sql: 'insert into public.log (id) values ($1::int)', args: [new.id]}]`, "spread by the row's key"},
	{`on: {table: a, op: [insert, update]}, by: new.k, do: {sink: db, table: latest, mode: upsert, data: new}`, "spread by new.k"},
	{`on: {event: e}, by: event.k, do: {sink: db, table: latest, mode: upsert, data: {k: event.k, v: event.n}}`, "spread by event.k"},
	{`on: {table: a, op: insert}, do: {sink: db, table: last, mode: upsert, data: {k: new.k, id: new.id}}`, "whole on shard 0: the table last is upserted, and the row of"},
	{`on: {table: b, op: insert}, by: new.k, do: [{sink: db, table: other, mode: upsert, data: new}, {sink: db, table: Last, data: new}]`, "whole on shard 0: the table last is upserted"},
	{`on: {table: a, op: insert}, by: new.k, do: {sink: db, table: other, mode: upsert, data: new}`, "whole on shard 0: the table other is upserted, and r49,"},
	{`on: {table: a}, window: {size: 1m, group_by: {k: new.k}, aggregate: {n: count()}}, do: {sink: db, table: board, mode: replace}`, "whole on shard 0: the table board is replaced"},
}

func placedRules() string {
	var ruleList []string
	for i, p := range placed {
		ruleList = append(ruleList, fmt.Sprintf("\n{name: r%d, %s}", i, strings.ReplaceAll(p.rule, "FAILS", "'6 / (row?.v ?? 1) > 1'")))
	}
	return strings.Join(ruleList, ",")
}

func placementsOf(t *testing.T, ruleList string) []rules.Placement {
	t.Helper()
	settings, schema, err := story.Parse(ruleList)
	if err != nil {
		t.Fatal(err)
	}
	engine, _ := rules.Compile(settings, schema)
	return engine.Placements()
}

func TestPlacements(t *testing.T) {
	for i, placement := range placementsOf(t, placedRules()) {
		if !strings.HasPrefix(placement.How(), placed[i].how) {
			t.Errorf("%s\nis %s\nwant %s", placed[i].rule, placement.How(), placed[i].how)
		}
	}
	for _, statement := range []string{"update t set n = n + 1", "insert into t values ($1) on conflict do nothing", "insert into t values ((select max(n) from log))"} {
		for _, placement := range placementsOf(t, `{name: appends, on: {table: a}, do: {sink: db, table: log}}, {name: runs, on: {table: a}, do: {sink: db, sql: "`+statement+`"}}`) {
			if !strings.Contains(placement.WhyWhole, "may depend on the order of all writes") {
				t.Errorf("beside %s, the rule %s is %s", statement, placement.Name, placement.How())
			}
		}
	}
}

// workload has few keys, so that they meet often. Some are equal, but are written in different ways.
func workload(r *rand.Rand, length int) (lines []string) {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	rows, paused := map[string]map[int]bool{"a": {}, "b": {}, "bag": {}, "money": {}, "days": {}}, ""
	write := func() string {
		table, id := pick("a", "a", "a", "b", "b", "b", "bag", "money", "days"), r.IntN(14)
		switch to, chance := 14+r.IntN(4), r.IntN(40); {
		case chance == 0:
			clear(rows[table])
			return "truncate " + table
		case chance < 8 && rows[table][id]:
			delete(rows[table], id)
			return fmt.Sprint("del ", table, " ", id)
		case chance < 14 && rows[table][id] && !rows[table][to]:
			rows[table][id], rows[table][to] = false, true
			return fmt.Sprint("move ", table, " ", id, " ", to)
		}
		k := pick("p", "q", "r", "s", "t", "3", "-")
		switch table {
		case "money":
			k = pick("2", "2.0", "2.00", "3", "3.0", "4.5", "4.50")
		case "days":
			k = pick("2026-03-01", "2026-03-02")
		}
		rows[table][id] = true
		return fmt.Sprint("set ", table, " ", id, " ", k, " ", r.IntN(5))
	}
	for range length {
		switch chance := r.IntN(20); {
		case chance < 4:
			lines = append(lines, pick("+1s", "+5s", "+11s", "+30s"))
		case chance < 7:
			lines = append(lines, fmt.Sprintf(`event e {"k":%q,"n":%s}`, pick("p", "q", "r", "s"), pick("2", "2.0", "3", "4.5", "6", "6e0", "null")))
		case chance == 7 && paused == "":
			paused = fmt.Sprint("r", r.IntN(len(placed)))
			lines = append(lines, "pause "+paused)
		case chance == 7:
			lines, paused = append(lines, "resume "+paused), ""
		case chance < 12:
			lines = append(lines, write()+";"+write()+";"+write())
		default:
			lines = append(lines, write())
		}
	}
	return append(lines, "+3m")
}

func TestShardsEqualOneMachine(t *testing.T) {
	seeds := uint64(4)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		for _, counts := range [][]int{{4}, {1, 4, 8}} {
			sent := story.CheckShards(t, placedRules(), workload(rand.New(rand.NewPCG(seed, uint64(len(counts)))), 120), counts...)
			if slices.Contains(sent, 0) {
				t.Errorf("with the seed %d, the shards have sent %d actions", seed, sent)
			}
		}
	}
}

// startShards returns a world for each of some shards, and one for the reader.
func startShards(t *testing.T, ruleList string, count int, setting story.Setting) (worlds []*story.World) {
	t.Helper()
	for i := range count + 1 {
		w, id := story.New(t, ruleList, setting), shard.ID{Index: i, Count: count}
		t.Cleanup(w.Close)
		if i == count {
			id = shard.Reader
		}
		if err := w.Narrow(id); err != nil {
			t.Fatal(err)
		}
		worlds = append(worlds, w)
	}
	return worlds
}

func sets(table string, count int) string {
	writes := make([]string, count)
	for i := range writes {
		writes[i] = fmt.Sprintf("set %s %d k%[2]d 1", table, i)
	}
	return strings.Join(writes, ";")
}

// countingAsker fails while err is set.
type countingAsker struct {
	rules.Asker
	asked map[string]int // by rule
	err   error
}

func (a *countingAsker) Query(query *rules.Query) (change.Value, error) {
	a.asked[query.Rule]++
	return change.ListValue(nil), a.err
}

func TestOnlyAKeysShardAsksItsQuery(t *testing.T) {
	var ruleList []string
	for name, rest := range map[string]string{
		"plain": "on: {table: a}, when: len(q) == 0", "throttled": "on: {table: a}, when: len(q) == 0, throttle: 1m",
		"debounced": "on: {table: a}, when: len(q) == 0, debounce: 1m", "waiting": "on: {table: a}, when: len(q) == 0, for: 1m",
		"whole":   "on: {table: a}, by: len(q)",
		"pattern": "on: {within: 1m, sequence: [{table: a, by: row.k, when: len(q) == 0}, {table: b, by: row.k}]}",
	} {
		ruleList = append(ruleList, "{name: "+name+", with: {q: {query: select 1}}, do: {sink: out}, "+rest+"}")
	}
	asker := &countingAsker{asked: map[string]int{}}
	for _, w := range startShards(t, strings.Join(ruleList, ","), 4, story.Setting{Asker: asker}) {
		w.Play(sets("a", 20))
	}
	if got := fmt.Sprint(asker.asked); got != "map[debounced:20 pattern:20 plain:20 throttled:20 waiting:20 whole:20]" {
		t.Errorf("the rules have asked %s", got)
	}
}

func TestAFailureWithoutAKeyIsOneDeadLetter(t *testing.T) {
	const ruleList = `{name: r, on: {table: a}, by: row.k, do: {sink: out}}, {name: listens, on: {event: e}, by: event.k, do: {sink: out}},
		{name: waits, on: {table: b}, by: row.k, for: 1m, do: {sink: out}}`
	settings, schema, _ := story.Parse(ruleList)
	a := story.Tables["a"]
	filter, err := rules.CompileRowFilter(settings, schema, []change.TableName{a.TableName}, "1 / row.v > 0")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, w := range startShards(t, ruleList, 4, story.Setting{}) {
		w.Engine.BackfillWhere("r", filter, change.Commit{Time: story.Start}, []byte("token"), []change.Change{insert(a, "1 x 0"), insert(a, "2 y 1")})
		if err := errors.Join(w.Feed(&replication.Event{Kind: replication.Message, Name: "e", Payload: []byte("{")}), w.Transaction(change.Commit{Time: story.Start})); err != nil {
			t.Fatal(err)
		}
		w.Play("set b 1 x 1")
		w.Engine.SetFailing("r", errors.New("stopped"))
		w.Engine.SetFailing("waits", errors.New("halted"))
		w.Play("set a 3 z 1; del b 1")
		got = append(got, w.Outputs()...)
	}
	slices.Sort(got)
	want := []string{"0s y ", "dead: halted", "dead: stopped", "dead: the backfill's where", "dead: the message for the event"}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestAHaltOnSomeShardsLosesNoFiring(t *testing.T) {
	for rule, want := range map[string]int{
		`on: {table: a}, by: row.id + 1, do: {sink: out}`:                                                 12,
		`on: {table: a}, do: [{sink: out}, {sink: out, key: row.k}]`:                                      24,
		`on: {table: a}, by: row.id + 1, throttle: 1m, do: {sink: out}`:                                   12,
		`on: {any: [{table: a, by: row.id, when: row.id < 99}, {table: b, by: row.id}]}, do: {sink: out}`: 12,
	} {
		for halted := range 2 {
			var got []string
			for index, w := range startShards(t, "{name: r, "+rule+"}", 4, story.Setting{}) {
				if index%2 == halted {
					w.Engine.SetFailing("r", errors.New("halted"))
				}
				w.Play(sets("a", 12))
				got = append(got, w.Outputs()...)
			}
			if len(got) != want {
				t.Errorf("%s: want %d actions and dead letters, got:\n%s", rule, want, strings.Join(got, "\n"))
			}
		}
	}
}

func TestAShardRetriesALetterForAKeyThatHasMoved(t *testing.T) {
	asker := &countingAsker{asked: map[string]int{}, err: errors.New("down")}
	const with = "with: {q: {query: select 1}}, "
	w := story.New(t, `{name: plain, `+with+`on: {table: a}, do: {sink: out, data: q}}, {name: waits, `+with+`on: {table: a}, for: 0s, do: {sink: out, data: q}},
		{name: whole, `+with+`on: {table: a}, do: [{sink: out, data: q}, {sink: out, key: row.k}]},
		{name: shared, on: {table: a}, do: [{sink: out, data: 1 / 0.0 * row.v}, {sink: out, key: row.k}]}`, story.Setting{Asker: asker})
	defer w.Close()
	w.Play(sets("a", 8))
	letters := w.Take()
	asker.err = nil
	w.Play("edit 1 / 0.0 => 1")
	if err := w.Narrow(shard.ID{Index: 3, Count: 4}); err != nil {
		t.Fatal(err)
	}
	for _, output := range letters {
		if failedAgain, err := w.Engine.Retry(output.Letter); failedAgain || err != nil {
			t.Fatalf("%+v: %t, %v", output.Letter, failedAgain, err)
		}
	}
	if got := w.Outputs(); len(letters) != 4*8 || len(got) != 6*8 {
		t.Errorf("%d letters have sent:\n%s", len(letters), strings.Join(got, "\n"))
	}
}

func TestAnEditThatMovesKeysDiscardsTheirState(t *testing.T) {
	for _, c := range []struct{ rule, edit, now string }{
		{"for: 1m, do: {sink: out, key: row.id}", "key: row.id => key: row.k", "whole on shard 0: an action goes by row.k"},
		{"for: 1m, do: {sink: out, key: row.k}", "key: row.k => key: row.id", "spread by the row's key"},
		{"with: {x: {value: row.k}}, by: x, debounce: 1m, do: {sink: out}", "row.k => row.v", "spread by x"},
		{"window: {size: 1m, group_by: {one: new.k, two: new.v}, aggregate: {n: count()}}, do: {sink: out}", "two => other", "spread by one, other"},
	} {
		ruleList := "{name: r, on: {table: a}, " + c.rule + "}"
		alone, first := story.New(t, ruleList, story.Setting{}), startShards(t, ruleList, 2, story.Setting{})[0]
		alone.Play(sets("a", 8))
		first.Play(sets("a", 8))
		if refusal := alone.Play("edit " + c.edit); refusal != nil {
			t.Errorf("without shards: %s", refusal)
		}
		alone.Close()
		if refusal := first.Play("edit " + c.edit); len(refusal) != 1 || !strings.Contains(refusal[0], "since it would now be "+c.now) {
			t.Errorf("the edit %s gives %q", c.edit, refusal)
		}
	}
}

func TestPruneGoesInPartsAndLeavesNoTimer(t *testing.T) {
	w := story.New(t, `{name: r, on: {table: a}, for: 1m, do: {sink: out}}, {name: quiet, on: {table: a}, throttle: 1m, do: {sink: out}},
		{name: reset, on: {table: a}, for: 1m, do: {sink: out}}`, story.Setting{})
	defer w.Close()
	w.Play(sets("a", 2500))
	w.Take()
	if err := errors.Join(w.Reset("reset"), w.Narrow(shard.ID{Index: 1, Count: 2})); err != nil {
		t.Fatal(err)
	}
	kept, pauses := w.Engine.Status()[0].Holding["waiting"], 0
	w.Engine.Prune(func() { pauses++ })
	timers := int64(0)
	for ; w.Engine.FireTimer(story.Start.Add(time.Hour)); timers++ {
	}
	if sent := int64(len(w.Take())); kept < 1100 || kept > 1400 || sent != kept || timers != 2*kept || pauses < 5 {
		t.Errorf("of 2500 keys it has kept %d, with %d timers and %d actions; a prune paused %d times", kept, timers, sent, pauses)
	}
}
