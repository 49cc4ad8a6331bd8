package fakesource

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ecad/change"
	"ecad/replication"
)

// confirmEvery is how often an idle stream asks what is confirmed.
const confirmEvery = time.Second

func (s *Source) Kept(context.Context) (change.Position, error) { return s.db.look().kept, s.reach() }

func (s *Source) Start(ctx context.Context) (change.Position, error) {
	head, err := s.Head(ctx)
	s.db.confirm(head.Position)
	return head.Position, err
}

func (s *Source) Verify(_ context.Context, from change.Position) error {
	if err := s.reach(); err != nil {
		return err
	}
	if kept := s.db.look().kept; !from.Reached(kept) {
		return &replication.Gap{Cause: fmt.Sprintf("the log is confirmed up to %s, and the store is at %s", kept, from)}
	}
	return nil
}

func (s *Source) ParsePosition(token string) (change.Position, error) {
	number, err := strconv.Atoi(token)
	return Position(number), err
}

func (s *Source) Head(context.Context) (replication.Head, error) {
	if err := s.reach(); err != nil {
		return replication.Head{}, err
	}
	return replication.Head{Time: time.Now().UTC(), Position: Position(len(s.db.look().log))}, nil
}

func (s *Source) Backlog(_ context.Context, at change.Position) (replication.Backlog, error) {
	return replication.Backlog{Unread: int64(len(s.db.look().log)) - int64(at.(Position))}, s.reach()
}

func (s *Source) Stream(ctx context.Context, request replication.StreamRequest) error {
	outages := s.db.look().outages
	if err := s.Verify(ctx, request.From); err != nil {
		return err
	}
	request.Started()
	confirm := func() {
		if position := request.Confirmed(); s.reach() == nil {
			s.db.confirm(position)
		}
	}
	defer confirm()
	for at := request.From.(Position); ; {
		v, err := s.await(ctx, outages, func(v view) time.Time { return v.Stalled })
		if err != nil {
			return err
		}
		if int(at) < len(v.log) {
			if err := s.emit(ctx, outages, request, v.log[at], at+1); err != nil {
				return err
			}
			at++
			continue
		}
		confirm()
		select {
		case <-v.changed:
		case <-time.After(confirmEvery):
		case <-ctx.Done():
		}
	}
}

// writeTime is how long a write takes to come, so that a fault can fall inside a transaction.
const writeTime = 200 * time.Microsecond

func (s *Source) emit(ctx context.Context, outages int, request replication.StreamRequest, txn Transaction, end Position) error {
	last := replication.Event{Kind: replication.Progress, End: end}
	for _, write := range txn.Writes {
		if !slices.Contains(request.Tables, write.Table.TableName) {
			continue
		}
		last.Kind, last.Commit = replication.Commit, txn.Commit
		err := request.Emit(ctx, &replication.Event{Kind: replication.Write, Change: write})
		if err == nil {
			time.Sleep(writeTime)
			_, err = s.await(ctx, outages, func(v view) time.Time { return v.Stalled })
		}
		if err != nil {
			return err
		}
	}
	return request.Emit(ctx, &last)
}
