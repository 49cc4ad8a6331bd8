package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/state"
	"ecad/replication"
)

const (
	// A backfill reads its table in slices, each a snapshot of its own, so that live changes go on between them.
	defaultSliceRows = 200_000
	// momentRows of a slice reach the rule as if they were one transaction.
	momentRows = 1000
)

// backfill is a request and its progress, as stored.
type backfill struct {
	Token  string             `json:"token"`
	Tables []change.TableName `json:"tables"` // still to do
	Order  []string           `json:"order,omitempty"`
	// The next slice begins at the source's Cursor. Releases that had no cursors stored After instead: the last row's
	// cells of the columns in Order.
	Cursor []byte   `json:"cursor,omitempty"`
	After  [][]byte `json:"after,omitempty"`
	Rows   int64    `json:"rows"`
	// Estimated covers the tables that are done, and the present one.
	Estimated int64 `json:"estimated"`
}

func (b *backfill) midTable() bool { return b.Cursor != nil || b.After != nil }

// BackfillStatus describes a backfill that is not finished.
type BackfillStatus struct {
	Rule      string `json:"rule"`
	Rows      int64  `json:"rows"`
	Estimated int64  `json:"estimated_rows"` // the database's guess; 0 until the first rows are read
	LastError string `json:"last_error,omitempty"`

	failure error // of the last try
}

// Backfill requests that a rule be shown its tables' rows. One that is under way goes on.
func (p *Daemon) Backfill(ctx context.Context, rule string) (BackfillStatus, error) {
	if err := p.requireTarget(RuleTarget, rule); err != nil {
		return BackfillStatus{}, err
	}
	tables, err := p.current.Load().Engine.BackfillTables(rule)
	if err != nil {
		return BackfillStatus{}, refuse(ErrInvalid, "%v", err)
	}
	job := backfill{Token: rand.Text(), Tables: tables}
	err = p.durably(ctx, func() error {
		if !state.Load(p.writer, state.Backfills.Key(rule), &job) {
			p.saveBackfill(rule, &job)
		}
		return nil
	})
	return BackfillStatus{Rule: rule, Rows: job.Rows, Estimated: job.Estimated}, err
}

// CancelBackfill drops a request. The actions that it has queued stay.
func (p *Daemon) CancelBackfill(ctx context.Context, rule string) error {
	return p.durably(ctx, func() error {
		if p.writer.Get(state.Backfills.Key(rule)) == nil {
			return refuse(ErrNotFound, "no backfill of %q is under way", rule)
		}
		p.saveBackfill(rule, &backfill{})
		return nil
	})
}

func (p *Daemon) saveBackfill(rule string, job *backfill) {
	if len(job.Tables) == 0 {
		p.writer.Delete(state.Backfills.Key(rule))
	} else {
		state.Save(p.writer, state.Backfills.Key(rule), job)
	}
	p.batch.dirty = true
	p.showBackfills()
}

func (p *Daemon) showBackfills() {
	var statuses []BackfillStatus
	state.ScanPrefix(p.writer, state.Backfills.Key(), func(key, value []byte) bool {
		var job backfill
		state.Decode(p.writer, key, value, &job)
		statuses = append(statuses, BackfillStatus{Rule: string(key[1:]), Rows: job.Rows, Estimated: max(job.Estimated, job.Rows)})
		return true
	})
	p.view.update(func(v *viewed) { v.backfills = statuses })
}

// runnableBackfills leaves out those of paused rules, which would miss their rows.
func (p *Daemon) runnableBackfills() (rules []string) {
	v := p.view.get()
	for _, job := range v.backfills {
		if !v.pauses.Rules[job.Rule] {
			rules = append(rules, job.Rule)
		}
	}
	return rules
}

// awaitBackfills returns once none can go on, with the errors of those that need a person.
func (p *Daemon) awaitBackfills(ctx context.Context) error {
	for ; ctx.Err() == nil; sleep(ctx, 10*time.Millisecond) {
		var blocked error
		v, working := p.view.get(), false
		for _, job := range v.backfills {
			switch {
			case v.pauses.Rules[job.Rule]:
			case IsSourceProblem(job.failure):
				blocked = errors.Join(blocked, fmt.Errorf("the backfill of %s cannot go on: %w", job.Rule, job.failure))
			default:
				working = true
			}
		}
		if !working {
			return blocked
		}
	}
	return nil
}

func (p *Daemon) runBackfills(ctx context.Context) {
	for ctx.Err() == nil {
		rules := p.runnableBackfills()
		if len(rules) == 0 || p.view.outboxFull.Load() {
			sleep(ctx, time.Second/4)
			continue
		}
		for _, rule := range rules {
			if err := p.backfillSlice(ctx, rule); err != nil && ctx.Err() == nil {
				p.log.Warn("a backfill failed, and will be tried again", "rule", rule, "error", err.Error())
				p.view.editBackfill(rule, func(status *BackfillStatus) { status.LastError, status.failure = err.Error(), err })
				sleep(ctx, snapshotPatience/2)
			}
		}
	}
}

