package copies_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ecad/internal/daemon"
	"ecad/internal/testing/testserver"
)

// shop is a database of any schema. Its rule "audit" reports some queries' rows, from the copies, at each insert
// into audits; the transaction that inserts asks the server the same.
type shop struct {
	*bank
	conn    *sql.Conn
	views   []view
	want    [][]string // by audit: the rows of all views
	history []string   // by audit: what led to it
	since   string
	log     logBuffer
}

// view is some columns of a table.
type view struct {
	table   string
	columns []string
}

// viewsOf reads "table: a b" for each.
func viewsOf(written ...string) (views []view) {
	for _, one := range written {
		table, columns, _ := strings.Cut(one, ":")
		views = append(views, view{table, strings.Fields(columns)})
	}
	return views
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.Lock()
	defer l.Unlock()
	return l.text.String()
}

// newShop takes OTHER in the schema for a second database.
func newShop(t *testing.T, server testserver.Database, schema string, views ...string) *shop {
	name := must(server.Create())
	b := &bank{T: t, db: must(server.Open(name)), server: server, url: server.URL(name), folder: t.TempDir()}
	s := &shop{bank: b, conn: must(b.db.Conn(t.Context())), views: viewsOf(views...)}
	b.logger = slog.New(slog.NewTextHandler(&s.log, nil))
	t.Cleanup(func() { s.conn.Close(); b.db.Close() })
	if strings.Contains(schema, "OTHER") {
		s.run("create database OTHER")
	}
	s.run("create table audits (id int primary key); " + schema)
	s.configure("", "")
	return s
}

func (s *shop) database() string {
	name, _, _ := strings.Cut(s.url[strings.LastIndex(s.url, "/")+1:], "?")
	return name
}

func (s *shop) try(statements string) error {
	_, err := s.conn.ExecContext(context.Background(), strings.ReplaceAll(statements, "OTHER", s.database()+"_other"))
	if err == nil {
		s.since += statements + ";\n"
	}
	return err
}

func (s *shop) run(statements string) {
	s.Helper()
	s.check(s.try(statements))
}

// configure adds rules, and keys at the top level.
func (s *shop) configure(rules, top string) {
	var with, data []string
	for i, v := range s.views {
		with = append(with, fmt.Sprintf("t%d: {rows: %s}", i, v.table))
		data = append(data, fmt.Sprintf("map(t%d, [.%s])", i, strings.Join(v.columns, ", .")))
	}
	s.check(os.WriteFile(filepath.Join(s.folder, "ecad.yaml"), fmt.Appendf(nil, `
version: 1
source: {url: %q, name: %s}
sinks: {out: {file: {path: out}}}
rules:
  - {name: audit, on: {table: audits}, with: {%s}, do: {sink: out, data: {id: new.id, rows: "[%s]"}}}
%s
%s`, s.url, s.database(), strings.Join(with, ", "), strings.Join(data, ", "), rules, top), 0o600))
}

// ask returns a query's rows as the rules would print them, sorted.
func (s *shop) ask(query string) (printed []string) {
	rows := must(s.conn.QueryContext(context.Background(), query))
	defer rows.Close()
	for rows.Next() {
		cells := make([]any, len(must(rows.Columns())))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		s.check(rows.Scan(cells...))
		var texts []string
		for _, cell := range cells {
			if text := cell.(*sql.NullString); text.Valid {
				texts = append(texts, text.String)
			} else {
				texts = append(texts, "<nil>")
			}
		}
		printed = append(printed, fmt.Sprintf("%q", texts))
	}
	s.check(rows.Err())
	slices.Sort(printed)
	return printed
}

func printRow(row []any) string {
	var texts []string
	for _, cell := range row {
		texts = append(texts, fmt.Sprint(cell))
	}
	return fmt.Sprintf("%q", texts)
}

