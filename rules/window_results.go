package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/runtime"
)

// Results holds the groups for which a window rule fired at one time.
type Results struct {
	// Time is the window's end. For rules that have no windows of time, it is a second of the log's clock.
	Time   time.Time     `json:"time"`
	Groups []GroupResult `json:"groups"`
	// Omitted counts the firings for groups that did not fit in Groups.
	Omitted int `json:"omitted"`
}

// GroupResult is a group's numeric aggregates.
type GroupResult struct {
	Key    string                     `json:"key"`
	Values map[string]json.RawMessage `json:"values"`
}

const (
	maxResultGroups = 10
	maxShownBytes   = 200 // of a number
	maxKeyBytes     = 500
	// The window rules divide totalResults equally, but each keeps between minResults and maxResults.
	totalResults, minResults, maxResults = 6000, 10, 180
)

// resultHistory is one rule's recent results. The newest stay as values, so that a firing costs no rendering. Earlier
// ones are packed into bytes, so that they hold on to no rows.
type resultHistory struct {
	rule    *runtime.Rule
	limit   int
	names   []string // the aggregates in newest
	earlier []packedResults
	at      time.Time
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
	key     []byte // as it is shown
	hashKey []byte
	data    change.Value
}

// addGroup uses the buffers of the group that had its place before.
func (h *resultHistory) addGroup(o *eval.Occurrence, hashKey []byte) {
	h.newest = slices.Grow(h.newest, 1)[:len(h.newest)+1]
	group := &h.newest[len(h.newest)-1]
	group.hashKey, group.data = append(group.hashKey[:0], hashKey...), o.Data
	h.key = h.key[:0]
	if o.ByIsGroup {
		h.key = action.AppendKeyText(h.key, o.By, true)
	}
	if len(h.key) <= maxKeyBytes {
		group.key = append(group.key[:0], h.key...)
		return
	}
	// The checksum tells apart keys that differ only in what is cut off.
	group.key = fmt.Appendf(group.key[:0], "%s… (%08x)", bytes.ToValidUTF8(h.key[:maxKeyBytes], nil), crc32.ChecksumIEEE(h.key))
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

// KeepResults makes the window rules keep their recent results in memory. Unchanged rules take over the results of the
// previous Engine, which may be nil. Call it before Start.
func (e *Engine) KeepResults(previous *Engine) {
	windows := slices.DeleteFunc(slices.Clone(e.runtime.Rules), func(r *runtime.Rule) bool { return !r.HasWindow() })
	e.results = make(map[string]*resultHistory, len(windows))
	for _, r := range windows {
		history := &resultHistory{}
		if previous != nil {
			if old := previous.results[r.Name]; old != nil && old.rule.Kind == r.Kind && old.rule.Fingerprint == r.Fingerprint {
				history = old
			}
		}
		history.rule, history.limit = r, min(max(totalResults/len(windows), minResults), maxResults)
		e.results[r.Name], r.OnFire = history, history.add
	}
}

// Results returns a window rule's recent results, oldest first, and none for any other rule.
func (e *Engine) Results(rule string) []Results {
	all := []Results{}
	if history := e.results[rule]; history != nil && len(history.newest) > 0 {
		for _, packed := range append(slices.Clip(history.earlier), history.pack()) {
			all = append(all, packed.unpack())
		}
	}
	return all
}

func (h *resultHistory) add(o *eval.Occurrence) {
	at := time.Unix(h.rule.Runtime.Clock.Unix(), 0)
	if h.rule.Kind == "window" {
		if end, timed := o.Data.Field("window_end"); timed && end.Kind() == change.TimeKind {
			at = end.Time()
		}
	}
	switch {
	case at.Before(h.at): // a retried firing of an earlier window
		return
	case at.After(h.at) && len(h.newest) > 0:
		h.earlier = append(slices.Delete(h.earlier, 0, max(0, len(h.earlier)+2-h.limit)), h.pack())
		for i := range h.newest {
			h.newest[i].data = change.Value{}
		}
		h.newest, h.omitted = h.newest[:0], 0
	}
	if len(h.newest) == 0 { // each time, since a retried firing has the names that its rule had then
		h.names = aggregateNames(o)
	}
	h.at, h.key = at, o.By.AppendHashKey(h.key[:0])
	if place := slices.IndexFunc(h.newest, func(g firedGroup) bool { return bytes.Equal(g.hashKey, h.key) }); place >= 0 {
		h.newest[place].data = o.Data
	} else if len(h.newest) < maxResultGroups {
		h.addGroup(o, h.key)
	} else {
		h.omitted++
	}
}

// pack encodes newest: each group's key, then each aggregate as a JSON number, or empty if it is not one.
func (h *resultHistory) pack() packedResults {
	h.buffer = h.buffer[:0]
	for _, group := range h.newest {
		h.buffer = codec.AppendBytes(h.buffer, group.key)
		for _, name := range h.names {
			value, _ := group.data.Field(name)
			h.key = h.key[:0]
			if value.IsNumber() {
				h.key = value.AppendJSON(h.key)
			}
			if len(h.key) > maxShownBytes || len(h.key) > 0 && h.key[0] == '"' {
				h.key = h.key[:0]
			}
			h.buffer = codec.AppendBytes(h.buffer, h.key)
		}
	}
	return packedResults{h.at, h.omitted, h.names, bytes.Clone(h.buffer)}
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
