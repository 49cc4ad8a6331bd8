package expr

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"ecad/change"
)

func (c *compiler) member(n *node) {
	object, key := n.args[0], n.args[1]
	name, named := key.constantText()
	if object.isSlot && object.form == nameForm && named {
		if d, found := c.scope.findMember(object.name, name); found {
			n.syntax = &syntax{form: nameForm, at: n.at, name: n.String()} // for all analysis, it is a name
			n.setSlot(d.slot, d.typ)
			return
		}
	}
	switch t := object.typ; {
	case named && t.is(change.ListKind):
		c.errorf(key.at, "%s is %s, which has no field %q; pick an item with [0], or use map(…, .%[3]s)", object.quoted(), t, abbreviate(name))
	case named && !t.mayBe(maps), !t.mayBe(lists | maps):
		c.errorf(n.at, "%s is %s, which has no fields or items", object.quoted(), t)
	case named:
		n.typ, n.isColumn = c.fieldType(t, name, key.at, n.isOptional), t.shape == rowShape || t.shape == keyShape
	case t.is(change.ListKind) || t.mayBeList:
		c.expect(key, numbers, "an index")
		n.typ = t.Element()
	case t.shape != openShape:
		c.expect(key, texts, "a field's name")
	default:
		n.typ = t.valueType()
	}
	switch {
	case named && object.typ.shape == rowShape:
		reader := &columnReader{node: n, object: object.eval, name: name}
		reader.shapes.Store(new([4]columnIndex))
		n.eval = reader.read
	case named:
		isChanged := n.typ.is(change.ListKind) && len(n.typ.tables()) > 0 // of a pattern's step
		n.eval = func(f *Frame) (change.Value, error) {
			v, err := object.eval(f)
			field := f.field(v, name)
			if absent := checkAbsent(v, field, name); absent != nil {
				return field, n.fail(absent)
			} else if isChanged && field.IsNull() && !v.IsNull() {
				return field, n.fail(ErrChangedUnknown)
			}
			return field, n.checked(f, err)
		}
	default:
		n.eval = n.index
	}
}

// index, like the databases' JSON operators, gives null for whatever a value does not have.
func (n *node) index(f *Frame) (change.Value, error) {
	v, key, err := n.operands(f)
	if v.Kind() != change.ListKind || !key.IsNumber() {
		field, _ := f.lookup(v, key)
		if absent := checkAbsent(v, field, key.Text()); absent != nil {
			return field, n.fail(absent)
		}
		return field, n.checked(f, err)
	}
	f.noteScan(key)
	index, err := wholeNumber(key)
	item, err := n.result(f.item(v, index), err)
	return item, n.checked(f, err)
}

// wholeNumber reads an index or a count, clamped to beyond any length.
func wholeNumber(v change.Value) (int, error) {
	const limit = 1<<31 - 1
	whole, ok := v.Int()
	if !ok {
		return 0, fmt.Errorf("%s is not a whole number of 64 bits", abbreviate(string(v.AppendJSON(nil))))
	}
	return int(min(max(whole, -limit), limit)), nil
}

func (t Type) fieldNames() (names []string) {
	for _, field := range t.fields() {
		names = append(names, field.Name)
	}
	listed := map[string]bool{}
	for _, table := range t.tables() {
		for i, column := range table.Columns {
			if !column.Redacted && t.hasColumn(table, i) && !listed[column.Name] {
				names, listed[column.Name] = append(names, column.Name), true
			}
		}
	}
	return names
}

// hasColumn reports whether a row or key type has the table's column at that index.
func (t Type) hasColumn(table *change.Table, index int) bool {
	return index >= 0 && (t.shape == rowShape || slices.Contains(table.Key, index))
}

