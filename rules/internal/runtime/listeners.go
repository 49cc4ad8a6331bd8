package runtime

import (
	"slices"

	"ecad/change"
	"ecad/internal/shard"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// ListenOptions says how a rule takes a selector's events.
type ListenOptions struct {
	Handle func(*eval.Occurrence)
	// Unfiltered passes every change of the tables, whatever op and columns say.
	Unfiltered bool
	// EvenPaused is for state that must stay true while the rule is paused or disabled.
	EvenPaused bool
	// Prefilter, if set, is called at the start. It returns a condition without which Handle does nothing, or nil.
	// Many such conditions on one field are tested with one lookup.
	Prefilter func() (*eval.Names, *expr.Program)
	// AnyOf stands in for Prefilter where Handle does nothing unless one of several conditions holds.
	AnyOf []Condition
}

// Condition is a program with the names that it reads. A nil Program always holds.
type Condition struct {
	Names   *eval.Names
	Program *expr.Program
}

// Listen subscribes the rule. Its listeners get an event in the order in which they subscribed.
func (r *Rule) Listen(selector *eval.Selector, options ListenOptions) {
	rt := r.Runtime
	if name := selector.Event; name != "" {
		if rt.events.listeners[name] == nil {
			rt.events.listeners[name] = &eventListeners{}
		}
		of := rt.events.listeners[name]
		of.all = append(of.all, &listener{rule: r, selector: selector, options: options})
		return
	}
	if !r.Enabled && !options.EvenPaused {
		return
	}
	for _, table := range selector.Tables {
		rt.Watch(table)
		rt.rows.listeners = append(rt.rows.listeners, &listener{rule: r, table: table, selector: selector, options: options, matched: selector.Matched[table]})
	}
}

// listener is one rule's subscription to one table or event.
type listener struct {
	rule       *Rule
	table      change.TableName
	selector   *eval.Selector
	options    ListenOptions
	matched    bool // only a wildcard names the table
	order      int
	occurrence eval.Occurrence
}

func byRank(a, b *listener) int { return a.rule.rank - b.rule.rank }

func (l *listener) listens() bool { return !l.rule.Paused() || l.options.EvenPaused }

// isElsewhere is true if the shard has no use for its events. A window's listener may serve other rules too.
func (l *listener) isElsewhere() bool {
	return l.rule.IsElsewhere() && (!l.rule.HasWindow() || l.rule.Runtime.Shard == shard.Reader)
}

func (l *listener) notify(c *change.Change) {
	if len(l.selector.Columns) > 0 {
		if err := l.selector.Undecided(c); err != nil {
			l.rule.FailOnFirst(&eval.Occurrence{Change: c}, err)
		}
	}
	if l.listens() && (l.options.Unfiltered || l.selector.Selects(c)) {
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

func (d *dispatcher) index() {
	slices.SortStableFunc(d.listeners, byRank)
	var sets []*listenerSet
	for order, listener := range d.listeners {
		if listener.isElsewhere() {
			continue
		}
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
		set.finish()
	}
}
