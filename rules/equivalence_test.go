package rules_test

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
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/rules"
)

// ruleKinds write the keys of a rule, or of a channel, but for its name.
var ruleKinds = map[string]func(a *author) string{
	"row": func(a *author) string {
		return fmt.Sprintf("on: {table: %s, net: %s}, when: '%s', %s", a.table(), a.pick("true", "false"), a.condition("new", "old"), a.do("row"))
	},
	"lookup in when": func(a *author) string {
		return fmt.Sprintf("on: {table: one}, when: '%s', %s", a.condition("single", "row"), a.do("row"))
	},
	"transaction": func(a *author) string {
		return fmt.Sprintf(`on: {transaction: [one]}, when: 'any(inserted("one"), %s)', %s`, a.condition("#"), a.do(`first(inserted("one"))`))
	},
	"event": func(a *author) string {
		return fmt.Sprintf("on: {event: inserted}, when: '%s', %s", a.nullTest(a.anyColumn("event")), a.lookUpBy("event.n"))
	},
	"schedule": func(a *author) string { return "on: {every: 20s}, " + a.lookUpBy("1") },
	"sequence": func(a *author) string { return a.pattern("sequence") },
	"all":      func(a *author) string { return a.pattern("all") },
	"any":      func(a *author) string { return a.pattern("any") },
	"absent": func(a *author) string {
		return fmt.Sprintf("on: {sequence: [{as: x, table: one, when: '%s'}, {table: two, when: '%s', absent: true}], within: 20s}, %s",
			a.test("row"), a.join("row", "x.row"), a.do("x.row"))
	},
	"for": func(a *author) string {
		return fmt.Sprintf("on: {table: one}, when: '%s', for: 10s, %s, resolve: {sink: out, data: '%s'}",
			a.condition("new", "new", "single"), a.do("row"), a.value("single"))
	},
	"debounce and throttle": func(a *author) string {
		return fmt.Sprintf("on: {table: one}, when: '%s', by: '%s', %s: 10s, %s", a.condition("row"), a.column("row", "n"), a.pick("debounce", "throttle"), a.do("row"))
	},
	"window": func(a *author) string {
		size := a.pick("size: 20s", "size: 30s, advance: 10s", "size: 4 rows", "size: 30s, advance: each")
		return fmt.Sprintf("on: {table: %s}, when: '%s', window: {%s, %s}, %s", a.table(), a.test("new"), size, a.aggregates("new"), a.lookUpBy("g", "c", "total", "ends"))
	},
	"standing": func(a *author) string {
		rule := fmt.Sprintf("on: {table: %s}, when: '%s', window: {size: all, %s}, ", a.table(), a.test("row"), a.aggregates("row"))
		a.narrow = true // it fires for each change to a column that it reads of a lookup
		return rule + a.lookUpBy("g", "c", "total", "ends")
	},
	"channel":            func(a *author) string { return a.channel("notify: [added, updated, removed], initial: true") },
	"repetitive channel": func(a *author) string { return a.channel("every: 30s") },
}

func (a *author) pattern(kind string) string {
	return fmt.Sprintf("on: {%s: [{as: x, table: one, when: '%s'}, {as: y, table: two, when: '%s'}], within: 30s}, %s",
		kind, a.test("row"), a.join("row", "x.row"), a.do("x.row", "y.row"))
}

func (a *author) aggregates(row string) string {
	return fmt.Sprintf("group_by: {g: '%s'}, aggregate: {c: 'count(%s)', total: 'sum(%s)', ends: '[first(%s), last(%s)]'}",
		a.column(row, "n"), a.test(row), a.number(row), a.value(row), a.value(row))
}

// lookUpBy ends a rule that has no row to tie its lookups to, but a number.
func (a *author) lookUpBy(number string, more ...string) string {
	single, several := a.compare(a.column("it", "id"), "==", number), a.both(a.compare(a.number("it"), "==", number), a.test("it"))
	return fmt.Sprintf("with: {single: {row: two, where: '%s'}, several: {rows: %s, where: '%s'}}, do: {sink: out, data: '[%s]'}",
		single, a.table(), several, strings.Join(append(more, a.value("single"), a.summary("several")), ", "))
}

