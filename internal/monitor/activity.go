package monitor

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"ecad/netdelta"
	"ecad/rules"
	"ecad/txnassembler"
)

const (
	activityLength = 200
	// activityRate bounds the transactions that are recorded in a second, and apart from them, the other steps.
	activityRate = 20
	// activityTimeout is how long recording goes on after the last look at the activity.
	activityTimeout = 15 * time.Second
)

// ActivityPage is a run of the activity's entries, oldest first.
type ActivityPage struct {
	Entries []*ActivityEntry `json:"entries"`
	// Next is the value of after for the next call.
	Next uint64 `json:"next,string"`
	// Sampled means that more is happening than the activity records.
	Sampled bool `json:"sampled"`
	// Gaps says where entries are missing since after: just above each of these IDs.
	Gaps []string `json:"gaps,omitempty"`
	// Epoch changes when other rules come into force. They may redact what earlier entries show.
	Epoch uint64 `json:"epoch,string"`
}

// Activity keeps recent steps while someone looks at them. Otherwise it costs the evaluator one load a transaction. Any
// goroutine may call Page; the other methods are for the evaluator's loop.
type Activity struct {
	// Looking and the sampler fill the allowances, so the evaluator needs no clock.
	transactions, others atomic.Int64
	lookedAt             atomic.Int64 // Unix milliseconds; 0 while nobody looks
	overflowed           atomic.Bool  // in this second

	recording
	mu        sync.Mutex
	shown     []*ActivityEntry
	lastID    uint64
	sampledAt time.Time
	epoch     uint64
	// Nothing was recorded for a while before resumedID, and the entries through droppedID are gone.
	resumedID, droppedID uint64
}

// recording belongs to the evaluator's loop.
type recording struct {
	engine        *rules.Engine
	unsynced      []*ActivityEntry
	open          *ActivityEntry // nil if the present step is not recorded
	inTransaction bool
	step          uint64
	recorded      bool   // a transaction was, since the looking began
	skipped       uint64 // transactions since then
	outdated      bool   // what is shown is from before a reload
}

// Page returns the entries after an ID, and has the evaluator record for a while.
func (f *Activity) Page(after uint64) ActivityPage {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lookedAt.Swap(time.Now().UnixMilli()) == 0 {
		f.allow(activityRate)
		f.resumedID = f.nextID()
	}
	page := ActivityPage{Entries: []*ActivityEntry{}, Next: f.lastID, Epoch: f.epoch, Sampled: f.overflowed.Load() || time.Since(f.sampledAt) < 3*time.Second}
	if from := slices.IndexFunc(f.shown, func(entry *ActivityEntry) bool { return entry.ID > after }); from >= 0 {
		page.Entries = slices.Clone(f.shown[from:])
	}
	for _, id := range []uint64{f.droppedID, f.resumedID} {
		if after != 0 && id > after {
			page.Gaps = append(page.Gaps, strconv.FormatUint(id, 10))
		}
	}
	return page
}

// nextID comes from the time, so that a reader's cursor outlasts a restart.
func (f *Activity) nextID() uint64 {
	f.lastID = max(f.lastID+1, uint64(time.Now().UnixMicro()))
	return f.lastID
}

func (f *Activity) allow(count int64) {
	f.transactions.Store(count)
	f.others.Store(count)
}

// nextSecond renews the allowances, or ends the recording.
func (f *Activity) nextSecond(now time.Time) {
	switch looked := f.lookedAt.Load(); {
	case looked == 0:
	case now.Sub(time.UnixMilli(looked)) < activityTimeout:
		f.allow(activityRate)
	default:
		f.lookedAt.CompareAndSwap(looked, 0)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.overflowed.Swap(false) {
		f.sampledAt = now
	}
}

// Attach has the engine report its actions while someone looks. Call it before each round of steps.
func (f *Activity) Attach(engine *rules.Engine) {
	f.engine = engine
	if f.lookedAt.Load() == 0 {
		engine.Observe(nil)
		f.recorded = false
	} else {
		engine.Observe(f.observe)
	}
}

func (f *Activity) spend(allowance *atomic.Int64) bool {
	if allowance.Load() > 0 && len(f.unsynced) < activityLength {
		allowance.Add(-1)
		return true
	}
	if !f.overflowed.Load() {
		f.overflowed.Store(true)
	}
	return false
}

// BeginTransaction is called before the rules see it. Its entry shows only the tables that the config names.
func (f *Activity) BeginTransaction(txn *txnassembler.Transaction, effect *netdelta.Effect) {
	f.open, f.inTransaction = nil, true
	if f.lookedAt.Load() == 0 || !f.spend(&f.transactions) {
		f.skipped++
		return
	}
	f.open = transactionEntry(txn, effect, f.engine.IsNamed)
	if f.recorded {
		f.open.Skipped = f.skipped
	}
	f.recorded, f.skipped = true, 0
	f.unsynced = append(f.unsynced, f.open)
}

// EndTransaction is called after they have.
func (f *Activity) EndTransaction() { f.open, f.inTransaction = nil, false }

func (f *Activity) observe(sent *rules.Sent) {
	if !f.inTransaction && sent.Moment != f.step {
		f.open, f.step = nil, sent.Moment
		if f.spend(&f.others) {
			f.open = otherEntry(sent)
			f.unsynced = append(f.unsynced, f.open)
		}
	}
	switch {
	case f.open == nil:
	case sent.Failure != "":
		f.open.addFailure(sent)
	default:
		f.open.addAction(sent)
	}
}

// Forget drops all entries with the next commit, since new rules may redact what they show.
func (f *Activity) Forget() { f.recording = recording{outdated: true} }

// Committing returns the function that shows what was recorded since the last commit, once this one is durable.
func (f *Activity) Committing() (show func()) {
	entries, outdated := f.unsynced, f.outdated
	if len(entries) == 0 && !outdated {
		return func() {}
	}
	f.unsynced, f.open, f.outdated = nil, nil, false
	return func() { f.show(entries, outdated) }
}

func (f *Activity) show(entries []*ActivityEntry, alone bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if alone {
		f.shown, f.epoch = nil, f.nextID()
	}
	for _, entry := range entries {
		entry.ID = f.nextID()
	}
	f.shown = append(f.shown, entries...)
	if excess := len(f.shown) - activityLength; excess > 0 {
		f.droppedID = f.shown[excess-1].ID
		f.shown = slices.Delete(f.shown, 0, excess)
	}
}
