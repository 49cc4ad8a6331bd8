package pattern

import (
	"cmp"
	"slices"
	"time"

	"ecad/change"
	"ecad/rules/internal/runtime"
)

// inspect describes the oldest matches of the keys that are asked for, or the oldest match of each of the first keys.
func (p *pattern) inspect(keys []change.Value) []runtime.Waiting {
	if p.steps[0].by == nil && keys == nil {
		keys = []change.Value{{}}
	}
	var matches []*match
	if keys == nil {
		p.records.ScanPrefix([]byte{queueKeys}, func(queue, _ []byte) bool {
			m := p.load(p.queues.first(queue, 0))
			switch last := len(matches) - 1; {
			case m == nil:
				return false
			case last >= 0 && change.Equal(matches[last].by, m.by):
				if m.id < matches[last].id {
					matches[last] = m
				}
			case len(matches) == runtime.MaxWaiting:
				return false
			default:
				matches = append(matches, m)
			}
			return true
		})
	}
	for _, key := range keys {
		for _, id := range p.oldest(key) {
			if m := p.load(id); m != nil {
				matches = append(matches, m)
			}
		}
	}
	slices.SortFunc(matches, func(a, b *match) int { return cmp.Compare(a.id, b.id) })
	described := make([]runtime.Waiting, len(matches))
	for i, m := range matches {
		described[i] = p.describe(m)
	}
	return described
}

func (p *pattern) oldest(key change.Value) (ids []uint64) {
	p.records.ScanPrefix(queuePrefix(key), func(queue, _ []byte) bool {
		for id, taken := p.queues.first(queue, 0), 0; id != 0 && taken < runtime.MaxWaiting; id, taken = p.queues.first(queue, id+1), taken+1 {
			ids = append(ids, id)
		}
		slices.Sort(ids)
		ids = slices.Compact(ids)
		ids = ids[:min(len(ids), runtime.MaxWaiting)]
		return true
	})
	return ids
}

func (p *pattern) describe(m *match) runtime.Waiting {
	described := runtime.Waiting{State: "open", For: p.awaitedText(m), Until: m.timer.Due(), Data: p.data(m).AppendJSON(nil)}
	described.Since = time.UnixMicro(p.firstEvent(m).at).UTC()
	if !m.by.IsNull() {
		described.Key = m.by.String()
	}
	return described
}
