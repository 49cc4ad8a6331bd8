package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

// typeSamples has literals, separated by " | ", for groups of types. A type that a new server adds fails the test.
var typeSamples = map[string]string{
	"int2 int4 int8 cardinal_number":        "10 | 9 | 32767 | 0",
	"oid lo xid xid8 cid":                   "10 | 9 | 4294967295",
	"numeric float4 float8":                 "NaN | Infinity | -Infinity | 0.1 | 0.30000000000000004 | -0 | 0 | 1e-30 | 1.50",
	"money":                                 "-92233720368547758.08 | 1000.5 | 999",
	"bool":                                  "t | f",
	"text varchar name citext refcursor":    `a | B | a  |  | é | 😀 | "'\{,}() | NULL`,
	"character_data sql_identifier":         "a | B | é",
	"yes_or_no":                             "YES | NO",
	"bpchar padded":                         "ab | a  | a | B | ab c",
	"char":                                  `a | B | \351 | `,
	"bytea":                                 `\x | \x00 | \xff | \x5c78`,
	"bit varbit":                            "101 | 1 | 0110",
	"date timestamp timestamptz time_stamp": "infinity | -infinity | 0044-03-15 12:00 BC | 12026-03-01 | 2026-03-01 09:30:00.01 | 1800-01-01",
	"time timetz":                           "24:00 | 09:30:00.000001+05:45 | 03:45:00.000001+00",
	"interval":                              "1 mon | 30 days | -1 day +2 hours | 178000000 years | 0.000001 s",
	"uuid":                                  "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11 | 00000000-0000-0000-0000-000000000000",
	"json jsonb":                            `null | {"b": 1, "a": [1.10]} | "é" | [] | 1e2`,
	"jsonpath":                              `$.a | $[*] ? (@ > 1)`,
	"xml":                                   `<a>é</a> | text | <?xml version="1.1"?><b/>`,
	"inet cidr":                             "10.0.0.0/8 | 9.0.0.1 | ::ffff:1.2.3.4",
	"macaddr macaddr8":                      "08:00:2b:01:02:03 | ff:00:2b:01:02:03",
	"point":                                 "(1.5,-2e30) | (NaN,1) | (0,0)",
	"line":                                  "{1,2,3} | {0,1,0.1}",
	"lseg box path polygon":                 "((0,0),(1,1)) | ((0.1,0),(2,-2))",
	"circle":                                "<(0,0),1> | <(1,1),0.1>",
	"tsvector tsquery":                      `a | 'b c' | é`,
	"tid":                                   "(0,1) | (10,2) | (9,2)",
	"pg_lsn":                                "0/1 | A/0 | 10/0",
	"pg_snapshot txid_snapshot":             "10:20:10,14 | 9:9:",
	"aclitem":                               "postgres=r/postgres | =w/postgres",
	"int2vector oidvector":                  "1 2 | 10 | 9 9 9",
	"regclass":                              "pg_class | public.anchor | 1",
	"regtype":                               "int | public.shift",
	"regproc regprocedure regoper regoperator":     "1397 | 1396 | 96 | 551",
	"regrole regnamespace regconfig regdictionary": "10 | 11 | 3748 | 3765",
	"regcollation":                                `"C" | public.nocase`,
	"int4range int8range numrange":                "empty | [1,10) | (,9] | [9,)",
	"daterange tsrange tstzrange":                 "empty | [2026-03-01,infinity] | (,2026-01-01)",
	"int4multirange int8multirange nummultirange": "{} | {[1,3),[9,10)} | {(,9]}",
	"datemultirange tsmultirange tstzmultirange":  "{} | {[2026-03-01,infinity]} | {(,2026-01-01)}",
	"hstore":                    `a=>1 | "b c"=>NULL | `,
	"ltree lquery":              "a.b | a | a_b | B",
	"ltxtquery":                 "a & b | c",
	"cube":                      "(1,2) | (10) | (9),(0.1)",
	"seg":                       "1.2345678 | 1.23457 | 1.2345661 | 10 | 9 .. 11",
	"shift worked twice_worked": "night | day | 👍",
	"pair":                      `(1,a) | (,) | (1,) | (,"") | (10,"b,""c")`,
	"backwards":                 "(1) | (2) | (3)",
	"shifts":                    "{day} | {night,NULL} | {} | [0:0]={day} | {{day},{night}}",
	"span":                      "[night,day) | empty | [day,)",
	"span_multirange":           "{[night,day)} | {} | {[day,)}",
	"caseless natural_order":    "a | A | B | 10 | 9 | é",
	"pg_node_tree pg_ndistinct pg_dependencies gtsvector": noInput,
	"pg_brin_bloom_summary pg_brin_minmax_multi_summary":  noInput,
	"pg_mcv_list ghstore ltree_gist":                      noInput,
}

