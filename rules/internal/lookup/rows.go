package lookup

import (
	"cmp"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/tablecopy/index"
)

// A rows lookup holds its rows in memory, each counted as its cells and rowOverhead.
const (
	maxRowsBytes = 64 << 20
	rowOverhead  = 64
)

func (l *Lookup) compileRows(set *Set, source *config.Lookup) (expr.Type, eval.Reader) {
	scope, copies, owner := set.scope, set.copies, set.owner
	l.Copy = copies.Copy(scope.Compiler, cmp.Or(source.Row, source.Rows))
	inner := scope.Child()
	l.It = inner.Symbols.Declare("it", l.Copy.Type())
	l.Where = inner.Condition("where", source.Where)
	l.Copy.Reads(l.It, l.Where)

	question := index.Question{Row: l.It}
	if l.Where != nil {
		question.Where = []*expr.Program{l.Where}
	}
	finder := l.Copy.Finder(question)
	if !set.Reading(IsExternal)(l.Where) { // telling questions apart must not make a request that the search does not
		finder.RememberAnswers()
	}
	if l.Where != nil {
		copies.Report(scope.Compiler, source.Where.At, fmt.Sprintf("%s %s, with %s", owner.Kind, owner.Name, l.Name), finder)
	}
	if source.Row.Value != "" {
		return l.Copy.Type(), l.rowReader(finder)
	}
	// Rows that share a key are ordered by their other columns. Copy them all, so that the order does not depend on
	// which columns the rules read.
	if !l.Copy.Unique() {
		l.Copy.ReadsAll()
	}
	return expr.ListOf(l.Copy.Type()), l.rowsReader(finder)
}

func (l *Lookup) rowReader(finder *tablecopy.Finder) eval.Reader {
	var found change.Row
	var several bool
	take := func(row change.Row) bool {
		found, several = row, found.Exists()
		return !several
	}
	search := func(frame *expr.Frame) (change.Value, error) {
		found, several = change.Row{}, false
		err := finder.Find(frame, take)
		if several {
			return change.Value{}, fmt.Errorf("several rows of %s fit, and row takes one; narrow where, or use rows", l.Copy.Name)
		}
		return change.RowValue(found), err
	}
	return func(c *eval.Context) (change.Value, error) { return finder.Answer(c.Frame, l.Slot, search) }
}

func (l *Lookup) rowsReader(finder *tablecopy.Finder) eval.Reader {
	search := func(frame *expr.Frame) (change.Value, error) { return l.rows(finder, frame) }
	return func(c *eval.Context) (change.Value, error) { return finder.Answer(c.Frame, l.Slot, search) }
}

func (l *Lookup) rows(finder *tablecopy.Finder, frame *expr.Frame) (change.Value, error) {
	var items []change.Value
	size := 0
	err := finder.Find(frame, func(row change.Row) bool {
		items = append(items, change.RowValue(row))
		size += len(row.Data) + rowOverhead
		return size <= maxRowsBytes
	})
	if size > maxRowsBytes {
		return change.Value{}, fmt.Errorf("the rows of %s that fit take over %d MiB; narrow where, or aggregate them in a window with size: all",
			l.Copy.Name, maxRowsBytes>>20)
	}
	return change.ListValue(items), err
}
