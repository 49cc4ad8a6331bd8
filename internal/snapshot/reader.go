// Package snapshot reads tables as of an exact position, for backfills and for the copies that lookups search.
//
// A snapshot's position is known only once it is open, and the evaluator must not pass it. So the log is held while
// one is opened and read. But opening waits for the application's open transactions, which may take any time, and
// that wait is made without holding the log.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/replication"
	"ecad/txnassembler"
)

const (
	// minHold is how long the log is held, at first, for a snapshot to open.
	minHold = 500 * time.Millisecond
	// MaxWait is how long a running daemon waits for a snapshot to open, before it gives up.
	MaxWait = 10 * time.Second
	// batchRows, or evaluator.BatchBytes, are read at a time.
	batchRows = 1000
)

// ErrOpenTimeout means that a snapshot did not open in time.
var ErrOpenTimeout = errors.New("the database has a long open transaction, which a snapshot must wait for")

// Reader opens snapshots. It is safe for concurrent use.
type Reader struct {
	Source replication.Source
	Loop   *loop.Loop
	Log    *slog.Logger
	// Scratch takes a backfill's rows that outgrow MemoryLimit.
	Scratch     txnassembler.Scratch
	MemoryLimit int

	contended atomic.Bool  // the last snapshot did not open in time
	openTime  atomic.Int64 // how long the last one with a timeout took to open
}

// waitError names the snapshot that did not open in time.
type waitError struct{ request replication.SnapshotRequest }

func (waitError) Error() string { return ErrOpenTimeout.Error() }
func (waitError) Unwrap() error { return ErrOpenTimeout }

// whileHeld runs a job while the log is held. The job must open each snapshot within timeout, and after ErrOpenTimeout
// leave nothing behind. A throwaway snapshot then waits out the open transactions with the log released, and the job
// is run again with twice the timeout. first is the job's first snapshot.
func (r *Reader) whileHeld(ctx context.Context, first replication.SnapshotRequest, job func(timeout time.Duration) error) error {
	blocked := waitError{first}
	for timeout := max(minHold, 2*time.Duration(r.openTime.Load())); ; timeout *= 2 {
		if r.contended.Load() {
			probe, err := r.open(ctx, blocked.request, MaxWait)
			if err != nil {
				return err
			}
			probe.Close()
		}
		release, err := r.Loop.Hold(ctx)
		if err != nil {
			return err
		}
		err = job(min(timeout, MaxWait))
		release()
		if !errors.As(err, &blocked) || timeout >= MaxWait {
			return err
		}
	}
}

// opened is a snapshot with the context that it was opened in.
type opened struct {
	replication.Snapshot
	cancel context.CancelFunc
}

func (o opened) Close() {
	o.Snapshot.Close()
	o.cancel()
}

// open waits for ever if timeout is 0.
func (r *Reader) open(ctx context.Context, request replication.SnapshotRequest, timeout time.Duration) (opened, error) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(cmp.Or(timeout, MaxWait), func() {
		if timeout > 0 {
			cancel()
		} else {
			r.Log.Warn("still waiting: "+ErrOpenTimeout.Error(), "table", request.Table.String())
		}
	})
	rows, err := r.Source.Snapshot(ctx, request)
	late := !timer.Stop() && timeout > 0
	r.contended.Store(late)
	if late && err == nil {
		rows.Close()
	}
	if late {
		err = waitError{request}
	}
	if err != nil {
		cancel()
	}
	return opened{rows, cancel}, err
}

// table is an open snapshot, with the assembler that gives its rows a plan's keys, and the redactions of its position.
type table struct {
	opened
	assembler *txnassembler.Assembler
	shape     evaluator.SnapshotShape
}

func (r *Reader) openTable(ctx context.Context, bound *plan.Plan, request replication.SnapshotRequest, timeout time.Duration) (*table, error) {
	began := time.Now()
	rows, err := r.open(ctx, request, timeout)
	if err != nil {
		return nil, err
	}
	if timeout > 0 {
		r.openTime.Store(int64(time.Since(began)))
	}
	var tracker *redaction.Tracker
	var from change.Position
	err = r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		tracker, from = e.Redactions(), e.Position()
		return nil
	})
	if err == nil {
		err = TrackRedactions(ctx, r.Source, bound, tracker, from, rows.Position())
	}
	if err != nil {
		rows.Close()
		return nil, err
	}
	return &table{
		opened: rows, shape: evaluator.SnapshotShape{Position: rows.Position(), Plan: bound},
		assembler: txnassembler.New(txnassembler.Options{Tables: bound.TableSettings(), Redactions: tracker, Scratch: r.Scratch, MemoryLimit: r.MemoryLimit}),
	}, nil
}

// closeWhole also frees what the assembler holds.
func (t *table) closeWhole() {
	t.assembler.Close()
	t.Close()
}

// read also fills in the shape.
func (t *table) read(ctx context.Context, visit func([]change.Row) error) error {
	return EachBatch(ctx, t.Snapshot, func(rows []change.Row) error {
		if t.shape.Source == nil {
			t.shape.Source, t.shape.Redacted = rows[0].Table, t.assembler.Adapt(rows[0]).Table
		}
		return visit(rows)
	})
}

// EachBatch reads a snapshot to its end. No batch is empty, and its slice is used again.
func EachBatch(ctx context.Context, snapshot replication.Snapshot, visit func([]change.Row) error) error {
	var batch []change.Row
	for size := 0; ; {
		row, err := snapshot.Next(ctx)
		if err != nil {
			return err
		}
		if row.Exists() {
			batch = append(batch, row)
			size += len(row.Data)
		}
		if len(batch) == batchRows || size >= evaluator.BatchBytes || !row.Exists() && len(batch) > 0 {
			err = visit(batch)
			batch, size = batch[:0], 0
		}
		if err != nil || !row.Exists() {
			return err
		}
	}
}