// noInput is the sample of a type that only the server can make values of.
const noInput = "-"

const everyTypeSchema = `
create extension citext; create extension hstore; create extension ltree; create extension cube; create extension seg; create extension lo;
create table anchor ();
create type shift as enum ('night', 'day', '👍'); create domain worked as shift; create domain twice_worked as worked;
create domain shifts as worked[]; create type span as range (subtype = shift);
create type pair as (n int, s text); create domain padded as char(4);
create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false); create domain caseless as text collate nocase;
create collation digits (provider = icu, locale = 'und-u-kn'); create domain natural_order as varchar(9) collate digits;

create type backwards as (n int);
create function compare(a backwards, b backwards) returns int immutable return b.n - a.n;
create function before(a backwards, b backwards) returns bool immutable return a.n > b.n;
create function same(a backwards, b backwards) returns bool immutable return a.n = b.n;
create function after(a backwards, b backwards) returns bool immutable return a.n < b.n;
create operator <<< (function = before, leftarg = backwards, rightarg = backwards);
create operator === (function = same, leftarg = backwards, rightarg = backwards);
create operator >>> (function = after, leftarg = backwards, rightarg = backwards);
create operator class backwards_ops default for type backwards using btree as
	operator 1 <<<, operator 3 ===, operator 5 >>>, function 1 compare(backwards, backwards)`

// everyType returns the SQL names of the types that a column can have, arrays and tables' rows aside, by their own.
func everyType(f *fixture) map[string]string {
	rows, err := f.DB.Query(`select typname, format_type(t.oid, -1) from pg_type t left join pg_class c on c.oid = typrelid
		where typtype <> 'p' and coalesce(relkind, 'c') = 'c' and not exists (select from pg_type where typarray = t.oid)`)
	f.Must(err)
	defer rows.Close()
	types := map[string]string{}
	for rows.Next() {
		var name, sql string
		f.Must(rows.Scan(&name, &sql))
		types[name] = sql
	}
	f.Must(rows.Err())
	return types
}

func samplesOf(name string) []string {
	for names, samples := range typeSamples {
		if slices.Contains(strings.Fields(names), name) {
			return strings.Split(samples, " | ")
		}
	}
	return nil
}

// slicer is Fixture.Slices without a slot and two logins for each slice, which would take most of a test's time.
func slicer(f *fixture) func(replication.SnapshotRequest) ([]change.Row, error) {
	s, ctx := f.Source.(*source), f.T.Context()
	conn, err := s.connect(ctx, nil)
	f.Must(err)
	f.T.Cleanup(func() { disconnect(conn.PgConn()) })
	return func(request replication.SnapshotRequest) (rows []change.Row, err error) {
		for range 1000 {
			f.Must(conn.PgConn().Exec(ctx, "begin").Close())
			opened := &snapshot{source: s, conn: conn}
			for err = opened.prepare(ctx, request); err == nil && !opened.finished; {
				var row change.Row
				row, err = opened.Next(ctx)
				if row.Exists() {
					rows = append(rows, row)
				}
			}
			f.Must(errors.Join(conn.PgConn().Exec(ctx, "rollback").Close(), conn.PgConn().Deallocate(ctx, sliceStatement)))
			request.Cursor = opened.Cursor()
			if request.Cursor == nil || err != nil {
				return rows, err
			}
		}
		return rows, errors.New("the slices do not end")
	}
}

