package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/testing/testserver"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
)

// encodedServer makes its databases in an encoding.
type encodedServer struct {
	*testserver.Postgres
	administrator *fixture
	encoding      string
}

func (s encodedServer) Create() (string, error) {
	name := s.administrator.Name + "_" + strings.ToLower(s.encoding)
	_, err := s.administrator.DB.Exec("create database " + name + " template template0 strategy file_copy encoding '" + s.encoding + "'")
	return name, err
}

func encodedFixture(t *testing.T, administrator *fixture, encoding, schema string) *fixture {
	return sourcetest.New(t, encodedServer{administrator.Server.(*testserver.Postgres), administrator, encoding}, watchful, schema)
}

// everyCharacter lists the characters that are one of the prefixes and one more byte, with what SELECT gives for each, if anything.
const everyCharacter = `
create table t (id text primary key, list text[]);
create function attempt(code bytea, target name) returns bytea language plpgsql as $$
	begin return convert(code, getdatabaseencoding(), target); exception when data_exception then return null; end $$;
create table characters as
	select prefix, code, attempt(code, 'UTF8') as utf8
	from (select decode(hex, 'hex') from unnest(string_to_array('%s', ',', '-')) hex) prefixes (prefix), generate_series(128, 255) last,
		lateral (select coalesce(prefix, '') || set_byte('x', 0, last)) made (code)
	where attempt(code, getdatabaseencoding()) is not null and length(attempt(code, getdatabaseencoding()), getdatabaseencoding()) = 1`

func TestEveryEncodingAgreesAsAValueAndAsAKey(t *testing.T) {
	t.Parallel()
	administrator := newFixture(t, "")
	// The server's own encodings have the numbers before those that only a client can have.
	encodings := strings.Fields(administrator.Query(`select string_agg(pg_encoding_to_char(n), ' ') from generate_series(0, pg_char_to_encoding('SJIS') - 1) n`))
	if len(encodings) < 30 {
		t.Fatalf("only %v", encodings)
	}
	for _, encoding := range encodings {
		t.Run(encoding, func(t *testing.T) {
			switch encoding {
			case "MULE_INTERNAL":
				wantFinding(administrator, check(encodedFixture(t, administrator, encoding, "")), replication.Blocking, "MULE_INTERNAL", "UTF8")
			case "UTF8":
				testCharacters(encodedFixture(t, administrator, encoding, fmt.Sprintf(everyCharacter, "c2,e280,efbf,f09f98")))
			default: // among the prefixes are characters that have two codes, and some that have no Unicode
				testCharacters(encodedFixture(t, administrator, encoding, fmt.Sprintf(everyCharacter, "-,8e,a1,a2,a4,ad,c9,fe,8fa2,8ff3,8ea2a1")))
			}
		})
	}
}

func testCharacters(f *fixture) {
	start := f.Setup("t")
	f.Exec(`insert into t select id, array[id] from (
		select convert_from(string_agg(code, ' ' order by code), getdatabaseencoding()) from characters group by prefix, get_byte(code, length(code) - 1) / 64) made (id)`)
	var want []string
	for row := range strings.SplitSeq(f.Query(`select string_agg(encode(utf8, 'hex'), ' ') from (
		select string_agg(coalesce(utf8, '?'), ' ' order by code) from characters group by prefix, get_byte(code, length(code) - 1) / 64) made (utf8)`), " ") {
		var text string
		_, err := fmt.Sscanf(row, "%x", &text)
		f.Must(err)
		want = append(want, text)
	}
	streamed := streamedRows(f, start, "t")["t"]
	var got []string
	for _, row := range streamed {
		words := strings.Split(string(row.Cell(0)), " ")
		for i, word := range words {
			if strings.ToValidUTF8(word, "") == "" {
				words[i] = "?"
			}
		}
		got = append(got, strings.Join(words, " "))
		if list := "[" + string(change.AppendJSONString(nil, string(row.Cell(0)))) + "]"; string(row.Cell(1)) != list {
			f.T.Errorf("in a list: got %s, want %s", row.Cell(1), list)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.T.Errorf("stream: %q\nSELECT: %q", got, want)
	}
	sliced, err := slicer(f)(replication.SnapshotRequest{Table: f.Tables("t")[0], Key: []string{"id"}, Limit: 1})
	f.Must(err)
	for how, rows := range map[string][]change.Row{"slices": sliced, "query": queriedRows(f, "select * from t")} {
		if !slices.Equal(sortedTexts(rows), sortedTexts(streamed)) {
			f.T.Errorf("%s: %q\nstream: %q", how, rowTexts(rows), rowTexts(streamed))
		}
	}
}

func TestNamesMessagesAndQueriesInAnotherEncoding(t *testing.T) {
	f := encodedFixture(t, newFixture(t, ""), "WIN1252", `create table "café" ("clé" text primary key, j jsonb)`)
	r := f.Stream(f.Setup("café"), "café")
	f.Exec(`insert into "café" values (E'é\x81', E'{"a": "\x9d"}'), (E'é\x9d', null), ('€', '"€"');
		select pg_logical_emit_message(true, 'ecad.payé', '"é"'), pg_logical_emit_message(true, 'ecad.bytes', convert_to('"é"', 'UTF8'))`)
	events := r.Expect(`insert café {"clé":"é\ufffd","j":{"a":"\ufffd"}}`, `insert café {"clé":"é\ufffd","j":null}`, `insert café {"clé":"€","j":"€"}`,
		`message payé "é"`, `message bytes "é"`, "commit")
	if change.SameCell(events[0].Change.New.Cell(0), events[1].Change.New.Cell(0)) {
		t.Error("two keys became one")
	}
	if log := f.Log(); strings.Count(log, "column=clé") != 1 {
		t.Errorf("logged: %s", log)
	}
	if rows := f.Slices(replication.SnapshotRequest{Table: f.Tables("café")[0], Key: []string{"clé"}, Limit: 1}); len(rows) != 3 {
		t.Errorf("slices: %q", rowTexts(rows))
	}
	rows := queriedRows(f, `select "clé", $2::text as "où" from "café" where "clé" = $1`, change.TextValue("€"), change.Value{})
	if len(rows) != 1 || string(rows[0].AppendJSON(nil)) != `{"clé":"€","où":null}` {
		t.Errorf("query: %q", rowTexts(rows))
	}
}
