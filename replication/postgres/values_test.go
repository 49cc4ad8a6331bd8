package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

var valueCases = []struct{ of, literal, json string }{
	{"smallint", "-32768", "-32768"},
	{"bigint", "9223372036854775807", "9223372036854775807"},
	{"numeric(30,4)", "12345678901234567890123.45", "12345678901234567890123.4500"},
	{"numeric", "NaN", `"NaN"`},
	{"numeric", "-Infinity", `"-Infinity"`},
	{"real", "0.1", "0.1"},
	{"float8", "0.30000000000000004", "0.30000000000000004"},
	{"float8", "1e300", "1e+300"},
	{"float8", "Infinity", `"Infinity"`},
	{"boolean", "yes", "true"},
	{"boolean", "no", "false"},
	{"text", "é\"\n", `"é\"\n"`},
	{"text", "", `""`},
	{"char(3)", "a", `"a  "`},
	{"mood", "fine", `"fine"`},
	{"uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`},
	{"bytea", `\x00ff`, `"AP8="`},
	{"bytea", ``, `""`},
	{"jsonb", `{"big": 12345678901234567890.10}`, `{"big":12345678901234567890.10}`},
	{"json", " [1,\n null]", `[1,null]`},
	{"timestamptz", "2026-03-01 10:30:00.120+01", `"2026-03-01T09:30:00.12Z"`},
	{"timestamptz", "1800-01-01 00:00:00+00", `"1800-01-01T00:00:00Z"`},
	{"timestamptz", "0044-03-15 12:00:00+00 BC", `"0044-03-15 12:00:00+00 BC"`},
	{"timestamptz", "12026-03-01 09:30:00+00", `"12026-03-01 09:30:00+00"`},
	{"timestamptz", "-infinity", `"-infinity"`},
	{"timestamp", "2026-03-01 09:30:00.000001", `"2026-03-01T09:30:00.000001"`},
	{"timestamp", "0044-03-15 12:00:00 BC", `"0044-03-15 12:00:00 BC"`},
	{"date", "2026-03-01", `"2026-03-01"`},
	{"date", "infinity", `"infinity"`},
	{"time", "09:30:00.120", `"09:30:00.12"`},
	{"interval", "1 day 2 hours", `"1 day 02:00:00"`},
	{"tstzrange", "[2026-03-01 10:00+01,)", `"[\"2026-03-01 09:00:00+00\",)"`},
	{"regclass", "public.t", `"public.t"`},
	{"int2vector", "1 2", `"1 2"`},
	{"pair", "(1,a)", `"(1,a)"`},
	{"point", "(1.5,-2e30)", `{"type":"Point","coordinates":[1.5,-2e+30]}`},
	{"point", "(NaN,1)", `"(NaN,1)"`},
	{"price", "1.5", "1.50"},
	{"int[]", "{}", "[]"},
	{"int[]", "[0:1][2:3]={{1,2},{3,NULL}}", "[[1,2],[3,null]]"},
	{"int[]", "{{{{{{1}}}}}}", "[[[[[[1]]]]]]"},
	{"text[]", `{"",NULL,"NULL","a,b","q\"\\","{x}",é,"a["}`, `["",null,"NULL","a,b","q\"\\","{x}","é","a["]`},
	{"numeric[]", "{1.50,NaN}", `[1.50,"NaN"]`},
	{"boolean[]", "{t,f}", "[true,false]"},
	{"bytea[]", `{"\\x00ff","\\x"}`, `["AP8=",""]`},
	{"jsonb[]", `{"{\"a\": [1]}","\"s\"",1}`, `[{"a":[1]},"s",1]`},
	{"timestamptz[]", `{"2026-03-01 10:30+01",infinity}`, `["2026-03-01T09:30:00Z","infinity"]`},
	{"point[]", `{"(1,2)"}`, `[{"type":"Point","coordinates":[1,2]}]`},
	{"box[]", "{(1,1),(0,0);(2,2),(0,0)}", `["(1,1),(0,0)","(2,2),(0,0)"]`},
	{"mood[]", "{fine}", `["fine"]`},
	{"prices", "{1,2}", "[1.00,2.00]"},
	{"prices[]", `{"{1}","{2,NULL}"}`, "[[1.00],[2.00,null]]"},
	{"geometry", "0101000020E6100000000000000000F03F0000000000000040", `{"type":"Point","coordinates":[1,2]}`},
	{"geometry", "010800000000000000", `"010800000000000000"`},
}

// The geometry stands in for PostGIS's, with the same name and text.
const valueTypes = `
create table t ();
create type mood as enum ('fine');
create type pair as (n int, s text);
create domain amount as numeric(9,2);
create domain price as amount;
create domain prices as price[];
create type geometry;
create function geometry_in(cstring) returns geometry language internal immutable strict as 'textin';
create function geometry_out(geometry) returns cstring language internal immutable strict as 'textout';
create type geometry (input = geometry_in, output = geometry_out, like = text)`

func TestValuesAreTheSameInStreamAndSnapshotWhateverTheDefaults(t *testing.T) {
	f := newFixture(t, valueTypes)
	var literals []string
	for i, c := range valueCases {
		f.Exec(fmt.Sprintf("alter table t add c%d %s", i, c.of))
		literals = append(literals, quoteText(c.literal))
	}
	for _, setting := range []string{"datestyle = 'German'", "timezone = 'Asia/Kolkata'", "intervalstyle = 'iso_8601'",
		"extra_float_digits = -5", "bytea_output = 'escape'", "client_encoding = 'LATIN1'", "quote_all_identifiers = on"} {
		f.Exec("alter database " + f.Name + " set " + setting)
	}
	f.Source = f.Connect(f.Server.URL(f.Name)+"&TimeZone=Europe/Berlin", f.Name)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec("insert into t values ("+strings.Join(literals, ", ")+")", "insert into t default values")
	events := r.CatchUp()
	row := events[0].Change.New
	for i, c := range valueCases {
		if got := change.AppendCellJSON(nil, &row.Table.Columns[i], row.Cell(i)); string(got) != c.json {
			t.Errorf("%s %q: got %s, want %s", c.of, c.literal, got, c.json)
		}
		if cell := events[2].Change.New.Cell(i); cell != nil {
			t.Errorf("%s: NULL became %q", c.of, cell)
		}
	}
	_, rows := f.Snapshot(replication.SnapshotRequest{Table: f.Tables("t")[0]})
	for i, streamed := range []change.Row{row, events[2].Change.New} {
		if !slices.Equal(rows[i].Data, streamed.Data) {
			t.Errorf("snapshot: %q\nstream:   %q", rows[i].Data, streamed.Data)
		}
	}
	described, err := f.Source.Describe(f.Context(), f.Tables("t"))
	f.Must(err)
	if !describedAsStreamed(described[0], row.Table) || !describedAsStreamed(rows[0].Table, row.Table) {
		t.Errorf("described as %v, streamed as %v", described[0], row.Table)
	}
	nested := slices.IndexFunc(valueCases, func(c struct{ of, literal, json string }) bool { return c.of == "prices[]" })
	if column := row.Table.Columns[nested]; column.Kind != change.ListColumn || column.Element != change.DecimalColumn {
		t.Errorf("prices[] is %+v", column)
	}
}
