// Package audit has the source compare its catalog with records in the store, to find the changes that its log does
// not show. It owns those records, and the warnings that come of it.
package audit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/remedy"
	"ecad/replication"
)

// The pause between audits grows with the time that one takes, since a table may have thousands of partitions.
const (
	minPause   = 3 * time.Second
	maxPause   = time.Minute
	pauseRatio = 30
)

// Auditor does nothing for a source that is no replication.Auditor. Run and RecordNew must not overlap each other or
// the taking of a copy: what an audit finds is said only once, and could not make an unfinished copy stale.
type Auditor struct {
	source replication.Auditor // may be nil
	loop   *loop.Loop
	log    *slog.Logger

	mu       sync.Mutex
	warnings []monitor.Warning
	took     time.Duration // the last that succeeded
}

// New returns an Auditor of a source.
func New(source replication.Source, l *loop.Loop, log *slog.Logger) *Auditor {
	auditor, _ := source.(replication.Auditor)
	return &Auditor{source: auditor, loop: l, log: log}
}

// Pause is how long to wait before the next audit.
func (a *Auditor) Pause() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return min(max(pauseRatio*a.took, minPause), maxPause)
}

// Warnings returns those of the last audit.
func (a *Auditor) Warnings() []monitor.Warning {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.warnings)
}

func newRequest(e *evaluator.Evaluator, tables []change.TableName) replication.AuditRequest {
	request := replication.AuditRequest{Tables: tables, KeysOnly: e.KeysOnly(), Matched: e.Matched(), Read: e.Position()}
	request.Records = make(map[change.TableName][]byte, len(tables))
	if request.Read == nil { // no earlier commit was promised to anyone
		return request
	}
	stored := evaluator.AuditRecords(e.Writer())
	for _, table := range tables {
		if record := stored[table]; record != nil {
			request.Records[table] = record
		}
	}
	return request
}

// RecordNew gives later audits something to compare with. Call it before the tables' snapshots.
func (a *Auditor) RecordNew(ctx context.Context, tables []change.TableName) error {
	if a.source == nil {
		return nil
	}
	err := a.loop.Do(ctx, func(e *evaluator.Evaluator) error {
		known := newRequest(e, tables).Records
		tables = slices.DeleteFunc(slices.Clone(tables), func(table change.TableName) bool { return known[table] != nil })
		return nil
	})
	if err != nil || len(tables) == 0 {
		return err
	}
	result, err := a.source.Audit(ctx, replication.AuditRequest{Tables: tables})
	if err != nil {
		a.show([]*replication.Problem{failure(err)})
		return nil
	}
	return a.store(ctx, result)
}

// Round says how one audit is to go.
type Round struct {
	// Periodic means that it may be left out while the copies are taken anew.
	Periodic bool
	// Quiet keeps a failure from being shown, since the stream reports the same trouble.
	Quiet bool
	// AcceptGap, if set, is told of a gap in place of the caller.
	AcceptGap func(*replication.Gap)
}

// Run audits the streamed tables, and returns what must stop the rules. An audit that cannot be made is a warning.
func (a *Auditor) Run(ctx context.Context, round Round) error {
	if a.source == nil {
		return nil
	}
	var request replication.AuditRequest
	retaking := false
	err := a.loop.Do(ctx, func(e *evaluator.Evaluator) error {
		request, retaking = newRequest(e, e.StreamedTables()), e.CopiesAreVoid()
		return nil
	})
	if err != nil || retaking && round.Periodic {
		return err
	}
	request.AcceptGap = round.AcceptGap != nil
	began := time.Now()
	result, err := a.source.Audit(ctx, request)
	if err != nil {
		if ctx.Err() == nil && !round.Quiet {
			a.show([]*replication.Problem{failure(err)})
		}
		return nil
	}
	a.mu.Lock()
	a.took = time.Since(began)
	a.mu.Unlock()
	if err := a.store(ctx, result); err != nil {
		return err
	}
	warnings, blocking := provision.SortProblems(result.Problems)
	a.show(warnings)
	switch {
	case blocking != nil || result.Gap == nil:
		return blocking
	case request.AcceptGap:
		round.AcceptGap(result.Gap)
		return nil
	}
	return result.Gap
}

// store commits the records together with what they mean for the copies, since no later audit will say it again.
func (a *Auditor) store(ctx context.Context, result replication.Audit) error {
	if len(result.Records)+len(result.Altered) == 0 {
		return nil
	}
	return a.loop.Write(ctx, func(e *evaluator.Evaluator) error {
		for table, record := range result.Records {
			e.Writer().Set(evaluator.AuditKey(table), record)
		}
		for table, columns := range result.Altered {
			e.Altered(table, columns)
		}
		return nil
	})
}

func failure(err error) *replication.Problem {
	cause, remedy := err.Error(), "see that the database is up and that ecad's role can read its catalog"
	if problem, ok := errors.AsType[*replication.Problem](err); ok {
		cause, remedy = problem.Cause, problem.Remedy
	}
	return &replication.Problem{
		Severity: replication.Warning, Remedy: remedy,
		Cause: "ecad cannot look at the watched tables in the catalog, so changes that are not logged would go unnoticed: " + cause,
	}
}

// show logs those that are new.
func (a *Auditor) show(problems []*replication.Problem) {
	a.mu.Lock()
	defer a.mu.Unlock()
	known := map[monitor.Warning]bool{}
	for _, warning := range a.warnings {
		known[warning] = true
	}
	a.warnings = AsWarnings(problems)
	for _, warning := range a.warnings {
		if !known[warning] {
			a.log.Warn(warning.Cause, "fix", warning.Remedy)
		}
	}
}

// AsWarnings returns problems as a status has them.
func AsWarnings(problems []*replication.Problem) (warnings []monitor.Warning) {
	for _, group := range remedy.Group(problems) {
		for i, problem := range group {
			warnings = append(warnings, monitor.Warning{Cause: problem.Cause, Remedy: problem.Remedy, LikePrevious: i > 0})
		}
	}
	return warnings
}

// Preview returns what the next run's first audit would find. It stores nothing.
func (a *Auditor) Preview(ctx context.Context) (result replication.Audit) {
	if a.source == nil {
		return result
	}
	var request replication.AuditRequest
	err := a.loop.Do(ctx, func(e *evaluator.Evaluator) error {
		var tables []change.TableName
		watched := map[change.TableName]bool{}
		for _, table := range e.View().Plan.Engine.Watched() {
			watched[table] = true
		}
		for _, shape := range evaluator.RememberedShapes(e.Writer()) {
			if watched[shape.TableName] {
				tables = append(tables, shape.TableName)
			}
		}
		request = newRequest(e, tables)
		request.Preview = true
		return nil
	})
	if err == nil && request.Tables != nil {
		result, err = a.source.Audit(ctx, request)
	}
	if err != nil {
		return replication.Audit{Problems: []*replication.Problem{failure(err)}}
	}
	return result
}