func (p *Daemon) backfillSlice(ctx context.Context, rule string) error {
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	var job backfill
	var bound *plan.Plan
	err := p.inTurn(ctx, func() error {
		bound = p.current.Load()
		if !state.Load(p.writer, state.Backfills.Key(rule), &job) {
			return nil
		}
		if tables, _ := bound.Engine.BackfillTables(rule); !slices.Contains(tables, job.Tables[0]) {
			p.log.Warn("a backfill is dropped: its rule no longer takes the table's inserts", "rule", rule, "table", job.Tables[0].String())
			job.Tables = nil
			p.saveBackfill(rule, &job)
		}
		return nil
	})
	if err != nil || len(job.Tables) == 0 {
		return err
	}
	request, err := p.sliceRequest(ctx, bound, rule, &job)
	if err != nil {
		return err
	}
	progress := func(rows, estimated int64) {
		if !job.midTable() && rows == 0 {
			job.Estimated = job.Rows + estimated
		}
		p.view.editBackfill(rule, func(s *BackfillStatus) { s.Rows, s.Estimated = job.Rows+rows, max(job.Estimated, job.Rows+rows) })
	}
	var stuck error // kept apart, since an error that apply returns stops the daemon
	apply := func(s *snapshot) error {
		if request.Cursor != nil && bytes.Equal(s.cursor, request.Cursor) {
			stuck = &replication.Problem{Cause: fmt.Sprintf("a slice of %s ended at the key where it began, so the server does not compare that key as it sorts it", request.Table),
				Remedy: "rebuild the key's index, or drop the request with: ecad backfill --cancel " + rule}
			return nil
		}
		var stored backfill
		state.Load(p.writer, state.Backfills.Key(rule), &stored)
		if stored.Token != job.Token || p.current.Load() != bound || p.pauses.Rules[rule] {
			p.showBackfills()
			return nil // cancelled, reloaded or paused meanwhile
		}
		if p.showsTooMuch(s.first) {
			return nil // the slice is read again
		}
		return p.applySlice(rule, &job, s)
	}
	err = p.atSnapshot(ctx, bound, request, progress, apply)
	if errors.Is(err, replication.ErrStaleCursor) {
		p.restartTable(rule, &job)
		request.Cursor, request.After = nil, nil
		err = p.atSnapshot(ctx, bound, request, progress, apply)
	}
	return cmp.Or(err, stuck)
}

// restartTable is for a key that has changed between two slices: the rows still to read could be anywhere in its order.
func (p *Daemon) restartTable(rule string, job *backfill) {
	if job.midTable() {
		p.log.Warn("a backfill reads its table again from the start, since the key has changed; some rows reach the rule twice",
			"rule", rule, "table", job.Tables[0].String())
	}
	job.Cursor, job.After = nil, nil
}

// sliceRequest orders by the configured key, then by the table's own, which alone is sure to be unique. Where
// there is no such order to resume from, the table is one slice.
func (p *Daemon) sliceRequest(ctx context.Context, bound *plan.Plan, rule string, job *backfill) (replication.SnapshotRequest, error) {
	request := replication.SnapshotRequest{Table: job.Tables[0]}
	shapes, err := p.source.Describe(ctx, job.Tables[:1])
	if err != nil {
		return request, err
	} else if len(shapes) == 0 {
		return request, &replication.Problem{Cause: fmt.Sprintf("the table %s is gone", request.Table),
			Remedy: "put it back, or drop the request with: ecad backfill --cancel " + rule}
	}
	var own []string
	for _, index := range shapes[0].Key {
		own = append(own, shapes[0].Columns[index].Name)
	}
	settings := plan.TableSettings(bound.Config, bound.Schema.Default)[request.Table]
	request.Key = slices.Clone(settings.Key)
	redacted := slices.Clone(settings.Redact)
	for _, withheld := range p.view.get().withheld {
		if withheld.Table == request.Table {
			redacted = append(redacted, withheld.Column)
		}
	}
	// A cursor is stored, so it may hold no redacted cell; and a configured column may hold a null, which no cursor can.
	resumable := len(own) > 0 && !slices.ContainsFunc(own, func(name string) bool { return slices.Contains(redacted, name) }) &&
		!slices.ContainsFunc(settings.Key, func(name string) bool { return !slices.Contains(own, name) })
	for _, name := range own {
		if !slices.Contains(request.Key, name) {
			request.Key = append(request.Key, name)
		}
	}
	if !resumable || !slices.Equal(job.Order, request.Key) {
		p.restartTable(rule, job)
		job.Order = request.Key
	}
	if resumable {
		request.Cursor, request.After, request.Limit = job.Cursor, job.After, cmp.Or(p.options.SliceRows, defaultSliceRows)
	}
	return request, nil
}

func (p *Daemon) applySlice(rule string, job *backfill, s *snapshot) error {
	at := change.Commit{Position: s.position.String(), Time: p.engine.Clock()}
	inserts := make([]change.Change, 0, momentRows)
	size := 0
	show := func() {
		p.engine.Backfill(rule, at, []byte(job.Token), inserts)
		inserts, size = inserts[:0], 0
	}
	err := s.rows.Each(func(row *change.Change) error {
		insert := *row
		insert.Place, job.Rows = uint64(job.Rows), job.Rows+1
		inserts, size = append(inserts, insert), size+len(row.New.Data)
		if len(inserts) == momentRows || size >= batchBytes {
			show()
		}
		return p.writer.Err()
	})
	if err != nil {
		return err
	}
	show()
	job.Cursor, job.After = s.cursor, nil
	if !job.midTable() {
		job.Tables, job.Order = job.Tables[1:], nil
	}
	if len(job.Tables) == 0 {
		p.log.Info("a backfill is finished", "rule", rule, "rows", job.Rows)
	}
	p.saveBackfill(rule, job)
	return p.commit()
}
