package core

import (
	"slices"

	"ecad/change"
)

// leastIndexed is how many rules must test one column before a lookup beats trying each.
const leastIndexed = 4

// RowListener is one rule's subscription to one table.
type RowListener struct {
	rule       *Rule
	table      change.TableName
	selector   *Selector
	how        Listening
	order      int
	occurrence Occurrence
}

func (l *RowListener) hear(c *change.Change) {
	if (!l.rule.Paused() || l.how.EvenPaused) && (l.how.Unfiltered || l.selector.Selects(c)) {
		l.occurrence = Occurrence{Change: c}
		l.how.Handle(&l.occurrence)
	}
}

// level holds the listeners of one priority.
type level struct {
	priority int
	tables   map[change.TableName]*audience
	// The last table asked for, since most changes follow one to the same table.
	lastShape    *change.Table
	lastAudience *audience
}

func (l *level) audienceOf(shape *change.Table) *audience {
	if shape != l.lastShape {
		l.lastShape, l.lastAudience = shape, l.tables[shape.TableName]
	}
	return l.lastAudience
}

// audience is a table's listeners at one priority: those of net changes, and those of logged writes.
type audience struct{ net, logged listenerSet }

type listenerSet struct {
	plain   []*RowListener
	indexes []*columnIndex
}

// columnIndex finds the listeners whose condition asks for a column's value.
type columnIndex struct {
	image   image
	column  change.Column
	all     []*RowListener
	byValue map[string][]*RowListener
	shape   *change.Table // at is the column's place in it, or -1
	at      int
	key     []byte
}

// appendListeners adds those that may care for the change.
func (set *listenerSet) appendListeners(dst []*RowListener, c *change.Change) []*RowListener {
	dst = append(dst, set.plain...)
	for _, index := range set.indexes {
		dst = append(dst, index.find(c)...)
	}
	return dst
}

func (x *columnIndex) find(c *change.Change) []*RowListener {
	var value change.Value
	if row := x.image.of(c); row.Exists() {
		if row.Table != x.shape {
			x.shape, x.at = row.Table, slices.Index(row.Table.Columns, x.column)
		}
		var err error
		if x.at >= 0 {
			value, err = change.CellValue(&x.column, row.Cell(x.at))
		}
		if x.at < 0 || err != nil {
			return x.all // the schema has changed: let each rule meet that itself
		}
	}
	x.key = value.AppendHashKey(x.key[:0])
	return x.byValue[string(x.key)]
}

func (rt *Runtime) indexListeners() {
	slices.SortStableFunc(rt.listeners, func(a, b *RowListener) int { return a.rule.rank - b.rule.rank })
	var sets []*listenerSet
	for order, listener := range rt.listeners {
		if len(rt.levels) == 0 || rt.levels[len(rt.levels)-1].priority != listener.rule.Priority {
			rt.levels = append(rt.levels, &level{priority: listener.rule.Priority, tables: map[change.TableName]*audience{}})
		}
		tables := rt.levels[len(rt.levels)-1].tables
		if tables[listener.table] == nil {
			tables[listener.table] = &audience{}
			sets = append(sets, &tables[listener.table].net, &tables[listener.table].logged)
		}
		set := &tables[listener.table].net
		if listener.selector.Logged {
			set = &tables[listener.table].logged
		}
		listener.order = order
		set.add(listener, rt.Schema.Tables[listener.table])
	}
	for _, set := range sets {
		set.indexes = slices.DeleteFunc(set.indexes, func(index *columnIndex) bool {
			if len(index.all) < leastIndexed {
				set.plain = append(set.plain, index.all...)
			}
			return len(index.all) < leastIndexed
		})
		sortListeners(set.plain)
	}
}

func sortListeners(listeners []*RowListener) {
	slices.SortFunc(listeners, func(a, b *RowListener) int { return a.order - b.order })
}

func (set *listenerSet) add(listener *RowListener, shape *change.Table) {
	side, column, values := guardOf(listener, shape)
	if values == nil {
		set.plain = append(set.plain, listener)
		return
	}
	at := slices.IndexFunc(set.indexes, func(x *columnIndex) bool { return x.image == side && x.column == column })
	if at < 0 {
		at = len(set.indexes)
		set.indexes = append(set.indexes, &columnIndex{image: side, column: column, byValue: map[string][]*RowListener{}})
	}
	index := set.indexes[at]
	index.all = append(index.all, listener)
	for _, value := range values {
		key := string(value.AppendHashKey(nil))
		if known := index.byValue[key]; len(known) == 0 || known[len(known)-1] != listener {
			index.byValue[key] = append(known, listener)
		}
	}
}

// guardOf returns no values unless the listener acts only for certain values of one column.
func guardOf(listener *RowListener, shape *change.Table) (side image, column change.Column, values []change.Value) {
	if listener.how.Guard == nil || shape == nil {
		return side, column, nil
	}
	context, condition := listener.how.Guard()
	if condition == nil {
		return side, column, nil
	}
	use, values, guarded := condition.Guard()
	side, isImage := context.images[use.Slot]
	if !guarded || !isImage || len(use.Path) != 1 || shape.ColumnIndex(use.Path[0]) < 0 {
		return side, column, nil
	}
	return side, shape.Columns[shape.ColumnIndex(use.Path[0])], values
}
