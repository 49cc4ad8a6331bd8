package daemon

import (
	"context"
	"errors"
	"time"

	"ecad/change"
	"ecad/replication"
)

// firstCommit returns the time of the first transaction between two positions, or the zero time.
//
// The clock of a store that replaces a lost one begins there. Were it to begin now, the transactions that are read
// again would set other timers than they did, whose actions nobody could tell for repeats.
func (p *Daemon) firstCommit(ctx context.Context, from, to change.Position, tables []change.TableName) (first time.Time, _ error) {
	if from.Reached(to) {
		return first, nil
	}
	found := errors.New("found")
	written := false // a schema change alone does not move the clock
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := p.source.Stream(reading, replication.StreamRequest{
		From: from, Tables: tables, Started: func() {},
		Confirmed: func() change.Position { return nil },
		AcceptGap: func(*replication.Gap) bool { return false },
		Emit: func(_ context.Context, event *replication.Event) error {
			written = written || event.Kind == replication.Write || event.Kind == replication.Message
			if event.Kind == replication.Commit && written && reading.Err() == nil {
				first = event.Commit.Time
			}
			if !first.IsZero() || event.End != nil && event.End.Reached(to) {
				stop(found)
			}
			return reading.Err()
		},
	})
	// The stream that follows reports a gap, or goes past it.
	if _, isGap := errors.AsType[*replication.Gap](err); isGap || errors.Is(context.Cause(reading), found) {
		return first, nil
	}
	return first, err
}