func (a *author) channel(keys string) string {
	with, data := a.lookups("x", "y")
	where := a.both(a.compare(a.number("x"), a.pick("==", "<="), "params.p"), a.join("y", "x"))
	return fmt.Sprintf("params: [p], from: {x: one, y: %s}, where: '%s', with: {%s}, data: '[%s, %s]', %s", a.table(), where, with, a.value("x", "y"), data, keys)
}

// keepsEveryColumn stands beside the reference.
const keepsEveryColumn = "name: keeper, on: {event: never}, with: {a: {rows: one}, b: {rows: two}, c: {rows: bag}, d: {rows: repeats}}, do: {sink: out, data: '[a, b, c, d]'}"

func TestEqualRulesGiveEqualActions(t *testing.T) {
	kinds := slices.Sorted(maps.Keys(ruleKinds))
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			const enough = 50
			actions := 0
			for seed := range uint64(20) {
				if testing.Short() && seed >= 8 && actions >= enough {
					break
				}
				random := rand.New(rand.NewPCG(seed, 1))
				write := func(name, kind string, meaning uint64, spelling *rand.Rand) string {
					return "name: " + name + ", " + ruleKinds[kind](&author{meaning: rand.New(rand.NewPCG(meaning, 2)), spelling: spelling})
				}
				reference := write("subject", kind, seed, nil)
				want := playRandomWrites(t, seed, reference, keepsEveryColumn)
				actions += len(want)
				// Four twins are enough to share a window's state, and to be found through an index of rules.
				crowd := []string{write("subject", kind, seed, random)}
				for i := range 4 {
					crowd = append(crowd, write(fmt.Sprint("twin", i), kind, seed, random), write(fmt.Sprint("other", i), kinds[random.IntN(len(kinds))], random.Uint64(), random))
				}
				random.Shuffle(len(crowd), func(i, j int) { crowd[i], crowd[j] = crowd[j], crowd[i] })
				for _, list := range [][]string{{write("subject", kind, seed, random)}, crowd} {
					got := playRandomWrites(t, seed, list...)
					if at := firstDifference(got, want); at >= 0 {
						t.Fatalf("seed %d, from output %d on:\n got %s\nwant %s\nthe reference:\n%s\nthe rules:\n%s",
							seed, at, got[at:min(at+3, len(got))], want[at:min(at+3, len(want))], reference, strings.Join(list, "\n"))
					}
				}
			}
			if actions < enough {
				t.Errorf("only %d outputs were compared", actions)
			}
		})
	}
}

func firstDifference(a, b []string) int {
	for i := range max(len(a), len(b)) {
		if i == len(a) || i == len(b) || a[i] != b[i] {
			return i
		}
	}
	return -1
}

// randomColumns give each column of every table with its values, besides NULL.
var randomColumns = []struct {
	change.Column
	cells []string
}{
	{change.Column{Name: "s"}, []string{"a", "b", ""}},
	{change.Column{Name: "id", Kind: change.IntegerColumn}, []string{"1", "2", "3", "4"}},
	{change.Column{Name: "n", Kind: change.IntegerColumn}, []string{"1", "2", "3"}},
	{change.Column{Name: "d", Kind: change.DecimalColumn}, []string{"1.00", "2.00", "2.50"}},
	{change.Column{Name: "at", Kind: change.InstantColumn}, []string{"2026-03-01T00:00:00Z", "2026-03-02T09:30:00Z"}},
	{change.Column{Name: "tags", Kind: change.ListColumn, Element: change.IntegerColumn}, []string{"[]", "[1]", "[2,3]"}},
	{change.Column{Name: "doc", Kind: change.JSONColumn}, []string{`{"n":1}`, `{"n":2.0}`, `{}`, `null`}},
	{change.Column{Name: "flag", Kind: change.BooleanColumn}, []string{"true", "false"}},
}

const idColumn = 1

// randomTable has one place for a row with each id.
type randomTable struct {
	shape *change.Table
	rows  [4]change.Row
}

