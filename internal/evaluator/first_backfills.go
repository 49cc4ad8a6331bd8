package evaluator

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/netdelta"
)

// This file is for backfill: true, and for recounts. Such a rule runs beside its backfill, so a row that is inserted meanwhile would
// reach it from the log and again from a later slice. Until a table is done its inserts are noted, and slices skip them.

// coverage is the tables that a rule has been backfilled with, as they were written.
type coverage struct {
	Exact     []change.TableName `json:"exact,omitempty"`
	Selection config.Selection   `json:"selection"`
}

// insertNotes is where one rule's notes on one table are.
type insertNotes struct{ rule, name string }

func insertNotesKey(rule string, table change.TableName) []byte {
	return state.InsertNotes.Key(rule, "\x00", tableKey(table))
}

func (e *Evaluator) loadInsertNotes() {
	e.insertNotes = map[change.TableName][]insertNotes{}
	state.ScanPrefix(e.writer, state.InsertNotes.Key(), func(key, value []byte) bool {
		rule, rest, _ := strings.Cut(string(key[1:]), "\x00")
		table := parseTableKey(rest)
		e.insertNotes[table] = append(e.insertNotes[table], insertNotes{rule, string(value)})
		return true
	})
}

// BeginFirstBackfills passes to begin each rule with backfill: true, with those of its tables that it has not had
// before. Call it as a plan is put in force. A new table is not among them, since its rows come anyway,
// unless some have been shown already.
func (e *Evaluator) BeginFirstBackfills(begin func(rule string, tables []change.TableName) error) {
	bound := e.view.Plan
	e.forgetRemovedRules(bound)
	for i := range bound.Config.Rules {
		rule := &bound.Config.Rules[i]
		if !rule.Backfill || !rule.IsEnabled() {
			continue
		}
		name, before, now := rule.Name.Value, coverage{}, coverageOf(bound, rule)
		state.Load(e.writer, state.Backfilled.Key(name), &before)
		state.Save(e.writer, state.Backfilled.Key(name), now)
		tables, _ := bound.Engine.BackfillTables(name) // the config is refused if there is an error
		tables = slices.DeleteFunc(slices.Clone(tables), func(table change.TableName) bool {
			return slices.Contains(before.Exact, table) || before.Selection.Matches(table) || e.comesWhole(now, table)
		})
		e.beginInsertNotes(name, tables)
		e.fail(begin(name, tables))
	}
}

// BeginRecount makes a rule discard its windows, and returns the tables whose rows it must then be shown. Pass each
// row to HasSeen first. See rules.Engine.Recounts.
func (e *Evaluator) BeginRecount(rule, token string) []change.TableName {
	tables, _ := e.engine.BackfillTables(rule) // the caller has seen that it takes backfills
	covered := e.coverageNow(rule)
	tables = slices.DeleteFunc(slices.Clone(tables), func(table change.TableName) bool { return e.comesWhole(covered, table) })
	e.EndFirstBackfills(rule)
	e.beginInsertNotes(rule, tables)
	e.engine.BeginRecount(rule, token)
	e.instruct(shardlog.Instruction{Op: shardlog.BeginRecount, Rule: rule, Token: token})
	return tables
}

func coverageOf(bound *plan.Plan, rule *config.Rule) coverage {
	exact, selection := rule.On.Split(bound.Schema.Default, bound.Schema.Tables)
	covered := coverage{Selection: selection}
	for _, written := range exact {
		covered.Exact = append(covered.Exact, bound.Schema.Find(written.Value))
	}
	return covered
}

// coverageNow is empty for a rule that the plan in force lacks.
func (e *Evaluator) coverageNow(rule string) coverage {
	bound := e.view.Plan
	if at := slices.IndexFunc(bound.Config.Rules, func(r config.Rule) bool { return r.Name.Value == rule }); at >= 0 {
		return coverageOf(bound, &bound.Config.Rules[at])
	}
	return coverage{}
}

// comesWhole reports whether all of a table's rows are yet to reach a rule as those of a new table.
func (e *Evaluator) comesWhole(covered coverage, table change.TableName) bool {
	record := e.matches.records[table]
	return record.New && record.Shown == 0 && !slices.Contains(covered.Exact, table)
}

