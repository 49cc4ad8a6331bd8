package fakesource

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/replication"
)

var errDown = errors.New("the database is down")

// Source is one process's connections to a Database. It implements replication.Source and replication.Querier.
type Source struct {
	db *Database
	// Cut makes it as if that process were dead.
	Cut atomic.Bool
}

// Connect returns a Source.
func (db *Database) Connect() *Source { return &Source{db: db} }

func (s *Source) reach() error {
	if s.Cut.Load() || s.db.IsDown() {
		return errDown
	}
	return nil
}

// await returns once a fault is over, or with an error if there has been an outage since the one of that number.
func (s *Source) await(ctx context.Context, outages int, end func(view) time.Time) (view, error) {
	for {
		v := s.db.look()
		left := time.Until(end(v))
		switch {
		case s.reach() != nil || v.outages != outages:
			return v, errDown
		case left <= 0 || ctx.Err() != nil:
			return v, ctx.Err()
		}
		select {
		case <-v.changed:
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}

func (s *Source) DefaultSchema() string { return Schema }
func (s *Source) KeepsPosition() bool   { return true }
func (s *Source) Close()                {}

func (s *Source) Tables(context.Context) (names []change.TableName, err error) {
	for _, shape := range s.db.shapes {
		names = append(names, shape.TableName)
	}
	return names, s.reach()
}

func (s *Source) Describe(_ context.Context, tables []change.TableName) (shapes []*change.Table, err error) {
	for _, table := range tables {
		if shape := s.db.shapes[table.Name]; shape != nil {
			shapes = append(shapes, shape)
		}
	}
	return shapes, s.reach()
}

func (s *Source) Check(context.Context, []change.TableName) ([]*replication.Problem, error) {
	return nil, s.reach()
}

func (s *Source) Prepare(context.Context, []change.TableName, replication.PrepareOptions) ([]string, error) {
	return nil, s.reach()
}

func (s *Source) Teardown(context.Context, bool) ([]string, error) { return nil, s.reach() }

type lease struct {
	lost    chan struct{}
	release context.CancelFunc
}

func (l lease) Lost() <-chan struct{} { return l.lost }
func (l lease) Release()              { l.release() }

// Lock is never refused, since one ecad runs at a time.
func (s *Source) Lock(context.Context) (replication.Lease, error) {
	outages := s.db.look().outages
	if err := s.reach(); err != nil {
		return nil, err
	}
	ctx, release := context.WithCancel(context.Background())
	held := lease{make(chan struct{}), release}
	go func() {
		defer close(held.lost)
		_, _ = s.await(ctx, outages, func(view) time.Time { return time.Now().Add(time.Hour) })
	}()
	return held, nil
}

// OpenSession returns one that answers every query with {n: how many there have been}, so no two answers are equal.
func (s *Source) OpenSession(context.Context) (replication.Session, error) { return s, nil }

var answerShape = newShape("answer", []string{"n"})

func (s *Source) Query(ctx context.Context, _ replication.Statement, _ change.Commit) ([]change.Row, error) {
	if time.Now().Before(s.db.look().SlowQueries) && !backoff.Sleep(ctx, SlowQueryTime) {
		return nil, ctx.Err()
	}
	s.db.mu.Lock()
	defer s.db.mu.Unlock()
	s.db.queries++
	return []change.Row{newRow(answerShape, s.db.queries)}, nil
}
