package copies_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/provision"
	"ecad/internal/testing/testserver"
)

var mysqlStories = map[string]func(*testing.T, testserver.Database){
	"random cascades": randomCascades, "snapshots under cascades": snapshotsUnderCascades, "cascades by collation": collations,
	"cascades of unknown result": unknownResults, "cascades of changing keys": changingKeys, "cascades in XA": preparedCascades,
	"cascades from a forbidden parent": forbiddenParent, "cascades of many rows": manyRows, "cascades heard once": heardOnce,
	"cascades of many statements": manyStatements, "cascades by many types": manyTypes,
	"cascades of a rental shop": rentalShop, "cascades of an unlogged key": unloggedKey, "contradiction": contradiction, "keys that read alike": keysThatReadAlike, "generated column": generatedColumn,
}

const familySchema = `create table parents (id int primary key, secret text);
	create table children (id int primary key, parent int, constraint owner foreign key (parent) references parents (id) on update cascade on delete cascade);
	insert into parents (id) values (1), (2), (3), (4); insert into children values (10, 1), (20, 2), (30, 3), (40, 4);`

// logsCascades is true from MySQL 9.6.
func (s *shop) logsCascades() bool {
	return len(s.ask("show variables where variable_name = 'innodb_native_foreign_keys' and value = 'OFF'")) > 0
}

// collations gives children every spelling, and deletes one parent after another.
func collations(t *testing.T, server testserver.Database) {
	names := []string{"utf8mb4_general_ci", "utf8mb4_bin", "latin1_german2_ci", "latin1_swedish_ci", "utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin"}
	if server.Dialect() == testserver.MariaDBDialect {
		names = append(names[:4], "utf8mb4_uca1400_ai_ci", "utf8mb4_uca1400_as_ci", "utf8mb4_unicode_nopad_ci")
	}
	words := []string{"a", "A", "a ", "a\u00a0", "a\x01", "ä", "a\u0308", "Ä", "ae", "æ", "ß", "s", "ss", "ü", "y", "", " ", "あ", "ア", "😀", "😁", "𠀀", "𠀁", "𪚲", "葛", "葛\U000e0100"}
	var schema string
	var views []string
	for i, name := range names {
		charset, _, _ := strings.Cut(name, "_")
		schema += fmt.Sprintf(`create table p%d (word varchar(4) charset %s collate %s primary key);
			create table c%[1]d (id int primary key, word varchar(4) charset %s collate %s, foreign key (word) references p%[1]d (word) on delete cascade);`, i, charset, name)
		views = append(views, fmt.Sprintf("c%d: id", i))
	}
	s := newShop(t, server, schema+"set foreign_key_checks = 0", views...)
	for i := range names {
		for id, word := range words {
			_ = s.try(fmt.Sprintf("insert into c%d values (%d, '%s')", i, id, word)) // latin1 lacks some
		}
	}
	s.begin()
	for _, word := range words {
		s.run("set foreign_key_checks = 1; begin")
		for i := range names {
			_ = s.try(fmt.Sprintf("insert into p%d values ('%s'); delete from p%[1]d", i, word))
		}
		s.audit()
		s.run("commit")
	}
	if left := s.want[len(s.want)-1]; len(left) > 0 {
		t.Errorf("the server has kept %v", left)
	}
	s.catchUp(daemon.Options{})
	s.verify(0)
	s.wantRenewal("")
}

