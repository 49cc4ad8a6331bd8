package ruletest

import (
	"maps"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/config"
	"ecad/internal/suggest"
)

// contents are a table's rows by their key, or without one by all their cells. As under a deferred constraint,
// rows can share a key until the commit.
type contents map[string][]change.Row

func rowKey(row change.Row) string {
	if len(row.Table.Key) == 0 {
		return string(row.Data)
	}
	return string(row.AppendKey(nil))
}

func (c contents) add(row change.Row) { c[rowKey(row)] = append(c[rowKey(row)], row) }

func (c contents) remove(row change.Row) (found bool) {
	key := rowKey(row)
	at := slices.IndexFunc(c[key], func(other change.Row) bool { return string(other.Data) == string(row.Data) })
	if at >= 0 {
		c[key] = slices.Delete(c[key], at, at+1)
	}
	return at >= 0
}

func (c contents) all() (rows []change.Row) {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		rows = append(rows, c[key]...)
	}
	return rows
}

// database turns a test's statements into writes.
type database struct {
	*suite
	rows     map[change.TableName]contents
	now      time.Time
	variants change.Variants
	// undo takes back the open transaction's writes, each of which is in writes too.
	undo   []func()
	writes []change.Change
}

func (d *database) table(written string, at config.Place) (*table, error) {
	t := d.tables[config.FindTable(written, d.schema.Default, d.tables)]
	if t == nil {
		return nil, mistake(at, "the table %q is not %s%s", written, d.whereTablesAre(), suggest.Hint(written, d.writtenNames()))
	}
	if d.rows[t.TableName] == nil {
		d.rows[t.TableName] = contents{}
	}
	return t, nil
}