// write inserts or deletes a row, or updates one of its columns.
func (t *randomTable) write(random *rand.Rand) change.Change {
	place, changed := random.IntN(len(t.rows)), random.IntN(len(randomColumns))
	c := change.Change{Op: change.Insert, Table: t.shape, Old: t.rows[place], New: change.Row{Table: t.shape}}
	for i, column := range randomColumns {
		var cell []byte
		switch dice := random.IntN(len(column.cells) + 1); {
		case i == idColumn:
			cell = []byte(column.cells[place])
		case c.Old.Exists() && i != changed:
			cell = c.Old.Cell(i)
		case dice < len(column.cells):
			cell = []byte(column.cells[dice])
		}
		if cell == nil {
			c.New.Data = change.AppendNull(c.New.Data)
		} else {
			c.New.Data = change.AppendCell(c.New.Data, cell)
		}
	}
	if c.Old.Exists() {
		c.Op = change.Update
		if random.IntN(3) == 0 {
			c.Op, c.New = change.Delete, change.Row{}
		}
	}
	t.rows[place] = c.New
	return c
}

func randomTables() (tables []*randomTable, shapes []*change.Table) {
	for _, name := range []string{"one", "two", "bag", "repeats"} {
		shape := &change.Table{TableName: change.TableName{Schema: "public", Name: name}}
		for _, column := range randomColumns {
			shape.Columns = append(shape.Columns, column.Column)
		}
		if name == "one" || name == "two" {
			shape.Key = []int{idColumn}
		}
		tables, shapes = append(tables, &randomTable{shape: shape}), append(shapes, shape)
	}
	return tables, shapes
}

// playRandomWrites returns the outputs of the rule or channel that is named subject.
func playRandomWrites(t *testing.T, seed uint64, list ...string) (outputs []string) {
	must := func(err error) {
		if err != nil {
			t.Fatalf("%v\n%s", err, strings.Join(list, "\n"))
		}
	}
	ruleList, channels := "{name: emitter, on: {table: one, op: insert}, do: {emit: inserted, data: new}}", ""
	for _, keys := range list {
		if strings.Contains(keys, "params:") {
			channels += "{" + keys + "},\n"
		} else {
			ruleList += ",\n{" + keys + "}"
		}
	}
	settings, mistakes := config.Parse("ecad.yaml", fmt.Appendf(nil, `{version: 1, source: {url: 'postgres://localhost/x'},
		sinks: {out: {file: {path: '-'}}}, tables: {repeats: {key: [flag]}}, rules: [%s], channels: [%s]}`, ruleList, channels), nil)
	must(mistakes.Err())
	tables, shapes := randomTables()
	random, now := rand.New(rand.NewPCG(seed, 3)), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	box, err := sandbox.New(sandbox.Options{Config: settings, Schema: plan.Schema(settings, "public", shapes), Start: now})
	must(err)
	defer box.Close()
	for serial := range 60 {
		var writes []change.Change
		for range 1 + random.IntN(4) {
			writes = append(writes, tables[random.IntN(len(tables))].write(random))
		}
		now = now.Add(time.Duration(random.IntN(8)) * time.Second)
		must(box.Transaction(change.Commit{ID: strconv.Itoa(serial), Position: strconv.Itoa(serial), Time: now}, writes...))
		if serial == 10 && strings.Contains(channels, "name: subject") {
			for _, p := range []int64{1, 2} {
				params := fmt.Appendf(nil, `{"p": %d}`, p)
				must(box.Subscribe("subject", rules.Subscription{ID: fmt.Sprint("s", p), Params: params, Broker: "out"}))
			}
		}
		if serial == 30 {
			must(box.Restart(settings))
		}
	}
	for _, output := range box.Take() {
		if output.Letter != nil {
			t.Fatalf("seed %d: a dead letter of %s: %s\n%s", seed, output.Letter.Rule, output.Letter.Cause, strings.Join(list, "\n"))
		}
		var action struct {
			ID, Type, Time string
			Data           json.RawMessage
		}
		must(json.Unmarshal(output.Action.Body, &action))
		if action.Type == "subject" {
			outputs = append(outputs, fmt.Sprintf("%s %s %s %s", action.Time, output.Action.Key, action.Data, action.ID))
		}
	}
	return outputs
}
