package sql

import (
	"context"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/exactlyonce"
	"ecad/internal/sqlaction"
	"ecad/internal/writelog"
	"ecad/sinks"
)

// retry keeps one retried group from overwriting what newer actions have written.
type retry struct {
	log      *writelog.Log
	work     *exactlyonce.Work
	group    *exactlyonce.Group
	upserted *upsertedTables
	// disturbed has the tables in which the group's own statements may have undone a newer write.
	disturbed map[change.TableName]bool
}

// beginRetry returns nil if the group needs no such care.
func (s *session) beginRetry(ctx context.Context, work *exactlyonce.Work, g *exactlyonce.Group) (*retry, error) {
	if s.log == nil || !g.Retried {
		return nil, nil
	}
	upserted, err := s.upsertedTables(ctx)
	return &retry{log: s.log, work: work, group: g, upserted: upserted, disturbed: map[change.TableName]bool{}}, err
}

// verdict says how much of a write is still to be applied.
type verdict struct {
	isSuperseded bool     // nothing is
	newerColumns []string // an upsert must leave these alone in a row that exists
}

func (r *retry) judge(action *sinks.Action, write *sqlaction.Write) (v verdict, err error) {
	age, isRetried := writelog.AgeOf(action)
	for _, e := range r.upserted.effectsOf(write) {
		switch {
		case e.Effect == writelog.Unknown:
			r.disturbed[e.table.name] = true
		case isRetried && e.key != nil && write.Mode != config.Append:
			if v, err = r.judgeRow(e, write, age); err != nil {
				return v, err
			}
			if v.isSuperseded || len(v.newerColumns) > 0 {
				r.work.Superseded(action, e.table.name.String(), v.isSuperseded)
			}
		}
	}
	return v, nil
}

// judgeRow takes an upsert, or a delete by key.
func (r *retry) judgeRow(e effect, write *sqlaction.Write, age uint64) (v verdict, err error) {
	t := e.table
	targets := []writelog.Target{e.Target, t.wholeTarget()}
	for _, key := range t.keys {
		if target, found := t.rowTarget(key, write.Columns, write.Values); found && target != e.Target {
			targets = append(targets, target)
		}
	}
	newer, isCertain, err := r.log.Newer(age, targets...)
	if err != nil {
		return v, exactlyonce.Stop(err)
	}
	for _, record := range newer {
		switch {
		case record.Target != e.Target || record.Effect == writelog.Unknown: // by another key, it may have been another row
			isCertain = false
		case record.Effect == writelog.Deleted:
			v.isSuperseded = true
		default:
			v.newerColumns = append(v.newerColumns, record.Columns...)
		}
	}
	isNewer := func(column string) bool { return slices.Contains(v.newerColumns, column) }
	if v.newerColumns != nil && !slices.ContainsFunc(write.Columns, func(column string) bool { return !isNewer(column) }) {
		v.isSuperseded = true
	}
	if !slices.ContainsFunc(write.Columns, func(column string) bool { return isNewer(column) && !slices.Contains(e.key, column) }) {
		v.newerColumns = nil
	}
	if r.disturbed[t.name] && len(newer) > 0 {
		v, isCertain = verdict{}, false
	}
	if isCertain || v.isSuperseded {
		return v, nil
	}
	if isOverruled, err := r.log.Doubt(r.group.ID, r.group.First); isOverruled || err != nil {
		return v, exactlyonce.Stop(err)
	}
	return v, refuse("%s may have been written since this action was made, and ecad cannot tell whether that has superseded it; "+
		"look at its row, then ecad dlq retry once more to apply it, or else ecad dlq drop", t.name)
}
