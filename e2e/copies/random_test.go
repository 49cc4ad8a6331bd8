package copies_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ecad/internal/daemon"
	"ecad/internal/testing/testserver"
)

// The rules name no table with an underscore.
const chainSchema = `
	create table OTHER.regions_ (code varchar(4) collate utf8mb4_unicode_ci primary key);
	create table stores (id int primary key, region varchar(4) collate utf8mb4_unicode_ci, manager int, badge int unique,
		foreign key (region) references OTHER.regions_ (code) on update cascade on delete set null);
	create table staff (id int primary key, store int, boss int,
		foreign key (store) references stores (id) on update cascade on delete cascade,
		foreign key (boss) references staff (id) on delete set null);
	alter table stores add foreign key (manager) references staff (id) on update cascade on delete set null;
	create table shelves_ (store int, n int, primary key (store, n), foreign key (store) references stores (id) on update cascade on delete cascade);
	create table items (id int, store int, shelf int, primary key (store, id), key (id),
		foreign key (store, shelf) references shelves_ (store, n) on update cascade on delete cascade);
	create table notes (item int, n int, foreign key (item) references items (id) on update set null on delete cascade);
	create table passes (id int primary key, badge int, n int, foreign key (badge) references stores (badge) on update cascade on delete set null);
	create table tree (id int primary key, parent int, twin int, owner int,
		foreign key (parent) references tree (id) on delete cascade, foreign key (twin) references tree (id) on delete set null,
		foreign key (owner) references staff (id) on update set null on delete cascade);
	create table signs_ (code char(4) collate utf8mb4_unicode_ci, n int, primary key (code, n));
	create table posts_ (code char(4) collate utf8mb4_unicode_ci, n int, primary key (code, n),
		foreign key (code, n) references signs_ (code, n) on update cascade on delete cascade);
	create table lamps (id int primary key, code char(4) collate utf8mb4_unicode_ci, n int,
		foreign key (code, n) references posts_ (code, n) on update cascade on delete set null)`

var (
	chainViews  = []string{"stores: id region manager", "staff: id store boss", "items: id store shelf", "notes: item n", "passes: id badge n", "tree: id parent twin owner", "lamps: id code n"}
	chainTables = append(viewsOf("OTHER.regions_: code", "stores: id region manager badge", "shelves_: store n", "signs_: code n", "posts_: code n"), viewsOf(chainViews[1:]...)...)
	chainCodes  = []string{"'ss'", "'SS'", "'ß'", "'ss '", "'é'", "'E'", "'x'"}
)

// A configured key that repeats gives rows long ids.
const chainListeners = `
  - {name: totals, on: {table: items}, window: {size: all, group_by: {store: row.store}, aggregate: {n: count(), s: sum(row.id)}}, do: {sink: out, data: "[store, n, s]"}}
  - {name: notes, on: {table: notes}, window: {size: all, group_by: {item: "row.item ?? 0"}, aggregate: {n: count(), s: sum(row.n)}}, do: {sink: out, data: "[item, n, s]"}}`

type randomWriter struct {
	*shop
	*rand.Rand
}

func (w randomWriter) value(column string) string {
	switch {
	case w.IntN(12) == 0:
		return "null"
	case column == "code" || column == "region":
		return chainCodes[w.IntN(len(chainCodes))]
	}
	return strconv.Itoa(1 + w.IntN(4))
}