func unknownResults(t *testing.T, server testserver.Database) {
	for _, story := range []struct{ cause, schema, view, top, write string }{
		{cause: "is generated from", view: "children: id twice", write: "update parents set id = 7 where id = 1",
			schema: familySchema + "alter table children add twice int as (parent * 2) virtual"},
		{cause: "cannot tell which rows", view: "children: id", write: "delete from parents where id = 1",
			schema: familySchema + "select 1", top: "tables: {children: {redact: [parent]}}"},
		{cause: "cannot tell which rows", view: "c: id code", write: "update p set code = 8", top: "tables: {p: {redact: [code]}}",
			schema: `create table p (id int primary key, code int unique); insert into p values (1, 7);
				create table c (id int primary key, code int, foreign key (code) references p (code) on update cascade); insert into c values (1, 7)`},
		{cause: "with padding", view: "c: id code", write: "update p set code = 'b'",
			schema: `create table p (code char(4) collate utf8mb4_bin primary key); insert into p values ('a');
				create table c (id int primary key, code varchar(4) collate utf8mb4_bin, foreign key (code) references p (code) on update cascade); insert into c values (1, 'a')`},
		{cause: "cannot tell which rows", view: "c: id size", write: "delete from p where size = 's'",
			schema: `create table p (size enum('s', 'l') primary key); insert into p values ('s'), ('l');
				create table c (id int primary key, size enum('l', 's'), foreign key (size) references p (size) on delete cascade); insert into c values (1, 's'), (2, 'l')`},
		{cause: "whose order is the server's choice", view: "c: id parent", write: "delete from parents where id = 1",
			schema: familySchema + `create table c (id int primary key, parent int, constraint z foreign key (parent) references parents (id) on delete cascade,
				constraint a foreign key (parent) references parents (id) on delete set null); insert into c values (1, 1)`},
	} {
		s := newShop(t, server, story.schema, story.view)
		s.configure("", story.top)
		s.begin()
		s.run(story.write)
		s.agree()
		if !s.logsCascades() {
			s.wantRenewal(story.cause)
		}
	}
}

func changingKeys(t *testing.T, server testserver.Database) {
	const addKey = "alter table children add constraint owner foreign key (parent) references parents (id) on delete cascade"
	s := newShop(t, server, familySchema+"create table roots (id int primary key); insert into roots values (4)", "children: id parent")
	s.begin()

	// The key acts in the backlog for as long as it was there.
	s.run("delete from parents where id = 1")
	s.audit()
	s.run("alter table children drop foreign key owner; update parents set id = 5 where id = 2")
	s.audit()
	s.agree()
	s.verify(0)

	s.run("delete from children where parent = 2;" + addKey + "; delete from parents where id = 3; alter table children drop foreign key owner")
	s.agree()

	s.running(func(*daemon.Daemon) {
		for _, statements := range []string{
			addKey + "; insert into children values (50, 5); delete from parents where id = 5",
			"rename table parents to elders; alter table elders add foreign key (id) references roots (id) on delete cascade; delete from roots",
		} {
			s.run(statements)
			s.awaitAgreement()
		}
	})
}

// manyStatements sets off cascades by statements whose writes the server may reorder, skip or take back.
func manyStatements(t *testing.T, server testserver.Database) {
	s := newShop(t, server, familySchema+`create table pins (parent int primary key, foreign key (parent) references parents (id));
		create table tree (id int primary key, above int, foreign key (above) references tree (id) on delete set null)`, "children: id parent", "tree: id above")
	s.begin()
	const refill = `delete from pins; delete from parents; delete from children; delete from tree; insert into parents (id) values (1), (2), (3), (4); insert into pins values (4);
		insert into children values (10, 1), (11, 1), (20, 2), (30, 3), (40, 4); insert into tree values (1, null), (2, 1), (3, 2), (4, 4)`
	for _, statements := range []string{
		"delete ignore from parents",
		"update ignore parents set id = id + 10",
		"insert into parents (id) values (1), (2) on duplicate key update id = id + 10",
		"replace into parents (id) values (1), (2)",
		"delete parents, children from parents join children on parent = parents.id where parents.id < 3",
		"delete children, parents from children straight_join parents on parent = parents.id where parents.id < 3",
		"update parents straight_join children on parent = parents.id set parents.id = 7, children.id = 21 where parents.id = 2",
		"update children straight_join parents on parent = parents.id set parents.id = 7, children.id = 21 where parents.id = 2",
		"delete from tree where id < 4 order by id + 0",
		"replace into tree values (1, 1), (4, 4)",
		"begin; savepoint a; delete from parents where id = 1; rollback to a; delete from parents where id = 2; commit",
		"alter table parents add extra int; create index by_extra on parents (extra); optimize table parents; delete from parents where id = 1",
		"create trigger rescue before delete on parents for each row update children set parent = 3 where id = old.id * 10; delete from parents where id < 3",
	} {
		s.run(refill)
		s.run(statements)
		s.audit()
	}
	s.catchUp(daemon.Options{})
	s.verify(0)
	s.wantRenewal("")
}

