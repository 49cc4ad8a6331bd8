package channel_test

import (
	"cmp"
	"encoding/json"
	"errors"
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
	"ecad/internal/store"
	"ecad/internal/testing/story"
	"ecad/rules"
)

const head = `{version: 1, source: {url: 'postgres://localhost/x'}, sinks: {out: {file: {path: '-'}}, alt: {file: {path: '-'}}, bare: {kafka: {brokers: ['k:1']}}}, tables: {repeats: {key: [k]}}, channels: [
`

// tables have the columns id, k and v, but for kinds, which has one of each type.
var tables = func() map[string]*change.Table {
	all := maps.Clone(story.Tables)
	all["repeats"] = &change.Table{TableName: change.TableName{Schema: "public", Name: "repeats"}, Columns: all["a"].Columns}
	all["kinds"] = &change.Table{TableName: change.TableName{Schema: "public", Name: "kinds"}, Key: []int{0}, Columns: []change.Column{
		{Name: "id", Kind: change.IntegerColumn}, {Name: "at", Kind: change.InstantColumn}, {Name: "raw", Kind: change.BytesColumn},
		{Name: "tags", Kind: change.ListColumn}, {Name: "place", Kind: change.GeometryColumn}, {Name: "on", Kind: change.BooleanColumn},
	}}
	return all
}()

func compile(text string) (*config.Config, rules.Schema, *rules.Engine, error) {
	settings, mistakes := config.Parse("ecad.yaml", []byte(text), nil)
	if settings == nil {
		return nil, rules.Schema{}, nil, mistakes.Err()
	}
	schema := plan.Schema(settings, "public", slices.Collect(maps.Values(tables)))
	engine, more := rules.Compile(settings, schema)
	return settings, schema, engine, append(mistakes, more...).Err()
}

// world is a database, a clock and a channel named c.
type world struct {
	*sandbox.Sandbox
	t        *testing.T
	setting  story.Setting
	random   *rand.Rand
	text     string
	settings *config.Config
	now      time.Time
	rows     map[string]map[string][]string // by table and id; a bag's id is not among its cells
	paused   bool
	serial   int
	asked    int
	ids      []string
}

