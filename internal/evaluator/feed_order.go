package evaluator

import (
	"math"
	"time"
)

// Feeds are merged with the log by time. A record is raised at the first of these:
//
//   - the log has been read past its fetching, so it sees every row that was committed before it was produced;
//   - a timer is about to fire that is due after it;
//   - the clock is about to move more than clockSkew past it.
//
// The last two also wait for the records that Kafka is known to have, so a backlog is evaluated as it would have been live.
const (
	// clockSkew is how far a producer's clock may be behind the database's, and its records still follow the rows.
	clockSkew = moment(250 * time.Millisecond / time.Microsecond)
	// A feed that is further behind the clock than overdueAfter holds nothing: it is reading history, or making up for
	// an outage of its own.
	overdueAfter = moment(time.Minute / time.Microsecond)
	// One step takes up to runRecords of a partition, all from the same runSpan.
	runSpan    = moment(10 * time.Millisecond / time.Microsecond)
	runRecords = 256
)

// front returns the partition whose next record is the earliest, as far as is known, or nil if all have caught up.
func (f *Feed) front() (front *feedPartition, at moment) {
	at = math.MaxInt64
	for i := range f.partitions {
		p := &f.partitions[i]
		next := p.reached
		if len(p.batches) > 0 {
			next = p.batches[0].records[0].happens
		} else if !p.isBehind {
			continue
		}
		if next < at {
			front, at = p, next
		}
	}
	return front, at
}

// stepFeed raises records that need not wait for the log any more.
func (e *Evaluator) stepFeed() bool {
	if len(e.feeds.open) == 0 || e.engine == nil {
		return false
	}
	e.closeUnplannedFeeds()
	for _, feed := range e.feeds.open {
		if p, _ := feed.front(); p != nil && len(p.batches) > 0 && p.batches[0].serial <= e.feeds.released {
			e.raiseRun(feed, p)
			return true
		}
	}
	return false
}

// yieldToFeeds reports whether records precede the clock's next move towards a time. It then raises some, or holds the
// step if they are still to be fetched.
func (e *Evaluator) yieldToFeeds(to time.Time) bool {
	if len(e.feeds.open) == 0 || e.feeds.isRaising {
		return false
	}
	e.closeUnplannedFeeds()
	before, overdue := momentOf(to)-clockSkew, momentOf(e.engine.Clock())-overdueAfter
	if due, found := e.engine.NextDue(); found && !due.After(to) {
		before = momentOf(due)
	} else if e.recorder != nil { // a shard may have a timer at any time
		before = momentOf(to)
	}
	var first *Feed
	var partition *feedPartition
	for _, feed := range e.feeds.open {
		p, at := feed.front()
		if at < before && (at >= overdue || at == 0 && feed.HoldsAtOnce) {
			first, partition, before = feed, p, at
		}
	}
	switch {
	case first == nil:
		return false
	case len(partition.batches) == 0:
		e.feeds.holdsStep = true
	default:
		e.raiseRun(first, partition)
	}
	return true
}

// AwaitsFeed reports that the last Step could not be taken before a feed's next batch.
func (e *Evaluator) AwaitsFeed() bool { return e.feeds.holdsStep }

// raiseRun raises a partition's next records, or fires a timer that precedes them.
func (e *Evaluator) raiseRun(feed *Feed, p *feedPartition) {
	e.feeds.isRaising = true
	defer func() { e.feeds.isRaising = false }()
	batch := p.batches[0]
	first := batch.records[0].happens
	if !e.approach(first.time()) {
		return
	}
	end := first - first%runSpan + runSpan
	if due, found := e.engine.NextDue(); found {
		end = min(end, momentOf(due))
	} else if e.recorder != nil {
		end = first + 1
	}
	count := 1
	for count < min(len(batch.records), runRecords) && batch.records[count].happens < end {
		count++
	}
	last, awaited := batch.records[count-1], e.batch.awaited
	e.Apply(&Command{Kind: RaiseRecords, Time: first.time(), Name: feed.ID.Event, Token: p.token, Payload: batch.payload[batch.start:last.end]})
	e.batch.awaited = awaited // no caller waits for this command
	if batch.records, batch.start = batch.records[count:], last.end; len(batch.records) > 0 {
		e.storeFeedOffset(p, last.offset+1)
	}
	e.dropTakenBatches(p)
}
