package ruletest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/authoring/ddl"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/feeds"
	"ecad/internal/plan"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// maxRecorded keeps a recording within what the decoder reads.
const maxRecorded = 4 << 20

var errTooLong = fmt.Errorf("a test holds up to %d MiB", maxRecorded>>20)

// Recording says what a recorded test begins with.
type Recording struct {
	ConfigPath string // as seen from the test's folder
	Config     *config.Config
	Partial    bool // Config has only some of the file's rules
	Schema     rules.Schema
	Start      time.Time
}

// Recorder writes what a sandbox was given and what it made as a test. Once a step cannot be recorded, it keeps
// those before and ignores the rest.
type Recorder struct {
	Recording
	// Stopped says why the test ends early, if it does.
	Stopped error

	rows       map[change.TableName]contents // those that the test has by now
	truncated  map[change.TableName]bool
	written    map[change.TableName]bool // those that a step names
	keysOnly   replication.KeysOnly
	variants   change.Variants
	pseudonyms map[string]int // by a redacted cell's digest
	initial    map[change.TableName][]string
	steps      strings.Builder
	size       int
	clock      time.Time
	open       openStep
}

// openStep is what the step under way has gathered.
type openStep struct {
	statements, replies, actions, letters []string
}

// NewRecorder begins a test without rows or steps.
func NewRecorder(recording Recording) *Recorder {
	r := &Recorder{
		Recording: recording, rows: map[change.TableName]contents{}, truncated: map[change.TableName]bool{}, written: map[change.TableName]bool{},
		pseudonyms: map[string]int{}, initial: map[change.TableName][]string{}, clock: recording.Start,
	}
	for name := range recording.Schema.Tables {
		r.rows[name] = contents{}
	}
	r.keysOnly = plan.KeysOnly(recording.Config, recording.Schema.Default, slices.Collect(maps.Keys(recording.Schema.Tables)))
	return r
}

func (r *Recorder) keep(list *[]string, line string) {
	r.size += len(line)
	if r.size > maxRecorded && r.Stopped == nil {
		r.Stopped = errTooLong
	}
	if r.Stopped == nil {
		*list = append(*list, line)
	}
}

// Row adds one that was there at the start, with the config's key and redactions.
func (r *Recorder) Row(row change.Row) {
	if r.Stopped != nil {
		return
	}
	name := row.Table.TableName
	r.rows[name].add(row)
	lines := r.initial[name]
	r.keep(&lines, r.cells(row, func(int) bool { return true }))
	r.initial[name] = lines
}

