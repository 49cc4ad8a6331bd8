package tail

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/snapshot"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

const (
	// bytesPerRow, times CopyRows, bounds a copy of wide rows.
	bytesPerRow = 1 << 10
	// maxOldRowCopies is how many tables tail copies just for old_rows: copy. Each takes a snapshot, and memory.
	maxOldRowCopies = 20
)

var (
	errTooLarge = errors.New("too large")
	errCascade  = errors.New("a foreign key has cascaded, and a test's tables have none")
)

// tableCopy is a table's rows, counted by their cells, as of a position.
type tableCopy struct {
	shape    *change.Table
	rows     map[string]int // nil for a copy that was not taken
	position change.Position
	byKey    map[string]string // the rows; made when the log first has only a key
	// earlier has more rows, each in its own shape, in a copy that was taken back in time.
	earlier []change.Row
}

type copies map[change.TableName]*tableCopy

func (c copies) rows(table change.TableName) (rows []change.Row) {
	if copied := c[table]; copied != nil {
		rows = slices.Clone(copied.earlier)
		for data, count := range copied.rows {
			rows = append(rows, slices.Repeat([]change.Row{{Table: copied.shape, Data: []byte(data)}}, count)...)
		}
	}
	return rows
}

// takeCopies snapshots the tables that lookups or old_rows: copy need, and leaves out the rules whose lookups it cannot
// serve. A table that is wanted only for its old rows can do with an empty copy, as of the stream's beginning.
func (w *watcher) takeCopies(ctx context.Context, beginning change.Position) (copies, error) {
	taken, all := copies{}, w.bound.Engine.Copies()
	tooMany := w.isPast() || len(slices.DeleteFunc(slices.Clone(all), func(c rules.Copy) bool { return !c.OnlyForOldRows })) > maxOldRowCopies
	w.uncopied = map[change.TableName]bool{}
	for _, wanted := range all {
		copied, err := (*tableCopy)(nil), errTooLarge
		if !tooMany || !wanted.OnlyForOldRows {
			copied, err = w.takeCopy(ctx, wanted.Table)
		}
		problem, refused := errors.AsType[*replication.Problem](err)
		switch {
		case errors.Is(err, errTooLarge) && wanted.OnlyForOldRows:
			taken[wanted.Table], w.uncopied[wanted.Table] = &tableCopy{position: beginning}, true
		case errors.Is(err, errTooLarge):
			w.leaveOut(wanted.Table, fmt.Sprintf("it is too large for --copy-rows %d", w.CopyRows))
		case refused:
			w.leaveOut(wanted.Table, problem.Cause+"; fix: "+problem.Remedy)
		case err != nil:
			return nil, fmt.Errorf("copying %s: %w", wanted.Table, err)
		default:
			taken[wanted.Table] = copied
		}
	}
	cause := "too much to copy"
	if w.isPast() {
		cause = "the past rows are not known"
	}
	if len(w.uncopied) > 0 {
		w.Note(fmt.Sprintf("%s for old_rows: copy, so old has only the key until a row has been written once, in [%s]",
			cause, w.listTables(slices.SortedFunc(maps.Keys(w.uncopied), change.TableName.Compare))))
	}
	return taken, nil
}

// lostACopy passes over those that were never taken, which may go stale at a row that they lack.
func (w *watcher) lostACopy() bool {
	return w.box.NeedsNewCopies() || w.box.Engine.HasStaleCopies() &&
		slices.ContainsFunc(w.box.Engine.Copies(), func(c rules.Copy) bool { return c.Stale && !w.uncopied[c.Table] })
}

func (w *watcher) takeCopy(ctx context.Context, table change.TableName) (*tableCopy, error) {
	opened, err := w.source.Snapshot(ctx, replication.SnapshotRequest{Table: table})
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	copied := &tableCopy{rows: map[string]int{}, position: opened.Position()}
	count, size := 0, 0
	return copied, snapshot.EachBatch(ctx, opened, func(rows []change.Row) error {
		for _, row := range rows {
			copied.shape = row.Table
			copied.rows[string(row.Data)]++
			size += len(row.Data)
		}
		count += len(rows)
		if count > w.CopyRows || size/bytesPerRow > w.CopyRows {
			return errTooLarge
		}
		return nil
	})
}

