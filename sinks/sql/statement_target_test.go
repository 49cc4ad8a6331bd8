package sql

import (
	"testing"

	"ecad/change"
	"ecad/internal/sqlaction"
	"ecad/internal/writelog"
)

func TestWhichRowsAStatementWrites(t *testing.T) {
	m := &table{name: change.TableName{Schema: "public", Name: "m"}, columns: []column{{name: "a"}, {name: "B"}, {name: "v"}}, keys: [][]string{{"a", "B"}}}
	one, two := change.IntValue(1), change.TextValue("2")
	upsert := m.effectOfRow(&sqlaction.Write{Mode: "upsert", Columns: []string{"B", "a"}, Values: []change.Value{change.IntValue(2), one}})
	const nothing, deletesRow, changesRow, anyRow = "nothing", "deletes the row", "changes the row", "may change any row"
	for statement, want := range map[string]string{
		`delete from m where a = $2 and "B" = $3`:                    deletesRow,
		"DELETE FROM public.m\nWHERE m.b=$3::int AND a=$2;":          deletesRow,
		"delete from `m` where a = ? and `B` = ?":                    deletesRow,
		"delete from m where v = ? and a = ? and b = ?":              changesRow,
		"update m set v = ? where a = ? and b = ?":                   changesRow,
		"delete from m where a = $2":                                 anyRow,
		"delete from m where a = $2 or b = $3":                       anyRow,
		"delete from m where a = $2 and b = $3 + 1":                  anyRow,
		"update m set v = (select 1 from o where a = ? and b = ?)":   anyRow,
		"truncate table o, m":                                        anyRow,
		"with gone as (delete from only m returning a) select 1":     anyRow,
		"insert ignore into m values (?, ?, ?)":                      anyRow,
		"insert into o select * from m where a = $2 and b = $3":      nothing,
		"delete from o where a in (select a from m) and b = $1":      nothing,
		"delete from other.m where a = $2 and b = $3":                nothing,
		"insert into mm values ($1) on conflict do update set v = 1": nothing,
	} {
		upserted := upsertedTables{byName: map[string]*table{"m": m}, statements: map[string]*statementTarget{}}
		got := nothing
		for _, e := range upserted.effectsOf(&sqlaction.Write{SQL: statement, Values: []change.Value{change.IntValue(9), one, two}}) {
			switch {
			case e.Target == m.wholeTarget():
				got = anyRow
			case e.Target != upsert.Target:
				got = "writes another row"
			case e.Effect == writelog.Deleted:
				got = deletesRow
			default:
				got = changesRow
			}
		}
		if got != want {
			t.Errorf("%s: %s; want: %s", statement, got, want)
		}
	}
}
