package daemon

import (
	"context"
	"reflect"
	"slices"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/state"
)

// WithheldColumn is redacted though the config does not name it.
type WithheldColumn struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	Cause  string `json:"cause"` // and the remedy
}

func (p *Daemon) loadRedactions() {
	var saved redaction.Saved
	if !state.Load(p.writer, state.Redacted.Key(), &saved) {
		saved = redaction.Assume(plan.Redactions(p.Config(), p.source.DefaultSchema()), p.recall())
	}
	p.redactions, p.copyShapes = redaction.New(saved), map[change.TableName]snapshotShape{}
	p.view.update(func(v *viewed) { v.withheld = p.redactions.Withheld(p.current.Load().Engine.Watched()) })
}

// noteBoundAt notes the end of the log just after a reloaded config was checked against the schema. The column names
// in its redact lists are only known to be right from there on.
func (p *Daemon) noteBoundAt(ctx context.Context, bound *plan.Plan) error {
	if old := p.current.Load(); reflect.DeepEqual(plan.Redactions(old.Config, old.Schema.Default), plan.Redactions(bound.Config, bound.Schema.Default)) {
		return nil
	}
	head, err := p.head(ctx, headTimeout)
	if err != nil {
		return err
	}
	return p.inTurn(ctx, func() error { p.boundAt = head.Position; return nil })
}

// bindRedactions is for rules that have just been put in force.
func (p *Daemon) bindRedactions(bound *plan.Plan) {
	if p.redactions.Bind(plan.Redactions(bound.Config, bound.Schema.Default), bound.Described) {
		p.restart = true
	}
	p.settleRedactions(nil)
	p.noteRedactions()
}

// settleRedactions stops redacting what only the previous config named, once the log is read up to boundAt.
func (p *Daemon) settleRedactions(next change.Position) {
	if !p.redactions.Pending() || !p.due(p.boundAt, next) {
		return
	}
	if p.redactions.Settle() && (next != nil || p.assembler.InTransaction()) {
		p.restart = true
	}
	p.noteRedactions()
}

// keepRedactions goes with each move of the position, so that the two are stored together.
func (p *Daemon) keepRedactions(end change.Position) {
	if p.redactions.Keep() {
		p.noteRedactions()
		p.vetCopies(end)
	}
}

func (p *Daemon) noteRedactions() {
	state.Save(p.writer, state.Redacted.Key(), p.redactions.Saved())
	p.batch.dirty = true
	withheld := p.redactions.Withheld(p.engine.Watched())
	for _, w := range withheld {
		if !slices.Contains(p.warnedOf, w) {
			p.log.Warn("a column is withheld: "+w.Cause(), "table", w.Table.String(), "column", w.Column)
		}
	}
	p.warnedOf = withheld
	for _, was := range p.view.get().withheld {
		if !slices.ContainsFunc(withheld, func(w redaction.Withheld) bool { return w.Table == was.Table && w.Column == was.Column }) {
			p.engine.Altered(was.Table, []string{was.Column}) // a copy that was taken while it was withheld lacks its values
		}
	}
	p.view.update(func(v *viewed) { v.withheld = withheld })
}

func withheldColumns(withheld []redaction.Withheld) []WithheldColumn {
	columns := []WithheldColumn{}
	for _, w := range withheld {
		columns = append(columns, WithheldColumn{w.Table.String(), w.Column, w.Cause()})
	}
	return columns
}
