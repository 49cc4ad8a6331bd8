package window_test

import (
	"encoding/json"
	"fmt"
	"maps"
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

// The clock starts at noon.
var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func tableOf(name string, columns ...change.Column) *change.Table {
	columns = append([]change.Column{{Name: "id", Kind: change.IntegerColumn}}, columns...)
	return &change.Table{TableName: change.TableName{Schema: "public", Name: name}, Columns: columns, Key: []int{0}}
}

var (
	events = tableOf("t", change.Column{Name: "g"}, change.Column{Name: "v", Kind: change.DecimalColumn},
		change.Column{Name: "at", Kind: change.InstantColumn}, change.Column{Name: "f", Kind: change.FloatColumn},
		change.Column{Name: "doc", Kind: change.JSONColumn})
	labels = tableOf("labels", change.Column{Name: "g"}, change.Column{Name: "label"}, change.Column{Name: "other"})
)

// rowOf takes "-", and any cell that is left out, for NULL.
func rowOf(table *change.Table, cells ...string) change.Row {
	row := change.Row{Table: table}
	for i := range table.Columns {
		if i >= len(cells) || cells[i] == "-" {
			row.Data = change.AppendNull(row.Data)
		} else {
			row.Data = change.AppendCell(row.Data, []byte(cells[i]))
		}
	}
	return row
}

const preamble = "version: 1\nsource: {url: 'postgres://db/shop'}\nsinks: {out: {file: {path: '-'}}}\nrules:\n"

func parse(t testing.TB, ruleList string) *config.Config {
	t.Helper()
	settings, mistakes := config.Parse("ecad.yaml", []byte(preamble+ruleList), nil)
	if len(mistakes) > 0 {
		t.Fatal(mistakes)
	}
	return settings
}

func schemaOf(settings *config.Config) rules.Schema {
	return plan.Schema(settings, "public", []*change.Table{events, labels})
}

// world is a database and the rules that follow it.
type world struct {
	*sandbox.Sandbox
	t        testing.TB
	settings *config.Config
	tables   map[*change.Table]map[int]change.Row
	pending  []change.Change
	commits  int
	lastID   int
	ids      map[string]bool
	paused   map[string]bool
}

func newWorld(t testing.TB) *world {
	return &world{t: t, tables: map[*change.Table]map[int]change.Row{events: {}, labels: {}}, ids: map[string]bool{}, paused: map[string]bool{}}
}

func start(t testing.TB, ruleList string) *world {
	t.Helper()
	return newWorld(t).start(ruleList, sandbox.Options{})
}

func (w *world) start(ruleList string, options sandbox.Options) *world {
	w.t.Helper()
	w.settings, w.pending = parse(w.t, ruleList), nil
	options.Config, options.Schema, options.Start = w.settings, schemaOf(w.settings), noon
	options.Rows = func(name change.TableName) []change.Row {
		if name == labels.TableName {
			return slices.Collect(maps.Values(w.tables[labels]))
		}
		return slices.Collect(maps.Values(w.tables[events]))
	}
	prepare := options.Prepare
	options.Prepare = func(engine *rules.Engine) {
		for rule, paused := range w.paused {
			engine.SetPaused(rule, paused)
		}
		if prepare != nil {
			prepare(engine)
		}
	}
	var err error
	w.Sandbox, err = sandbox.New(options)
	w.check(err)
	w.t.Cleanup(w.Close)
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) reload(ruleList string) {
	w.t.Helper()
	w.settings = parse(w.t, ruleList)
	w.check(w.Restart(w.settings))
}

func (w *world) pause(rule string, paused bool) {
	w.paused[rule] = paused
	w.Engine.SetPaused(rule, paused)
}

// put writes a row in the open transaction, or with no cells deletes it.
func (w *world) put(table *change.Table, id int, cells ...string) {
	c := change.Change{Op: change.Delete, Table: table, Old: w.tables[table][id]}
	delete(w.tables[table], id)
	if len(cells) > 0 {
		c.Op, c.New = change.Insert, rowOf(table, append([]string{strconv.Itoa(id)}, cells...)...)
		w.tables[table][id] = c.New
		if c.Old.Exists() {
			c.Op = change.Update
		}
	}
	if c.Row().Exists() {
		w.pending = append(w.pending, c)
	}
}

func (w *world) truncate(table *change.Table) {
	clear(w.tables[table])
	w.pending = append(w.pending, change.Change{Op: change.Truncate, Table: table})
}

func (w *world) commitAt(at time.Time) {
	w.t.Helper()
	w.commits++
	w.check(w.Transaction(change.Commit{ID: strconv.Itoa(w.commits), Position: strconv.Itoa(w.commits), Time: at}, w.pending...))
	w.pending = nil
}

func (w *world) commit() {
	w.t.Helper()
	w.commitAt(w.Engine.Clock())
}

// today reads 10:00:00 as a time of the test's day.
func today(clock string) string {
	if len(clock) < 3 || clock[2] != ':' {
		return clock
	}
	return "2026-03-01T" + clock + "Z"
}

// insert commits rows of t, each written as its g, v, at, f and doc with spaces between them.
func (w *world) insert(rows ...string) {
	w.t.Helper()
	for _, row := range rows {
		cells := strings.Fields(row)
		w.lastID++
		if len(cells) > 2 {
			cells[2] = today(cells[2])
		}
		w.put(events, w.lastID, cells...)
	}
	w.commit()
}

func (w *world) wait(span time.Duration) { w.Advance(w.Engine.Clock().Add(span)) }

type sentAction struct {
	ID, Type, Time, PartitionKey string
	Data                         json.RawMessage
}

// take returns the actions, and the dead letters as actions without an id whose data is the cause.
func (w *world) take() (actions []sentAction) {
	w.t.Helper()
	for _, output := range w.Take() {
		var a sentAction
		if output.Letter != nil {
			a = sentAction{Type: output.Letter.Rule, Data: json.RawMessage("dead: " + output.Letter.Cause)}
		} else {
			w.check(json.Unmarshal(output.Action.Body, &a))
			if w.ids[a.ID] {
				w.t.Fatalf("two actions have the id of %s", output.Action.Body)
			}
		}
		w.ids[a.ID], actions = true, append(actions, a)
	}
	return actions
}

var brief = strings.NewReplacer(`"`, "", "2026-03-01T", "", "Z", "")

// expect compares each output, as its rule and its data without quotes and today's date. A last … stands for more.
func (w *world) expect(want ...string) []sentAction {
	w.t.Helper()
	actions := w.take()
	var got []string
	for _, a := range actions {
		got = append(got, brief.Replace(fmt.Sprintf("%s %s", a.Type, a.Data)))
	}
	if !slices.EqualFunc(got, want, func(got, want string) bool {
		begins, open := strings.CutSuffix(want, "…")
		return got == want || open && strings.HasPrefix(got, begins)
	}) {
		w.t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
	return actions
}

func (w *world) expectHolding(rule string, want map[string]int64) {
	w.t.Helper()
	statuses := w.Engine.Status()
	got := statuses[slices.IndexFunc(statuses, func(s rules.Status) bool { return s.Name == rule })].Holding
	maps.DeleteFunc(got, func(_ string, count int64) bool { return count == 0 })
	if !maps.Equal(got, want) {
		w.t.Fatalf("%s holds %v, want %v", rule, got, want)
	}
}

// rule writes a rule on t. Without data, its action has the default.
func rule(name, window, data string, more ...string) string {
	if data != "" {
		data = fmt.Sprintf(", data: %q", data)
	}
	return fmt.Sprintf("- {name: %s, on: {table: t}, window: {%s}, do: {sink: out%s}%s}\n", name, window, data, strings.Join(append([]string{""}, more...), ", "))
}
