package sinks

import (
	"container/heap"
	"slices"
	"time"
)

// downAfter is how many failures in a row, over all lanes, show that the whole sink is down.
const downAfter = 32

// throttle spaces out the requests to a sink that fails as a whole. Each lane's own backoff cannot do that,
// since there may be a new lane for every action.
//
// A run of failures slows down only retries, not first tries. The failures may all belong to a few blocked keys, which
// must not delay a healthy one.
type throttle struct {
	failures  int
	nextRetry time.Time
	pace      time.Duration // the gap between any two requests, while the sink refuses everything
	next      time.Time
	notBefore time.Time // from the receiver's Retry-After, so a success does not lift it
}

func (t *throttle) nextRequestAt() time.Time { return later(t.next, t.notBefore) }

func (t *throttle) isDown() bool { return t.failures >= downAfter }

func (t *throttle) retried(now time.Time, tuning *tuning) {
	if t.isDown() {
		t.nextRetry = now.Add(tuning.downPace)
	}
}

func (t *throttle) launched(now time.Time) {
	if t.pace > 0 {
		t.next = now.Add(t.pace)
	}
}

func (t *throttle) answered() { *t = throttle{notBefore: t.notBefore} }

func (t *throttle) failed(failure *Failure, now time.Time, tuning *tuning) {
	if failure.Fault == BadAction {
		return
	}
	t.failures++
	if failure.AllLanes {
		t.notBefore = later(t.notBefore, now.Add(failure.RetryAfter))
	}
	if failure.AllLanes && failure.Fault == BadSink {
		t.pace = tuning.hold.First
		t.launched(now)
	}
}

// retryHeap is a heap with the lane that is due first on top.
type retryHeap []*lane

func (h retryHeap) Len() int           { return len(h) }
func (h retryHeap) Less(i, j int) bool { return h[i].due.Before(h[j].due) }
func (h retryHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *retryHeap) Push(l any)        { *h = append(*h, l.(*lane)) }

func (h *retryHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return l
}

func (h *retryHeap) remove(unwanted func(*lane) bool) {
	*h = slices.DeleteFunc(*h, unwanted)
	heap.Init(h)
}
