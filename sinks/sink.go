// Package sinks delivers queued actions. A Sink knows one protocol; the Dispatcher does the ordering, the
// retries and the dead letters for all of them.
package sinks

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Sink sends actions somewhere.
//
// It sorts actions into streams: a file has one, Kafka one per topic, a webhook one per key. A stream is one
// lane until Send asks for more with a Split. A lane is delivered in order, one batch at a time, and lanes
// do not wait for each other.
type Sink interface {
	Limits() Limits
	// Route names an action's stream, and gives the hash that picks its lane there. It depends on the action alone, but see Split.
	Route(action *Action) (stream []byte, hash uint32)
	// Send delivers a lane's next actions in order and returns how many were acknowledged: all of them, unless
	// there is an error. An error that is neither a Failure nor a Split is retried. It must be free of secrets.
	// Send is called for several lanes at once, and must not keep the slice.
	Send(ctx context.Context, lane Lane, batch []Action) (delivered int, err error)
	// Probe reports what would keep actions from being delivered. It changes nothing.
	Probe(ctx context.Context) error
	// Close releases connections and files. No Send may be running.
	Close() error
}

// Limits says how much a sink takes at once.
type Limits struct {
	InFlight   int // batches
	BatchBytes int // a batch always has one action, so 0 means no batching
	// Patience is how long reading may wait for a full lane's request before it passes over that lane.
	// Waiting saves reading the lane's backlog twice, but delays the other lanes.
	Patience time.Duration
	// MaxRefusals is how many Refused failures in a row make dead letters before the sink is held. 0 means 100.
	MaxRefusals int
	// Gather, if not 0, lets a batch hold the next actions of several lanes: so many at most, within BatchBytes. Send then
	// gets the first of those lanes, acknowledges all the actions or none, and returns no Split. A batch that fails with
	// BadAction is halved until the action at fault is alone.
	Gather int
	// Interval is the least time from one Send to the next, retries included.
	Interval time.Duration
}

// Lane holds the actions of a stream whose hash modulo Of is Index.
type Lane struct {
	Stream    string
	Index, Of int
}

// Fault says whose fault a failure is.
type Fault uint8

const (
	// Transient is retried with backoff, and counts against MaxAttempts.
	Transient Fault = iota
	// BadSink holds the actions, however long it lasts, and is retried slowly.
	BadSink
	// BadAction makes the first unacknowledged action a dead letter.
	BadAction
)

// Failure is a classified error from Send.
type Failure struct {
	Fault      Fault
	Err        error
	RetryAfter time.Duration // the minimum delay before the next try
	AllLanes   bool          // every other lane would fail in the same way
	// Refused is set on a BadAction when the only evidence is that the receiver rejected it. A broken receiver may
	// reject every action, so these count against MaxRefusals.
	Refused bool
	// Moot is set with Refused when the answer means that nothing was left to do, as a 404 to a DELETE does. The batch counts
	// as delivered, unless the sink is held for refusals. A broken receiver answers the same, so it ends no streak.
	Moot bool
	// Mended means that the sink has dealt with the cause, as by discarding a token. The batch is sent again at once, and
	// Fault applies only if that fails too.
	Mended bool
	// Detail is added to the cause in a dead letter, and is kept out of the log and the status.
	Detail string
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Split is the error by which Send asks for its stream to be dealt into another number of lanes.
// That happens once none of the stream's batches is in flight.
type Split struct {
	Lanes int
	// Reroute, if set, is called just before the stream is dealt anew. It is the only time at which the hashes that
	// Route gives for the stream may change. Of several Splits at once, only one counts.
	Reroute func()
}

func (s *Split) Error() string { return fmt.Sprintf("the stream has %d lanes", s.Lanes) }

// ErrAbort, as the cause of its context's end, stops a Dispatcher without waiting for requests in flight.
var ErrAbort = errors.New("delivery aborted")
