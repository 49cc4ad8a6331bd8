package sourcetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/replication"
)

// Reader is a running stream. Emit blocks until the test asks for an event.
type Reader struct {
	At change.Position // the last End that the test has taken
	// Altered has the table of each Altered event that CatchUp has passed.
	Altered []string

	fixture   *Fixture
	events    chan replication.Event
	confirmed atomic.Pointer[change.Position]
	stop      context.CancelFunc
	ended     chan struct{}
	err       error
}

// Stream reads the tables from a position, and accepts no gap.
func (f *Fixture) Stream(from change.Position, tables ...string) *Reader {
	return f.Open(replication.StreamRequest{From: from, Tables: f.Tables(tables...)})
}

// Open fills in the request's callbacks, and returns once the stream has started or failed.
func (f *Fixture) Open(request replication.StreamRequest) *Reader {
	ctx, stop := context.WithCancel(context.Background())
	r := &Reader{At: request.From, fixture: f, events: make(chan replication.Event), stop: stop, ended: make(chan struct{})}
	started := make(chan struct{})
	request.Started = func() { close(started) }
	request.Emit = func(ctx context.Context, event *replication.Event) error {
		select {
		case r.events <- *event:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	request.Confirmed = func() change.Position {
		if confirmed := r.confirmed.Load(); confirmed != nil {
			return *confirmed
		}
		return nil
	}
	if request.AcceptGap == nil {
		request.AcceptGap = func(*replication.Gap) bool { return false }
	}
	source := f.Source
	go func() {
		defer close(r.ended)
		r.err = source.Stream(ctx, request)
	}()
	f.T.Cleanup(func() { _ = r.Stop() })
	select {
	case <-started:
	case <-r.ended:
	case <-time.After(Timeout):
		f.T.Fatal("the stream neither started nor failed")
	}
	return r
}

// Confirm sets what Confirmed returns.
func (r *Reader) Confirm(at change.Position) { r.confirmed.Store(&at) }

// Stop ends the stream's context, and returns its error.
func (r *Reader) Stop() error {
	r.stop()
	<-r.ended
	return r.err
}

// Ended is closed once Stream has returned.
func (r *Reader) Ended() <-chan struct{} { return r.ended }

func (r *Reader) receive(deadline <-chan time.Time) (event replication.Event, ok bool) {
	r.fixture.T.Helper()
	select {
	case event = <-r.events:
		if event.End != nil {
			r.At = event.End
		}
		return event, true
	case <-r.ended:
	case <-deadline:
		r.fixture.T.Fatalf("the stream is stuck at %v", r.At)
	}
	return event, false
}

// Next returns the next event, of any kind.
func (r *Reader) Next() replication.Event {
	r.fixture.T.Helper()
	event, ok := r.receive(time.After(Timeout))
	if !ok {
		r.fixture.T.Fatalf("the stream ended: %v", r.err)
	}
	return event
}

// CatchUp returns the events up to the end of the log, but for Progress, Altered, and the Commit of nothing else.
func (r *Reader) CatchUp() (events []replication.Event) {
	r.fixture.T.Helper()
	var altered, other bool // what the open transaction holds
	for head := r.fixture.Head(); r.At == nil || !r.At.Reached(head); {
		event := r.Next()
		switch {
		case event.Kind == replication.Altered:
			r.Altered, altered = append(r.Altered, event.Change.Table.Name), true
		case event.Kind == replication.Progress, event.Kind == replication.Commit && altered && !other:
		default:
			events, other = append(events, event), true
		}
		if event.End != nil {
			altered, other = false, false
		}
	}
	return events
}

// Expect catches up, and compares the events' lines.
func (r *Reader) Expect(want ...string) []replication.Event {
	r.fixture.T.Helper()
	events := r.CatchUp()
	if got := Lines(events); !slices.Equal(got, want) {
		r.fixture.T.Fatalf("got:\n%.3000s\nwant:\n%.3000s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return events
}

// Failure discards events until the stream ends by itself, and returns why.
func (r *Reader) Failure() error {
	r.fixture.T.Helper()
	for deadline := time.After(Timeout); ; {
		if _, ok := r.receive(deadline); !ok {
			return r.err
		}
	}
}

// Lines writes each event like: update t {"id":1} {"id":2}.
func Lines(events []replication.Event) (lines []string) {
	for _, event := range events {
		write := event.Change
		switch event.Kind {
		case replication.Write:
			line := write.Op.String() + " " + write.Table.Name
			for _, row := range []change.Row{write.Old, write.New} {
				if row.Exists() {
					line += " " + string(row.AppendJSON(nil))
				}
			}
			lines = append(lines, line)
		case replication.Message:
			lines = append(lines, fmt.Sprintf("message %s %s", event.Name, event.Payload))
		case replication.Commit:
			lines = append(lines, "commit")
		default:
			lines = append(lines, fmt.Sprintf("event %d %s", event.Kind, event.Name))
		}
	}
	return lines
}

// WantGap checks that the error holds a Gap that mentions all the words.
func (f *Fixture) WantGap(err error, words ...string) {
	f.T.Helper()
	if _, ok := errors.AsType[*replication.Gap](err); !ok || !Mentions(err, words...) {
		f.T.Fatalf("got %v, want a gap that mentions %q", err, words)
	}
}

// WantProblem checks that the error holds a Problem, and mentions all the words.
func (f *Fixture) WantProblem(err error, words ...string) {
	f.T.Helper()
	if _, ok := errors.AsType[*replication.Problem](err); !ok || !Mentions(err, words...) {
		f.T.Fatalf("got %v, want a problem that mentions %q", err, words)
	}
}

// WantRetryable checks that the error needs no person, and mentions all the words.
func (f *Fixture) WantRetryable(err error, words ...string) {
	f.T.Helper()
	_, isGap := errors.AsType[*replication.Gap](err)
	_, isProblem := errors.AsType[*replication.Problem](err)
	if isGap || isProblem || !Mentions(err, words...) {
		f.T.Fatalf("got %v, want a passing error that mentions %q", err, words)
	}
}

// Mentions reports whether there is an error, with all the words in it.
func Mentions(err error, words ...string) bool {
	return err != nil && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) })
}