// manyTypes has the parent's value come from the log, and the child's from a snapshot.
func manyTypes(t *testing.T, server testserver.Database) {
	var schema, writes string
	var views []string
	for i, key := range []struct{ columnType, value string }{
		{"binary(4)", "x'6100'"}, {"varbinary(4)", "''"}, {"decimal(8, 3)", "1.5"}, {"bigint unsigned", "18446744073709551615"},
		{"int(5) zerofill", "7"}, {"datetime(3)", "'2020-01-01 00:00:00.1'"}, {"timestamp(2)", "'2020-01-01'"}, {"time(1)", "'-00:00:00.5'"},
		{"year", "1999"}, {"bit(9)", "5"}, {"float", "0.1"}, {"double", "1e300"}, {"char(4)", "''"}, {"set('a', 'b')", "'b,a'"},
	} {
		schema += fmt.Sprintf(`create table p%d (k %s primary key); insert into p%[1]d values (%[3]s);
			create table c%[1]d (id int primary key, k %[2]s, foreign key (k) references p%[1]d (k) on delete cascade); insert into c%[1]d values (1, %[3]s);`, i, key.columnType, key.value)
		writes, views = writes+fmt.Sprintf("delete from p%d;", i), append(views, fmt.Sprintf("c%d: id", i))
	}
	s := newShop(t, server, schema+"select 1", views...)
	s.begin()
	s.run(writes + "select 1")
	s.agree()
	s.wantRenewal("")
}

// unloggedKey stands for one that is added between the reading of the keys and the snapshot.
func unloggedKey(t *testing.T, server testserver.Database) {
	s := newShop(t, server, familySchema+"alter table children drop foreign key owner", "children: id parent")
	s.begin()
	s.running(func(*daemon.Daemon) {
		s.run(`set sql_log_bin = 0; alter table children add foreign key (parent) references parents (id) on delete cascade; set sql_log_bin = 1;
			alter table children add unread int; delete from parents where id = 1`)
		s.awaitAgreement()
	})
	if !s.logsCascades() {
		s.wantRenewal("foreign keys have changed")
	}
}

func preparedCascades(t *testing.T, server testserver.Database) {
	s := newShop(t, server, familySchema+"select 1", "children: id parent")
	s.begin()
	s.run(`xa start 'cascade'; delete from parents where id = 1; set foreign_key_checks = 0; delete from parents where id = 2;
		xa end 'cascade'; xa prepare 'cascade'`)
	s.catchUp(daemon.Options{})
	s.run("xa commit 'cascade'")
	s.agree()
	s.wantRenewal("")
}

func forbiddenParent(t *testing.T, server testserver.Database) {
	s := newShop(t, server, `create table OTHER.parents (id int primary key); insert into OTHER.parents values (1);
		create table children (id int primary key, foreign key (id) references OTHER.parents (id) on delete cascade); insert into children values (1)`, "children: id")
	s.run("create user lookups; grant replication slave, replication client on *.* to lookups; grant select, lock tables on * to lookups")
	s.url = strings.Replace(s.url, "root@", "lookups@", 1)
	s.configure("", "")
	if err := s.setup(); !s.logsCascades() && (err == nil || !strings.Contains(err.Error(), "GRANT SELECT ON `"+s.database()+"_other`.`parents`")) {
		t.Fatalf("got %v", err)
	}
	settings, mistakes := config.Load(filepath.Join(s.folder, "ecad.yaml"), nil)
	report := provision.Check(t.Context(), settings, mistakes, s.logger)
	if !s.logsCascades() && !strings.Contains(fmt.Sprint(report.Problems), "GRANT SELECT ON") {
		t.Errorf("check found only %v", report.Problems)
	}
	s.run("grant select on OTHER.parents to lookups")
	s.begin()
	s.run("delete from OTHER.parents")
	s.agree()
	s.wantRenewal("")
}