func (w *watcher) leaveOut(table change.TableName, cause string) {
	var kept, left []string
	for _, name := range w.Config.RuleNames() {
		alone, _ := rules.Compile(w.Config.Only([]string{name}), w.bound.Schema)
		if slices.ContainsFunc(alone.Copies(), func(c rules.Copy) bool { return c.Table == table }) {
			left = append(left, name)
		} else {
			kept = append(kept, name)
		}
	}
	if left != nil {
		w.Config = w.Config.Only(kept)
		w.Note(fmt.Sprintf("leaving out %s, for lack of a copy of %s: %s", strings.Join(left, ", "), w.tableName(table), cause))
	}
}

// backlog is the stream up to a position that no snapshot is beyond. A recording needs whole rows, which the rules'
// copies lack, so for one the snapshots are brought there too.
func (w *watcher) backlog(taken copies, from, to change.Position) *sandbox.Backlog {
	positions := map[change.TableName]change.Position{}
	for table, copied := range taken {
		positions[table] = copied.position
	}
	return &sandbox.Backlog{From: from, ParsePosition: w.source.ParsePosition, Snapshots: positions, Read: func(feed func(*replication.Event) error) error {
		assembler := txnassembler.New(txnassembler.Options{Scratch: w.scratch})
		defer assembler.Close()
		for !w.reached(to) {
			event, open := <-w.events
			if !open {
				return w.streamErr
			}
			w.position = event.End
			err := feed(&event)
			if err == nil && w.recorder != nil {
				err = taken.take(assembler, &event)
			}
			if err != nil && !errors.Is(err, txnassembler.ErrUnknownPrepared) {
				return err
			}
		}
		return nil
	}}
}

func (c copies) take(assembler *txnassembler.Assembler, event *replication.Event) error {
	txn, err := assembler.Add(event)
	if txn == nil {
		return err
	}
	return errors.Join(txn.Each(func(write *change.Change) error { return c.apply(write, txn.End) }), assembler.Done(txn))
}

func (c copies) apply(write *change.Change, end change.Position) error {
	copied := c[write.Table.TableName]
	switch {
	case copied == nil || copied.rows == nil || copied.position.Reached(end):
		return nil
	case write.Op == change.Truncate:
		clear(copied.rows)
		clear(copied.byKey)
		return nil
	case copied.shape != nil && !copied.shape.SameButAbsent(write.Table):
		return fmt.Errorf("%s was altered while it was being copied; try again", write.Table.TableName)
	}
	old, row := write.Old, write.New
	if write.Partial() {
		old, row = copied.wholeImages(write)
	} else {
		copied.shape = write.Table
	}
	if old.Exists() && copied.rows[string(old.Data)] > 0 {
		copied.rows[string(old.Data)]--
	}
	if row.Exists() {
		copied.rows[string(row.Data)]++
	}
	if row.Exists() && copied.byKey != nil {
		copied.byKey[string(row.AppendKey(nil))] = string(row.Data)
	}
	return nil
}

// wholeImages takes the old row from the copy, and from that what the new one lacks.
func (c *tableCopy) wholeImages(write *change.Change) (old, row change.Row) {
	if c.byKey == nil {
		c.byKey = map[string]string{}
		for data, count := range c.rows {
			if count > 0 {
				c.byKey[string(change.Row{Table: c.shape, Data: []byte(data)}.AppendKey(nil))] = data
			}
		}
	}
	old = change.Row{Table: c.shape, Data: []byte(c.byKey[string(write.Old.AppendKey(nil))])}
	if write.New.Exists() {
		row = write.New.CompletedFrom(old)
	}
	return old, row
}

// recordCopies gives the recorded test the rows that its lookups need.
func (w *watcher) recordCopies(taken copies) {
	adapter := txnassembler.New(txnassembler.Options{Tables: w.bound.TableSettings(), Redactions: w.tracker.Fork()})
	for _, table := range w.box.Engine.Copies() {
		if !w.box.Engine.IsNamed(table.Table) || table.OnlyForOldRows { // the recorder takes old rows from the writes
			continue
		}
		rows := taken.rows(table.Table)
		slices.SortFunc(rows, func(a, b change.Row) int { return slices.Compare(a.Data, b.Data) })
		for _, row := range rows {
			w.recorder.Row(adapter.Adapt(row))
		}
	}
}
