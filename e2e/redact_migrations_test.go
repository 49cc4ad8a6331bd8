package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
)

const (
	// secret is in every redacted value of these tests, and in no other.
	secret = "HUSH"

	usersSchema = `create table users (id int primary key, n int, password varchar(99), city varchar(99));
		create table pings (id int primary key);
		insert into users values (1, 0, 'HUSH-1', 'Oslo'), (2, 0, 'HUSH-2', 'Rome')`
	usersRules = outSink + `tables: {users: {redact: [password]}}
rules:
  - {name: rows, on: {table: users}, do: {sink: out}}
  - {name: fails, on: {table: users}, when: row.id == 1 && row.id / 0 > 1, do: {sink: out}}
`
	lookupRule = `  - {name: looks, on: {table: pings}, with: {user: {row: users, where: it.id == 1}}, do: {sink: out, data: {new: user}}}
`
	touchUser = "update users set n = n + 1 where id = 1"
)

// wantNoSecret searches some output, the dead letters, and every file of data_dir and the sink.
func (f *fixture) wantNoSecret(output ...string) {
	f.t.Helper()
	for _, text := range append(output, f.call("dlq list --json")) {
		if at := strings.Index(text, secret); at >= 0 {
			f.t.Fatalf("a redacted value is in: %s", text[max(0, at-400):min(len(text), at+100)])
		}
	}
	if names := filesHolding(f.t, f.Dir, secret); names != nil {
		f.t.Fatalf("a redacted value is in %s", names)
	}
}

// wantColumns checks the columns of the new row in a rule's last action.
func (f *fixture) wantColumns(rule, want string) {
	f.t.Helper()
	var last struct{ New map[string]json.RawMessage }
	for _, action := range f.actions() {
		if action.Type == rule {
			last.New = nil
			must(f.t, json.Unmarshal(action.Data, &last))
		}
	}
	if got := strings.Join(slices.Sorted(maps.Keys(last.New)), " "); got != want {
		f.t.Fatalf("the last action of %s has the columns %q, want %q", rule, got, want)
	}
}

func (f *fixture) wantWithheld(want string) {
	f.t.Helper()
	var got []string
	for _, w := range f.status().Withheld {
		got = append(got, w.Column)
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("status has %q withheld, want %q", got, want)
	}
}

// tailUsers returns what tail shows of one update.
func (f *fixture) tailUsers() string {
	f.t.Helper()
	tail := f.spawn("tail -n 1 --json")
	must(f.t, tail.AwaitLog("watching"))
	f.exec(touchUser)
	f.ended(tail, 0, `"n":`)
	return tail.Output() + tail.Log()
}

func (f *fixture) activity() string {
	f.t.Helper()
	page, err := f.HTTP(http.MethodGet, "/v1/feed", "", nil)
	must(f.t, err)
	return string(page)
}

const swapNames = `alter table users rename column password to x; alter table users rename column city to password;
	alter table users rename column x to city`

var migrations = []struct {
	name            string
	kinds           []*kind
	sql             string
	shown, withheld string
}{
	{"another column takes the name", allKinds,
		"alter table users rename column password to old; alter table users add password varchar(99)", "city id n", "old"},
	{"two columns swap names", allKinds, swapNames, "id n", "city"},
	{"a swap leaves names and order as they were", binlogKinds,
		"alter table users change password city varchar(99) after password, change city password varchar(99) after n", "id n", "city"},
	{"a drop leaves names and order as they were", bothKinds,
		"alter table users drop city; alter table users rename column password to city; alter table users add password varchar(99)", "id n", "city"},
	{"add and fill", bothKinds, "alter table users add fresh varchar(99); update users set fresh = password, password = null", "city id n", "fresh"},
	{"add, fill, drop, rename", bothKinds, `alter table users add fresh varchar(99); update users set fresh = password;
		alter table users drop password; alter table users rename column fresh to password`, "city id n", ""},
	{"a twin takes the table's name", binlogKinds, `create table twin like users; insert into twin select * from users;
		alter table twin rename column password to old, add password varchar(99); rename table users to gone, twin to users`, "id n", "city old"},
	{"harmless", bothKinds, `alter table users add nick varchar(99); update users set nick = 'Kim';
		alter table users rename column city to town`, "id n nick town", ""},
	{"a fill that pads", bothKinds, "alter table users add fresh char(60); update users set fresh = password", "city id n", "fresh"},
	{"a fill that pads with zeros", binlogKinds, "alter table users add fresh binary(60); update users set fresh = password", "city id n", "fresh"},
}