// manyRows outgrows the store's batch in one cascade.
func manyRows(t *testing.T, server testserver.Database) {
	s := newShop(t, server, familySchema+`create table digits (n int); insert into digits values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		create table toys (id int primary key, child int, foreign key (child) references children (id) on update cascade on delete cascade)`, "children: id")
	for rows := 1; rows < sizeFrom("ECAD_TEST_CASCADE_ROWS", 10_000); rows *= 10 {
		s.run(fmt.Sprintf("insert ignore into toys values (0, 10); insert into toys select id + n * %d, 10 + n %% 2 * 10 from toys, digits where n > 0", rows))
	}
	s.configure(`  - {name: toys, on: {table: toys}, window: {size: all, group_by: {c: row.child}, aggregate: {n: count(), s: sum(row.id)}}, do: {sink: out, data: "[c, n, s]"}}`, "")
	s.begin()
	s.run("begin; update children set id = 11 where id = 10; delete from parents where id = 2; commit")
	options := daemon.Options{}
	options.Store.SpillBytes = 64 << 10
	s.catchUp(options)
	s.wantGroups("toys", "select child, count(*), sum(id) from toys group by 1")
	s.wantRenewal("")
}

// heardOnce wants a channel to hear the net effect, and the activity to hide the parent that the config does not name.
func heardOnce(t *testing.T, server testserver.Database) {
	s := newShop(t, server, familySchema+"create table readers (id int primary key); insert into readers values (1)", "children: id")
	s.configure("", `channels:
  - {name: kids, from: {c: children}, notify: [added, updated, removed], data: "[c.id, c.parent]", subscriptions: {table: readers, broker: '"out"'}}
  - {name: looking, from: {c: children}, notify: [added, updated, removed], with: {same: {row: children, where: it.id == c.id}},
     data: "[c.id, same.parent]", subscriptions: {table: readers, broker: '"out"'}}`)
	s.begin()
	s.running(func(p *daemon.Daemon) {
		p.Activity.Page(0)
		s.run(`begin; delete from parents where id in (1, 2); insert into parents values (1, 'hidden'); insert into children values (10, 1);
			update parents set id = 8 where id = 3; update parents set id = 9 where id = 8; commit`)
		s.awaitAgreement()
		if activity := string(must(json.Marshal(p.Activity.Page(0)))); strings.Contains(activity, "hidden") || !strings.Contains(activity, "children") {
			t.Errorf("the activity has %s", activity)
		}
	})
	for _, channel := range []string{"kids", "looking"} {
		var heard []string
		for _, data := range s.sent(channel) {
			notice := decode[struct {
				Change string
				Result []int
			}](data)
			heard = append(heard, fmt.Sprint(notice.Change, notice.Result))
		}
		slices.Sort(heard)
		if !slices.Equal(heard, []string{"removed[20 2]", "updated[30 9]"}) {
			t.Errorf("the subscriber of %s heard %q", channel, heard)
		}
	}
}

// rentalShop has the foreign keys of MySQL's sample database Sakila, with their cycle.
func rentalShop(t *testing.T, server testserver.Database) {
	parents := map[string]string{
		"country": "", "language": "", "actor": "", "category": "", "city": "country", "address": "city", "store": "address staff",
		"staff": "address store", "customer": "address store", "film": "language", "film_actor": "film actor", "film_category": "film category",
		"inventory": "film store", "rental": "inventory customer staff", "payment": "customer staff rental",
	}
	tables := slices.Sorted(maps.Keys(parents))
	schema, views := "set foreign_key_checks = 0;", []string(nil)
	for _, table := range tables {
		columns, keys, view := "id smallint unsigned primary key, changed timestamp default '2020-01-01' on update current_timestamp", "", table+": id"
		for parent := range strings.FieldsSeq(parents[table]) {
			onDelete := "restrict"
			if parent == "rental" {
				onDelete = "set null"
			}
			columns, view = columns+fmt.Sprintf(", %s_id smallint unsigned default 1", parent), view+" "+parent+"_id"
			keys += fmt.Sprintf(", foreign key (%s_id) references %[1]s (id) on delete %s on update cascade", parent, onDelete)
		}
		schema += fmt.Sprintf("create table %s (%s%s); insert into %[1]s (id) values (1), (2);", table, columns, keys)
		views = append(views, view)
	}
	s := newShop(t, server, schema+"set foreign_key_checks = 1", views...)
	s.begin()
	for i, table := range tables {
		s.run(fmt.Sprintf("update %s set id = %d where id = 1", table, 10+i))
		s.audit()
	}
	s.run("delete from rental")
	s.agree()
	s.verify(0)
	s.wantRenewal("")
}
