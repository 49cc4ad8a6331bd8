package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/plan"
	"ecad/internal/store"
	"ecad/replication"
)

// ReadNewTable stores the rows of a table that has come to match a wildcard, for the evaluator to show at their position.
// It is one snapshot, unlike a backfill, so that the rules get each row once and then exactly the later changes.
func (r *Reader) ReadNewTable(ctx context.Context, bound *plan.Plan, name change.TableName) error {
	request := replication.SnapshotRequest{Table: name}
	if shape := bound.Schema.Tables[name]; shape != nil {
		request.Key = ownKey(shape)
	}
	err := r.whileHeld(ctx, request, func(timeout time.Duration) error { return r.storeNewRows(ctx, bound, request, timeout) })
	if err != nil {
		return fmt.Errorf("reading the new table %s: %w", name, err)
	}
	return nil
}

func (r *Reader) storeNewRows(ctx context.Context, bound *plan.Plan, request replication.SnapshotRequest, timeout time.Duration) error {
	var stored *evaluator.NewRows
	err := r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		stored = e.BeginNewRows(request.Table)
		return nil
	})
	if err != nil || stored == nil {
		return err
	}
	t, err := r.openTable(ctx, bound, request, timeout)
	if err != nil {
		return err
	}
	defer t.closeWhole()
	err = t.read(ctx, func(rows []change.Row) error {
		if id := plan.IDOf(rows[0].Table); id != bound.Matches[request.Table].ID {
			return errors.New("another table has taken its name")
		}
		for i := range rows {
			rows[i] = t.assembler.Adapt(rows[i])
		}
		return r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
			if e.DiskRoom() <= 0 {
				return store.ErrDiskFull
			}
			stored.Add(e, rows)
			e.CommitIfLarge()
			return nil
		})
	})
	if err != nil { // the rows so far are of no use, and may be what has filled the disk
		return errors.Join(err, r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
			stored.Drop(e)
			return nil
		}))
	}
	return r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		stored.Finish(e, t.Position())
		return nil
	})
}
