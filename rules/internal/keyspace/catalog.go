package keyspace

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ecad/internal/state"
	"ecad/rules/internal/eval"
)

// spaces is the catalog of the claimed spaces.
type spaces struct {
	all      []*Space
	byName   map[string]*Space
	byNumber map[uint64]*Space
	dirty    []*Space
}

// spaceRecord is stored under the space's name.
type spaceRecord struct {
	Number      uint64           `json:"number"`
	Fingerprint string           `json:"fingerprint"`
	Version     string           `json:"version,omitempty"`
	Placement   string           `json:"placement,omitempty"`
	Pending     bool             `json:"pending,omitempty"`
	Rules       []string         `json:"rules,omitempty"`
	Gauges      map[string]int64 `json:"gauges,omitempty"`
}

// digest keeps the text of expressions out of the store: it may hold secrets from environment variables.
func digest(fingerprint string) string {
	sum := eval.Hash([]byte(fingerprint))
	return hex.EncodeToString(sum[:])
}

func eachSpace(store state.Store, visit func(name string, record spaceRecord)) {
	state.ScanPrefix(store, state.Spaces.Key(), func(key, value []byte) bool {
		var record spaceRecord
		if state.Decode(store, key, value, &record) {
			visit(string(key[1:]), record)
		}
		return true
	})
}

func dropSpace(store state.Store, name string, record spaceRecord) {
	store.Discard(spacePrefix(record.Number)) // its timers are dropped as they fall due
	store.Delete(state.Spaces.Key(name))
}

// stillClaims reports whether a stored space is still claimed, with the same meaning.
func (s *Store) stillClaims(name string, record spaceRecord) bool {
	space := s.spaces.byName[name]
	return space != nil && !space.hasMoved(record) &&
		(digest(space.Fingerprint) == record.Fingerprint || space.Former != "" && digest(space.Former) == record.Fingerprint)
}

func (s *Space) hasMoved(record spaceRecord) bool {
	return record.Placement != "" && s.Placement != "" && record.Placement != digest(s.Placement)
}

func (s *Space) placementDigest() string {
	if s.Placement == "" || !s.store.Sharded {
		return ""
	}
	return digest(s.Placement)
}

func (s *Space) versionDigest() string {
	if s.Version == "" {
		return ""
	}
	return digest(s.Version)
}

// Conflict is pending state that starting these rules would discard.
type Conflict struct {
	Rule string
	Held string // such as "3 open matches, 3 timers"
	// Moved means that the rule is now divided among the shards in another way.
	Moved bool
}

// Conflicts lists what Open would discard, once for each rule.
func (s *Store) Conflicts(store state.Store) (conflicts []Conflict) {
	eachSpace(store, func(name string, record spaceRecord) {
		var held []string
		for _, gauge := range slices.Sorted(maps.Keys(record.Gauges)) {
			held = append(held, fmt.Sprintf("%d %s", record.Gauges[gauge], strings.ReplaceAll(gauge, "_", " ")))
		}
		if !record.Pending || len(held) == 0 {
			return
		}
		for _, rule := range record.Rules {
			stays := s.stillClaims(name, record) && slices.Contains(s.spaces.byName[name].owners, rule)
			if stays {
				continue
			}
			if at := slices.IndexFunc(conflicts, func(c Conflict) bool { return c.Rule == rule }); at >= 0 {
				conflicts[at].Held += ", " + strings.Join(held, ", ")
			} else {
				space := s.spaces.byName[name]
				conflicts = append(conflicts, Conflict{rule, strings.Join(held, ", "), space != nil && space.hasMoved(record)})
			}
		}
	})
	return conflicts
}

// Reset discards a rule's state, and reports whether it had any. A Store that is open on it must not be used again.
func Reset(store state.Store, rule string) (had bool) {
	eachSpace(store, func(name string, record spaceRecord) {
		if !slices.Contains(record.Rules, rule) {
			return
		}
		had = true
		record.Rules = slices.DeleteFunc(record.Rules, func(owner string) bool { return owner == rule })
		if len(record.Rules) > 0 {
			state.Save(store, state.Spaces.Key(name), record)
		} else {
			dropSpace(store, name, record)
		}
	})
	return had
}

// StoredGauges returns each rule's gauges that are above zero, as of the last Flush.
func StoredGauges(store state.Store) map[string]map[string]int64 {
	byRule := map[string]map[string]int64{}
	eachSpace(store, func(_ string, record spaceRecord) {
		for _, rule := range record.Rules {
			if byRule[rule] == nil {
				byRule[rule] = map[string]int64{}
			}
			for name, value := range record.Gauges {
				byRule[rule][name] += value
			}
		}
	})
	return byRule
}

func (s *Store) openSpaces(ranks map[string]int) {
	upToDate := map[*Space]bool{}
	eachSpace(s.state, func(name string, record spaceRecord) {
		if !s.stillClaims(name, record) {
			dropSpace(s.state, name, record)
			return
		}
		space := s.spaces.byName[name]
		space.number, space.Edited = record.Number, record.Version != "" && record.Version != space.versionDigest()
		for _, gauge := range space.gauges {
			gauge.value.Store(record.Gauges[gauge.name])
			delete(record.Gauges, gauge.name)
		}
		upToDate[space] = len(record.Gauges) == 0 && record.Pending == space.Pending && slices.Equal(record.Rules, space.owners) &&
			record.Version == space.versionDigest() && record.Placement == space.placementDigest()
	})
	for _, space := range s.spaces.all {
		space.Fresh = space.number == 0
		if space.Fresh {
			s.header.lastSpace++
			space.number = s.header.lastSpace
		}
		space.prefix = spacePrefix(space.number)
		space.rank = ranks[space.owners[0]]
		s.spaces.byNumber[space.number] = space
		if !upToDate[space] {
			space.timers.Add(0) // marks the space dirty
		}
	}
}

func (s *Store) saveSpaces() {
	for _, space := range s.spaces.dirty {
		space.dirty = false
		if !space.differsFromSaved() {
			continue
		}
		record := spaceRecord{
			Number: space.number, Fingerprint: digest(space.Fingerprint), Version: space.versionDigest(), Placement: space.placementDigest(),
			Pending: space.Pending, Rules: space.owners, Gauges: map[string]int64{},
		}
		for _, gauge := range space.gauges {
			gauge.saved = gauge.Value()
			if gauge.saved != 0 {
				record.Gauges[gauge.name] = gauge.saved
			}
		}
		state.Save(s.state, state.Spaces.Key(space.Name), record)
		space.saved = true
	}
	s.spaces.dirty = s.spaces.dirty[:0]
}

// differsFromSaved is false where the gauges are back at what they were, as after each tick of a schedule.
func (s *Space) differsFromSaved() bool {
	for _, gauge := range s.gauges {
		if gauge.Value() != gauge.saved {
			return true
		}
	}
	return !s.saved
}
