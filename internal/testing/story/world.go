// Package story tests rules that span time: it plays short scripts in a sandbox, under settings that must not matter.
package story

import (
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
	"ecad/rules"
)

// Start is when every story begins.
var Start = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// Setting is a way to run that must change no result.
type Setting struct {
	Name string
	// The probability of each after a line.
	Commit, Restart float64
	Cache, Spill    int
	// Live moves the clock in steps; otherwise only transactions, and lines that look at the state, move it.
	Live bool
	// Asker, if set, answers query and get lookups.
	Asker rules.Asker
}

// Settings lists the ways in which each story is played.
var Settings = []Setting{
	{Name: "catching up"},
	{Name: "live", Live: true, Commit: 1},
	{Name: "restarting", Restart: 1},
	{Name: "cramped", Commit: 0.2, Restart: 0.1, Cache: 1, Spill: 256},
	{Name: "mixed", Live: true, Commit: 0.3, Restart: 0.05, Cache: 1500},
}

func table(name string, key []int, k change.ColumnKind, more ...change.Column) *change.Table {
	columns := []change.Column{{Name: "id", Kind: change.IntegerColumn}, {Name: "k", Kind: k}, {Name: "v", Kind: change.IntegerColumn}}
	return &change.Table{TableName: change.TableName{Schema: "public", Name: name}, Columns: append(columns, more...), Key: key}
}

// Tables all have the columns id, k and v.
var Tables = map[string]*change.Table{
	"a": table("a", []int{0}, change.TextColumn), "b": table("b", []int{0}, change.TextColumn), "c": table("c", []int{0}, change.TextColumn),
	"bag": table("bag", nil, change.TextColumn), "money": table("money", []int{0}, change.DecimalColumn),
	"days":  table("days", []int{0, 1}, change.DateColumn),
	"users": table("users", []int{0}, change.TextColumn, change.Column{Name: "password", Redacted: true}),
}

// Parse reads a list of rules, which can use the sinks out, db and debezium.
func Parse(ruleList string) (*config.Config, rules.Schema, error) {
	const head = "{version: 1, source: {url: 'postgres://localhost/x'}, sinks: {out: {file: {path: '-'}}, db: {sql: {url: 'postgres://localhost/y'}}, " +
		"debezium: {kafka: {brokers: 'b:1', format: debezium}}}, rules: ["
	settings, mistakes := config.Parse("ecad.yaml", []byte(head+ruleList+"]}"), nil)
	if settings == nil {
		return nil, rules.Schema{}, mistakes.Err()
	}
	schema := plan.Schema(settings, "public", slices.Collect(maps.Values(Tables)))
	_, more := rules.Compile(settings, schema)
	return settings, schema, append(mistakes, more...).Err()
}

// World is a database, a clock and the rules.
type World struct {
	*sandbox.Sandbox
	// IDs holds those of all actions so far.
	IDs []string

	t        testing.TB
	setting  Setting
	random   *rand.Rand
	ruleList string
	settings *config.Config
	now      time.Time
	rows     map[string]map[string][]string // by table and id
	paused   map[string]bool
	// process salts the digests of redacted cells, as a new process would.
	process, serial int
}

// New starts the rules.
func New(t testing.TB, ruleList string, setting Setting) *World {
	t.Helper()
	w := &World{
		t: t, setting: setting, random: rand.New(rand.NewPCG(1, uint64(len(ruleList)))), ruleList: ruleList, now: Start,
		rows: map[string]map[string][]string{}, paused: map[string]bool{},
	}
	settings, schema, err := Parse(ruleList)
	w.must(err)
	w.settings = settings
	w.Sandbox, err = sandbox.New(sandbox.Options{
		Config: settings, Schema: schema, Start: Start, CacheBytes: setting.Cache, Store: store.Options{SpillBytes: setting.Spill},
		Asker: setting.Asker,
		Prepare: func(engine *rules.Engine) {
			for rule, paused := range w.paused {
				engine.SetPaused(rule, paused)
			}
		},
	})
	w.must(err)
	return w
}

