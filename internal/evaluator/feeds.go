package evaluator

import (
	"encoding/binary"
	"slices"
	"time"

	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/state"
	"ecad/rules"
)

// Feed is one reading of a topic, from the stored offsets on. Its reader fills in the exported fields.
type Feed struct {
	ID          config.FeedID
	Incarnation string // see RecordsToken
	Partitions  int
	// HoldsAtOnce has the clock wait for each partition's first batch. Otherwise it waits only for a known backlog.
	HoldsAtOnce bool
	// Dropped is called once the evaluator takes no more of this reading. It must not block.
	Dropped func()

	partitions []feedPartition
}

type feedPartition struct {
	token     string
	offsetKey []byte
	batches   []*FeedBatch
	// isBehind means that Kafka may have records that are in no batch yet. None of them happens before reached.
	isBehind bool
	reached  moment // 0 until the first batch
}

// moment is a time in microseconds since 1970.
type moment int64

func momentOf(t time.Time) moment { return moment(t.UnixMicro()) }

func (m moment) time() time.Time { return time.UnixMicro(int64(m)).UTC() }

// FeedBatch holds consecutive records of one partition. It may hold none, and only move the offset.
type FeedBatch struct {
	Partition int32
	// Next is the offset after it.
	Next int64
	// More means that the clock must wait for the next batch.
	More bool
	// Taken is called once all its records are raised. It must not block.
	Taken func()

	payload []byte
	records []feedRecord // those that are not raised yet
	start   int          // of the first of them in payload
	serial  uint64
}

type feedRecord struct {
	offset  int64
	happens moment
	end     int // in the payload
}

// Grow makes room for records, which take so many bytes in all.
func (b *FeedBatch) Grow(records, bytes int) {
	b.records, b.payload = slices.Grow(b.records, records), slices.Grow(b.payload, bytes)
}

// Add copies a record. Rules see stamped as its time, while happens, which never falls, gives its place among the log's
// transactions and the timers.
func (b *FeedBatch) Add(offset int64, stamped, happens time.Time, value []byte) {
	b.payload = AppendRecord(b.payload, offset, stamped, value)
	b.records = append(b.records, feedRecord{offset, momentOf(happens), len(b.payload)})
}

// Size counts the records that are not raised yet, and the bytes of all.
func (b *FeedBatch) Size() (records, bytes int) { return len(b.records), len(b.payload) }

// feeds has those that are being read.
type feeds struct {
	open []*Feed
	plan *plan.Plan // which has them all
	// outbox is the rules', which a driver may have replaced. It takes the records that are not JSON.
	outbox rules.Outbox
	// Batches are numbered as they come. The log has been read past the fetching of those up to released.
	added, released uint64
	isRaising       bool
	holdsStep       bool
}

// FeedKey is the prefix of all that is stored of a feed.
func FeedKey(id config.FeedID) []byte { return state.Feeds.Key(id.Event, "\x00", id.Topic, "\x00") }

// FeedOffsetKey is where the offset of a partition's next record is stored, as a varint.
func FeedOffsetKey(id config.FeedID, partition int32) []byte {
	return binary.BigEndian.AppendUint32(FeedKey(id), uint32(partition))
}

// OpenFeed takes the place of any earlier reading of that feed.
func (e *Evaluator) OpenFeed(feed *Feed) {
	e.CloseFeed(feed.ID)
	feed.partitions = make([]feedPartition, feed.Partitions)
	for i := range int32(feed.Partitions) {
		feed.partitions[i] = feedPartition{
			token: RecordsToken(feed.ID.Event, feed.ID.Topic, i, feed.Incarnation), offsetKey: FeedOffsetKey(feed.ID, i), isBehind: true,
		}
	}
	e.feeds.open, e.feeds.plan = append(e.feeds.open, feed), nil
}

// ExpectFeed has the clock wait until a feed is opened or closed.
func (e *Evaluator) ExpectFeed(id config.FeedID) {
	e.OpenFeed(&Feed{ID: id, Partitions: 1, HoldsAtOnce: true})
}

// CloseFeed drops the batches that wait, and lets the clock go on without the feed.
func (e *Evaluator) CloseFeed(id config.FeedID) {
	e.closeFeeds(func(feed *Feed) bool { return feed.ID == id })
}

func (e *Evaluator) closeFeeds(picks func(*Feed) bool) {
	e.feeds.open = slices.DeleteFunc(e.feeds.open, func(feed *Feed) bool {
		if !picks(feed) {
			return false
		}
		if feed.partitions = nil; feed.Dropped != nil {
			feed.Dropped()
		}
		return true
	})
}

// RewindFeed drops a feed's reading, if there is one. The clock waits for the next, which begins at the stored offsets.
func (e *Evaluator) RewindFeed(id config.FeedID) {
	if e.IsReadingFeed(id) {
		e.ExpectFeed(id)
	}
}

// IsReadingFeed is false of a feed that is only expected.
func (e *Evaluator) IsReadingFeed(id config.FeedID) bool {
	return slices.ContainsFunc(e.feeds.open, func(feed *Feed) bool { return feed.ID == id && feed.Dropped != nil })
}

func (e *Evaluator) rewindFeeds() {
	for _, feed := range slices.Clone(e.feeds.open) {
		e.ExpectFeed(feed.ID)
	}
}

// closeUnplannedFeeds makes a reload take effect between two records, however late the readers hear of it.
func (e *Evaluator) closeUnplannedFeeds() {
	if e.feeds.plan == e.view.Plan {
		return
	}
	e.feeds.plan = e.view.Plan
	planned := e.view.Plan.Config.HeardFeeds()
	e.closeFeeds(func(feed *Feed) bool {
		return !slices.ContainsFunc(planned, func(p config.Feed) bool { return p.ID() == feed.ID })
	})
}

// AddFeedBatch queues the next batch of a partition, unless that reading was dropped. It returns the serial that
// ReleaseFeedBatches takes.
func (e *Evaluator) AddFeedBatch(feed *Feed, batch *FeedBatch) (serial uint64) {
	if feed.partitions == nil {
		return 0
	}
	e.feeds.added++
	batch.serial = e.feeds.added
	p := &feed.partitions[batch.Partition]
	p.batches, p.isBehind = append(p.batches, batch), batch.More
	if count := len(batch.records); count > 0 {
		p.reached = batch.records[count-1].happens
	}
	e.dropTakenBatches(p)
	return batch.serial
}

// ReleaseFeedBatches says that all is evaluated that the database had committed when the batches up to a serial came.
func (e *Evaluator) ReleaseFeedBatches(serial uint64) { e.feeds.released = serial }

// dropTakenBatches also moves the offset past what follows their last records: markers and aborted transactions.
func (e *Evaluator) dropTakenBatches(p *feedPartition) {
	for len(p.batches) > 0 && len(p.batches[0].records) == 0 {
		e.storeFeedOffset(p, p.batches[0].Next)
		p.batches[0].Taken()
		p.batches = slices.Delete(p.batches, 0, 1)
	}
}

func (e *Evaluator) storeFeedOffset(p *feedPartition, next int64) {
	e.writer.Set(p.offsetKey, binary.AppendVarint(nil, next))
	e.batch.dirty = true
}
