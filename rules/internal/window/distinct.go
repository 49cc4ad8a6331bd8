package window

import (
	"encoding/binary"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/window/cache"
)

// run is a stretch of slices in which a value recurs at gaps below the window's size. A window holds the value
// exactly if it overlaps one of the value's runs, and never overlaps two. So the distinct values of [start, end) are
// the runs that end from start on, less those that begin from end on: two sums, which slices can hold.
type run struct{ first, last int64 }

var runsFormat = cache.Format[[]run]{
	Append: func(dst []byte, list *[]run) []byte {
		for _, r := range *list {
			dst = binary.AppendVarint(binary.AppendVarint(dst, r.first), r.last-r.first)
		}
		return dst
	},
	Read: func(r *codec.Reader, list *[]run) {
		for r.Len() > 0 {
			first := r.Varint()
			*list = append(*list, run{first, first + r.Varint()})
		}
	},
	Size: func(list *[]run) int { return len(*list) * 32 },
}

var minusOne = change.IntValue(-1)

// noteDistinct finds the value in the partial, and replaces it with what its slice adds to the runs.
func (s *share) noteDistinct(c *column, group *record, e *entry, partial []change.Value) {
	m, value := c.readers[0], partial[c.at]
	partial[c.at+runEnds], partial[c.at+runStarts] = change.Value{}, change.Value{}
	if value.IsNull() || !m.hears[e.audience] {
		return
	}
	s.scratch.value = value.AppendHashKey(append(binary.AppendUvarint(s.scratch.value[:0], c.id), group.Key...))
	stored, slice := s.values.Edit(s.scratch.value), e.first
	list := stored.Value
	from := len(list)
	for from > 0 && list[from-1].first > slice {
		from--
	}
	if from > 0 && slice <= list[from-1].last {
		return
	}
	to, joined, listed := from, run{slice, slice}, false
	if from > 0 && slice-list[from-1].last < m.size {
		from--
		joined.first, listed = list[from].first, s.bucket(list[from].last) == s.bucket(slice)
		s.withdraw(c, runEnds, &group.Value, list[from].last, e.audience)
	} else {
		partial[c.at+runStarts] = one
	}
	if to < len(list) && list[to].first-slice < m.size {
		joined.last, listed = list[to].last, true
		s.withdraw(c, runStarts, &group.Value, list[to].first, e.audience)
		to++
	} else {
		partial[c.at+runEnds] = one
	}
	stored.Value = slices.Replace(list, from, to, joined)
	s.values.Changed(stored)
	if !listed {
		s.valueRoster.add(s.bucket(slice), nobody, stored.Key)
	}
}

// withdraw takes back the end or the start of a run, unless no window will see its slice again.
func (s *share) withdraw(c *column, place int, root *node, slice int64, heard audience) {
	if slice >= c.readers[0].earliest() {
		partial := s.scratch.withdrawal
		clear(partial)
		partial[c.at+place] = minusOne
		s.insert(root, &entry{first: slice, last: slice, audience: heard}, partial)
	}
}

func (s *share) expireValue(key []byte, horizon int64) {
	if s.values.Peek(key) == nil {
		return
	}
	stored := s.values.Edit(key)
	if stored.Value[0].last < horizon {
		stored.Value = slices.DeleteFunc(stored.Value, func(r run) bool { return r.last < horizon })
		s.values.Changed(stored)
	}
}