func (s *shop) audit() {
	var want []string
	for _, v := range s.views {
		for _, row := range s.ask("select " + strings.Join(v.columns, ", ") + " from " + v.table) {
			want = append(want, v.table+row)
		}
	}
	s.run(fmt.Sprintf("insert into audits values (%d)", len(s.want)))
	s.want, s.history, s.since = append(s.want, want), append(s.history, s.since), ""
}

// sent returns the data of the first delivery of each action of a rule.
func (s *shop) sent(rule string) (data []json.RawMessage) {
	content, _ := os.ReadFile(filepath.Join(s.folder, "out"))
	seen := map[string]bool{}
	for line := range bytes.Lines(content) {
		var action struct {
			ID, Type string
			Data     json.RawMessage
		}
		if json.Unmarshal(line, &action) == nil && action.Type == rule && !seen[action.ID] {
			seen[action.ID], data = true, append(data, action.Data)
		}
	}
	return data
}

func decode[T any](data []byte) (value T) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(err)
	}
	return value
}

func without(rows, others []string) []string {
	rows = slices.Clone(rows)
	for _, other := range others {
		if at := slices.Index(rows, other); at >= 0 {
			rows = slices.Delete(rows, at, at+1)
		}
	}
	return rows
}

// differences compares an audit with what the server had.
func (s *shop) differences(audit int, data []byte) (lacking, extra []string) {
	var got []string
	for at, rows := range decode[[][][]any](data) {
		for _, row := range rows {
			got = append(got, s.views[at].table+printRow(row))
		}
	}
	return without(s.want[audit], got), without(got, s.want[audit])
}

// audited returns the data of the audits that were sent, by their number.
func (s *shop) audited() map[int]json.RawMessage {
	audits := map[int]json.RawMessage{}
	for _, data := range s.sent("audit") {
		audit := decode[struct {
			ID   int
			Rows json.RawMessage
		}](data)
		audits[audit.ID] = audit.Rows
	}
	return audits
}

// verify wants the audits from that one on to agree with the server.
func (s *shop) verify(from int) {
	s.Helper()
	sent := s.audited()
	for audit := from; audit < len(s.want); audit++ {
		if sent[audit] == nil {
			s.Fatalf("audit %d was not sent\n%s", audit, s.log.String())
		}
		if lacking, extra := s.differences(audit, sent[audit]); len(lacking)+len(extra) > 0 {
			s.Fatalf("at audit %d the copies lack %v, and have in excess %v, after\n%s\nbefore that the tables had %v\n%s",
				audit, lacking, extra, s.history[audit], s.want[max(audit-1, 0)], s.log.String())
		}
	}
}

// awaitAgreement is for a running daemon.
func (s *shop) awaitAgreement() {
	s.Helper()
	s.await("the copies to equal their tables", func() bool {
		s.audit()
		time.Sleep(50 * time.Millisecond)
		for audit, data := range s.audited() {
			if lacking, extra := s.differences(audit, data); len(lacking)+len(extra) == 0 && slices.Equal(s.want[audit], s.want[len(s.want)-1]) {
				return true
			}
		}
		return false
	})
}

// agree wants the copies to equal their tables once ecad has read all there is.
func (s *shop) agree() {
	s.Helper()
	s.catchUp(daemon.Options{})
	s.audit()
	s.catchUp(daemon.Options{})
	s.verify(len(s.want) - 1)
}

// wantRenewal wants a warning with that cause since the last call, or with no cause neither a warning nor a snapshot.
func (s *shop) wantRenewal(cause string) {
	s.Helper()
	log := s.log.String()
	if cause == "" && (strings.Contains(log, "anew") || strings.Contains(log, "taking a copy")) || !strings.Contains(log, cause) {
		s.Fatalf("want the cause %q, got the log\n%s", cause, log)
	}
	s.forgetLog()
}

func (s *shop) forgetLog() {
	s.log.Lock()
	defer s.log.Unlock()
	s.log.text.Reset()
}

func (s *shop) begin() {
	s.Helper()
	s.check(s.setup())
	s.forgetLog()
}
