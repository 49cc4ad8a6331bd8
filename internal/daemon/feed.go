package daemon

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/netdelta"
	"ecad/rules"
	"ecad/txnassembler"
)

const (
	feedLength = 200
	// feedRate bounds the transactions that are recorded in a second, and apart from them, the other moments.
	feedRate = 20
	// feedPatience is how long recording goes on after the last look at the feed.
	feedPatience = 15 * time.Second
)

// FeedPage is a run of the feed's entries, oldest first.
type FeedPage struct {
	Entries []*FeedEntry `json:"entries"`
	// Next is the value of after for the next call.
	Next uint64 `json:"next,string"`
	// Sampled means that more is happening than the feed records.
	Sampled bool `json:"sampled"`
}

// feed keeps recent moments while someone looks at them. Otherwise it costs the evaluator one load a transaction.
type feed struct {
	// Looking and the sampler fill the allowances, so the evaluator needs no clock.
	transactions, others atomic.Int64
	lookedAt             atomic.Int64 // Unix milliseconds; 0 while nobody looks
	overflowed           atomic.Bool  // in this second

	recording
	mu        sync.Mutex
	shown     []*FeedEntry
	lastID    uint64
	sampledAt time.Time
}

// recording is guarded by the turn.
type recording struct {
	unsynced      []*FeedEntry
	open          *FeedEntry // nil if the present moment is not recorded
	inTransaction bool
	moment        uint64
	seen          uint64 // the count of transactions after the last recorded one; 0 for none
	outdated      bool   // what is shown is from before a reload
}

// Feed returns the entries after an ID, and has the evaluator record for a while.
func (p *Daemon) Feed(after uint64) FeedPage {
	f := &p.feed
	if f.lookedAt.Swap(time.Now().UnixMilli()) == 0 {
		f.allow(feedRate)
		signal(p.wake)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	page := FeedPage{Entries: []*FeedEntry{}, Next: f.lastID, Sampled: f.overflowed.Load() || time.Since(f.sampledAt) < 3*time.Second}
	if from := slices.IndexFunc(f.shown, func(entry *FeedEntry) bool { return entry.ID > after }); from >= 0 {
		page.Entries = slices.Clone(f.shown[from:])
	}
	return page
}

func (f *feed) allow(count int64) {
	f.transactions.Store(count)
	f.others.Store(count)
}

// nextSecond renews the allowances, or ends the recording.
func (f *feed) nextSecond(now time.Time) {
	switch looked := f.lookedAt.Load(); {
	case looked == 0:
	case now.Sub(time.UnixMilli(looked)) < feedPatience:
		f.allow(feedRate)
	default:
		f.lookedAt.CompareAndSwap(looked, 0)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.overflowed.Swap(false) {
		f.sampledAt = now
	}
}

// attach needs the turn.
func (f *feed) attach(engine *rules.Engine) {
	if f.lookedAt.Load() == 0 {
		engine.Observe(nil)
		f.seen = 0
	} else {
		engine.Observe(f.observe)
	}
}

func (f *feed) spend(allowance *atomic.Int64) bool {
	if allowance.Load() > 0 && len(f.unsynced) < feedLength {
		allowance.Add(-1)
		return true
	}
	if !f.overflowed.Load() {
		f.overflowed.Store(true)
	}
	return false
}

// beginTransaction is called before the rules see it. The entry shows only the named tables. before counts the
// earlier transactions, and so tells how many the feed has skipped.
func (f *feed) beginTransaction(txn *txnassembler.Transaction, effect *netdelta.Effect, named func(change.TableName) bool, before uint64) {
	f.open, f.inTransaction = nil, true
	if f.lookedAt.Load() == 0 || !f.spend(&f.transactions) {
		return
	}
	f.open = transactionEntry(txn, effect, named)
	if f.seen > 0 {
		f.open.Skipped = before - f.seen
	}
	f.unsynced, f.seen = append(f.unsynced, f.open), before+1
}

func (f *feed) endTransaction() { f.open, f.inTransaction = nil, false }

func (f *feed) observe(sent *rules.Sent) {
	if !f.inTransaction && sent.Moment != f.moment {
		f.open, f.moment = nil, sent.Moment
		if f.spend(&f.others) {
			f.open = otherEntry(sent)
			f.unsynced = append(f.unsynced, f.open)
		}
	}
	if f.open != nil {
		f.open.addAction(sent)
	}
}

// forget drops all entries with the next commit, since new rules may redact what they show.
func (f *feed) forget() { f.recording = recording{outdated: true} }

// withCommit adds to a commit's callback, which may be nil, the showing of what was recorded since the last one.
func (f *feed) withCommit(durable func()) func() {
	entries, outdated := f.unsynced, f.outdated
	if len(entries) == 0 && !outdated {
		return durable
	}
	f.unsynced, f.open, f.outdated = nil, nil, false
	return func() {
		f.show(entries, outdated)
		if durable != nil {
			durable()
		}
	}
}

func (f *feed) show(entries []*FeedEntry, alone bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if alone {
		f.shown = nil
	}
	for _, entry := range entries {
		// From the time, so that a reader's cursor outlasts a restart.
		f.lastID = max(f.lastID+1, uint64(time.Now().UnixMicro()))
		entry.ID = f.lastID
	}
	f.shown = append(f.shown, entries...)
	f.shown = slices.Delete(f.shown, 0, max(0, len(f.shown)-feedLength))
}
