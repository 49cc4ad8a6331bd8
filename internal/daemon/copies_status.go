package daemon

import (
	"context"
	"slices"
	"strings"

	"ecad/change"
	"ecad/rules"
)

// CopyStatus describes the copy of a table.
type CopyStatus struct {
	Table string    `json:"table"`
	State CopyState `json:"state"`
	Rows  int64     `json:"rows"`
	// Estimated is the size of the table, while its snapshot is being read.
	Estimated int64 `json:"estimated,omitempty"`
}

// CopyState says how far a copy has come.
type CopyState string

const (
	copyMissing CopyState = "missing"
	copyTaking  CopyState = "taking"
	copyWaiting CopyState = "waiting" // for the log to reach its snapshot
	copyCurrent CopyState = "current"
	copyStale   CopyState = "stale" // in use until it is taken anew
)

func (p *Daemon) copyStatuses(ctx context.Context) ([]CopyStatus, error) {
	v, engine, statuses := p.view.get(), p.current.Load().Engine, []CopyStatus{}
	add := func(status CopyStatus) {
		if !slices.ContainsFunc(statuses, func(known CopyStatus) bool { return known.Table == status.Table }) {
			statuses = append(statuses, status)
		}
	}
	if v.copying != nil {
		add(*v.copying)
	}
	var stored map[change.TableName]int64
	if !p.started.Load() {
		if err := p.inTurn(ctx, func() error { stored = rules.StoredCopies(p.writer); return nil }); err != nil {
			return nil, err
		}
	}
	for _, copied := range engine.Copies() {
		status := CopyStatus{Table: copied.Table.String(), State: copyCurrent, Rows: copied.Rows}
		if copied.Stale {
			status.State = copyStale
		}
		if rows, found := stored[copied.Table]; found {
			status.Rows = rows
		} else if stored != nil {
			status.State = copyMissing
		}
		if _, replaced := v.waitingCopies[copied.Table]; !replaced {
			add(status)
		}
	}
	for table, rows := range v.waitingCopies {
		add(CopyStatus{Table: table.String(), State: copyWaiting, Rows: rows})
	}
	slices.SortFunc(statuses, func(a, b CopyStatus) int { return strings.Compare(a.Table, b.Table) })
	return statuses, nil
}