func (e *Evaluator) beginInsertNotes(rule string, tables []change.TableName) {
	for _, table := range tables {
		e.EndFirstBackfill(rule, table)
		notes := insertNotes{rule, rand.Text()}
		e.insertNotes[table] = append(e.insertNotes[table], notes)
		e.writer.Set(insertNotesKey(rule, table), []byte(notes.name))
	}
}

func (e *Evaluator) forgetRemovedRules(bound *plan.Plan) {
	names := bound.Config.RuleNames()
	state.ScanPrefix(e.writer, state.Backfilled.Key(), func(key, _ []byte) bool {
		if !slices.Contains(names, string(key[1:])) {
			e.writer.Delete(key)
		}
		return true
	})
}

// EndFirstBackfill drops a rule's notes on a table, if it has any.
func (e *Evaluator) EndFirstBackfill(rule string, table change.TableName) {
	all := e.insertNotes[table]
	at := slices.IndexFunc(all, func(notes insertNotes) bool { return notes.rule == rule })
	if at < 0 {
		return
	}
	e.writer.Discard(state.NotedInserts.Key(all[at].name))
	e.writer.Delete(insertNotesKey(rule, table))
	e.insertNotes[table] = slices.Delete(all, at, at+1)
	if len(all) == 1 {
		delete(e.insertNotes, table)
	}
}

// EndFirstBackfills drops all of a rule's notes.
func (e *Evaluator) EndFirstBackfills(rule string) {
	for table := range e.insertNotes {
		e.EndFirstBackfill(rule, table)
	}
}

// endFirstBackfillsOf is for a table that is dropped. The next of its name is a new table, and brings its own rows.
func (e *Evaluator) endFirstBackfillsOf(table change.TableName) {
	for _, notes := range slices.Clone(e.insertNotes[table]) {
		e.EndFirstBackfill(notes.rule, table)
	}
}

// IsReplaced reports whether a matched table is no longer the one that the rule's first backfill began with. read is the
// shape of the rows that were just read from it, if there are any.
func (e *Evaluator) IsReplaced(rule string, table change.TableName, read *change.Table) bool {
	noted := slices.ContainsFunc(e.insertNotes[table], func(notes insertNotes) bool { return notes.rule == rule })
	return !noted || read != nil && plan.IDOf(read) != e.matches.records[table].ID
}

func (e *Evaluator) noteInserts(effect *netdelta.Effect) error {
	if len(e.insertNotes) == 0 {
		return nil
	}
	return effect.Each(func(step *netdelta.Step) error {
		for i := range step.Net {
			c := &step.Net[i]
			for _, notes := range e.insertNotes[c.Table.TableName] {
				e.noteInsert(notes, c)
			}
		}
		return e.Err()
	})
}

// noteNewRows is noteInserts for the snapshot of a new table, which a rule that names the table is not shown.
func (e *Evaluator) noteNewRows(table change.TableName, inserts []change.Change) {
	for _, notes := range e.insertNotes[table] {
		if slices.Contains(e.coverageNow(notes.rule).Exact, table) {
			continue
		}
		for i := range inserts {
			e.noteInsert(notes, &inserts[i])
		}
	}
}

// noteInsert also takes an insert's note back, if the change deletes its row.
func (e *Evaluator) noteInsert(notes insertNotes, c *change.Change) {
	switch {
	case c.Op == change.Insert && !e.view.Pauses.Rules[notes.rule]:
		e.countInsert(notes, c.New, 1)
	case c.Op == change.Delete:
		e.countInsert(notes, c.Old, -1)
	}
}

// HasSeen reports whether a rule has had a row from the log since its first backfill began. Ask once for each row.
func (e *Evaluator) HasSeen(rule string, row change.Row) bool {
	return slices.ContainsFunc(e.insertNotes[row.Table.TableName], func(notes insertNotes) bool { return notes.rule == rule && e.countInsert(notes, row, -1) })
}

// countInsert reports whether the row was noted before. It counts, since rows without a key go by their content.
func (e *Evaluator) countInsert(notes insertNotes, row change.Row, by int64) (noted bool) {
	identity := row.Data
	if len(row.Table.Key) > 0 {
		identity = row.AppendKey(nil)
	}
	hash := sha256.Sum256(identity)
	key := append(state.NotedInserts.Key(notes.name), hash[:16]...)
	count, _ := binary.Varint(e.writer.Get(key))
	if count+by > 0 {
		e.writer.Set(key, binary.AppendVarint(nil, count+by))
	} else if count > 0 {
		e.writer.Delete(key)
	}
	return count > 0
}
