package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/state"
	"ecad/replication"
)

// The pause between audits grows with the time that one takes, since a table may have thousands of partitions.
const (
	leastAuditPause = 3 * time.Second
	mostAuditPause  = time.Minute
	auditPauseRatio = 30
)

// SourceWarning is something about the watched tables that may make actions wrong or missing.
type SourceWarning struct {
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func auditKey(table change.TableName) []byte {
	return state.Audits.Key(table.Schema, "\x00", table.Name)
}

// auditRequest needs the turn.
func (p *Daemon) auditRequest(tables []change.TableName) replication.AuditRequest {
	request := replication.AuditRequest{Tables: tables, Read: p.position, Records: map[change.TableName][]byte{}}
	for _, table := range tables {
		// Without a position, no earlier commit was promised to anyone.
		if record := p.writer.Get(auditKey(table)); record != nil && p.position != nil {
			request.Records[table] = slices.Clone(record)
		}
	}
	return request
}

// recordNewTables gives later audits something to compare with. It needs p.reloading, and comes before the snapshots.
func (p *Daemon) recordNewTables(ctx context.Context, tables []change.TableName) error {
	auditor, can := p.source.(replication.Auditor)
	if !can {
		return nil
	}
	var known replication.AuditRequest
	if err := p.inTurn(ctx, func() error { known = p.auditRequest(tables); return nil }); err != nil {
		return err
	}
	tables = slices.DeleteFunc(slices.Clone(tables), func(table change.TableName) bool { return known.Records[table] != nil })
	if len(tables) == 0 {
		return nil
	}
	result, err := auditor.Audit(ctx, replication.AuditRequest{Tables: tables})
	if err != nil {
		p.showWarnings([]*replication.Problem{auditFailure(err)})
		return nil
	}
	return p.storeAudit(ctx, result)
}

// forgetAudits drops the records of the tables that this config or the last names, but that no rule watches now: what
// happens to them from here on is no gap. It needs the turn.
func (p *Daemon) forgetAudits(named []*change.Table) {
	watched := p.streamedTables()
	if !p.started.Load() { // a start may put the previous rules in force first, while the config's wait for their copies
		watched = union(watched, p.current.Load().Engine.Watched())
	}
	kept := map[change.TableName]bool{}
	for _, table := range watched {
		kept[table] = true
	}
	for _, shape := range slices.Concat(p.recall(), named) {
		if !kept[shape.TableName] {
			p.writer.Delete(auditKey(shape.TableName))
		}
	}
}

// watchCatalog returns when ctx ends, or with what needs a person.
func (p *Daemon) watchCatalog(ctx context.Context) error {
	for {
		pause := min(max(auditPauseRatio*time.Duration(p.auditTook.Load()), leastAuditPause), mostAuditPause)
		sleep(ctx, pause)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := p.audit(ctx, true); err != nil {
			return err
		}
	}
}

// audit has the source compare its catalog with the records in the store, to find what the log does not show. It
// returns what must stop the rules. An audit that cannot be made is a warning.
func (p *Daemon) audit(ctx context.Context, periodic bool) error {
	auditor, can := p.source.(replication.Auditor)
	if !can {
		return nil
	}
	// Wait for any copy that is being taken: what the audit finds could not mark it stale yet, and is said only once.
	select {
	case p.reloading <- struct{}{}:
		defer func() { <-p.reloading }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var request replication.AuditRequest
	retaking := false
	err := p.inTurn(ctx, func() error {
		request, retaking = p.auditRequest(p.streamedTables()), p.copiesVoid
		return nil
	})
	if err != nil || retaking && periodic {
		return err
	}
	request.AcceptGap = p.mayAcceptGap()
	began := time.Now()
	result, err := auditor.Audit(ctx, request)
	if err != nil {
		if ctx.Err() == nil && (!periodic || p.view.get().state == Streaming) { // else the stream reports the same trouble
			p.showWarnings([]*replication.Problem{auditFailure(err)})
		}
		return nil
	}
	p.auditTook.Store(int64(time.Since(began)))
	if err := p.storeAudit(ctx, result); err != nil {
		return err
	}
	warnings, blocking := sortProblems(result.Problems)
	p.showWarnings(warnings)
	switch {
	case blocking != nil || result.Gap == nil:
		return blocking
	case request.AcceptGap:
		p.logAcceptedGap(result.Gap)
		return nil
	}
	return result.Gap
}

// storeAudit commits the records together with what they mean for the copies, since no later audit will say it again.
func (p *Daemon) storeAudit(ctx context.Context, result replication.Audit) error {
	if len(result.Records)+len(result.Altered) == 0 {
		return nil
	}
	return p.durably(ctx, func() error {
		for table, record := range result.Records {
			p.writer.Set(auditKey(table), record)
		}
		for table, columns := range result.Altered {
			p.engine.Altered(table, columns)
			if p.next != nil {
				p.next.staged.Altered(table, columns)
			}
		}
		return nil
	})
}

func auditFailure(err error) *replication.Problem {
	remedy := "see that the database is up and that ecad's role can read its catalog"
	if problem, ok := errors.AsType[*replication.Problem](err); ok {
		err, remedy = errors.New(problem.Cause), problem.Remedy
	}
	return &replication.Problem{
		Severity: replication.Warning, Remedy: remedy,
		Cause: fmt.Sprintf("ecad cannot look at the watched tables in the catalog, so changes that are not logged would go unnoticed: %v", err),
	}
}

// showWarnings logs those that are new.
func (p *Daemon) showWarnings(problems []*replication.Problem) {
	warnings, known := sourceWarnings(problems), map[SourceWarning]bool{}
	p.view.update(func(v *viewed) {
		for _, warning := range v.warnings {
			known[warning] = true
		}
		v.warnings = warnings
	})
	for _, warning := range warnings {
		if !known[warning] {
			p.log.Warn(warning.Cause, "fix", warning.Remedy)
		}
	}
}

func sourceWarnings(problems []*replication.Problem) (warnings []SourceWarning) {
	for _, problem := range problems {
		warnings = append(warnings, SourceWarning{problem.Cause, problem.Remedy})
	}
	return warnings
}

// foreseeAudit returns what the next run's first audit would find. It stores nothing.
func (p *Daemon) foreseeAudit(ctx context.Context) (result replication.Audit) {
	auditor, can := p.source.(replication.Auditor)
	if !can {
		return result
	}
	var request replication.AuditRequest
	err := p.inTurn(ctx, func() error {
		var tables []change.TableName
		watched := p.current.Load().Engine.Watched()
		for _, shape := range p.recall() {
			if slices.Contains(watched, shape.TableName) {
				tables = append(tables, shape.TableName)
			}
		}
		request = p.auditRequest(tables)
		request.Preview = true
		return nil
	})
	if err == nil && request.Tables != nil {
		result, err = auditor.Audit(ctx, request)
	}
	if err != nil {
		return replication.Audit{Problems: []*replication.Problem{auditFailure(err)}}
	}
	return result
}
