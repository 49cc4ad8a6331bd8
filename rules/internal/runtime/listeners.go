package runtime

import (
	"slices"

	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// minIndexed is how many rules must test one column before a map lookup is faster than trying each rule.
const minIndexed = 4

// ListenOptions says how a rule takes a selector's events.
type ListenOptions struct {
	Handle func(*eval.Occurrence)
	// Unfiltered passes every change of the tables, whatever op and columns say.
	Unfiltered bool
	// EvenPaused is for state that must stay true while the rule is paused or disabled.
	EvenPaused bool
	// Prefilter, if set, is called at the start. It returns a condition without which Handle does nothing, or nil.
	// Many such conditions on one column are tested with one lookup.
	Prefilter func() (*eval.Names, *expr.Program)
}

// Listen subscribes the rule. Its listeners get an event in the order in which they subscribed.
func (r *Rule) Listen(selector *eval.Selector, options ListenOptions) {
	rt := r.Runtime
	if name := selector.Event; name != "" {
		rt.events.listeners[name] = append(rt.events.listeners[name], eventListener{r, options})
		return
	}
	if !r.Enabled && !options.EvenPaused {
		return
	}
	for _, table := range selector.Tables {
		rt.Watch(table)
		rt.rows.listeners = append(rt.rows.listeners, &rowListener{rule: r, table: table, selector: selector, options: options})
	}
}

// rowListener is one rule's subscription to one table.
type rowListener struct {
	rule       *Rule
	table      change.TableName
	selector   *eval.Selector
	options    ListenOptions
	order      int
	occurrence eval.Occurrence
}

func (l *rowListener) notify(c *change.Change) {
	if (!l.rule.Paused() || l.options.EvenPaused) && (l.options.Unfiltered || l.selector.Selects(c)) {
		l.occurrence = eval.Occurrence{Change: c}
		l.options.Handle(&l.occurrence)
	}
}

// priorityLevel holds the listeners of one priority.
type priorityLevel struct {
	priority int
	tables   map[change.TableName]*tableListeners
	// The last table asked for, since most changes follow one to the same table.
	lastShape     *change.Table
	lastListeners *tableListeners
}

func (l *priorityLevel) listenersOf(shape *change.Table) *tableListeners {
	if shape != l.lastShape {
		l.lastShape, l.lastListeners = shape, l.tables[shape.TableName]
	}
	return l.lastListeners
}

// tableListeners holds one table's listeners at one priority, apart for net changes and for logged writes.
type tableListeners struct{ net, logged listenerSet }

type listenerSet struct {
	plain   []*rowListener
	indexes []*columnIndex
}

// columnIndex finds listeners by the value that their condition requires of one column.
type columnIndex struct {
	image   eval.Image
	column  change.Column
	all     []*rowListener
	byValue map[string][]*rowListener
	shape   *change.Table // of the last row
	at      int           // the column's index in shape, or -1
	key     []byte
}

// appendListeners adds the listeners whose condition may hold for the change.
func (set *listenerSet) appendListeners(dst []*rowListener, c *change.Change) []*rowListener {
	dst = append(dst, set.plain...)
	for _, index := range set.indexes {
		dst = append(dst, index.find(c)...)
	}
	return dst
}

func (x *columnIndex) find(c *change.Change) []*rowListener {
	var value change.Value
	if row := x.image.Of(c); row.Exists() {
		if row.Table != x.shape {
			x.shape, x.at = row.Table, slices.Index(row.Table.Columns, x.column)
		}
		var err error
		if x.at >= 0 {
			value, err = change.CellValue(&x.column, row.Cell(x.at))
		}
		if x.at < 0 || err != nil {
			return x.all // the column was altered or is unreadable: let each rule's condition deal with that
		}
	}
	x.key = value.AppendHashKey(x.key[:0])
	return x.byValue[string(x.key)]
}

func (d *dispatcher) index() {
	slices.SortStableFunc(d.listeners, func(a, b *rowListener) int { return a.rule.rank - b.rule.rank })
	var sets []*listenerSet
	for order, listener := range d.listeners {
		if len(d.levels) == 0 || d.levels[len(d.levels)-1].priority != listener.rule.Priority {
			d.levels = append(d.levels, &priorityLevel{priority: listener.rule.Priority, tables: map[change.TableName]*tableListeners{}})
		}
		tables := d.levels[len(d.levels)-1].tables
		if tables[listener.table] == nil {
			tables[listener.table] = &tableListeners{}
			sets = append(sets, &tables[listener.table].net, &tables[listener.table].logged)
		}
		set := &tables[listener.table].net
		if listener.selector.Logged {
			set = &tables[listener.table].logged
		}
		listener.order = order
		set.add(listener)
	}
	for _, set := range sets {
		set.indexes = slices.DeleteFunc(set.indexes, func(index *columnIndex) bool {
			if len(index.all) < minIndexed {
				set.plain = append(set.plain, index.all...)
			}
			return len(index.all) < minIndexed
		})
		sortListeners(set.plain)
	}
}

func sortListeners(listeners []*rowListener) {
	slices.SortFunc(listeners, func(a, b *rowListener) int { return a.order - b.order })
}

func (set *listenerSet) add(listener *rowListener) {
	image, column, values := listener.prefilter()
	if values == nil {
		set.plain = append(set.plain, listener)
		return
	}
	at := slices.IndexFunc(set.indexes, func(x *columnIndex) bool { return x.image == image && x.column == column })
	if at < 0 {
		at = len(set.indexes)
		set.indexes = append(set.indexes, &columnIndex{image: image, column: column, byValue: map[string][]*rowListener{}})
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

// prefilter returns no values unless the listener acts only for certain values of one column.
func (l *rowListener) prefilter() (image eval.Image, column change.Column, values []change.Value) {
	if l.options.Prefilter == nil || len(l.selector.Shapes) == 0 {
		return image, column, nil
	}
	shape := l.selector.Shapes[slices.Index(l.selector.Tables, l.table)]
	names, condition := l.options.Prefilter()
	if condition == nil {
		return image, column, nil
	}
	use, values, guarded := condition.Guard()
	image, isImage := names.Images[use.Slot]
	if !guarded || !isImage || len(use.Path) != 1 || shape.ColumnIndex(use.Path[0]) < 0 {
		return image, column, nil
	}
	return image, shape.Columns[shape.ColumnIndex(use.Path[0])], values
}
