package window

import (
	"encoding/binary"
	"fmt"

	"ecad/change"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window/cache"
)

// lookupWatch finds the groups of a standing aggregate for which a changed row may alter a row or rows lookup. With
// where: it.sku == sku, each group is listed under the hash of its sku, and a changed row finds it by the hash of its
// own. Without an equality, every group is a candidate.
type lookupWatch struct {
	*lookup.Lookup
	number     int
	equalities []equality
	columns    []string // those that the rule reads, unless it reads whole rows
	whole      bool

	touched map[string]bool // some of the hashes whose groups this cycle has touched already
}

// maxCachedHashes bounds lookupWatch.touched and standing.answerHashes, which only save work.
const maxCachedHashes = 4096

// equality is an == in a lookup's where. Its row side reads only the name it, and its group side does not read that.
type equality struct{ row, group *expr.Program }

func (s *standing) watch(compiler *compile.Compiler, lookups []*lookup.Lookup) {
	s.lookups = lookups
	for _, l := range lookups {
		if l.Copy == nil || s.copy == nil {
			continue
		}
		w := &lookupWatch{Lookup: l, number: len(s.watches), equalities: equalitiesOf(l)}
		l.Copy.Listen(tablecopy.Listener{After: func(c *change.Change) { s.onLookupChange(w, c) }})
		s.watches = append(s.watches, w)
		if len(w.equalities) == 0 && s.groups > 0 {
			compiler.Warnings.Add(s.rule.At, "with %s: each change to %s is tested against every group; if those are many, have where compare one of its columns with ==",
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

// startWatches adds the lookups to s.inputs. It must wait for the start, when all that the rule reads of them is known.
func (s *standing) startWatches() {
	described := ""
	for _, w := range s.watches {
		w.columns, w.whole = expr.FieldsRead(w.Slot, s.fields.Programs)
		described += fmt.Sprintf("%q %t %q\n", w.Copy.Name, w.whole, w.columns)
		s.inputs.LookupGenerations = append(s.inputs.LookupGenerations, w.Copy.Generation())
	}
	for _, l := range s.lookups {
		described += fmt.Sprintf("%q %q\n", l.Name, l.Programs)
	}
	s.inputs.Lookups = digest(described)
}

func watchersPrefix(number int, hash string) []byte {
	return append(binary.AppendUvarint([]byte{watcherKeys}, uint64(number)), hash...)
}

// equalityHash hashes the row's side, or the group's, of each equality. It returns "" if one fails.
func (s *standing) equalityHash(w *lookupWatch, ofRow bool) string {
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
	hash := shortHashOf(key)
	return string(hash[:])
}

func (s *standing) onLookupChange(w *lookupWatch, c *change.Change) {
	if s.elsewhere || s.touchAll || c.Op == change.Update && sameRow(c.Old, c.New) {
		return
	}
	s.touchAll = c.Op == change.Truncate || len(w.equalities) == 0
	for _, row := range []change.Row{c.Old, c.New} {
		if !row.Exists() || s.touchAll {
			continue
		}
		s.fields.Frame.Set(w.It, change.RowValue(row))
		hash := s.equalityHash(w, true)
		s.fields.Frame.Unset(w.It)
		if hash == "" {
			s.touchAll = true
		} else if !w.touched[hash] {
			if w.touched == nil || len(w.touched) == maxCachedHashes {
				w.touched = map[string]bool{}
			}
			w.touched[hash] = true
			prefix := watchersPrefix(w.number, hash)
			s.space.ScanPrefix(prefix, func(key, _ []byte) bool {
				if group := s.totals.Peek(key[len(prefix):]); group != nil {
					s.touch(group)
				}
				return true
			})
		}
	}
	s.hook.Schedule()
}

// rewatch lists the bound group under its lookups' present keys, and returns the hash of their answers.
func (s *standing) rewatch(group *cache.Record[totals]) (answers shortHash) {
	t := &group.Value
	var watching []string
	for i := 0; i < len(s.watches) && t.rows > 0; i++ {
		w, hash := s.watches[i], ""
		if len(w.equalities) > 0 {
			hash = s.equalityHash(w, false)
		}
		watching = append(watching, hash)
	}
	for i, hash := range t.watchKeys {
		if hash != "" && (i >= len(watching) || watching[i] != hash) {
			s.space.Delete(append(watchersPrefix(i, hash), group.Key...))
		}
	}
	for i, hash := range watching {
		if hash != "" && (i >= len(t.watchKeys) || t.watchKeys[i] != hash) {
			s.space.Set(append(watchersPrefix(i, hash), group.Key...), []byte{1})
		}
	}
	t.watchKeys = watching
	if len(watching) == 0 {
		return answers
	}
	return s.hashAnswers()
}

// hashAnswers hashes the answers of the bound group's lookups. Many groups may share long ones, which their memos' IDs show.
func (s *standing) hashAnswers() shortHash {
	var ids []byte
	shared := true
	for _, w := range s.watches {
		id := s.fields.Frame.MemoID(w.Slot)
		ids, shared = binary.AppendUvarint(ids, id), shared && id != 0
	}
	hash, known := s.answerHashes[string(ids)]
	if known {
		return hash
	}
	s.scratch = s.scratch[:0]
	for _, w := range s.watches {
		s.scratch = w.appendAnswer(s.scratch, s.fields.Frame)
	}
	hash = shortHashOf(s.scratch)
	if shared {
		if s.answerHashes == nil || len(s.answerHashes) == maxCachedHashes {
			s.answerHashes = map[string]shortHash{}
		}
		s.answerHashes[string(ids)] = hash
	}
	return hash
}

// appendAnswer encodes a lookup's answer, without the columns that the copy holds only for other rules.
func (w *lookupWatch) appendAnswer(dst []byte, frame *expr.Frame) []byte {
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
