package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/audit"
	"ecad/internal/monitor"
	"ecad/internal/provision"
)

func (d *discovery) logLeftOut() {
	causes := map[string]bool{}
	for _, problem := range d.Loop.View().Plan.LeftOut {
		if causes[problem.Cause] = true; !d.loggedLeftOut[problem.Cause] {
			d.Log.Warn(problem.Cause, "fix", problem.Remedy)
		}
	}
	d.loggedLeftOut = causes
}

func (d *discovery) noteFailure(ctx context.Context, err error) {
	if ctx.Err() != nil || err != nil && !d.Streaming() { // then the stream reports the same trouble
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("new tables and partitions cannot be taken in: %w", err)
	}
	if err != nil && (d.failure == nil || d.failure.Error() != err.Error()) {
		d.Log.Warn(err.Error())
	}
	d.failure = err
}

func (d *discovery) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = nil
	clear(d.failures)
}

// TableWarnings says which matching tables are not watched, and why.
func (r *Rollout) TableWarnings() []monitor.Warning {
	d, problems := r.discovery, slices.Clone(r.Loop.View().Plan.LeftOut)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil {
		problems = append(problems, provision.AsProblem(d.failure))
	}
	for _, table := range slices.SortedFunc(maps.Keys(d.failures), change.TableName.Compare) {
		problems = append(problems, unreadTable(table, d.failures[table].err))
	}
	return audit.AsWarnings(problems)
}