func newWorld(t *testing.T, channels string, setting story.Setting) *world {
	return &world{
		t: t, setting: setting, random: rand.New(rand.NewPCG(1, uint64(len(channels)))), text: head + channels + "]}", now: story.Start,
		rows: map[string]map[string][]string{},
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) start() {
	settings, schema, _, err := compile(w.text)
	w.must(err)
	w.settings = settings
	w.Sandbox, err = sandbox.New(sandbox.Options{
		Config: settings, Schema: schema, Start: story.Start, CacheBytes: w.setting.Cache, Store: store.Options{SpillBytes: w.setting.Spill}, Asker: w,
		Prepare: func(engine *rules.Engine) { engine.SetPaused("c", w.paused) },
		Rows: func(table change.TableName) (rows []change.Row) {
			for _, cells := range w.rows[table.Name] {
				rows = append(rows, rowOf(tables[table.Name], cells))
			}
			return rows
		},
	})
	w.must(err)
}

// Query answers differently each time.
func (w *world) Query(*rules.Query) (change.Value, error) {
	w.asked++
	return change.IntValue(int64(w.asked)), nil
}

func (w *world) Get(*rules.Request) (change.Value, error) { return w.Query(nil) }

func rowOf(table *change.Table, cells []string) change.Row {
	row := change.Row{Table: table}
	for _, cell := range cells {
		if cell == "-" {
			row.Data = change.AppendNull(row.Data)
		} else {
			row.Data = change.AppendCell(row.Data, []byte(cell))
		}
	}
	return row
}

func (w *world) writes(line string) (writes []change.Change) {
	for statement := range strings.SplitSeq(line, ";") {
		words := strings.Fields(statement)
		verb, name, cells := words[0], words[1], words[2:]
		write := change.Change{Op: change.Truncate, Table: tables[name]}
		if w.rows[name] == nil || verb == "truncate" {
			w.rows[name] = map[string][]string{}
		}
		if verb != "truncate" {
			id := cells[0]
			if name == "bag" {
				cells[0] = "0"
			}
			if old := w.rows[name][id]; old != nil {
				write.Op, write.Old = change.Update, rowOf(write.Table, old)
			} else if write.Op = change.Insert; verb == "del" {
				continue
			}
			delete(w.rows[name], id)
			if verb == "del" {
				write.Op = change.Delete
			} else {
				write.New, w.rows[name][id] = rowOf(write.Table, cells), cells
			}
		}
		writes = append(writes, write)
	}
	return writes
}

// play does what a line says, and returns the answers and the outputs. The lines are:
//
//	set TABLE ID K V; del TABLE ID; truncate TABLE    one transaction; - is null
//	start                                             the lines before it come before ecad
//	put ID PARAMS [BROKER]; …, delete ID, get ID, results ID [LIMIT]
//	+5m, pause, resume, holding, edit OLD => NEW
func (w *world) play(line string) (said []string) {
	w.t.Helper()
	verb, rest, _ := strings.Cut(line, " ")
	w.serial++
	var err error
	switch verb {
	case "start":
		w.start()
	case "set", "del", "truncate":
		writes := w.writes(line)
		if w.Sandbox == nil {
			return nil
		}
		w.must(w.Transaction(change.Commit{ID: strconv.Itoa(w.serial), Position: strconv.Itoa(w.serial), Time: w.now}, writes...))
	case "put":
		var subscriptions []rules.Subscription
		for one := range strings.SplitSeq(rest, ";") {
			words := append(strings.Fields(one), "")
			subscriptions = append(subscriptions, rules.Subscription{ID: words[0], Params: []byte(words[1]), Broker: words[2]})
		}
		err = w.Subscribe("c", subscriptions...)
	case "delete":
		err = w.Unsubscribe("c", rest)
	case "get", "results", "holding":
		said = w.answer(verb, rest)
	case "pause", "resume":
		w.paused = verb == "pause"
		w.Engine.SetPaused("c", w.paused)
	case "edit":
		err = w.edit(rest)
	default:
		length, err := config.ParseDuration(line)
		w.must(err)
		w.now = w.now.Add(length)
		w.Advance(w.now)
	}
	if err != nil {
		said = []string{err.Error()}
	}
	if chance := w.random.Float64(); chance < w.setting.Restart {
		w.must(w.Restart(w.settings))
	} else if chance < w.setting.Commit+w.setting.Restart {
		w.must(w.Commit())
	}
	return append(said, w.outputs()...)
}

func (w *world) answer(verb, rest string) (said []string) {
	channel, err := w.Engine.Channel("c")
	w.must(err)
	switch id, limit, _ := strings.Cut(rest, " "); verb {
	case "holding":
		holding := w.Engine.Status()[0].Holding
		maps.DeleteFunc(holding, func(name string, count int64) bool { return count == 0 || name == "timers" })
		return []string{strings.TrimPrefix(fmt.Sprint(holding), "map")}
	case "get":
		if subscription, found := channel.Subscription(id); found {
			text, _ := json.Marshal(subscription)
			return []string{string(text)}
		}
		return []string{"none"}
	default:
		most, _ := strconv.Atoi(limit)
		for after, more := rules.Sequence(0), true; more; {
			var page []rules.Result
			var words []string
			page, more = channel.Results(id, after, cmp.Or(most, 100))
			for _, result := range page {
				after, words = result.Sequence, append(words, fmt.Sprintf("%s %s", result.Change, result.Result))
			}
			said = append(said, "["+strings.Join(words, ", ")+"]")
		}
		return said
	}
}

func (w *world) edit(replacement string) error {
	old, new, _ := strings.Cut(replacement, " => ")
	if !strings.Contains(w.text, old) {
		w.t.Fatalf("the config has no %q", old)
	}
	edited := strings.ReplaceAll(w.text, old, new)
	settings, _, _, err := compile(edited)
	w.must(err)
	var refusal config.Errors
	if err = w.Restart(settings); errors.As(err, &refusal) {
		return errors.New(refusal[0].Message)
	}
	w.must(err)
	w.text, w.settings = edited, settings
	return nil
}

// outputs gives "SINK KEY CHANGE RESULT IDS" for an action, and "dead: CAUSE" for a letter.
func (w *world) outputs() (lines []string) {
	for _, output := range w.Take() {
		if output.Letter != nil {
			lines = append(lines, fmt.Sprintf("dead: %s %s", output.Letter.Change, output.Letter.Cause))
			continue
		}
		var body struct {
			ID, Type string
			Data     struct {
				Change        string
				Result        json.RawMessage
				Subscriptions []string
			}
		}
		w.must(json.Unmarshal(output.Action.Body, &body))
		if body.Type != "c" {
			w.t.Fatalf("the type is %q", body.Type)
		}
		w.ids = append(w.ids, body.ID)
		lines = append(lines, fmt.Sprintf("%s %s %s %s %s", output.Sink, output.Action.Key, body.Data.Change, body.Data.Result, strings.Join(body.Data.Subscriptions, ",")))
	}
	return lines
}

func underEverySetting(t *testing.T, channels string, run func(*world)) {
	under(t, story.Settings, channels, run)
}

// under checks that the actions' ids are distinct, and the same under each setting.
func under(t *testing.T, settings []story.Setting, channels string, run func(*world)) {
	var ids []string
	for i, setting := range settings {
		w := newWorld(t, channels, setting)
		run(w)
		w.Close()
		if i == 0 {
			ids = w.ids
		}
		if !slices.Equal(ids, w.ids) || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
			t.Fatalf("%s: the %d ids repeat, or are not those of the first run", setting.Name, len(w.ids))
		}
	}
}