func TestRedactionFollowsMigrations(t *testing.T) {
	t.Parallel()
	for i, m := range migrations {
		t.Run(m.name, func(t *testing.T) {
			on(t, m.kinds, func(t *testing.T, k *kind) {
				f := prepared(t, k.shared(t), usersSchema, usersRules)
				var output []string
				// Each migration is tried live on one server, and in a backlog on another.
				if live := (i+slices.Index(m.kinds, k))%2 == 0; live {
					daemon := f.start()
					f.activity()
					f.exec(touchUser + ";" + m.sql + ";" + touchUser)
					f.awaitClock(daemon, time.Now())
					output = append(output, f.activity(), f.tailUsers(), daemon.Log())
					daemon.Kill()
				} else {
					f.exec(touchUser + ";" + m.sql + ";" + touchUser)
					if k != postgres || !strings.Contains(m.sql, "password = null") { // only the unread log has that evidence
						output = append(output, f.tailUsers())
					}
					f.catchUp()
				}
				f.wantColumns("rows", m.shown)

				// What was learnt outlasts the process, and holds for snapshots too.
				must(t, f.SetBody(usersRules+lookupRule))
				f.call("setup")
				f.call("backfill rows")
				f.exec("insert into pings values (1)")
				f.catchUp()
				f.wantColumns("rows", m.shown)
				f.wantColumns("looks", m.shown)
				f.wantWithheld(m.withheld)
				f.wantNoSecret(output...)
			})
		})
	}
}

func TestACopyTakenAheadOfTheLogHoldsNoRedactedValue(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), usersSchema, usersRules)
		f.exec(swapNames)
		if k != postgres {
			f.exec("alter table users modify password varchar(99) after n")
		}
		must(t, f.SetBody(usersRules+lookupRule))
		f.call("setup")
		f.exec("insert into pings values (1)")
		f.catchUp()
		f.wantColumns("looks", "id n")
		f.wantNoSecret()
	})
}

func TestACopyIsNotUsedIfTheUnreadLogFilledItWithRedactedValues(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), usersSchema, usersRules)
		f.exec("alter table users add fresh varchar(99); update users set fresh = password, password = null")
		must(t, f.SetBody(usersRules+lookupRule))
		f.call("setup")
		f.catchUp()
		f.exec("insert into pings values (1)")
		f.catchUp()
		f.wantColumns("looks", "city id n")
	})
}

func TestTheConfigFollowsAMigration(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), usersSchema, usersRules+lookupRule)
		redact := func(setting string) {
			must(t, f.SetBody(strings.Replace(usersRules, "redact: [password]", setting, 1)+lookupRule))
		}
		// The backlog has the secret under both names.
		f.exec(touchUser + ";" + swapNames + ";" + touchUser)
		redact("redact: [city]")
		f.catchUp()
		f.exec(touchUser)
		f.catchUp()
		f.wantColumns("rows", "id n password")

		f.exec(touchUser + "; alter table users rename column city to hash")
		f.refused("run --until-caught-up", 2, "city", "replace the name that is gone")
		redact("redact: [hash]")
		daemon := f.start()
		f.exec("alter table users add nick varchar(99); update users set nick = hash")
		must(t, daemon.AwaitLog("a column is withheld"))
		f.exec("update users set nick = 'Kim'")
		f.awaitClock(daemon, time.Now())
		f.wantWithheld("nick")

		redact("redact: [hash], reveal: [hash]")
		f.refused("reload", 2, "both redact and reveal")
		redact("redact: [hash], reveal: [nick]")
		f.call("reload")
		f.awaitStatus(daemon, "nick to be let go", func(s monitor.Status) bool { return len(s.Withheld) == 0 })
		f.awaitLookup(daemon, "Kim")
		f.exec(touchUser)
		f.awaitClock(daemon, time.Now())
		f.wantColumns("rows", "id n nick password")
		f.wantNoSecret(daemon.Log())
	})
}

// awaitLookup pings until the copy, which may be being taken anew, answers with a text.
func (f *fixture) awaitLookup(daemon *testdaemon.Process, text string) {
	f.t.Helper()
	must(f.t, daemon.Await("a lookup with "+text, func() bool {
		f.exec(fmt.Sprintf("insert into pings values (%d)", f.number("select count(*) from pings")))
		return slices.ContainsFunc(f.fresh(), func(a testdaemon.Action) bool { return a.Type == "looks" && strings.Contains(string(a.Data), text) })
	}))
}

func TestRedactionFollowsARenamedTable(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), usersSchema, usersRules)
		f.exec(migrations[0].sql + ";" + touchUser)
		f.catchUp()
		f.exec("alter table users rename to people; update people set n = 7")
		must(t, f.SetBody(strings.ReplaceAll(usersRules, "users", "people")))
		f.call("setup")
		f.catchUp()
		f.wantColumns("rows", "city id n")
		f.wantWithheld("old")
		f.wantNoSecret()
	})
}

func TestRedactionFollowsASwappedTableOnPostgres(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), usersSchema, usersRules)
	f.exec(`create table twin (id int primary key, n int, old text, city text, password text); insert into twin select * from users;
		drop table users; alter table twin rename to users`)
	f.call("setup")
	f.exec(touchUser)
	f.catchUp("--accept-gap", "log")
	f.wantColumns("rows", "id n")
	f.wantWithheld("city old") // it and password have changed sides, as by swapping names
	f.wantNoSecret()
}
