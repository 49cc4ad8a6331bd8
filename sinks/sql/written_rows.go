package sql

import (
	"context"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/exactlyonce"
	"ecad/internal/sqlaction"
	"ecad/internal/writelog"
	"ecad/sinks"
)

// maxUnstoredRecords bounds the records that wait for one sync of the write log.
const maxUnstoredRecords = 4096

// Record implements exactlyonce.Recorder. It fills the write log, if that is open.
func (s *session) Record(ctx context.Context, work *exactlyonce.Work) error {
	if s.log == nil {
		return nil
	}
	last := work.Groups[len(work.Groups)-1].Last
	if isOpen, err := s.log.Prepare(last, work.Groups[0].First); !isOpen || err != nil {
		return exactlyonce.Stop(err)
	}
	if s.connection == nil {
		if err := s.connect(ctx); err != nil {
			return err
		}
	}
	upserted, err := s.upsertedTables(ctx)
	if err != nil {
		return err
	}
	var records []writelog.Record
	for _, g := range work.Groups {
		err := work.Each(g, func(actions []sinks.Action) error {
			for i := range actions {
				write, _ := sqlaction.WriteOf(&actions[i]) // one that cannot be read has written nothing
				age, _ := writelog.AgeOf(&actions[i])
				for _, effect := range upserted.effectsOf(&write) {
					effect.Age = age
					records = append(records, effect.Record)
				}
			}
			if len(records) < maxUnstoredRecords {
				return nil
			}
			full := records
			records = nil
			return exactlyonce.Stop(s.log.Add(full, last))
		})
		if err != nil {
			return err
		}
	}
	return exactlyonce.Stop(s.log.Add(records, last))
}

// upsertedTables are those whose writes go into the write log.
type upsertedTables struct {
	byName     map[string]*table // as the config spells them
	statements map[string]*statementTarget
}

func (s *session) upsertedTables(ctx context.Context) (*upsertedTables, error) {
	upserted := &upsertedTables{byName: map[string]*table{}, statements: map[string]*statementTarget{}}
	for _, name := range s.log.Tables() {
		if t, err := s.table(ctx, name); err == nil {
			upserted.byName[name] = t
		} else if exactlyonce.FaultOf(err) != sinks.BadAction { // a table that is missing has had no write
			return nil, err
		}
	}
	return upserted, nil
}

// effect is what one write does to one table.
type effect struct {
	writelog.Record
	table *table
	key   []string // nil if it is not known which rows are written
}

func (u *upsertedTables) effectsOf(write *sqlaction.Write) (effects []effect) {
	if write.Table != "" {
		if t := u.byName[write.Table]; t != nil {
			effects = append(effects, t.effectOfRow(write))
		}
		return effects
	}
	target := u.statements[write.SQL]
	if target == nil {
		target = new(targetOf(write.SQL))
		u.statements[write.SQL] = target
	}
	for _, t := range u.byName {
		if target.mayWrite(t) && !slices.ContainsFunc(effects, func(e effect) bool { return e.table.name == t.name }) {
			effects = append(effects, t.effectOfStatement(target, write.Values))
		}
	}
	for i := 0; len(effects) > 1 && i < len(effects); i++ { // the name fits tables in several schemas
		effects[i].Effect = writelog.Unknown
	}
	return effects
}

func (t *table) wholeTarget() writelog.Target { return writelog.TargetOf(t.name.Schema, t.name.Name) }

// rowTarget is false if a value of the key is missing or null, so that it identifies no row.
func (t *table) rowTarget(key, columns []string, values []change.Value) (target writelog.Target, found bool) {
	parts := []string{t.name.Schema, t.name.Name}
	for _, name := range key {
		at := slices.Index(columns, name)
		if at < 0 || values[at].IsNull() {
			return target, false
		}
		text := values[at].String()
		if values[at].IsNumber() && strings.Contains(text, ".") && !strings.ContainsAny(text, "eE") { // 1.50 is 1.5
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		parts = append(parts, name, text)
	}
	return writelog.TargetOf(parts...), true
}

func (t *table) effectOfRow(write *sqlaction.Write) effect {
	if write.Mode == config.Replace {
		return effect{Record: writelog.Record{Target: t.wholeTarget(), Effect: writelog.Unknown}, table: t}
	}
	// Without a key it adds a row that no upsert can find. Its record, under the zero Target, is never looked up.
	key, _ := t.keyAmong(write.Columns)
	target, found := t.rowTarget(key, write.Columns, write.Values)
	if key == nil || !found {
		return effect{table: t}
	}
	return effect{writelog.Record{Target: target, Effect: writelog.Wrote, Columns: write.Columns}, t, key}
}

func (t *table) effectOfStatement(statement *statementTarget, args []change.Value) effect {
	var columns []string
	var values []change.Value
	for _, c := range t.columns {
		index, isCompared := statement.where[strings.ToLower(c.name)]
		if index < 0 {
			index += len(args)
		}
		if isCompared && index >= 0 && index < len(args) {
			columns, values = append(columns, c.name), append(values, args[index])
		}
	}
	for _, key := range t.keys {
		if target, found := t.rowTarget(key, columns, values); found {
			record := writelog.Record{Target: target, Effect: writelog.Unknown}
			if statement.isDelete && len(statement.where) == len(key) {
				record.Effect = writelog.Deleted
			}
			return effect{record, t, key}
		}
	}
	return effect{Record: writelog.Record{Target: t.wholeTarget(), Effect: writelog.Unknown}, table: t}
}
