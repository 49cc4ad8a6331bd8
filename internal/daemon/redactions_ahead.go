package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/replication"
	"ecad/txnassembler"
)

// Redactions is what a data_dir knows of where redacted values are.
type Redactions struct {
	Position string          `json:"position,omitempty"` // a token; empty before the first start
	Known    redaction.Saved `json:"known"`
}

// Redactions returns them as of the evaluator's position.
func (p *Daemon) Redactions(ctx context.Context) (r Redactions, err error) {
	err = p.inTurn(ctx, func() error {
		r.Known = p.redactions.Saved()
		if p.position != nil {
			r.Position = p.position.Token()
		}
		return nil
	})
	return r, err
}

// At returns a Tracker for another reader, which has just bound its config and begins at a later position.
func (r Redactions) At(ctx context.Context, source replication.Source, bound *plan.Plan, to change.Position) (_ *redaction.Tracker, err error) {
	var from change.Position
	if r.Position != "" {
		if from, err = source.ParsePosition(r.Position); err != nil {
			return nil, fmt.Errorf("data_dir was used with another kind of database (%w); give each source its own data_dir", err)
		}
	}
	tracker := redaction.New(r.Known)
	return tracker, trackAhead(ctx, source, bound, tracker, from, to)
}

// snapshotAssembler returns one that gives a snapshot's rows the config's keys, and the redactions of its position.
func (p *Daemon) snapshotAssembler(ctx context.Context, bound *plan.Plan, at change.Position) (*txnassembler.Assembler, error) {
	var tracker *redaction.Tracker
	var from change.Position
	err := p.inTurn(ctx, func() error { tracker, from = p.redactions.Fork(), p.position; return nil })
	if err == nil {
		err = trackAhead(ctx, p.source, bound, tracker, from, at)
	}
	if err != nil {
		return nil, err
	}
	return txnassembler.New(txnassembler.Options{
		Tables: plan.TableSettings(bound.Config, bound.Schema.Default), Redactions: tracker, Scratch: p.scratch, MemoryLimit: p.options.MemoryLimit,
	}), nil
}

// snapshotShape is how the first row of a snapshot was redacted, going by the log that had been read.
type snapshotShape struct {
	source, adapted *change.Table
	position        change.Position
	bound           *plan.Plan
}

func shapeOfSnapshot(first change.Row, assembler *txnassembler.Assembler, position change.Position, bound *plan.Plan) snapshotShape {
	return snapshotShape{source: first.Table, adapted: assembler.Adapt(first).Table, position: position, bound: bound}
}

// showsTooMuch reports whether the log has since shown that a column which the snapshot left in the clear was filled
// with redacted values. That happens only on Postgres: for MySQL, trackAhead has read the log. It needs the turn.
func (p *Daemon) showsTooMuch(s snapshotShape) bool {
	if s.source == nil || s.source.Numbering == nil {
		return false
	}
	tracker := p.redactions.Fork()
	tracker.Bind(plan.Redactions(s.bound.Config, s.bound.Schema.Default), s.bound.Described)
	tracker.Settle()
	redacted, _ := tracker.Meet(s.source)
	return slices.ContainsFunc(s.adapted.Columns, func(c change.Column) bool { return !c.Redacted && slices.Contains(redacted, c.Name) })
}

// vetCopies voids the copies if the transaction that ends here has shown that a snapshot holds redacted values.
func (p *Daemon) vetCopies(end change.Position) {
	for table, s := range p.copyShapes {
		if s.position.Reached(end) && p.showsTooMuch(s) {
			p.log.Warn("a copy was taken while a migration filled a column with redacted values, and is taken anew", "table", table.String())
			p.voidCopies()
			delete(p.copyShapes, table)
		}
	}
}

// forgetReachedShapes frees the shapes that the log can say no more about, since each keeps its config's engine alive.
func (p *Daemon) forgetReachedShapes() {
	maps.DeleteFunc(p.copyShapes, func(_ change.TableName, s snapshotShape) bool { return p.position.Reached(s.position) })
}

// trackAhead readies a Tracker, which knows the log up to from, for rows that are read at the later position to.
// Without a from, it only gets the config.
func trackAhead(ctx context.Context, source replication.Source, bound *plan.Plan, tracker *redaction.Tracker, from, to change.Position) error {
	tracker.Bind(plan.Redactions(bound.Config, bound.Schema.Default), bound.Described)
	// Without column numbers, only the statements on the way say what has become of a column.
	unnumbered := slices.ContainsFunc(bound.Described, func(shape *change.Table) bool { return shape.Numbering == nil })
	if unnumbered && !tracker.Empty() && from != nil && !from.Reached(to) {
		if err := readMigrations(ctx, source, bound.Present, tracker, from, to); err != nil {
			return fmt.Errorf("reading the log for migrations of redacted columns: %w", err)
		}
	}
	tracker.Keep()
	tracker.Settle()
	return nil
}

func readMigrations(ctx context.Context, source replication.Source, tables []change.TableName, tracker *redaction.Tracker, from, to change.Position) error {
	assembler := txnassembler.New(txnassembler.Options{Redactions: tracker})
	reached := errors.New("reached")
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := source.Stream(reading, replication.StreamRequest{
		From: from, Tables: tables, Started: func() {},
		Confirmed: func() change.Position { return nil },
		AcceptGap: func(*replication.Gap) bool { // the evaluator's own stream reports it
			tracker.LoseTrack()
			return true
		},
		Emit: func(_ context.Context, event *replication.Event) error {
			if event.End != nil && event.End.Reached(to) {
				stop(reached)
			}
			if reading.Err() != nil || event.Kind != replication.Write && event.Kind != replication.Altered {
				return reading.Err()
			}
			defer assembler.Reset() // only what the tracker learns is wanted
			_, err := assembler.Add(event)
			return err
		},
	})
	if errors.Is(context.Cause(reading), reached) {
		return nil
	}
	return err
}
