package window

import (
	"encoding/binary"
	"fmt"

	"ecad/change"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window/cache"
)

// watch finds the groups of a standing aggregate whose row or rows lookup a changed row may concern. Each group is
// listed under what it asks for in the lookup's equalities; without any, every group is a candidate.
type watch struct {
	*lookup.Lookup
	number     int
	equalities []equality
	columns    []string // those that the rule reads, unless it reads whole rows
	whole      bool
}

// equality has one side that reads only it, and one that does not read it.
type equality struct{ row, group *expr.Program }

func (s *standing) watch(lookups []*lookup.Lookup) {
	s.lookups = lookups
	for _, l := range lookups {
		if l.Copy == nil || s.copy == nil {
			continue
		}
		w := &watch{Lookup: l, number: len(s.watches), equalities: equalitiesOf(l)}
		l.Copy.Listen(tablecopy.Listener{After: func(c *change.Change) { s.lookedUpChanged(w, c) }})
		s.watches = append(s.watches, w)
		if len(w.equalities) == 0 && s.groups > 0 {
			s.runtime.Warnings.Add(s.rule.At, "with %s: each change to %s is tested against every group; if those are many, have where compare one of its columns with ==",
				l.Name, l.Copy.Name)
		}
	}
}

func equalitiesOf(l *lookup.Lookup) (found []equality) {
	if l.Where == nil {
		return nil
	}
	reads := func(p *expr.Program) (it, others bool) {
		for _, use := range p.Uses() {
			it, others = it || use.Slot == l.It, others || use.Slot != l.It
		}
		return it, others
	}
	for _, test := range l.Where.Conjuncts() {
		if op, left, right, ok := test.Comparison(); ok && op == "==" {
			for _, e := range []equality{{left, right}, {right, left}} {
				it, others := reads(e.row)
				if groupReadsIt, _ := reads(e.group); it && !others && !groupReadsIt {
					found = append(found, e)
				}
			}
		}
	}
	return found
}

// startWatches notes the lookups in the basis, once it is known what the rule reads of them.
func (s *standing) startWatches() {
	described := ""
	for _, w := range s.watches {
		w.columns, w.whole = expr.FieldsRead(w.Slot, s.fields.Programs)
		described += fmt.Sprintf("%q %t %q\n", w.Copy.Name, w.whole, w.columns)
		s.basis.Looked = append(s.basis.Looked, w.Copy.Generation())
	}
	for _, l := range s.lookups {
		described += fmt.Sprintf("%q %q\n", l.Name, l.Programs)
	}
	s.basis.Lookups = digest(described)
}

func watchersPrefix(number int, asked string) []byte {
	return append(binary.AppendUvarint([]byte{watcherKeys}, uint64(number)), asked...)
}

// sides evaluates one side of each equality. The result is empty if one fails.
func (s *standing) sides(w *watch, ofRow bool) string {
	var key []byte
	for _, e := range w.equalities {
		side, other := e.group, e.row
		if ofRow {
			side, other = other, side
		}
		value, err := side.Eval(s.fields.Frame)
		if err != nil {
			return ""
		}
		key = other.Type().Coerce(value).AppendHashKey(key)
	}
	asked := markOf(key)
	return string(asked[:])
}

func (s *standing) lookedUpChanged(w *watch, c *change.Change) {
	if s.touchAll || c.Op == change.Update && sameRow(c.Old, c.New) {
		return
	}
	s.touchAll = c.Op == change.Truncate || len(w.equalities) == 0
	last := ""
	for _, row := range []change.Row{c.Old, c.New} {
		if !row.Exists() || s.touchAll {
			continue
		}
		s.fields.Frame.Set(w.It, change.RowValue(row))
		asked := s.sides(w, true)
		s.fields.Frame.Unset(w.It)
		if asked == "" {
			s.touchAll = true
		} else if prefix := watchersPrefix(w.number, asked); asked != last {
			s.space.ScanPrefix(prefix, func(key, _ []byte) bool {
				if group := s.totals.Peek(key[len(prefix):]); group != nil {
					s.touch(group)
				}
				return true
			})
		}
		last = asked
	}
	if s.touchAll {
		s.hook.Touch()
	}
}

// rewatch lists the bound group under what its lookups now ask for, and returns the mark of their answers.
func (s *standing) rewatch(group *cache.Record[totals]) (answers mark) {
	t := &group.Value
	var watching []string
	encoded := s.scratch[:0]
	for i := 0; i < len(s.watches) && t.rows > 0; i++ {
		w, asked := s.watches[i], ""
		if len(w.equalities) > 0 {
			asked = s.sides(w, false)
		}
		watching, encoded = append(watching, asked), w.appendAnswer(encoded, s.fields.Frame)
	}
	for i, asked := range t.watching {
		if asked != "" && (i >= len(watching) || watching[i] != asked) {
			s.space.Delete(append(watchersPrefix(i, asked), group.Key...))
		}
	}
	for i, asked := range watching {
		if asked != "" && (i >= len(t.watching) || t.watching[i] != asked) {
			s.space.Set(append(watchersPrefix(i, asked), group.Key...), []byte{1})
		}
	}
	t.watching, s.scratch = watching, encoded
	if len(encoded) == 0 {
		return answers
	}
	return markOf(encoded)
}

// appendAnswer leaves out the columns that the copy holds only for other rules.
func (w *watch) appendAnswer(dst []byte, frame *expr.Frame) []byte {
	answer, err := frame.Get(w.Slot)
	if err != nil {
		return append(dst, err.Error()...)
	}
	if w.whole || answer.IsNull() {
		return answer.AppendHashKey(dst)
	}
	rows := []change.Value{answer}
	if answer.Kind() == change.ListKind {
		rows = answer.Items()
	}
	dst = binary.AppendUvarint(append(dst, byte(change.ListKind)), uint64(len(rows)))
	for _, row := range rows {
		for _, name := range w.columns {
			value, _ := row.Field(name)
			dst = value.AppendHashKey(dst)
		}
	}
	return dst
}
