package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/plan"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// A backfill reads its table in slices, each a snapshot of its own, so that live changes go on between them.
const (
	defaultSliceRows = 200_000
	// A slice is one step, which the outbox cannot stop halfway. So it is cut to the room that is left, going by the
	// last slice's actions, or at first by a guess.
	minSliceRows       = 100
	guessedBytesPerRow = 4 << 10
)

// slice is one snapshot of a backfill.
type slice struct {
	*Backfills
	rule    string
	job     job
	plan    *plan.Plan
	request replication.SnapshotRequest
	// recounts is rules.Engine's Recounts, and begins says that the slice is the first of such a backfill.
	recounts, begins bool

	// What was read. Large rows are on disk, so applying them needs no server.
	table  *table
	rows   *txnassembler.Transaction
	cursor []byte // where the next slice begins; nil after the last
}

func (b *Backfills) nextSlice(ctx context.Context, rule string, bytesPerRow int64) error {
	if err := b.Loop.CatchUp(ctx); err != nil {
		return err
	}
	if b.AwaitShards != nil {
		if err := b.AwaitShards(ctx); err != nil {
			return err
		}
	}
	s := &slice{Backfills: b, rule: rule}
	var room int64
	err := b.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		s.plan, room = e.View().Plan, min(e.OutboxRoom(), e.DiskRoom())
		if s.job = loadJob(e.Writer(), rule); len(s.job.Tables) == 0 {
			return nil
		}
		if _, err := s.plan.Engine.BackfillTables(rule); err != nil {
			b.Log.Warn("a backfill is dropped", "rule", rule, "cause", err.Error())
			s.job.Tables = nil
			return b.drop(e, rule)
		}
		s.recounts = s.plan.Engine.Recounts(rule)
		if e.Engine().LacksRecount(rule, s.job.Token) {
			s.beginRecount()
		}
		return nil
	})
	if err != nil || len(s.job.Tables) == 0 {
		return err
	}
	if !s.isWantedBy(s.plan) {
		return s.passOver(ctx, "the rule no longer has it")
	}
	fitting := max(room/cmp.Or(bytesPerRow, guessedBytesPerRow), minSliceRows)
	err = s.take(ctx, int(min(fitting, int64(cmp.Or(b.SliceRows, defaultSliceRows)))))
	if err != nil && ctx.Err() == nil && !IsNamed(s.plan, rule, s.job.Tables[0]) && IsGone(ctx, s.Source, s.job.Tables[0]) {
		return s.passOver(ctx, "it was dropped")
	}
	return err
}

// IsGone reports whether a table is known not to exist. After a snapshot has failed, it tells whether that is why.
func IsGone(ctx context.Context, source replication.Catalog, table change.TableName) bool {
	shapes, err := source.Describe(ctx, []change.TableName{table})
	return err == nil && len(shapes) == 0
}

func (s *slice) isWantedBy(bound *plan.Plan) bool {
	tables, _ := bound.Engine.BackfillTables(s.rule) // none, if the rule takes no backfills
	return slices.Contains(tables, s.job.Tables[0])
}

func (s *slice) passOver(ctx context.Context, cause string) error {
	return s.Loop.Do(ctx, func(e *evaluator.Evaluator) error { return s.skip(e, cause) })
}

func (s *slice) skip(e *evaluator.Evaluator, cause string) error {
	stored := loadJob(e.Writer(), s.rule)
	if stored.Token != s.job.Token || e.CopiesAreVoid() { // then no rules run, and the next slice comes here again
		return nil
	}
	s.Log.Info("a backfill passes over a table", "rule", s.rule, "table", s.job.Tables[0].String(), "cause", cause)
	e.EndFirstBackfill(s.rule, s.job.Tables[0])
	stored.nextTable(e.Writer(), s.rule)
	return s.advanced(e, &stored)
}

func (s *slice) advanced(e *evaluator.Evaluator, j *job) error {
	if len(j.Tables) == 0 {
		e.CompleteRecount(s.rule, j.Token)
	}
	err := s.save(e, s.rule, j)
	if err == nil && len(j.Tables) == 0 {
		s.Log.Info("a backfill is finished", "rule", s.rule, "rows", j.Rows)
	}
	return err
}

