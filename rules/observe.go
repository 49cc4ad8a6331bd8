package rules

import (
	"encoding/json"
	"slices"
	"time"

	"ecad/change"
	"ecad/rules/internal/core"
)

// Sent is an action as an observer sees it.
type Sent = core.Sent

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
	rule    *core.Rule
	limit   int
	earlier []Results
	at      time.Time
	places  map[string]int // in newest, by hash key
	newest  []firedGroup
	omitted int
	key     []byte
}

type firedGroup struct {
	key    string
	groups int // the first entries of data
	data   change.Value
}

func groupOf(o *core.Occurrence) firedGroup {
	if !o.ByIsGroup {
		return firedGroup{data: o.Data}
	}
	key := core.AppendKeyText(nil, o.By, true)
	return firedGroup{string(key[:min(len(key), longestShown)]), o.By.Len(), o.Data}
}

// KeepResults has the window rules keep their recent results in memory, going on from those of the previous Engine,
// which may be nil. Call it before Start.
func (e *Engine) KeepResults(previous *Engine) {
	windows := slices.DeleteFunc(slices.Clone(e.runtime.Rules), func(r *core.Rule) bool {
		return r.Kind != "window" && r.Kind != "trailing" && r.Kind != "standing"
	})
	e.results = make(map[string]*results, len(windows))
	for _, r := range windows {
		kept := &results{places: map[string]int{}}
		if previous != nil {
			if old := previous.results[r.Name]; old != nil && old.rule.Kind == r.Kind && old.rule.Subject == r.Subject {
				kept = old
			}
		}
		kept.rule, kept.limit = r, min(max(allResults/len(windows), leastResults), mostResults)
		e.results[r.Name], r.OnFire = kept, kept.add
	}
}

// Results returns a window rule's recent results, oldest first, and none for any other rule.
func (e *Engine) Results(rule string) []Results {
	if kept := e.results[rule]; kept != nil && len(kept.newest) > 0 {
		return append(slices.Clone(kept.earlier), kept.render())
	}
	return []Results{}
}

func (k *results) add(o *core.Occurrence) {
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
		k.earlier = append(slices.Delete(k.earlier, 0, max(0, len(k.earlier)+2-k.limit)), k.render())
		clear(k.places)
		k.newest, k.omitted = slices.Delete(k.newest, 0, len(k.newest)), 0
	}
	k.at, k.key = at, o.By.AppendHashKey(k.key[:0])
	if place, known := k.places[string(k.key)]; known {
		k.newest[place].data = o.Data
	} else if len(k.newest) < resultGroups {
		k.places[string(k.key)], k.newest = len(k.newest), append(k.newest, groupOf(o))
	} else {
		k.omitted++
	}
}

func (k *results) render() Results {
	rendered := Results{Time: k.at.UTC(), Omitted: k.omitted, Groups: make([]GroupResult, len(k.newest))}
	for i, group := range k.newest {
		result := GroupResult{Key: group.key, Values: map[string]json.RawMessage{}}
		for place, entry := range group.data.Entries() {
			if place >= group.groups && entry.Value.Kind() == change.NumberKind {
				if number := entry.Value.AppendJSON(nil); len(number) <= longestShown && number[0] != '"' {
					result.Values[entry.Key.Text()] = number
				}
			}
		}
		rendered.Groups[i] = result
	}
	return rendered
}
