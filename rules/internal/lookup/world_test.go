package lookup_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/plan"
)

var kinds = map[string]change.ColumnKind{
	"int": change.IntegerColumn, "dec": change.DecimalColumn, "float": change.FloatColumn, "text": change.TextColumn,
	"json": change.JSONColumn, "time": change.InstantColumn, "bytes": change.BytesColumn, "point": change.GeometryColumn,
	"bool": change.BooleanColumn, "clock": change.TimeOfDayColumn, "ints": change.ListColumn,
}

// table reads columns such as "*id:int", where the star marks the key.
func table(name, columns string) *change.Table {
	t := &change.Table{TableName: change.TableName{Schema: "public", Name: name}}
	for i, column := range strings.Fields(columns) {
		if strings.HasPrefix(column, "*") {
			t.Key = append(t.Key, i)
		}
		name, kind, _ := strings.Cut(strings.TrimPrefix(column, "*"), ":")
		t.Columns = append(t.Columns, change.Column{Name: name, Kind: kinds[kind]})
		if kind == "ints" {
			t.Columns[i].Element = change.IntegerColumn
		}
	}
	return t
}

const null = "NULL"

func row(t *change.Table, cells ...string) change.Row {
	r := change.Row{Table: t}
	for _, cell := range cells {
		if cell == null {
			r.Data = change.AppendNull(r.Data)
		} else {
			r.Data = change.AppendCell(r.Data, []byte(cell))
		}
	}
	return r
}

func insert(r change.Row) change.Change {
	return change.Change{Op: change.Insert, Table: r.Table, New: r}
}
func remove(r change.Row) change.Change {
	return change.Change{Op: change.Delete, Table: r.Table, Old: r}
}
func update(old, r change.Row) change.Change {
	return change.Change{Op: change.Update, Table: r.Table, Old: old, New: r}
}

func parse(text string) (*config.Config, config.Errors) {
	const head = "version: 1\nsource: {url: \"postgres://localhost/shop\"}\nsinks: {out: {file: {path: out}}}\n"
	return config.Parse("ecad.yaml", []byte(head+strings.ReplaceAll(text, "\t", "  ")), nil)
}

// world is a sandbox, and the rows that its snapshots find.
type world struct {
	testing.TB
	*sandbox.Sandbox
	settings  *config.Config
	rows      []change.Row
	snapshots int
	commits   int
}

func start(tb testing.TB, text string, options sandbox.Options, tables []*change.Table, rows ...change.Row) *world {
	tb.Helper()
	w := &world{TB: tb, rows: rows}
	w.load(text)
	options.Config, options.Schema, options.Start = w.settings, plan.Schema(w.settings, "public", tables), time.Unix(0, 0)
	options.Rows = func(name change.TableName) []change.Row {
		w.snapshots++
		return slices.DeleteFunc(slices.Clone(w.rows), func(r change.Row) bool { return r.Table.TableName != name })
	}
	var err error
	w.Sandbox, err = sandbox.New(options)
	w.check(err)
	tb.Cleanup(w.Close)
	return w
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) load(text string) {
	w.Helper()
	var mistakes config.Errors
	w.settings, mistakes = parse(text)
	w.check(mistakes.Err())
}

func (w *world) reload(text string) {
	w.Helper()
	w.load(text)
	w.check(w.Restart(w.settings))
}

// commit returns the data of each action, and the cause of each dead letter.
func (w *world) commit(writes ...change.Change) (got []string) {
	w.Helper()
	w.commits++
	w.check(w.Transaction(change.Commit{Position: fmt.Sprint(w.commits), Time: time.Unix(int64(w.commits), 0)}, writes...))
	for _, output := range w.Take() {
		var action struct{ Data json.RawMessage }
		if output.Letter != nil {
			got = append(got, "dead: "+output.Letter.Cause)
		} else {
			w.check(json.Unmarshal(output.Action.Body, &action))
			got = append(got, string(action.Data))
		}
	}
	return got
}

// expect wants the outputs, joined by |. An ending of … stands for any.
func (w *world) expect(want string, writes ...change.Change) {
	w.Helper()
	got := strings.Join(w.commit(writes...), "|")
	if prefix, open := strings.CutSuffix(want, "…"); got != want && (!open || !strings.HasPrefix(got, prefix)) {
		w.Errorf("got  %s\nwant %s", got, want)
	}
}