func (s *slice) take(ctx context.Context, limit int) (err error) {
	tables, _ := s.plan.Engine.BackfillTables(s.rule)
	if _, err = rules.CompileRowFilter(s.plan.Config, s.plan.Schema, tables, s.job.Where); err != nil {
		return &replication.Problem{Cause: "the tables have changed since the request: " + err.Error(), Remedy: "drop it with: ecad backfill --cancel " + s.rule}
	}
	if err := s.makeRequest(ctx, limit); err != nil {
		return err
	}
	err = s.readAndApply(ctx)
	if errors.Is(err, replication.ErrStaleCursor) {
		s.restartTable()
		s.request.Cursor, s.request.After = nil, nil
		err = s.readAndApply(ctx)
	}
	return err
}

// beginRecount makes the slice the first of its backfill, whatever was shown before. The job is changed when it is applied.
func (s *slice) beginRecount() {
	s.begins, s.job.Where = true, ""
	s.job.Cursor, s.job.After, s.job.Rows = nil, nil, 0
}

// restartTable is for a key that has changed between two slices: the rows still to read could be anywhere in its order.
func (s *slice) restartTable() {
	if s.job.midTable() && s.recounts {
		s.Log.Warn("a backfill starts over, since a table's key has changed", "rule", s.rule, "table", s.job.Tables[0].String())
		s.beginRecount()
	} else if s.job.midTable() {
		s.Log.Warn("a backfill reads its table again from the start, since the key has changed; some rows reach the rule twice",
			"rule", s.rule, "table", s.job.Tables[0].String())
	}
	s.job.Cursor, s.job.After = nil, nil
}

// makeRequest makes the table one slice where there is no order to resume from.
func (s *slice) makeRequest(ctx context.Context, limit int) error {
	name := s.job.Tables[0]
	shapes, err := s.Source.Describe(ctx, []change.TableName{name})
	if err != nil {
		return err
	}
	if len(shapes) == 0 {
		return &replication.Problem{Cause: fmt.Sprintf("the table %s is gone", name), Remedy: "put it back, or drop the request with: ecad backfill --cancel " + s.rule}
	}
	own, settings := ownKey(shapes[0]), s.plan.TableSettings()[name]
	redacted := slices.Clone(settings.Redact)
	for _, withheld := range s.Loop.View().Withheld {
		if withheld.Table == name {
			redacted = append(redacted, withheld.Column)
		}
	}
	// A cursor is stored, so it may hold no redacted cell; and a configured column may hold a null, which no cursor can.
	resumable := len(own) > 0 && !slices.ContainsFunc(own, func(column string) bool { return slices.Contains(redacted, column) }) &&
		!slices.ContainsFunc(settings.Key, func(column string) bool { return !slices.Contains(own, column) })
	s.request = replication.SnapshotRequest{Table: name, Key: KeyOrder(shapes[0], settings)}
	if !resumable || !slices.Equal(s.job.Order, s.request.Key) {
		s.restartTable()
		s.job.Order = s.request.Key
	}
	if resumable {
		s.request.Cursor, s.request.After, s.request.Limit = s.job.Cursor, s.job.After, limit
	}
	return nil
}

