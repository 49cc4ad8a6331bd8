package evaluator

import (
	"crypto/rand"
	"encoding/binary"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/rules"
)

// NewTables lists the matched tables whose rows have not been shown, and those of them that lack a snapshot.
func (e *Evaluator) NewTables() (all, unread []change.TableName) {
	for table, record := range e.matches.records {
		if record.New {
			all = append(all, table)
		}
		if record.New && record.At == "" {
			unread = append(unread, table)
		}
	}
	slices.SortFunc(unread, change.TableName.Compare)
	return all, unread
}

// NewRows stores the snapshot of a new table. The log must be held until Finish.
type NewRows struct {
	table change.TableName
	name  string
	count uint64
}

// BeginNewRows drops what an earlier try has stored. It returns nil if the table is not new any more.
func (e *Evaluator) BeginNewRows(table change.TableName) *NewRows {
	record := e.matches.records[table]
	if !record.New {
		return nil
	}
	record.Snapshot, record.At, record.Shown = rand.Text(), "", 0
	e.setMatch(table, record)
	return &NewRows{table: table, name: record.Snapshot}
}

// newRowsKey is that of a batch, by the number of rows before it. Its value is their shape, and then each one's data.
func newRowsKey(snapshot string, before uint64) []byte {
	return binary.BigEndian.AppendUint64(state.NewRows.Key(snapshot), before)
}

// Add stores a batch of redacted rows of one shape.
func (n *NewRows) Add(e *Evaluator, rows []change.Row) {
	batch := codec.AppendTable(nil, rows[0].Table)
	for _, row := range rows {
		batch = codec.AppendBytes(batch, row.Data)
	}
	e.writer.Set(newRowsKey(n.name, n.count), batch)
	n.count += uint64(len(rows))
}

// Drop is for a snapshot that could not be read to its end.
func (n *NewRows) Drop(e *Evaluator) {
	if record := e.matches.records[n.table]; record.Snapshot == n.name {
		record.Snapshot = ""
		e.setMatch(n.table, record)
	}
}

// Finish has the rows shown when the log reaches the snapshot's position.
func (n *NewRows) Finish(e *Evaluator, at change.Position) {
	record := e.matches.records[n.table]
	record.At, record.Rows = at.Token(), n.count
	e.setMatch(n.table, record)
}

// stepNewTable mutes a table whose predecessor's changes have ended, or shows one batch of a snapshot.
func (e *Evaluator) stepNewTable() bool {
	if len(e.matches.due) == 0 || e.engine == nil || !e.reached(e.matches.due[0].position) {
		return false
	}
	due := e.matches.due[0]
	record := e.matches.records[due.table]
	if record.After != "" {
		record.After = ""
		e.setMatch(due.table, record)
		return true
	}
	key := newRowsKey(record.Snapshot, record.Shown)
	inserts := e.readNewRows(key, record.Shown)
	switch {
	case !e.mayShow(due.table, record, inserts):
		record = matchRecord{Match: record.Match, Missed: record.Missed} // it is read again
		e.DoubtCopies()                                                  // a stale one was not renewed, if its table was away at that moment
	case len(inserts) == 0:
		e.options.Log.Info("a new table is watched", "table", due.table.String(), "rows", record.Shown)
		record = matchRecord{Match: plan.Match{ID: record.ID}}
	default:
		e.engine.ShowNewRows(change.Commit{Position: due.position.String(), Time: e.engine.Clock()}, []byte(record.Snapshot), inserts)
		e.recordRows(inserts)
		e.instruct(shardlog.Instruction{Op: shardlog.NewRows, Token: record.Snapshot, Position: due.position.String(), Time: e.engine.Clock()})
		e.noteNewRows(due.table, inserts)
		e.writer.Delete(key)
		record.Shown += uint64(len(inserts))
	}
	e.setMatch(due.table, record)
	return true
}

// mayShow reports whether a stored snapshot is still of use. next is its next batch, and is empty at its end.
func (e *Evaluator) mayShow(table change.TableName, record matchRecord, next []change.Change) bool {
	if match, inPlan := e.view.Plan.Matches[table]; !inPlan || match.ID != record.ID {
		return false
	}
	// The changes after the snapshot would get their old rows from that copy.
	if record.Missed && record.Shown == 0 && slices.ContainsFunc(e.engine.Copies(), func(c rules.Copy) bool { return c.Table == table && c.Stale }) {
		return false
	}
	if len(next) == 0 {
		return record.Shown >= record.Rows
	}
	return !e.showsSecret(next[0].Table)
}

func (e *Evaluator) readNewRows(key []byte, firstPlace uint64) (inserts []change.Change) {
	stored := e.writer.Get(key)
	if stored == nil {
		return nil
	}
	batch := codec.NewReader(stored)
	for shape := batch.Table(); batch.Len() > 0; {
		inserts = append(inserts, change.Change{Op: change.Insert, Table: shape, New: change.Row{Table: shape, Data: batch.Bytes()}, Place: firstPlace + uint64(len(inserts))})
	}
	if batch.Err() != nil {
		e.fail(batch.Err())
		return nil
	}
	return inserts
}

// showsSecret reports whether stored rows have a column in the clear that has been redacted since.
func (e *Evaluator) showsSecret(shape *change.Table) bool {
	redact := e.view.Plan.TableSettings()[shape.TableName].Redact
	return slices.ContainsFunc(shape.Columns, func(column change.Column) bool {
		isWithheld := func(w redaction.Withheld) bool { return w.Table == shape.TableName && w.Column == column.Name }
		return !column.Redacted && (slices.Contains(redact, column.Name) || slices.ContainsFunc(e.view.Withheld, isWithheld))
	})
}

// voidNewRows is for a gap, across which a snapshot says nothing.
func (e *Evaluator) voidNewRows() {
	for _, due := range slices.Clone(e.matches.due) {
		e.setMatch(due.table, matchRecord{Match: e.matches.records[due.table].Match})
	}
}