// cells writes some columns of a row. Equal redacted values get the same pseudonym, so that changes still show.
func (r *Recorder) cells(row change.Row, wanted func(column int) bool) string {
	var parts []string
	for i := range row.Table.Columns {
		if !wanted(i) {
			continue
		}
		column, cell := &row.Table.Columns[i], row.Cell(i)
		value := inlineyaml.JSON(change.AppendCellJSON(nil, column, cell))
		if column.Redacted && cell != nil {
			if r.pseudonyms[string(cell)] == 0 {
				r.pseudonyms[string(cell)] = len(r.pseudonyms) + 1
			}
			value = fmt.Sprint("redacted-", r.pseudonyms[string(cell)])
		}
		parts = append(parts, inlineyaml.Text(column.Name)+": "+value)
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func (r *Recorder) tableName(name change.TableName) string {
	return inlineyaml.Text(config.WrittenName(name, r.Schema.Default))
}

// Transaction notes the statements of the step under way.
func (r *Recorder) Transaction(txn *txnassembler.Transaction) {
	if r.Stopped != nil {
		return
	}
	r.Stopped = txn.Each(func(write *change.Change) error {
		if r.Schema.Tables[write.Table.TableName] == nil {
			return nil // it is watched only for its cascades
		}
		r.written[write.Table.TableName] = true
		if r.keysOnly[write.Table.TableName] {
			whole, err := r.withWholeImages(*write)
			if err != nil {
				return err
			}
			write = &whole
		}
		statement, err := r.statement(write)
		r.keep(&r.open.statements, fmt.Sprintf("%s: %s", write.Op, statement))
		return errors.Join(err, r.Stopped)
	})
	for _, message := range txn.Messages {
		if payload := inlineyaml.Text(string(message.Payload)); message.Name == "" {
			r.keep(&r.open.statements, fmt.Sprintf("meta: {text: %s}", payload))
		} else {
			r.keep(&r.open.statements, fmt.Sprintf("message: {name: %s, text: %s}", inlineyaml.Text(message.Name), payload))
		}
	}
}

func (r *Recorder) statement(write *change.Change) (string, error) {
	name, old, new := write.Table.TableName, write.Old, write.New
	if write.Op == change.Truncate {
		r.rows[name], r.truncated[name] = contents{}, true
		return r.tableName(name), nil
	}
	shape := r.Schema.Tables[name]
	if shape == nil || !shape.SameColumns(write.Table) || !slices.Equal(shape.Key, write.Table.Key) {
		return "", fmt.Errorf("the table %s was altered, and a test's tables cannot be", name)
	}
	all, isKey := func(int) bool { return true }, func(i int) bool { return slices.Contains(shape.Key, i) }
	finds := isKey
	if old.Exists() {
		rows := r.rows[name]
		if len(shape.Key) == 0 || len(rows[rowKey(old)]) > 1 {
			finds = all
		}
		if !rows.remove(old) {
			if r.truncated[name] || len(shape.Key) > 0 && len(rows[rowKey(old)]) > 0 {
				return "", fmt.Errorf("a row of %s changed in a way that the log does not show", name)
			}
			r.Row(old)
			rows.remove(old)
		}
	}
	if new.Exists() {
		r.rows[name].add(new)
	}
	changed := func(i int) bool {
		return !change.SameCell(old.Cell(i), new.Cell(i)) || shape.NoOldRows && len(new.Cell(i)) >= largeValue // see asLogged
	}
	var written string
	switch {
	case write.Op == change.Insert:
		written = r.cells(new, all)
	case write.Op == change.Delete:
		written = r.cells(old, finds)
	case len(shape.Key) > 0 && rowKey(old) == rowKey(new) && len(r.rows[name][rowKey(new)]) == 1:
		written = r.cells(new, func(i int) bool { return isKey(i) || changed(i) })
	default:
		written = fmt.Sprintf("{where: %s, set: %s}", r.cells(old, finds), r.cells(new, changed))
	}
	return fmt.Sprintf("{%s: %s}", r.tableName(name), written), nil
}

// Reply notes an answer that the step under way got.
func (r *Recorder) Reply(reply sandbox.Reply) {
	answer := "value: " + inlineyaml.JSON(reply.Value.AppendJSON(nil))
	if reply.Err != nil {
		answer = "error: " + inlineyaml.Text(reply.Err.Error())
	}
	r.keep(&r.open.replies, fmt.Sprintf("{rule: %s, lookup: %s, for: %s, %s}",
		inlineyaml.Text(reply.Rule), inlineyaml.Text(reply.Lookup), inlineyaml.JSON(reply.For.AppendJSON(nil)), answer))
}

// Output notes what the step under way made.
func (r *Recorder) Output(o sandbox.Output) {
	if r.Stopped != nil {
		return
	}
	if read := readOutput(o, r.Config); read.dead {
		r.keep(&r.open.letters, read.String())
	} else {
		r.keep(&r.open.actions, read.String())
	}
}

// Waited ends a step in which time passed until then. One in which nothing happened is left out, unless needed.
func (r *Recorder) Waited(until time.Time, needed bool) {
	if needed && until.After(r.clock) || len(r.open.replies)+len(r.open.actions)+len(r.open.letters) > 0 {
		r.end("until: "+until.UTC().Format(time.RFC3339Nano), until)
	}
}

// Committed ends the step of a transaction.
func (r *Recorder) Committed(commit change.Commit) {
	head := fmt.Sprintf("txn: {id: %s, position: %s, time: %q}", inlineyaml.Text(commit.ID), inlineyaml.Text(commit.Position), commit.Time.UTC().Format(time.RFC3339Nano))
	r.end(head+list("    ", "transaction", r.open.statements), commit.Time)
}

// Raised ends the step of a feed's record. One that is not JSON reached no rule, and is left out.
func (r *Recorder) Raised(record *feeds.Record) {
	if _, err := change.ParseJSON(record.Value); err != nil {
		r.open = openStep{}
		return
	}
	r.end(fmt.Sprintf("event: {name: %s, text: %s}\n    txn: {time: %q}",
		inlineyaml.Text(record.Feed.Event), inlineyaml.Text(string(record.Value)), record.Time.Format(time.RFC3339Nano)), record.Time)
}

func (r *Recorder) end(head string, at time.Time) {
	open := r.open
	r.open = (openStep{})
	if r.Stopped != nil {
		return
	}
	r.size += len(head)
	if at.After(r.clock) {
		r.clock = at
	}
	r.steps.WriteString("\n  - " + head)
	if open.replies != nil {
		r.steps.WriteString(list("    ", "replies", open.replies))
	}
	r.steps.WriteString(list("    ", "expect", open.actions))
	if open.letters != nil {
		r.steps.WriteString(list("    ", "dead", open.letters))
	}
}

// list writes a key and its items on new lines.
func list(indent, key string, items []string) string {
	if len(items) == 0 {
		return "\n" + indent + key + ": []"
	}
	return "\n" + indent + key + ":\n" + indent + "  - " + strings.Join(items, "\n"+indent+"  - ")
}

// declared lists the tables that the test needs. Of those that only a wildcard matches and that nothing has touched, it
// takes one of each kind, so that the rules find their columns.
func (r *Recorder) declared() []change.TableName {
	names := slices.SortedFunc(maps.Keys(r.Schema.Tables), change.TableName.Compare)
	selections, exact := r.Config.Selections(r.Schema.Default, r.Schema.Tables), plan.Named(r.Config, r.Schema.Default)
	kindOf := func(name change.TableName) string {
		kind := ddl.ColumnsOf(r.Schema.Tables[name])
		for _, selection := range selections {
			kind += fmt.Sprint(" ", selection.Matches(name))
		}
		return kind
	}
	needed, kinds := map[change.TableName]bool{}, map[string]bool{}
	for _, name := range names {
		if r.written[name] || r.initial[name] != nil || slices.Contains(exact, name) {
			needed[name], kinds[kindOf(name)] = true, true
		}
	}
	return slices.DeleteFunc(names, func(name change.TableName) bool {
		kind := kindOf(name)
		spare := !needed[name] && kinds[kind]
		kinds[kind] = true
		return spare
	})
}

// Test returns the file, or nil if it would have no step.
func (r *Recorder) Test() []byte {
	if r.steps.Len() == 0 {
		return nil
	}
	test := "# Recorded by ecad tail. It holds real rows: read it before you share it.\nconfig: " + inlineyaml.Text(r.ConfigPath)
	if r.Partial {
		var names []string
		for _, name := range r.Config.RuleNames() {
			names = append(names, inlineyaml.Text(name))
		}
		test += list("", "only", names)
	}
	if r.Schema.Default != "public" {
		test += "\ndefault_schema: " + inlineyaml.Text(r.Schema.Default)
	}
	test += "\nstart: " + r.Start.UTC().Format(time.RFC3339Nano)
	var tables, rows string
	for _, name := range r.declared() {
		tables += "\n  " + r.tableName(name) + ": " + inlineyaml.Text(ddl.ColumnsOf(r.Schema.Tables[name]))
		if initial := r.initial[name]; initial != nil {
			rows += list("  ", r.tableName(name), initial)
		}
	}
	if tables != "" {
		test += "\ntables:" + tables
	}
	if rows != "" {
		test += "\nrows:" + rows
	}
	return []byte(test + "\nsteps:" + r.steps.String() + "\n")
}
