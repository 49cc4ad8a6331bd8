package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/replication"
	"ecad/txnassembler"
)

// snapshotPatience bounds how long the stream stands still for a snapshot that waits for the application's open
// transactions.
const snapshotPatience = 10 * time.Second

var errSnapshotWaits = errors.New("the database has a long open transaction, which a snapshot must wait for")

// snapshot is rows that were read at an exact position. Large ones are on disk, so applying them needs no server.
type snapshot struct {
	position  change.Position
	estimated int64                     // rows in the whole table
	rows      *txnassembler.Transaction // inserts, with the config's key and redactions
	cursor    []byte                    // where the next slice begins; nil after the last
	first     snapshotShape
	assembler *txnassembler.Assembler
}

func (s *snapshot) close() { s.assembler.Close() }

// readSnapshot tells progress the number of rows so far, now and then.
func (p *Daemon) readSnapshot(ctx context.Context, bound *plan.Plan, request replication.SnapshotRequest, progress func(rows, estimated int64)) (_ *snapshot, err error) {
	reading, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	impatience := time.AfterFunc(snapshotPatience, func() { cancel(errSnapshotWaits) })
	rows, err := p.source.Snapshot(reading, request)
	if !impatience.Stop() && err != nil {
		err = errSnapshotWaits
	}
	if err != nil {
		return nil, fmt.Errorf("taking a snapshot of %s: %w", request.Table, err)
	}
	defer rows.Close()
	s := &snapshot{position: rows.Position(), estimated: rows.EstimatedRows()}
	if s.assembler, err = p.snapshotAssembler(ctx, bound, s.position); err != nil {
		return nil, err
	}
	for count := int64(0); s.rows == nil && err == nil; count++ {
		if count%10_000 == 0 {
			progress(count, s.estimated)
		}
		var row change.Row
		if row, err = rows.Next(reading); err != nil {
			break
		}
		event := replication.Event{Kind: replication.Commit, End: s.position}
		if row.Exists() {
			if count == 0 {
				s.first = shapeOfSnapshot(row, s.assembler, s.position, bound)
			}
			event = replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Insert, Table: row.Table, New: row}}
		}
		s.rows, err = s.assembler.Add(&event)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("reading a snapshot of %s: %w", request.Table, err)
	}
	s.cursor = rows.(replication.Resumable).Cursor() // as every source's snapshots are
	return s, nil
}

// atSnapshot reads a snapshot beside a running stream, and applies it in the evaluator's turn at its position.
func (p *Daemon) atSnapshot(ctx context.Context, bound *plan.Plan, request replication.SnapshotRequest,
	progress func(rows, estimated int64), apply func(*snapshot) error,
) error {
	// The position is known only afterwards, and the stream must not pass it meanwhile.
	release, err := p.hold(ctx)
	if err != nil {
		return err
	}
	s, err := p.readSnapshot(ctx, bound, request, progress)
	if err != nil {
		release(nil)
		return err
	}
	defer s.close()
	var m *mark
	release(func() { m = p.addMark(s.position, func() error { return apply(s) }) })
	return p.await(ctx, m)
}
