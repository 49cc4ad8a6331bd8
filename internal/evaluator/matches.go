package evaluator

import (
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/replication"
)

// matchRecord is what is stored of a table that a wildcard matches.
//
// A table that comes to match has rows that no rule has seen. Until they are shown, as inserts, it is New, and the
// rules that only a wildcard gives it to see none of its changes. Either the log shows its creation, and so every row;
// or a snapshot is stored, and shown when the log reaches it.
type matchRecord struct {
	plan.Match
	// After is set if it has taken the name of a table whose changes the log still holds, up to that position.
	After string `json:"after,omitempty"`
	// Since is set if it matched when its rule was added. No rule was promised its writes from before that position.
	Since string `json:"since,omitempty"`
	// Missed means that the log has missed some of its writes, and so has its copy, if it has one.
	Missed bool `json:"missed,omitempty"`
	// Snapshot names its stored rows. At and Rows are set once they are all there.
	Snapshot string `json:"snapshot,omitempty"`
	At       string `json:"at,omitempty"`
	Rows     uint64 `json:"rows,omitempty"`
	Shown    uint64 `json:"shown,omitempty"`
}

// matches is the evaluator's copy of those records.
type matches struct {
	records map[change.TableName]matchRecord
	forView map[change.TableName]plan.Match // nil after a change
	// due has the records' After and At positions, in the log's order.
	due []dueMatch
	// created is a table whose creation comes next in the log, and that the plan lacks.
	created *change.TableName
	// passed is the last such table, at which the next stream is not to end again.
	passed change.TableName
}

type dueMatch struct {
	table    change.TableName
	position change.Position
}

var starredKey = state.Wildcards.Key("starred")

func matchKey(table change.TableName) []byte { return state.Matches.Key(tableKey(table)) }

func (e *Evaluator) loadMatches() {
	e.matches = matches{records: map[change.TableName]matchRecord{}}
	state.ScanPrefix(e.writer, state.Matches.Key(), func(key, value []byte) bool {
		var record matchRecord
		state.Decode(e.writer, key, value, &record)
		e.indexMatch(parseTableKey(string(key[1:])), record)
		return true
	})
}

func (e *Evaluator) indexMatch(table change.TableName, record matchRecord) {
	m := &e.matches
	m.records[table] = record
	for _, token := range []string{record.After, record.At} {
		if token == "" {
			continue
		}
		position, err := e.options.ParsePosition(token)
		if err != nil {
			e.fail(err)
			return
		}
		at := len(m.due)
		for at > 0 && !position.Reached(m.due[at-1].position) {
			at--
		}
		m.due = slices.Insert(m.due, at, dueMatch{table, position})
	}
}

// dropMatch also drops the table's stored rows, unless keep names them.
func (e *Evaluator) dropMatch(table change.TableName, keep string) {
	m := &e.matches
	if snapshot := m.records[table].Snapshot; snapshot != "" && snapshot != keep {
		e.writer.Discard(state.NewRows.Key(snapshot))
	}
	delete(m.records, table)
	m.forView = nil
	m.due = slices.DeleteFunc(m.due, func(due dueMatch) bool { return due.table == table })
	e.writer.Delete(matchKey(table))
	e.batch.dirty = true
	e.instruct(shardlog.Instruction{Op: shardlog.Match, Table: table})
}

func (e *Evaluator) setMatch(table change.TableName, record matchRecord) {
	e.dropMatch(table, record.Snapshot)
	e.indexMatch(table, record)
	state.Save(e.writer, matchKey(table), record)
	if e.recorder != nil {
		e.instruct(shardlog.Instruction{Op: shardlog.Match, Table: table, Data: e.writer.Get(matchKey(table))})
	}
}

// replayMatch keeps a shard's records, by which it mutes the same changes as the reader.
func (e *Evaluator) replayMatch(table change.TableName, stored []byte) {
	var record matchRecord
	if stored == nil {
		e.dropMatch(table, "")
	} else if state.Decode(e.writer, matchKey(table), stored, &record) {
		e.setMatch(table, record)
	}
}

// mutes reports whether wildcards miss a change, since a snapshot will have its outcome. That goes for a new table, and
// for one that has taken a watched table's name: the log may have its changes before ecad has looked.
func (e *Evaluator) mutes(shape *change.Table) bool {
	record, id := e.matches.records[shape.TableName], plan.IDOf(shape)
	if record.New {
		return record.After == "" || id == record.ID
	}
	return id != 0 && record.ID != 0 && id != record.ID
}

// Known returns what the next plan must know of the one in force. The rules must have started.
func (v *View) Known() plan.Known {
	return plan.Known{
		Shapes: v.Plan.Shapes, Rules: v.Plan.Config.Remembered(), Selections: v.Plan.Selections, Starred: v.Plan.Starred, Matches: maps.Clone(v.Matches),
	}
}