func (w *World) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Play does what a line says, and returns the answer if it is a question. The lines are:
//
//	set TABLE ID K V; del TABLE ID; truncate TABLE    one transaction; - is null
//	move TABLE ID NEW-ID                              in such a transaction, an update of the key
//	+5m                                               time passes
//	event NAME JSON
//	pause RULE, resume RULE
//	edit OLD => NEW                                   a reload with that text replaced
//	waiting RULE [KEY], holding                       questions
func (w *World) Play(line string) (answer []string) {
	w.t.Helper()
	verb, rest, _ := strings.Cut(line, " ")
	if verb[0] != '+' && verb != "set" && verb != "del" && verb != "move" && verb != "truncate" {
		w.Advance(w.now)
	}
	w.serial++
	switch verb {
	case "event":
		name, text, _ := strings.Cut(rest, " ")
		data, err := change.ParseJSON([]byte(text))
		w.must(err)
		w.Engine.External(name, data, w.now, []byte(strconv.Itoa(w.serial)))
	case "pause", "resume":
		w.paused[rest] = verb == "pause"
		w.Engine.SetPaused(rest, verb == "pause")
	case "edit":
		answer = w.edit(rest)
	case "waiting":
		answer = w.waiting(rest)
	case "holding":
		holding := w.Engine.Status()[0].Holding
		maps.DeleteFunc(holding, func(_ string, count int64) bool { return count == 0 })
		answer = []string{strings.TrimPrefix(fmt.Sprint(holding), "map")}
	case "set", "del", "move", "truncate":
		w.must(w.Transaction(change.Commit{ID: strconv.Itoa(w.serial), Position: strconv.Itoa(w.serial), Time: w.now}, w.writes(line)...))
	default:
		w.pass(line)
	}
	if chance := w.random.Float64(); chance < w.setting.Restart {
		w.process++
		w.must(w.Restart(w.settings))
	} else if chance < w.setting.Commit+w.setting.Restart {
		w.must(w.Commit())
	}
	return answer
}

func (w *World) pass(line string) {
	length, err := config.ParseDuration(line)
	w.must(err)
	for part := int64(1); w.setting.Live && part <= 7; part++ {
		w.Advance(w.now.Add(time.Duration(int64(length) * part / 7)))
	}
	w.now = w.now.Add(length)
}

func (w *World) edit(replacement string) []string {
	old, new, _ := strings.Cut(replacement, " => ")
	if !strings.Contains(w.ruleList, old) {
		w.t.Fatalf("the rules have no %q", old)
	}
	edited := strings.ReplaceAll(w.ruleList, old, new)
	settings, _, err := Parse(edited)
	w.must(err)
	var refusal config.Errors
	if err = w.Restart(settings); errors.As(err, &refusal) {
		return []string{refusal[0].Message}
	}
	w.must(err)
	w.ruleList, w.settings = edited, settings
	return nil
}

func (w *World) waiting(question string) (answer []string) {
	rule, key, _ := strings.Cut(question, " ")
	all, err := w.Engine.Waiting(rule, key)
	w.must(err)
	for _, one := range all {
		line := fmt.Sprintf("%s: %s for %s", one.Key, one.State, one.For)
		if !one.Until.IsZero() {
			line += " until " + one.Until.Sub(Start).String()
		}
		answer = append(answer, line)
	}
	return answer
}

func (w *World) writes(line string) (writes []change.Change) {
	for statement := range strings.SplitSeq(line, ";") {
		words := strings.Fields(statement)
		verb, name, cells := words[0], words[1], words[2:]
		write := change.Change{Op: change.Truncate, Table: Tables[name]}
		if w.rows[name] == nil || verb == "truncate" {
			w.rows[name] = map[string][]string{}
		}
		if verb != "truncate" {
			write.Old = w.row(write.Table, w.rows[name][cells[0]])
			before := w.rows[name][cells[0]]
			delete(w.rows[name], cells[0])
			if verb == "move" {
				cells = append([]string{cells[1]}, before[1:]...)
			}
			if verb == "del" {
				write.Op = change.Delete
			} else {
				write.Op, write.New = change.Insert, w.row(write.Table, cells)
				w.rows[name][cells[0]] = cells
				if write.Old.Exists() {
					write.Op = change.Update
				}
			}
		}
		writes = append(writes, write)
	}
	return writes
}

func (w *World) row(table *change.Table, cells []string) (row change.Row) {
	for i, cell := range cells {
		row.Table = table
		if cell == "-" {
			row.Data = change.AppendNull(row.Data)
		} else if table.Columns[i].Redacted {
			row.Data = change.AppendCell(row.Data, fmt.Append(nil, cell, "#", w.process))
		} else {
			row.Data = change.AppendCell(row.Data, []byte(cell))
		}
	}
	return row
}

// Outputs lets the clock catch up, and returns what is new: "TIME KEY DATA" for an action, "dead: CAUSE" for a letter.
func (w *World) Outputs() (lines []string) {
	w.Advance(w.now)
	w.must(w.Commit())
	for _, output := range w.Take() {
		if output.Letter != nil {
			lines = append(lines, "dead: "+output.Letter.Cause)
			continue
		}
		var body struct {
			ID   string
			Time time.Time
			Data json.RawMessage
		}
		w.must(json.Unmarshal(output.Action.Body, &body))
		w.IDs = append(w.IDs, body.ID)
		lines = append(lines, fmt.Sprintf("%s %s %s", body.Time.Sub(Start), output.Action.Key, body.Data))
	}
	return lines
}
