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

// layout is what a share stores at each start.
type layout struct {
	Grain   int64             `json:"grain"`
	LastID  uint64            `json:"last_id"`
	Members map[string]uint64 `json:"members"` // ids by rule
	Columns map[string]uint64 `json:"columns"` // ids by the digest of their key
	Erratic []uint64          `json:"erratic,omitempty"`
}

// bucketsPerWindow is in how many steps a trailing window's slices expire.
const bucketsPerWindow = 64

// digest keeps the text of expressions, in which variables are expanded, out of the store.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// open gives members and columns their ids. Those that are gone are forgotten, and a reset rule is a new member.
func (s *share) open() {
	old := layout{Grain: 1}
	if s.trailing {
		old.Grain = max(1, s.members[0].size/bucketsPerWindow)
	}
	if stored := s.space.Get([]byte{layoutKey}); stored != nil {
		s.runtime.Damaged("a window's layout", json.Unmarshal(stored, &old))
	}
	s.grain, s.columnsByID = max(1, old.Grain), map[uint64]*column{}
	s.layout = layout{Grain: s.grain, LastID: old.LastID, Members: map[string]uint64{}, Columns: map[string]uint64{}}
	idOr := func(id uint64) uint64 {
		if id == 0 {
			s.layout.LastID++
			return s.layout.LastID
		}
		return id
	}
	for _, m := range s.members {
		if m.space.Fresh {
			delete(old.Members, m.rule.Name)
		}
		m.id = idOr(old.Members[m.rule.Name])
		s.layout.Members[m.rule.Name] = m.id
	}
	slices.SortFunc(s.members, func(a, b *member) int { return cmp.Compare(a.id, b.id) })
	for _, c := range s.columns {
		name := digest(c.key)
		if c.measure == runs {
			name = fmt.Sprint(name, "/", c.readers[0].id)
		}
		c.id = idOr(old.Columns[name])
		s.layout.Columns[name], s.columnsByID[c.id] = c.id, c
		c.erratic = slices.Contains(old.Erratic, c.id)
		if c.erratic {
			s.layout.Erratic = append(s.layout.Erratic, c.id)
		}
	}
	s.saveLayout()
	s.audiences.open(s)
	s.loadProgress()
}

func (s *share) saveLayout() {
	stored, _ := json.Marshal(s.layout) // numbers and names cannot fail
	s.space.Set([]byte{layoutKey}, stored)
}

func (s *share) loadProgress() {
	stored := s.space.Get([]byte{progressKey})
	if stored == nil {
		return
	}
	r := codec.NewReader(stored)
	s.serial, s.lastPage, s.lastChunk = r.Uvarint(), r.Uvarint(), r.Uvarint()
	s.groupRoster.floor, s.valueRoster.floor = r.Varint(), r.Varint()
	for r.Len() > 0 {
		id := r.Uvarint()
		p := progress{closed: r.Varint(), seen: r.Varint(), lastEvent: r.Varint(), shown: r.Byte() == 1}
		p.hasTimer = copy(p.timer[:], r.Bytes()) > 0
		if at := slices.IndexFunc(s.members, func(m *member) bool { return m.id == id }); at >= 0 {
			s.members[at].progress = p
		}
	}
	s.runtime.Damaged("a window's progress", r.Err())
}

func (s *share) flush() {
	if !s.changed {
		return
	}
	s.changed = false
	s.groupRoster.flush()
	s.valueRoster.flush()
	stored := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(s.scratch.progress[:0], s.serial), s.lastPage), s.lastChunk)
	stored = binary.AppendVarint(binary.AppendVarint(stored, s.groupRoster.floor), s.valueRoster.floor)
	for _, m := range s.members {
		stored = binary.AppendUvarint(stored, m.id)
		stored = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(stored, m.closed), m.seen), m.lastEvent)
		shown, timer := byte(0), m.timer[:0]
		if m.shown {
			shown = 1
		}
		if m.hasTimer {
			timer = m.timer[:]
		}
		stored = codec.AppendBytes(append(stored, shown), timer)
	}
	s.space.Set([]byte{progressKey}, stored)
	s.scratch.progress = stored
}