// fieldType lets an optional field of a row be a column that is yet to be added.
func (c *compiler) fieldType(t Type, name string, at int, isOptional bool) Type {
	if t.shape == recordShape {
		if i := slices.IndexFunc(t.fields(), func(f Field) bool { return f.Name == name }); i >= 0 {
			return t.fields()[i].Type
		}
		c.errorf(at, "unknown field %q%s", abbreviate(name), c.hint(name, t.fieldNames))
		return Dynamic
	}
	if len(t.tables()) == 0 || c.reportUnsent(at, name, t.tables()) {
		return t.valueType()
	}
	result := typeOfKind(change.NullKind)
	for _, table := range t.tables() {
		if i := table.ColumnIndex(name); t.hasColumn(table, i) {
			column := table.Columns[i]
			if column.Redacted {
				c.errorf(at, "column %q of %s is redacted, so rules cannot read it; take it out of redact, or test %[1]q in changed", name, table)
				return Dynamic
			}
			if column.Absent {
				c.errorf(at, "%s has old_rows: none, so an old row has only its key, and not %q; set old_rows: copy for it, or read the new row", table, name)
				return Dynamic
			}
			result = unify(result, ColumnType(table, i))
		}
	}
	if !result.is(change.NullKind) {
		return result
	}
	switch where := t.tableNames(); {
	case t.shape == rowShape && isOptional:
	case t.shape == rowShape:
		c.errorf(at, "unknown column %q in %s%s", abbreviate(name), where, c.hint(name, t.fieldNames))
	case len(t.fieldNames()) == 0:
		c.errorf(at, "%s has no key to read; name one under tables, or read row.%s", where, abbreviate(name))
	default:
		c.errorf(at, "column %q is not in the key of %s%s", abbreviate(name), where, c.hint(name, t.fieldNames))
	}
	return Dynamic
}

// tableNames names the first few, for a message.
func (t Type) tableNames() string {
	const maxNamed = 10
	var names []string
	for _, table := range t.tables()[:min(len(t.tables()), maxNamed)] {
		names = append(names, table.String())
	}
	if len(t.tables()) > maxNamed {
		names = append(names, fmt.Sprint(len(t.tables())-maxNamed, " more"))
	}
	return strings.Join(names, " or ")
}

func (c *compiler) reportUnsent(at int, name string, tables []*change.Table) bool {
	for _, table := range tables {
		if slices.Contains(table.Unsent, name) {
			c.errorf(at, "column %q of %s is generated, and the server does not send it; compute it from the other columns", name, table)
			return true
		}
	}
	return false
}

// columnReader reads one column from rows of any shape.
type columnReader struct {
	node   *node
	object evaluator
	name   string
	// shapes caches the latest lookups, newest first. It is replaced, never edited, since goroutines share the program.
	shapes atomic.Pointer[[4]columnIndex]
}

type columnIndex struct {
	table *change.Table
	index int // -1 for null
}

func (r *columnReader) read(f *Frame) (change.Value, error) {
	v, err := r.object(f)
	row := v.Row()
	if err != nil || row.Table == nil {
		field := f.field(v, r.name)
		return field, r.node.checked(f, err)
	}
	latest := r.shapes.Load()[0]
	index := latest.index
	if latest.table != row.Table {
		if index, err = r.find(row.Table); err != nil {
			return change.Value{}, r.node.fail(err)
		}
	}
	if index < 0 && f.RowsAreOld && !r.neverHad(row.Table.TableName) {
		return change.Value{}, r.node.failf("this row of %s is from before it had the column %q", row.Table, r.name)
	} else if index < 0 {
		return change.Value{}, nil
	}
	column, cell := &row.Table.Columns[index], row.Cell(index)
	if len(cell) >= 2*scannedPerUnit && column.Kind != change.TextColumn && column.Kind != change.BytesColumn {
		if err := f.chargeEffort(len(cell) / scannedPerUnit); err != nil {
			return change.Value{}, r.node.fail(err)
		}
	}
	return change.CellValue(column, cell)
}

func (r *columnReader) find(table *change.Table) (int, error) {
	shapes := r.shapes.Load()
	for _, known := range shapes {
		if known.table == table {
			return known.index, nil
		}
	}
	index := table.ColumnIndex(r.name)
	switch {
	case index < 0 && slices.Contains(table.Unsent, r.name) && r.node.isOptional:
		return 0, fmt.Errorf("column %q of %s is generated, and the server does not send it", r.name, table)
	case index < 0 && !r.node.isOptional && !r.neverHad(table.TableName):
		return 0, fmt.Errorf("this row of %s has no column %q; was it dropped, renamed or added later?", table, r.name)
	case index >= 0 && table.Columns[index].Redacted:
		return 0, fmt.Errorf("column %q of %s is redacted", r.name, table)
	case index >= 0 && table.Columns[index].Absent:
		return 0, absentColumn(table, r.name)
	}
	r.shapes.Store(&[4]columnIndex{{table, index}, shapes[0], shapes[1], shapes[2]})
	return index, nil
}

// neverHad reports whether the table lacked the column when the expression was compiled.
func (r *columnReader) neverHad(name change.TableName) bool {
	listed := false
	for _, table := range r.node.args[0].typ.tables() {
		if table.TableName == name {
			listed = true
			if table.ColumnIndex(r.name) >= 0 {
				return false
			}
		}
	}
	return listed
}
