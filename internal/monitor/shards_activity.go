package monitor

import (
	"maps"
	"slices"
	"time"
)

// ShardsActivity joins the shards' activities into one. It numbers the entries anew, since the members' clocks differ
// and a reader has one cursor. Its methods must not be called at once.
type ShardsActivity struct {
	joined Activity
	// last has each shard's last page, without the entries.
	last map[int]ActivityPage
}

// Cursor returns the value of after for a shard's next page.
func (a *ShardsActivity) Cursor(index int) uint64 { return a.last[index].Next }

// Page takes in the next pages of the shards that have answered, and is then Activity.Page.
func (a *ShardsActivity) Page(after uint64, pages map[int]ActivityPage) ActivityPage {
	if a.last == nil {
		a.last = map[int]ActivityPage{}
	}
	var fresh []*ActivityEntry
	isOutdated := false
	for _, index := range slices.Sorted(maps.Keys(pages)) {
		page := pages[index]
		before, isKnown := a.last[index]
		isOutdated = isOutdated || isKnown && before.Epoch != page.Epoch
		if len(page.Gaps) > 0 {
			a.joined.resumedID = a.joined.nextID()
		}
		if page.Sampled {
			a.joined.sampledAt = time.Now()
		}
		for _, entry := range page.Entries {
			fresh = join(fresh, entry)
		}
		a.last[index] = ActivityPage{Next: page.Next, Epoch: page.Epoch}
	}
	if !isOutdated { // a shard that comes late to a transaction has news only if it has fired
		fresh = slices.DeleteFunc(fresh, func(entry *ActivityEntry) bool {
			return len(entry.Actions)+len(entry.Failures) == 0 && slices.ContainsFunc(a.joined.shown, entry.isSameTransaction)
		})
	}
	slices.SortStableFunc(fresh, func(a, b *ActivityEntry) int { return a.Time.Compare(b.Time) })
	a.joined.show(fresh, isOutdated)
	return a.joined.Page(after)
}

func (e *ActivityEntry) isSameTransaction(other *ActivityEntry) bool {
	return e.Position != "" && e.Position == other.Position
}

// join makes one entry of a transaction that several shards have recorded. It leaves the shard's own entry as it is.
func join(entries []*ActivityEntry, entry *ActivityEntry) []*ActivityEntry {
	at := slices.IndexFunc(entries, entry.isSameTransaction)
	if at < 0 {
		return append(entries, new(*entry))
	}
	joined := entries[at]
	joined.Actions, joined.MoreActions = firstItems(joined.Actions, entry.Actions, joined.MoreActions+entry.MoreActions)
	joined.Failures, joined.MoreFailures = firstItems(joined.Failures, entry.Failures, joined.MoreFailures+entry.MoreFailures)
	return entries
}

// firstItems adds to more the items that an entry has no room for.
func firstItems[T any](some, others []T, more int) ([]T, int) {
	all := append(slices.Clip(some), others...)
	kept := min(len(all), activityItems)
	return all[:kept], more + len(all) - kept
}