func rowTexts(rows []change.Row) (texts []string) {
	for _, row := range rows {
		texts = append(texts, string(row.Data))
	}
	return texts
}

func sortedTexts(rows []change.Row) []string { return slices.Sorted(slices.Values(rowTexts(rows))) }

// streamedRows catches up, and returns the new rows by table.
func streamedRows(f *fixture, from change.Position, tables ...string) map[string][]change.Row {
	rows := map[string][]change.Row{}
	for _, event := range f.Stream(from, tables...).CatchUp() {
		if event.Kind == replication.Write {
			rows[event.Change.Table.Name] = append(rows[event.Change.Table.Name], event.Change.New)
		}
	}
	return rows
}

func queriedRows(f *fixture, sql string, args ...change.Value) []change.Row {
	f.T.Helper()
	session, err := f.Source.(*source).OpenSession(f.Context())
	f.Must(err)
	defer session.Close()
	rows, err := session.Query(f.Context(), replication.Statement{SQL: sql, Args: args, MaxBytes: 64 << 20}, change.Commit{})
	f.Must(err)
	return rows
}

func TestEveryTypeAgreesAsAValueAndAsAKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, everyTypeSchema)
	f.DB.SetMaxOpenConns(1)
	f.Exec(`set search_path = pg_catalog; set timezone = 'UTC'`)
	types := everyType(f)
	var tables, inserts []string
	for name, sql := range types {
		switch samples := samplesOf(name); {
		case samples == nil:
			t.Errorf("the type %s has no samples", name)
		case samples[0] == noInput:
			if _, err := f.DB.Exec(fmt.Sprintf(`select ''::%s`, sql)); errorCode(err) != codeUnsupported && errorCode(err) != "XX000" {
				t.Errorf("the type %s takes input: %v", name, err)
			}
		default:
			f.Exec(fmt.Sprintf(`create domain public.%[1]s_domain as %[2]s; create type public.%[1]s_row as (v %[2]s);
				create table public.of_%[1]s (n serial, plain %[2]s not null, domain public.%[1]s_domain not null, list public.%[1]s_domain[] not null,
					composite public.%[1]s_row not null, nullable %[2]s, relation regclass default 'public.anchor')`, name, sql))
			for i, sample := range samples {
				inserts = append(inserts, fmt.Sprintf(`insert into public.of_%[1]s (plain, domain, list, composite, nullable)
					select v, v, array[v::public.%[1]s_domain], row(v)::public.%[1]s_row, case when %[4]d > 1 then v end from (select %[3]s::%[2]s) given (v)`,
					name, sql, quoteText(sample), i))
			}
			tables = append(tables, "of_"+name)
		}
	}
	start := f.Setup(tables...)
	f.Exec(inserts...)
	streamed, read := streamedRows(f, start, tables...), slicer(f)
	for _, table := range tables {
		name := strings.TrimPrefix(table, "of_")
		if len(streamed[table]) != len(samplesOf(name)) {
			t.Errorf("%s: %d rows were streamed", name, len(streamed[table]))
		}
		for _, row := range streamed[table] {
			wantSelected(f, row, types[name])
		}
		for _, key := range [][]string{{"plain"}, {"domain", "n"}, {"list"}, {"composite", "n"}, {"nullable", "n"}} {
			rows, err := read(replication.SnapshotRequest{Table: f.Tables(table)[0], Key: key, Limit: 1})
			if err != nil || !slices.Equal(sortedTexts(rows), sortedTexts(streamed[table])) {
				t.Errorf("%s by %v: %v\nslices: %q\nstream: %q", name, key, err, rowTexts(rows), rowTexts(streamed[table]))
			}
		}
	}
}