// Known is the View's, but from the store, for rules that have not started.
func (e *Evaluator) Known() plan.Known {
	known := plan.Known{Shapes: RememberedShapes(e.writer), Rules: e.writer.Get(state.Rules.Key()), Matches: maps.Clone(e.matches.shown())}
	state.Load(e.writer, state.Wildcards.Key(), &known.Selections)
	state.Load(e.writer, starredKey, &known.Starred)
	known.IsUpgrade = e.Position() != nil && e.writer.Get(checkedKey) == nil
	return known
}

// shown returns the records as the View has them.
func (m *matches) shown() map[change.TableName]plan.Match {
	if m.forView == nil {
		m.forView = make(map[change.TableName]plan.Match, len(m.records))
		for table, record := range m.records {
			m.forView[table] = record.Match
		}
	}
	return m.forView
}

// NoteNewTables mutes a plan's new tables. Call it before the server is made to log them. listed is a position from
// after the plan was bound, which only a table that replaces another needs.
func (e *Evaluator) NoteNewTables(next *plan.Plan, listed change.Position) {
	for table, match := range next.Matches {
		known, found := e.matches.records[table]
		if !match.New || found && known.ID == match.ID {
			continue
		}
		record := matchRecord{Match: match, After: known.After}
		if found && !known.New {
			record.After = listed.Token()
			e.endFirstBackfillsOf(table)
		}
		e.setMatch(table, record)
	}
}

// rememberMatches goes with a plan's activation.
func (e *Evaluator) rememberMatches(s Switch) {
	next := s.Plan
	for table, match := range next.Matches {
		if record, found := e.matches.records[table]; !found && !match.New && s.PreparedAt != nil {
			e.setMatch(table, matchRecord{Match: match, Since: s.PreparedAt.Token()})
		} else if !found || record.ID != 0 && match.ID == 0 {
			e.setMatch(table, matchRecord{Match: match})
		}
	}
	for table := range maps.Clone(e.matches.records) {
		if next.Forgets(table) {
			e.dropMatch(table, "")
		}
	}
	if next.Selections == nil {
		e.writer.Delete(state.Wildcards.Key())
	} else {
		state.Save(e.writer, state.Wildcards.Key(), next.Selections)
	}
	if next.Starred == nil {
		e.writer.Delete(starredKey)
	} else {
		state.Save(e.writer, starredKey, next.Starred)
	}
}

// outdates reports whether the log has shown a table's creation since a plan was bound without it.
func (e *Evaluator) outdates(next *plan.Plan) bool {
	for table, match := range next.Gone() {
		if _, kept := next.Matches[table]; !kept && e.matches.records[table].Match != match {
			return true
		}
	}
	return false
}

// StreamMatches fills in what a stream must know of the wildcards.
func (e *Evaluator) StreamMatches(request *replication.StreamRequest) {
	request.Matched = e.Matched()
	if selections := e.view.Plan.Selections; selections != nil {
		request.Matches = func(table change.TableName) bool { return plan.IsCandidate(selections, table) }
	}
}

// Matched returns the streamed tables that only a wildcard watches.
func (e *Evaluator) Matched() replication.Matched {
	matched := maps.Clone(e.view.Plan.Matched())
	if e.pending != nil {
		maps.Copy(matched, e.pending.Plan.Matched())
	}
	return matched
}

// noteCreated takes a table in from its first row. If the plan lacks it, the stream must end here; see CreatedTable.
func (e *Evaluator) noteCreated(table change.TableName) {
	_, inPlan := e.view.Plan.Matches[table]
	switch {
	case inPlan:
		e.setMatch(table, matchRecord{})
	case table != e.matches.passed && !slices.Contains(e.view.Plan.LeftOutTables(), table):
		e.matches.created, e.restart = &table, true
		return
	}
	if table == e.matches.passed {
		e.matches.passed = change.TableName{}
	}
}

// noteDropped makes whatever next has the name a new table.
func (e *Evaluator) noteDropped(table change.TableName) {
	if record, found := e.matches.records[table]; found && !record.New {
		e.endFirstBackfillsOf(table)
		e.setMatch(table, matchRecord{Match: plan.Match{ID: record.ID, New: true}})
	}
}

// noteMissed makes a table new, since only a snapshot has the outcome of the writes that the log lacks.
func (e *Evaluator) noteMissed(table change.TableName, at change.Position) {
	if token := e.matches.records[table].Since; token != "" {
		since, err := e.options.ParsePosition(token)
		if e.fail(err); err != nil || since.Reached(at) {
			return
		}
	}
	e.noteDropped(table)
	if record, found := e.matches.records[table]; found && !record.Missed {
		record.Missed = true
		e.setMatch(table, record)
	}
}

// CreatedTable returns the table for which the last stream was ended. The caller should put a plan with it in force
// before the next stream, and then call PassCreation.
func (e *Evaluator) CreatedTable() (table change.TableName, found bool) {
	if e.matches.created == nil {
		return table, false
	}
	return *e.matches.created, true
}

// PassCreation lets the next stream go past that creation, even if the plan still lacks the table.
func (e *Evaluator) PassCreation(table change.TableName) {
	e.matches.passed, e.matches.created = table, nil
}
