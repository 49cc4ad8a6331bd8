package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/replication"
	"ecad/rules"
)

// progressEvery is how often a snapshot is logged while it lasts.
const progressEvery = 5 * time.Second

// missingCopies needs the turn. A table that is gone keeps the copy that it has.
func (p *Daemon) missingCopies(c *candidate) []change.TableName {
	if p.engine != nil {
		p.engine.Flush()
	}
	stored := rules.StoredCopies(p.writer)
	return slices.DeleteFunc(c.Engine.MissingCopies(p.writer), func(table change.TableName) bool {
		_, copied := stored[table]
		return copied && !slices.Contains(c.Present, table)
	})
}

// takeCopies stores a snapshot of each table. The evaluator must not read on meanwhile, for it would pass their
// positions.
func (p *Daemon) takeCopies(ctx context.Context, c *candidate, tables []change.TableName) error {
	defer p.view.update(func(v *viewed) { v.copying = nil })
	for _, table := range tables {
		if err := p.takeCopy(ctx, c, table); err != nil {
			return fmt.Errorf("copying %s: %w", table, err)
		}
	}
	return nil
}

func (p *Daemon) takeCopy(ctx context.Context, c *candidate, table change.TableName) error {
	status := CopyStatus{Table: table.String(), State: copyTaking}
	show := func() { p.view.update(func(v *viewed) { shown := status; v.copying = &shown }) }
	show()
	p.log.Info("taking a copy", "table", status.Table)
	head, err := p.head(ctx, headTimeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	rows, err := p.openSnapshot(ctx, cancel, table)
	if err != nil {
		return err
	}
	defer rows.Close()
	assembler, err := p.snapshotAssembler(ctx, c.Plan, rows.Position())
	if err != nil {
		return err
	}
	defer assembler.Close()
	var loader *rules.CopyLoader
	if err := p.inTurn(ctx, func() error { loader = c.Engine.LoadCopy(p.writer, table); return nil }); err != nil {
		return err
	}
	var batch []change.Row
	for loggedAt := time.Now(); ; {
		if batch, err = readBatch(ctx, rows, batch[:0]); err != nil {
			return err
		} else if len(batch) == 0 {
			break
		}
		err := p.inTurn(ctx, func() error {
			if status.Rows == 0 {
				p.copyShapes[table] = shapeOfSnapshot(batch[0], assembler, rows.Position(), c.Plan)
			}
			for _, row := range batch {
				loader.Add(assembler.Adapt(row))
			}
			return p.commitIfLarge()
		})
		if err != nil {
			return err
		}
		status.Rows += int64(len(batch))
		status.Estimated = max(rows.EstimatedRows(), status.Rows)
		show()
		if time.Since(loggedAt) >= progressEvery {
			loggedAt = time.Now()
			p.log.Info("taking a copy", "table", status.Table, "rows", status.Rows, "estimated", status.Estimated)
		}
	}
	err = p.durably(ctx, func() error { loader.Finish(rows.Position().Token(), head.Time); return nil })
	if err == nil {
		c.copiedAt = rows.Position()
		p.log.Info("the copy is taken", "table", status.Table, "rows", status.Rows, "position", rows.Position().String())
	}
	return err
}

// openSnapshot gives up on a long wait if that holds up running rules.
func (p *Daemon) openSnapshot(ctx context.Context, cancel context.CancelCauseFunc, table change.TableName) (replication.Snapshot, error) {
	running := p.Ready()
	impatience := time.AfterFunc(snapshotPatience, func() {
		if running {
			cancel(errSnapshotWaits)
		} else {
			p.log.Warn("still waiting: "+errSnapshotWaits.Error(), "table", table.String())
		}
	})
	rows, err := p.source.Snapshot(ctx, replication.SnapshotRequest{Table: table})
	if !impatience.Stop() && running && err != nil {
		err = fmt.Errorf("%w; try again when it has ended", errSnapshotWaits)
	}
	return rows, err
}

// readBatch returns no rows at the end.
func readBatch(ctx context.Context, rows replication.Snapshot, batch []change.Row) ([]change.Row, error) {
	for size := 0; len(batch) < momentRows && size < batchBytes; {
		row, err := rows.Next(ctx)
		if err != nil || !row.Exists() {
			return batch, err
		}
		batch, size = append(batch, row), size+len(row.Data)
	}
	return batch, nil
}
