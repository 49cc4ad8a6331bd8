package window

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"ecad/internal/codec"
)

// layout is what a sharedAggregate stores at each start, so that ids keep their meaning as rules come and go.
type layout struct {
	BucketSize   int64             `json:"grain"`
	LastID       uint64            `json:"last_id"`
	Rules        map[string]uint64 `json:"members"` // ids by rule
	Columns      map[string]uint64 `json:"columns"` // ids by the digest of their key
	NonMonotonic []uint64          `json:"erratic,omitempty"`
}

// bucketsPerWindow is in how many steps a trailing window's slices expire.
const bucketsPerWindow = 64

// digest keeps the text of expressions, in which variables are expanded, out of the store.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// open gives rules and columns their ids, and loads the stored state. A rule that was reset gets a new id.
func (s *sharedAggregate) open() {
	old := layout{BucketSize: 1}
	if s.trailing {
		old.BucketSize = max(1, s.rules[0].size/bucketsPerWindow)
	}
	if stored := s.space.Get([]byte{layoutKey}); stored != nil {
		s.runtime.Damaged("a window's layout", json.Unmarshal(stored, &old))
	}
	s.bucketSize, s.columnsByID = max(1, old.BucketSize), map[uint64]*column{}
	s.layout = layout{BucketSize: s.bucketSize, LastID: old.LastID, Rules: map[string]uint64{}, Columns: map[string]uint64{}}
	idOr := func(id uint64) uint64 {
		if id == 0 {
			return s.newID()
		}
		return id
	}
	for _, w := range s.rules {
		if w.space.Fresh {
			delete(old.Rules, w.rule.Name)
		}
		w.id = idOr(old.Rules[w.rule.Name])
		s.layout.Rules[w.rule.Name] = w.id
	}
	s.sortRules()
	s.place()
	for _, c := range s.columns {
		name := c.storedName()
		c.id = idOr(old.Columns[name])
		s.layout.Columns[name], s.columnsByID[c.id] = c.id, c
		c.nonMonotonic = slices.Contains(old.NonMonotonic, c.id)
		if c.nonMonotonic {
			s.layout.NonMonotonic = append(s.layout.NonMonotonic, c.id)
		}
	}
	s.saveLayout()
	s.ruleSets.open(s)
	s.loadProgress()
}

func (s *sharedAggregate) newID() uint64 {
	s.layout.LastID++
	return s.layout.LastID
}

func (s *sharedAggregate) sortRules() {
	slices.SortFunc(s.rules, func(a, b *windowRule) int { return cmp.Compare(a.id, b.id) })
}

func (c *column) storedName() string {
	if c.measure == runCounts {
		return fmt.Sprint(digest(c.key), "/", c.readers[0].id)
	}
	return digest(c.key)
}

// discard makes the rule start anew, as a reset does: under a new id it is in no set of rules, so it reads none of the
// partials that there are. They expire with the other rules' windows and its own.
func (w *windowRule) discard() {
	s := w.shared
	own := slices.DeleteFunc(slices.Clone(w.columns), func(c *column) bool { return c.measure != runCounts })
	for _, c := range own {
		delete(s.layout.Columns, c.storedName())
		delete(s.columnsByID, c.id)
	}
	w.id = s.newID()
	s.layout.Rules[w.rule.Name] = w.id
	for _, c := range own {
		c.id = s.newID()
		s.layout.Columns[c.storedName()], s.columnsByID[c.id] = c.id, c
	}
	s.sortRules()
	s.saveLayout()
	clear(w.inSet)
	w.wakeAt(w.space, distantFuture)
	w.progress, w.oldest, w.ranking = newProgress(s.axis), distantFuture, ranking{}
	s.changed = true
}

func (s *sharedAggregate) saveLayout() {
	stored, _ := json.Marshal(s.layout) // numbers and names cannot fail
	s.space.Set([]byte{layoutKey}, stored)
}

func (s *sharedAggregate) loadProgress() {
	stored := s.space.Get([]byte{progressKey})
	if stored == nil {
		return
	}
	r := codec.NewReader(stored)
	s.lastEventNumber, s.lastPage, s.lastChunk = r.Uvarint(), r.Uvarint(), r.Uvarint()
	s.groupIndex.lowest, s.valueIndex.lowest = r.Varint(), r.Varint()
	for r.Len() > 0 {
		id := r.Uvarint()
		p := progress{closed: r.Varint(), maxSeen: r.Varint(), lastEvent: r.Varint(), mustCloseNext: r.Byte() == 1}
		p.alarm = readAlarm(r)
		if at, found := slices.BinarySearchFunc(s.rules, id, func(w *windowRule, id uint64) int { return cmp.Compare(w.id, id) }); found {
			s.rules[at].progress = p
		}
	}
	s.runtime.Damaged("a window's progress", r.Err())
}

func (s *sharedAggregate) flush() {
	if !s.changed {
		return
	}
	s.changed = false
	s.groupIndex.flush()
	s.valueIndex.flush()
	stored := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(s.scratch.progress[:0], s.lastEventNumber), s.lastPage), s.lastChunk)
	stored = binary.AppendVarint(binary.AppendVarint(stored, s.groupIndex.lowest), s.valueIndex.lowest)
	for _, w := range s.rules {
		stored = binary.AppendUvarint(stored, w.id)
		stored = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(stored, w.closed), w.maxSeen), w.lastEvent)
		mustCloseNext := byte(0)
		if w.mustCloseNext {
			mustCloseNext = 1
		}
		stored = w.appendAlarm(append(stored, mustCloseNext))
	}
	s.space.Set([]byte{progressKey}, stored)
	s.scratch.progress = stored
}
