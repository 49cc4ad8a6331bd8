package netdelta

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/scratch"
	"ecad/replication"
	"ecad/txnassembler"
)

// memoryLimits range from spilling every record to spilling none.
var memoryLimits = []int{1, 700, 5000, 0}

// newShape reads "t *id a", where a star marks the key, a ! the enforced key and a # an integer column.
func newShape(text string) *change.Table {
	fields := strings.Fields(text)
	table := &change.Table{TableName: change.TableName{Schema: "public", Name: fields[0]}}
	for i, field := range fields[1:] {
		column := change.Column{Name: strings.Trim(field, "*!#")}
		if strings.Contains(field, "*") {
			table.Key = append(table.Key, i)
		}
		if strings.Contains(field, "!") {
			table.Enforced = append(table.Enforced, i)
		}
		if strings.Contains(field, "#") {
			column.Kind = change.IntegerColumn
		}
		table.Columns = append(table.Columns, column)
	}
	return table
}

// newRow takes ~ for NULL.
func newRow(table *change.Table, cells ...string) change.Row {
	row := change.Row{Table: table}
	for _, cell := range cells {
		if cell == "~" {
			row.Data = change.AppendNull(row.Data)
		} else {
			row.Data = change.AppendCell(row.Data, []byte(cell))
		}
	}
	return row
}

func cellsOf(row change.Row) []string {
	var cells []string
	for i := range row.Table.Columns {
		if cell := row.Cell(i); cell == nil {
			cells = append(cells, "~")
		} else {
			cells = append(cells, string(cell))
		}
	}
	return cells
}

func describe(c change.Change) string {
	text := c.Op.String() + " " + c.Table.Name
	for _, row := range []change.Row{c.Old, c.New} {
		if row.Exists() {
			text += " " + strings.Join(cellsOf(row), ",")
		}
	}
	return fmt.Sprintf("%s @%d", text, c.Place)
}

func describeAll(changes []change.Change) []string {
	var texts []string
	for _, c := range changes {
		texts = append(texts, describe(c))
	}
	return texts
}

func writeEvent(old, new change.Row) replication.Event {
	return replication.Event{Kind: replication.Write, Change: between(old, new, 0)}
}

func truncateEvent(table change.TableName) replication.Event {
	return replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Truncate, Table: &change.Table{TableName: table}}}
}

// parseEvents reads statements such as "shape t *id a; insert t 1,x; update t 1,x 1,y; savepoint s".
func parseEvents(t *testing.T, script string) []replication.Event {
	t.Helper()
	shapes := map[string]*change.Table{"t": newShape("t *id a"), "u": newShape("u *id a"), "bag": newShape("bag a")}
	var events []replication.Event
	for statement := range strings.SplitSeq(script, ";") {
		fields := strings.Fields(statement)
		row := func(i int) change.Row { return newRow(shapes[fields[1]], strings.Split(fields[i], ",")...) }
		switch fields[0] {
		case "shape":
			shapes[fields[1]] = newShape(strings.Join(fields[1:], " "))
		case "insert":
			events = append(events, writeEvent(change.Row{}, row(2)))
		case "update":
			events = append(events, writeEvent(row(2), row(3)))
		case "delete":
			events = append(events, writeEvent(row(2), change.Row{}))
		case "truncate":
			events = append(events, truncateEvent(shapes[fields[1]].TableName))
		case "savepoint":
			events = append(events, replication.Event{Kind: replication.Savepoint, Name: fields[1]})
		case "rollback-to":
			events = append(events, replication.Event{Kind: replication.RollbackTo, Name: fields[1]})
		case "rollback":
			events = append(events, replication.Event{Kind: replication.Rollback})
		default:
			t.Fatalf("unknown statement %q", statement)
		}
	}
	return events
}

// stages are an assembler and a folder, used for one transaction after another as in the daemon.
type stages struct {
	scratch   *scratch.Memory
	assembler *txnassembler.Assembler
	folder    *Folder
}

func newStages(limit int) *stages {
	files := &scratch.Memory{}
	return &stages{
		scratch:   files,
		assembler: txnassembler.New(txnassembler.Options{Scratch: files, MemoryLimit: limit}),
		folder:    New(Options{Scratch: files, MemoryLimit: limit}),
	}
}

var commit = replication.Event{Kind: replication.Commit}

func (s *stages) fold(events []replication.Event) (*Effect, error) {
	for i := range events {
		if _, err := s.assembler.Add(&events[i]); err != nil {
			return nil, err
		}
	}
	txn, err := s.assembler.Add(&commit)
	if err != nil {
		return nil, err
	}
	return s.folder.Fold(txn)
}

// collect keeps the rows without copying them, so it also shows that they are never overwritten.
func collect(effect *Effect) (steps []Step, err error) {
	err = effect.Each(func(step *Step) error {
		steps = append(steps, Step{step.Write, slices.Clone(step.Net)})
		return nil
	})
	return steps, err
}

func (s *stages) steps(t *testing.T, events []replication.Event) []Step {
	t.Helper()
	effect, err := s.fold(events)
	if err != nil {
		t.Fatal(err)
	}
	steps, err := collect(effect)
	if err != nil {
		t.Fatal(err)
	}
	return steps
}

func netOf(steps []Step) []change.Change {
	var net []change.Change
	for _, step := range steps {
		net = append(net, step.Net...)
	}
	return net
}
