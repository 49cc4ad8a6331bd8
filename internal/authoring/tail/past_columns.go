package tail

import (
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
	"ecad/txnassembler"
)

// maxKnownShapes bounds the memory of pastColumns.
const maxKnownShapes = 4096

// pastColumns compares the shapes in a log with today's. The config and data_dir say only which of today's columns are
// redacted, so it withholds those that may have held such values earlier, and all that are gone.
type pastColumns struct {
	w     *watcher
	today map[change.TableName]*change.Table
	// secret has every name that a redacted column's values have had since the log's beginning.
	secret   map[change.TableName][]string
	adapters map[*change.Table]*txnassembler.Assembler // nil for a shape with nothing to withhold
	noted    map[string]bool
}

func newPastColumns(w *watcher) pastColumns {
	c := pastColumns{
		w: w, today: map[change.TableName]*change.Table{}, secret: map[change.TableName][]string{},
		adapters: map[*change.Table]*txnassembler.Assembler{}, noted: map[string]bool{},
	}
	for _, shape := range w.bound.Described {
		c.today[shape.TableName] = shape
	}
	for table, settings := range w.bound.Redactions() {
		c.secret[table] = slices.Clone(settings.Redact)
	}
	for _, withheld := range w.tracker.Withheld(w.bound.Present) {
		c.secret[withheld.Table] = append(c.secret[withheld.Table], withheld.Column)
	}
	return c
}

func (c *pastColumns) isSecret(table change.TableName, column string) bool {
	return slices.ContainsFunc(c.secret[table], func(name string) bool { return strings.EqualFold(name, column) })
}

// trace follows renames back from today, through the log's Altered events.
func (c *pastColumns) trace(alterations []replication.Event) {
	for _, event := range slices.Backward(alterations) {
		table, how := event.Change.Table.TableName, event.Alteration
		var before []string
		for _, column := range how.Columns {
			if column.From != "" && c.isSecret(table, column.To) {
				before = append(before, column.From)
			}
		}
		c.secret[table] = append(c.secret[table], before...)
		if how.Former != (change.TableName{}) {
			c.secret[how.Former] = append(c.secret[how.Former], c.secret[table]...)
		}
	}
}

func (c *pastColumns) adapt(write *change.Change) {
	if write.Op != change.Truncate {
		write.Old, write.New = c.adaptRow(write.Old), c.adaptRow(write.New)
		if write.Table = write.New.Table; write.Table == nil {
			write.Table = write.Old.Table
		}
	}
}

func (c *pastColumns) adaptRow(row change.Row) change.Row {
	if !row.Exists() {
		return row
	}
	adapter, known := c.adapters[row.Table]
	if !known {
		if len(c.adapters) >= maxKnownShapes {
			clear(c.adapters)
		}
		// Each shape has its own, since one that saw a withheld column vanish would suspect the others.
		if withheld := c.compare(row.Table); withheld != nil {
			adapter = txnassembler.New(txnassembler.Options{Tables: map[change.TableName]txnassembler.TableSettings{row.Table.TableName: {Redact: withheld}}})
		}
		c.adapters[row.Table] = adapter
	}
	if adapter == nil {
		return row
	}
	return adapter.Adapt(row)
}

// compare tells the user how a shape differs from today's, and returns the columns to withhold besides the config's.
func (c *pastColumns) compare(shape *change.Table) (withheld []string) {
	table := shape.TableName
	today := c.today[table]
	if today == nil || !c.w.bound.Engine.IsNamed(table) { // its rows are never shown
		return nil
	}
	var lacked, redacted []string
	for _, column := range today.Columns {
		if shape.ColumnIndex(column.Name) < 0 {
			lacked = append(lacked, column.Name)
		}
	}
	for i, column := range shape.Columns {
		switch isGone := today.ColumnIndex(column.Name) < 0; {
		case slices.Contains(c.w.bound.Redactions()[table].Redact, column.Name):
		case column.Redacted:
			redacted = append(redacted, column.Name)
		case c.isSecret(table, column.Name), isGone && !slices.Contains(shape.Key, i):
			withheld = append(withheld, column.Name)
		}
	}
	c.note(table, lacked, "some past rows of %s lack [%s], so a rule that reads one fails on them")
	c.note(table, redacted, "some past rows of %s have no values for [%s], which the cluster redacted, so a rule that reads one fails on them")
	c.note(table, withheld, "in past rows of %s, withholding [%s], which may have held redacted values")
	return withheld
}

func (c *pastColumns) note(table change.TableName, columns []string, format string) {
	if columns == nil {
		return
	}
	if note := fmt.Sprintf(format, c.w.tableName(table), abridge(columns, "column")); !c.noted[note] {
		c.noted[note] = true
		c.w.Note(note)
	}
}