func (s *slice) readAndApply(ctx context.Context) error {
	defer func() {
		if s.table != nil {
			s.table.assembler.Close()
		}
	}()
	var barrier *loop.Barrier
	err := s.whileHeld(ctx, s.request, func(timeout time.Duration) (err error) {
		if err = s.read(ctx, timeout); err == nil {
			barrier, err = s.Loop.AddBarrier(ctx, evaluator.Barrier{Position: s.table.shape.Position}, s.apply)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("taking a snapshot of %s: %w", s.request.Table, err)
	}
	return barrier.Await(ctx)
}

func (s *slice) read(ctx context.Context, timeout time.Duration) (err error) {
	if s.table, err = s.openTable(ctx, s.plan, s.request, timeout); err != nil {
		return err
	}
	defer s.table.Close()
	if !s.job.midTable() {
		s.job.Estimated = s.job.Rows + s.table.EstimatedRows()
	}
	count := s.job.Rows
	err = s.table.read(ctx, func(rows []change.Row) error {
		count += int64(len(rows))
		s.edit(s.rule, func(p *progress) { p.Rows, p.Estimated = count, max(s.job.Estimated, count) })
		for _, row := range rows {
			insert := replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Insert, Table: row.Table, New: row}}
			if _, err := s.table.assembler.Add(&insert); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.cursor = s.table.Snapshot.(replication.Resumable).Cursor() // as every source's snapshots are
	if s.request.Cursor != nil && bytes.Equal(s.cursor, s.request.Cursor) {
		return &replication.Problem{
			Cause:  fmt.Sprintf("a slice of %s ended at the key where it began, so the server does not compare that key as it sorts it", s.request.Table),
			Remedy: "rebuild the key's index, or drop the request with: ecad backfill --cancel " + s.rule,
		}
	}
	s.rows, err = s.table.assembler.Add(&replication.Event{Kind: replication.Commit, End: s.table.shape.Position})
	return err
}

// fits reports whether the rows are what a slice would have read under that plan, which may have followed its own.
func (s *slice) fits(current *plan.Plan) bool {
	name := s.request.Table
	return current == s.plan || s.isWantedBy(current) && reflect.DeepEqual(current.TableSettings()[name], s.plan.TableSettings()[name])
}

// apply runs at the snapshot's position. A slice that has gone out of date is left to be read again.
func (s *slice) apply(e *evaluator.Evaluator) error {
	stored, view := loadJob(e.Writer(), s.rule), e.View()
	if stored.Token != s.job.Token || !s.fits(view.Plan) || view.Pauses.Rules[s.rule] || s.IsPaused(s.rule) || e.ShowsRedacted(s.table.shape) {
		return s.Load(e)
	}
	showBatch, misfit := e.OpenBackfill(s.rule, s.job.Where, s.job.Token, change.Commit{Position: s.table.shape.Position.String(), Time: view.Clock})
	switch engine := e.Engine(); {
	case misfit != nil: // the next slice reports it
		return s.Load(e)
	case engine.Recounts(s.rule) != s.recounts, !s.begins && engine.LacksRecount(s.rule, stored.Token): // it was edited or reset meanwhile
		return s.Load(e)
	case s.begins:
		others := slices.DeleteFunc(e.BeginRecount(s.rule, stored.Token), func(table change.TableName) bool { return table == s.request.Table })
		stored.startOver(e.Writer(), s.rule, slices.Insert(others, 0, s.request.Table))
		stored.save(e.Writer(), s.rule)
	}
	eachOnce := s.recounts || s.job.Requests[0].Automatic
	if table := s.request.Table; eachOnce && !IsNamed(view.Plan, s.rule, table) && e.IsReplaced(s.rule, table, s.table.shape.Source) {
		return s.skip(e, "a new table has taken its name")
	}
	rowsBefore, bytesBefore := s.job.Rows, e.Writer().Produced()
	inserts, size := make([]change.Change, 0, batchRows), 0
	show := func() {
		showBatch(inserts)
		inserts, size = inserts[:0], 0
	}
	e.Writer().Fail(s.rows.Each(func(row *change.Change) error {
		insert := *row
		insert.Place = uint64(s.job.Rows)
		s.job.Rows++
		if eachOnce && e.HasSeen(s.rule, row.New) {
			return e.Err()
		}
		inserts = append(inserts, insert)
		size += len(row.New.Data)
		if len(inserts) == batchRows || size >= evaluator.BatchBytes {
			show()
		}
		return e.Err()
	}))
	if e.Err() == nil {
		show()
	}
	// The stored job may have gained requests since the slice began.
	stored.Order, stored.Cursor, stored.After, stored.Rows, stored.Estimated = s.job.Order, s.cursor, nil, s.job.Rows, s.job.Estimated
	if !stored.midTable() {
		e.EndFirstBackfill(s.rule, s.request.Table)
		stored.nextTable(e.Writer(), s.rule)
	}
	if err := s.advanced(e, &stored); err != nil {
		return err
	}
	// Rows that a where leaves out say nothing about the size of the next slice's actions.
	if produced := e.Writer().Produced() - bytesBefore; s.job.Where == "" && s.job.Rows > rowsBefore {
		s.edit(s.rule, func(p *progress) { p.bytesPerRow = 1 + produced/(s.job.Rows-rowsBefore) })
	}
	return nil
}
