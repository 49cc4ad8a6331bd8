package rules

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/runtime"
)

// Sent is an action as an observer sees it.
type Sent = runtime.Sent

// Observe has each action shown to a function, or to none if it is nil.
func (e *Engine) Observe(observer func(*Sent)) { e.runtime.Observer = observer }

// Results is what a window rule fired for at one time.
type Results struct {
	// Time is the window's end. For rules that have no windows of time, it is a second of the log's clock.
	Time   time.Time     `json:"time"`
	Groups []GroupResult `json:"groups"`
	// Omitted counts the firings for other groups than those.
	Omitted int `json:"omitted"`
}

// GroupResult is a group's numeric aggregates.
type GroupResult struct {
	Key    string                     `json:"key"`
	Values map[string]json.RawMessage `json:"values"`
}

const (
	resultGroups = 10
	longestShown = 200 // bytes of a key or a number
	// Each window rule gets a share of allResults, between these bounds.
	allResults, leastResults, mostResults = 6000, 10, 180
)

// results keeps one rule's. Only the newest are values: a firing costs no rendering, and old ones pin no rows.
type results struct {
	rule    *runtime.Rule
	limit   int
	names   []string // of the newest data's fields, but for the group's
	earlier []packedResults
	at      time.Time
	places  map[string]int // in newest, by hash key
	newest  []firedGroup
	omitted int
	key     []byte
	buffer  []byte
}

type packedResults struct {
	at      time.Time
	omitted int
	names   []string
	groups  []byte
}

type firedGroup struct {
	key  string
	data change.Value
}

func (k *results) groupOf(o *eval.Occurrence) firedGroup {
	k.key = k.key[:0]
	if o.ByIsGroup {
		k.key = action.AppendKeyText(k.key, o.By, true)
	}
	return firedGroup{string(k.key[:min(len(k.key), longestShown)]), o.Data}
}

func aggregateNames(o *eval.Occurrence) []string {
	names := make([]string, 0, o.Data.Len())
	for _, entry := range o.Data.Entries() {
		if _, inGroup := o.By.Field(entry.Key.Text()); !o.ByIsGroup || !inGroup {
			names = append(names, strings.Clone(entry.Key.Text()))
		}
	}
	return names
}

// KeepResults has the window rules keep their recent results in memory, going on from those of the previous Engine,
// which may be nil. Call it before Start.
func (e *Engine) KeepResults(previous *Engine) {
	windows := slices.DeleteFunc(slices.Clone(e.runtime.Rules), func(r *runtime.Rule) bool {
		return r.Kind != "window" && r.Kind != "trailing" && r.Kind != "standing"
	})
	e.results = make(map[string]*results, len(windows))
	for _, r := range windows {
		kept := &results{places: map[string]int{}}
		if previous != nil {
			if old := previous.results[r.Name]; old != nil && old.rule.Kind == r.Kind && old.rule.Fingerprint == r.Fingerprint {
				kept = old
			}
		}
		kept.rule, kept.limit = r, min(max(allResults/len(windows), leastResults), mostResults)
		e.results[r.Name], r.OnFire = kept, kept.add
	}
}

// Results returns a window rule's recent results, oldest first, and none for any other rule.
func (e *Engine) Results(rule string) []Results {
	all := []Results{}
	if kept := e.results[rule]; kept != nil && len(kept.newest) > 0 {
		for _, packed := range append(slices.Clip(kept.earlier), kept.pack()) {
			all = append(all, packed.unpack())
		}
	}
	return all
}

func (k *results) add(o *eval.Occurrence) {
	at := time.Unix(k.rule.Runtime.Clock.Unix(), 0)
	if k.rule.Kind == "window" {
		if end, timed := o.Data.Field("window_end"); timed && end.Kind() == change.TimeKind {
			at = end.Time()
		}
	}
	switch {
	case at.Before(k.at): // a retry
		return
	case at.After(k.at) && len(k.newest) > 0:
		k.earlier = append(slices.Delete(k.earlier, 0, max(0, len(k.earlier)+2-k.limit)), k.pack())
		clear(k.places)
		k.newest, k.omitted = slices.Delete(k.newest, 0, len(k.newest)), 0
	}
	if len(k.newest) == 0 { // each time, since a retried firing has the names that its rule had then
		k.names = aggregateNames(o)
	}
	k.at, k.key = at, o.By.AppendHashKey(k.key[:0])
	if place, known := k.places[string(k.key)]; known {
		k.newest[place].data = o.Data
	} else if len(k.newest) < resultGroups {
		k.places[string(k.key)] = len(k.newest)
		k.newest = append(k.newest, k.groupOf(o))
	} else {
		k.omitted++
	}
}

// pack keeps each group's key, and for each name a number or nothing.
func (k *results) pack() packedResults {
	k.buffer = k.buffer[:0]
	for _, group := range k.newest {
		k.buffer = codec.AppendString(k.buffer, group.key)
		for _, name := range k.names {
			value, _ := group.data.Field(name)
			k.key = k.key[:0]
			if value.IsNumber() {
				k.key = value.AppendJSON(k.key)
			}
			if len(k.key) > longestShown || len(k.key) > 0 && k.key[0] == '"' {
				k.key = k.key[:0]
			}
			k.buffer = codec.AppendBytes(k.buffer, k.key)
		}
	}
	return packedResults{k.at, k.omitted, k.names, bytes.Clone(k.buffer)}
}

func (p packedResults) unpack() Results {
	unpacked := Results{Time: p.at.UTC(), Omitted: p.omitted}
	for r := codec.NewReader(p.groups); r.Len() > 0; {
		group := GroupResult{Key: r.String(), Values: map[string]json.RawMessage{}}
		for _, name := range p.names {
			if number := r.Bytes(); len(number) > 0 {
				group.Values[name] = number
			}
		}
		unpacked.Groups = append(unpacked.Groups, group)
	}
	return unpacked
}