// wantSelected checks that a cell is the text that SELECT gives or, where ecad has a form of its own, the same value.
func wantSelected(f *fixture, row change.Row, sqlType string) {
	cell := quoteText(string(row.Cell(1)))
	selected := "format('%s', plain)"
	switch row.Table.Columns[1].Kind {
	case change.BytesColumn:
		cell = fmt.Sprintf(`'\x%x'`, row.Cell(1))
	case change.BooleanColumn, change.InstantColumn, change.DateTimeColumn:
		cell, selected = cell+"::"+sqlType, "plain"
	case change.ListColumn:
		cell, selected = cell+"::jsonb", "to_jsonb(plain)"
	case change.GeometryColumn:
		if row.Cell(1)[0] == '{' {
			cell, selected = cell+"::jsonb -> 'coordinates'", "jsonb_build_array(plain[0], plain[1])"
		}
	}
	query := fmt.Sprintf(`select %s = (%s) from %s where n = %s`, selected, cell, quoteTable(row.Table.TableName), row.Cell(0))
	if f.Query(query) != "true" {
		f.T.Errorf("not true: %s", query)
	}
}

func TestSlicesOfUnusualTables(t *testing.T) {
	f := newFixture(t, partitions+`; insert into t select n, state, null from generate_series(1, 4) n, unnest('{open,done}'::text[]) state;
		create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		create table tied (id text collate nocase not null); create unique index on tied (id collate "C"); insert into tied values ('a'), ('A'), ('b'), ('B');
		create schema hidden; create extension citext schema hidden; create type hidden.shift as enum ('night', 'day'); create domain worked as hidden.shift;
		create table far (id hidden.citext, w worked, primary key (id, w)); insert into far values ('a', 'night'), ('a', 'day'), ('B', 'day'), ('c', 'day');
		create role `+t.Name()+` login replication; grant select on t, tied, far to `+t.Name())
	f.Source = f.Connect(f.Server.URL(f.Name)+"&user="+strings.ToLower(t.Name()), f.Name)
	for table, key := range map[string][]string{"t": {"id", "state"}, "tied": {"id"}, "far": {"id", "w"}} {
		rows := f.Slices(replication.SnapshotRequest{Table: f.Tables(table)[0], Key: key, Limit: 1})
		if want := queriedRows(f, "select * from "+table); !slices.Equal(sortedTexts(rows), sortedTexts(want)) {
			t.Errorf("%s: got %q, want %q", table, rowTexts(rows), rowTexts(want))
		}
	}
	if isVersion18(f) {
		f.Exec(`create table unproven (id int unique); insert into unproven values (null), (null); alter table unproven add not null id not valid`)
		described, err := f.Source.Describe(f.Context(), f.Tables("unproven"))
		if err != nil || described[0].Key != nil {
			t.Errorf("a column with nulls is a key: %v, %v", described, err)
		}
	}
}

func TestCursorGoesStaleOnlyWhenTheOrderChanges(t *testing.T) {
	f := newFixture(t, `create type shift as enum ('night'); create table t (id int, s shift, primary key (id, s)); insert into t values (9, 'night'), (10, 'night')`)
	read := slicer(f)
	for _, c := range []struct {
		change string
		want   error
	}{
		{`alter table t alter id type bigint`, nil},
		{`alter type shift rename value 'night' to 'late'`, replication.ErrStaleCursor},
		{`alter table t alter id type text`, replication.ErrStaleCursor},
		{`alter table t alter id type text collate "und-x-icu"`, replication.ErrStaleCursor},
	} {
		request := replication.SnapshotRequest{Table: f.Tables("t")[0], Key: []string{"id", "s"}, Limit: 1}
		_, _, request.Cursor = f.Slice(request)
		f.Exec(c.change)
		if rows, err := read(request); !errors.Is(err, c.want) || err == nil && len(rows) != 1 {
			t.Errorf("%s: %d rows, %v", c.change, len(rows), err)
		}
	}
}
