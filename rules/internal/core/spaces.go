package core

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ecad/internal/state"
)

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
	Pending     bool             `json:"pending,omitempty"`
	Rules       []string         `json:"rules,omitempty"`
	Gauges      map[string]int64 `json:"gauges,omitempty"`
}

// digest keeps the text of expressions, in which variables are expanded, out of the store.
func digest(fingerprint string) string {
	mark := markOf([]byte(fingerprint))
	return hex.EncodeToString(mark[:])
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

func (rt *Runtime) keeps(name string, record spaceRecord) bool {
	space := rt.spaces.byName[name]
	return space != nil && digest(space.Fingerprint) == record.Fingerprint
}

// Conflict is pending state that starting these rules would discard.
type Conflict struct {
	Rule string
	Held string // such as "3 open matches, 3 timers"
}

// Conflicts lists them, one for each rule.
func (rt *Runtime) Conflicts(store state.Store) (conflicts []Conflict) {
	eachSpace(store, func(name string, record spaceRecord) {
		var held []string
		for _, gauge := range slices.Sorted(maps.Keys(record.Gauges)) {
			held = append(held, fmt.Sprintf("%d %s", record.Gauges[gauge], strings.ReplaceAll(gauge, "_", " ")))
		}
		if !record.Pending || len(held) == 0 {
			return
		}
		for _, rule := range record.Rules {
			stays := rt.keeps(name, record) && slices.ContainsFunc(rt.spaces.byName[name].rules, func(r *Rule) bool { return r.Name == rule })
			if !stays && !slices.ContainsFunc(conflicts, func(c Conflict) bool { return c.Rule == rule }) {
				conflicts = append(conflicts, Conflict{rule, strings.Join(held, ", ")})
			}
		}
	})
	return conflicts
}

// Reset discards a rule's state, and reports whether it had any. A Runtime that was started on it is void.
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

func (rt *Runtime) openSpaces() {
	eachSpace(rt.State, func(name string, record spaceRecord) {
		if !rt.keeps(name, record) {
			dropSpace(rt.State, name, record)
			return
		}
		space := rt.spaces.byName[name]
		space.number = record.Number
		for name, gauge := range space.gauges {
			gauge.value.Store(record.Gauges[name])
		}
	})
	rt.spaces.byNumber = map[uint64]*Space{}
	for _, space := range rt.spaces.all {
		space.Fresh = space.number == 0
		if space.Fresh {
			rt.record.lastSpace++
			space.number = rt.record.lastSpace
		}
		space.prefix, rt.spaces.byNumber[space.number] = spacePrefix(space.number), space
		space.timers.Add(0) // its owners may have changed
	}
}

func (rt *Runtime) saveSpaces() {
	for _, space := range rt.spaces.dirty {
		record := spaceRecord{Number: space.number, Fingerprint: digest(space.Fingerprint), Pending: space.Pending, Gauges: map[string]int64{}}
		for _, rule := range space.rules {
			record.Rules = append(record.Rules, rule.Name)
		}
		for name, gauge := range space.gauges {
			if value := gauge.Value(); value != 0 {
				record.Gauges[name] = value
			}
		}
		state.Save(rt.State, state.Spaces.Key(space.Name), record)
		space.dirty = false
	}
	rt.spaces.dirty = rt.spaces.dirty[:0]
}