// execute does the one statement that is given.
func (d *database) execute(w *Writes) error {
	for _, name := range w.Truncate {
		t, err := d.table(name.Value, name.At)
		if err != nil {
			return err
		}
		before := d.rows[t.TableName]
		d.rows[t.TableName] = contents{}
		d.writes = append(d.writes, change.Change{Op: change.Truncate, Table: t.Table})
		d.undo = append(d.undo, func() { d.rows[t.TableName] = before })
	}
	do := d.insert
	if w.Update != nil {
		do = d.update
	} else if w.Delete != nil {
		do = d.delete
	}
	for _, entry := range slices.Concat(w.Insert, w.Update, w.Delete) {
		t, err := d.table(entry.Name, entry.At)
		for i := 0; i < len(entry.Value) && err == nil; i++ {
			err = do(t, entry.Value[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *database) apply(op change.Op, t *table, old, new change.Row) {
	swap := func(out, in change.Row) {
		if out.Exists() {
			d.rows[t.TableName].remove(out)
		}
		if in.Exists() {
			d.rows[t.TableName].add(in)
		}
	}
	swap(old, new)
	d.writes = append(d.writes, change.Change{Op: op, Table: t.Table, Old: old, New: new})
	d.undo = append(d.undo, func() { swap(new, old) })
}

// rollBack undoes all but the first keep writes.
func (d *database) rollBack(keep int) {
	for _, undo := range slices.Backward(d.undo[keep:]) {
		undo()
	}
	d.undo, d.writes = d.undo[:keep], d.writes[:keep]
}

func (d *database) commit(at config.Place) error {
	for _, write := range d.writes {
		if row := write.New; row.Exists() && len(row.Table.Key) > 0 && len(d.rows[row.Table.TableName][rowKey(row)]) > 1 {
			return mistake(at, "two rows of %s would have the key %s", row.Table.Name, inlineyaml.JSON(row.KeyValue().AppendJSON(nil)))
		}
	}
	d.undo, d.writes = nil, nil
	return nil
}

// cells holds part of a row, by column index.
type cells map[int][]byte

func (t *table) cells(row config.Data) (cells, error) {
	if row.Kind != config.MapData {
		return nil, mistake(row.At, "a row maps columns to values, such as {%s: …}", t.Columns[0].Name)
	}
	given := cells{}
	for _, field := range row.Fields {
		at := t.ColumnIndex(field.Name)
		if at < 0 {
			return nil, mistake(field.At, "%s has no column %q%s", t.Name, field.Name, suggest.Hint(field.Name, t.ColumnNames()))
		}
		cell, err := cellOf(t.Columns[at], t.Details[at].Scale, field.Value)
		given[at] = cell
		if err != nil {
			return nil, err
		}
		// The empty text is what MySQL stores for an invalid label.
		if declared := t.Declared[field.Name]; declared != nil && declared.Type == "enum" && !declared.Array && len(cell) > 0 && !slices.Contains(declared.Labels, string(cell)) {
			return nil, mistake(field.Value.At, "the enum %s has no label %q%s", field.Name, cell, suggest.Hint(string(cell), declared.Labels))
		}
	}
	return given, nil
}

// row lays cells over a row, which may be none.
func (t *table) row(base change.Row, given cells) change.Row {
	row := change.Row{Table: t.Table}
	for i := range t.Columns {
		cell, isGiven := given[i]
		if !isGiven && base.Exists() {
			cell = base.Cell(i)
		}
		if cell == nil {
			row.Data = change.AppendNull(row.Data)
		} else {
			row.Data = change.AppendCell(row.Data, cell)
		}
	}
	return row
}

func (t *table) checkNulls(row change.Row, at config.Place) error {
	for i, column := range t.Columns {
		if t.Details[i].NotNull && row.Cell(i) == nil {
			return mistake(at, "%s cannot be null in %s; give it a value", column.Name, t.Name)
		}
	}
	return nil
}

func (d *database) insert(t *table, written config.Data) error {
	given, err := t.cells(written)
	if err != nil {
		return err
	}
	for i, detail := range t.Details {
		if _, isGiven := given[i]; isGiven {
			continue
		} else if detail.Computed {
			return mistake(written.At, "only the database could make up a value for %s; give it one", t.Columns[i].Name)
		} else if detail.IsNow {
			detail.Default = config.Data{Kind: config.TextData, Text: d.now.Format(time.RFC3339Nano)}
		}
		detail.Default.At = written.At
		if given[i], err = cellOf(t.Columns[i], detail.Scale, detail.Default); err != nil {
			return err
		}
	}
	row := t.row(change.Row{}, given)
	d.apply(change.Insert, t, change.Row{}, row)
	return t.checkNulls(row, written.At)
}

func (d *database) update(t *table, written config.Data) error {
	where, _ := written.Fields.Get("where")
	set, _ := written.Fields.Get("set")
	if len(written.Fields) != 2 || where.Kind != config.MapData || set.Kind != config.MapData {
		where, set = config.Data{At: written.At, Kind: config.MapData}, written
		key := d.schema.Tables[t.TableName].Key
		if len(key) == 0 {
			return mistake(written.At, "%s has no key; write the update as {where: {…}, set: {…}}", t.Name)
		}
		for _, at := range key {
			name := t.Columns[at].Name
			value, found := written.Fields.Get(name)
			where.Fields = append(where.Fields, config.Entry[config.Data]{Name: name, Value: value})
			if !found {
				return mistake(written.At, "an update finds its row by key: add %s, or write {where: {…}, set: {…}}", name)
			}
		}
	}
	given, err := t.cells(set)
	if err != nil {
		return err
	}
	old, err := d.find(t, where)
	if err != nil {
		return err
	}
	row := t.row(old, given)
	d.apply(change.Update, t, old, row)
	write := &d.writes[len(d.writes)-1]
	write.New = d.asLogged(row, given)
	write.Table = write.New.Table
	return t.checkNulls(row, written.At)
}

func (d *database) delete(t *table, where config.Data) error {
	old, err := d.find(t, where)
	if err == nil {
		d.apply(change.Delete, t, old, change.Row{})
	}
	return err
}

// find returns the one row with these values, or one of several that are identical.
func (d *database) find(t *table, where config.Data) (found change.Row, err error) {
	given, err := t.cells(where)
	if err != nil {
		return found, err
	}
	candidates := d.rows[t.TableName][rowKey(t.row(change.Row{}, given))]
	hasKey := len(t.Key) > 0 && !slices.ContainsFunc(t.Key, func(at int) bool { return given[at] == nil })
	if !hasKey && len(given) < len(t.Columns) {
		candidates = d.rows[t.TableName].all()
	}
	for _, row := range candidates {
		if string(t.row(row, given).Data) != string(row.Data) {
			continue
		} else if found.Exists() && string(found.Data) != string(row.Data) {
			return found, mistake(where.At, "several rows of %s fit %s; give more of %s", t.Name, inlineyaml.YAML(where), strings.Join(t.ColumnNames(), ", "))
		}
		found = row
	}
	if !found.Exists() {
		return found, mistake(where.At, "%s has no row %s; insert it first, or put it under rows", t.Name, inlineyaml.YAML(where))
	}
	return found, nil
}
