package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/store"
	"ecad/replication"
)

const (
	// progressEvery is how often a copy is logged while it is being taken.
	progressEvery = 5 * time.Second
	// maxLogged is the most copies in a row that are each logged.
	maxLogged = 10
)

// Copier stores snapshots as staged copies. It takes one set at a time; Taking is for any goroutine.
type Copier struct {
	*Reader
	taking atomic.Pointer[monitor.CopyStatus]
}

// Taking describes the copy that is being taken, or is nil.
func (c *Copier) Taking() *monitor.CopyStatus { return c.taking.Load() }

// TakeBesideStream takes the copies while rules are running, and then calls stage, which must hand them to the
// evaluator. If either fails they are dropped, since they would miss what comes next.
func (c *Copier) TakeBesideStream(ctx context.Context, next *plan.Plan, tables []change.TableName, stage func() error) error {
	err := c.whileHeld(ctx, replication.SnapshotRequest{Table: tables[0]}, func(timeout time.Duration) (err error) {
		began, series := time.Now(), newSeries(tables)
		for i := 0; i < len(tables) && err == nil; i++ {
			// Giving up means taking the earlier tables again, so it is worth waiting as long as they took.
			_, err = c.take(ctx, next, tables[i], min(max(timeout, time.Since(began)), MaxWait), series)
		}
		if err == nil {
			err = stage()
		}
		if err != nil {
			return cmp.Or(c.DropStaged(ctx), err)
		}
		return nil
	})
	if errors.Is(err, ErrOpenTimeout) {
		return fmt.Errorf("%w; try again when it has ended", err)
	}
	return err
}

// DropStaged drops the copies that are not in use, even if ctx has ended.
func (c *Copier) DropStaged(ctx context.Context) error {
	return c.Loop.Write(context.WithoutCancel(ctx), func(e *evaluator.Evaluator) error {
		e.DropStagedCopies()
		return nil
	})
}

// Take takes the copies while no stream is open, and returns the position of the last. With a timeout of 0, each may
// take any time to open.
func (c *Copier) Take(ctx context.Context, next *plan.Plan, tables []change.TableName, timeout time.Duration) (last change.Position, err error) {
	series := newSeries(tables)
	for i := 0; i < len(tables) && err == nil; i++ {
		last, err = c.take(ctx, next, tables[i], timeout, series)
	}
	return last, err
}

// series counts copies that are taken in a row, and keeps the log short where there are many.
type series struct {
	taken, total int
	loggedAt     time.Time
}

func newSeries(tables []change.TableName) *series { return &series{total: len(tables)} }

// next returns the level at which the next copy's beginning and end are logged. Of many, it logs the count now and then.
func (s *series) next(log *slog.Logger) slog.Level {
	defer func() { s.taken++ }()
	if s.total <= maxLogged {
		return slog.LevelInfo
	}
	if time.Since(s.loggedAt) >= progressEvery {
		s.loggedAt = time.Now()
		log.Info("taking copies", "taken", s.taken, "tables", s.total)
	}
	return slog.LevelDebug
}

func (c *Copier) take(ctx context.Context, next *plan.Plan, name change.TableName, timeout time.Duration, of *series) (_ change.Position, err error) {
	defer func() {
		c.taking.Store(nil)
		if err != nil {
			err = fmt.Errorf("copying %s: %w", name, err)
		}
	}()
	status := monitor.CopyStatus{Table: name.String(), State: monitor.CopyTaking, Tables: of.total, TablesDone: of.taken}
	level := of.next(c.Log)
	c.taking.Store(new(status))
	head, err := c.Loop.Clock.Head(ctx)
	if err != nil {
		return nil, err
	}
	t, err := c.openForCopy(ctx, next, name, timeout, level)
	if err != nil {
		return nil, err
	} else if t == nil {
		return head.Position, c.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
			// The shape keeps it from passing for the copy of a later table of that name.
			e.BeginCopy(next, name, next.Schema.Tables[name]).Finish(head.Position, head.Time)
			return nil
		})
	}
	defer t.closeWhole()
	var loader *evaluator.CopyLoader
	err = c.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		var shape *change.Table
		if shaped, ok := t.Snapshot.(replication.Shaped); ok {
			shape = t.assembler.AdaptTable(shaped.Shape())
		}
		loader = e.BeginCopy(next, name, shape)
		return nil
	})
	if err != nil {
		return nil, err
	}
	loggedAt := time.Now()
	err = t.read(ctx, func(rows []change.Row) error {
		status.Rows += int64(len(rows))
		status.Estimated = max(t.EstimatedRows(), status.Rows)
		c.taking.Store(new(status))
		if time.Since(loggedAt) >= progressEvery {
			loggedAt = time.Now()
			c.Log.Info("taking a copy", "table", status.Table, "rows", status.Rows, "estimated", status.Estimated)
		}
		return c.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
			if e.DiskRoom() <= 0 {
				return store.ErrDiskFull
			}
			for i := range rows {
				rows[i] = t.assembler.Adapt(rows[i])
			}
			loader.Add(rows)
			e.CommitIfLarge()
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	err = c.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		e.WatchCopy(name, t.shape)
		loader.Finish(t.Position(), head.Time)
		return nil
	})
	if err == nil {
		c.Log.Log(ctx, level, "the copy is taken", "table", status.Table, "rows", status.Rows, "position", t.Position().String())
	}
	return t.Position(), err
}

// openForCopy returns nil where an empty copy will do. That goes for a wildcard's table that has been dropped, which must
// not undo the copies before it. Another that has taken its name is new to the next plan, and is copied for that.
func (c *Copier) openForCopy(ctx context.Context, next *plan.Plan, name change.TableName, timeout time.Duration, level slog.Level) (*table, error) {
	if !next.Engine.NeedsRows(name) {
		return nil, nil
	}
	c.Log.Log(ctx, level, "taking a copy", "table", name.String())
	id, matched := next.Matched()[name]
	t, err := c.openTable(ctx, next, replication.SnapshotRequest{Table: name}, timeout)
	if err != nil {
		if matched && IsGone(ctx, c.Source, name) {
			err = nil
		}
		return nil, err
	}
	if shaped, ok := t.Snapshot.(replication.Shaped); ok && matched && plan.IDOf(shaped.Shape()) != id {
		t.closeWhole()
		return nil, nil
	}
	return t, nil
}