func (w randomWriter) rows(table view, count int) string {
	var rows []string
	for range count {
		var values []string
		for _, column := range table.columns {
			values = append(values, w.value(column))
		}
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	return fmt.Sprintf("into %s (%s) values %s", table.table, strings.Join(table.columns, ", "), strings.Join(rows, ", "))
}

// statement may well break a constraint, and then the server takes it back.
func (w randomWriter) statement() string {
	table := chainTables[w.IntN(len(chainTables))]
	column, other := table.columns[w.IntN(len(table.columns))], table.columns[w.IntN(len(table.columns))]
	switch w.IntN(20) {
	case 0, 1:
		return fmt.Sprintf("delete from %s where %s = %s", table.table, column, w.value(column))
	case 2:
		return "replace " + w.rows(table, 2)
	case 3, 4, 5:
		return fmt.Sprintf("update %s set %s = %s where %s = %s", table.table, column, w.value(column), other, w.value(other))
	case 6:
		return fmt.Sprintf("update ignore %s set %s = %s, %s = %s", table.table, column, w.value(column), other, w.value(other))
	case 7:
		a, b := w.value(column), w.value(column)
		return fmt.Sprintf("update ignore %[1]s set %[2]s = '9' where %[2]s = %[3]s; update ignore %[1]s set %[2]s = %[3]s where %[2]s = %[4]s; "+
			"update ignore %[1]s set %[2]s = %[4]s where %[2]s = '9'", table.table, column, a, b)
	case 8:
		return fmt.Sprintf("insert %s on duplicate key update %s = %s", w.rows(table, 1), column, w.value(column))
	case 9:
		return []string{"savepoint s", "rollback to s"}[w.IntN(2)]
	case 10:
		return fmt.Sprint("set foreign_key_checks = ", min(1, w.IntN(3)))
	case 11:
		return fmt.Sprintf("delete from %s where %s = %s; insert ignore %s", table.table, column, w.value(column), w.rows(table, 4))
	}
	return "insert ignore " + w.rows(table, 5)
}

func (w randomWriter) transaction() {
	if w.IntN(60) == 0 {
		w.run("set foreign_key_checks = 0; truncate " + chainTables[w.IntN(len(chainTables))].table)
	}
	w.run("set foreign_key_checks = 1; begin")
	for range 1 + w.IntN(12) {
		_ = w.try(w.statement())
	}
	w.audit()
	w.run("commit")
}

func sizeFrom(variable string, usual int) int {
	return cmp.Or(must(strconv.Atoi(cmp.Or(os.Getenv(variable), "0"))), usual)
}

func newChain(t *testing.T, server testserver.Database) randomWriter {
	seed := sizeFrom("ECAD_TEST_SEED", 1)
	prefix := "set foreign_key_checks = 1;"
	if server.Dialect() == testserver.MySQLDialect {
		prefix = "set foreign_key_checks = 1 /*!80400 , restrict_fk_on_non_standard_key = off */;"
	}
	w := randomWriter{newShop(t, server, prefix+chainSchema, chainViews...), rand.New(rand.NewPCG(uint64(seed), 0))}
	for range 3 {
		for _, table := range chainTables {
			w.run("insert ignore " + w.rows(table, 8))
		}
	}
	w.configure(chainListeners, "tables: {passes: {key: [n]}}")
	return w
}

// randomCascades compares the copies with the tables at every commit, across restarts.
func randomCascades(t *testing.T, server testserver.Database) {
	w := newChain(t, server)
	w.begin()
	for round := range 3 {
		for range sizeFrom("ECAD_TEST_CASCADES", 300) / 3 {
			w.transaction()
		}
		w.catchUp(daemon.Options{MemoryLimit: round * 1000}) // transactions spill
		w.verify(0)
		w.wantGroups("totals", "select store, count(*), sum(id) from items group by 1")
		w.wantGroups("notes", "select coalesce(item, 0), count(*), coalesce(sum(n), 0) from notes group by 1")
	}
	w.wantRenewal("")
}

// wantGroups compares what a standing aggregate has said last of each group with a query.
func (s *shop) wantGroups(rule, query string) {
	s.Helper()
	last := map[string]string{}
	for _, data := range s.sent(rule) {
		row := decode[[]any](data)
		row[2] = cmp.Or(row[2], any(0))
		last[fmt.Sprint(row[0])] = printRow(row)
		if fmt.Sprint(row[1]) == "0" {
			delete(last, fmt.Sprint(row[0]))
		}
	}
	if got, want := slices.Sorted(maps.Values(last)), s.ask(query); !slices.Equal(got, want) {
		s.Fatalf("%s has %v, want %v", rule, got, want)
	}
}

// snapshotsUnderCascades takes the copies of a chain, each at its own position, while cascades pass through it.
func snapshotsUnderCascades(t *testing.T, server testserver.Database) {
	w := newChain(t, server)
	done := make(chan error)
	go func() { done <- w.setup() }()
	for waiting := true; waiting; {
		w.transaction()
		select {
		case err := <-done:
			w.check(err)
			waiting = false
		default:
		}
	}
	from := len(w.want)
	for range 20 {
		w.transaction()
	}
	w.catchUp(daemon.Options{})
	w.verify(from)
}
