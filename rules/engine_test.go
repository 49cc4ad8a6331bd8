package rules_test

import (
	"fmt"
	"go/build"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
	"ecad/rules"
	"ecad/rules/internal/expr"
)

// The id is pinned: consumers deduplicate by it, also across an upgrade.
func TestTheActionsBytes(t *testing.T) {
	f := run(t, `rules: [{name: paid, on: {table: orders}, do: {sink: out}}]`)
	f.commit(update(orders, "7 1 new", `7 1 "é"`))
	want := `{"specversion":"1.0","id":"d255dc2289b428358321c314baf905c3","source":"ecad/ecad","type":"paid","subject":"orders",` +
		`"time":"2026-03-01T09:30:00.12Z","datacontenttype":"application/json","sequence":"00000000000000000001",` +
		`"txid":"1","position":"0/1","partitionkey":"7","data":{"op":"update","table":"orders","key":{"id":7},` +
		`"old":{"id":7,"n":1,"status":"new"},"new":{"id":7,"n":1,"status":"\"é\""},"changed":["status"]}}`
	if got := string(f.Take()[0].Action.Body); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOrderInsideATransaction(t *testing.T) {
	f := run(t, `rules:
  - {name: whole, on: {transaction: orders}, do: {sink: out, data: 'map(inserted("orders"), .id)'}}
  - {name: net, on: {table: orders}, do: [{sink: out, data: op}, {emit: seen, data: row.id}]}
  - {name: raw, on: {table: orders, net: false}, do: {sink: out, data: op}}
  - {name: derived, priority: 9, on: {event: seen}, do: {sink: out}}
  - {name: first, priority: 1, on: {transaction: orders}, do: {sink: out, data: 'len(deleted("public.orders"))'}}
  - {name: last, priority: -1, on: {table: orders, op: delete}, do: {sink: out, data: op}}`)
	f.commit(insert(orders, "1 0 a"), update(orders, "8 0 a", "9 0 a"), update(orders, "1 0 a", "1 0 b"))
	f.expect(`first first 1`,
		`net 1 "insert"`, `raw 1 "insert"`, `net 8 "delete"`, `raw 9 "update"`, `net 9 "insert"`, `raw 1 "update"`,
		`whole whole [1,9]`, `last 8 "delete"`, `derived derived 1`, `derived derived 8`, `derived derived 9`)
}

func TestPartitionKeys(t *testing.T) {
	f := run(t, `rules:
  - {name: plain, on: {table: [orders, lines, visits], op: [insert, truncate]}, do: {sink: out, data: 0}}
  - name: chosen
    on: {table: orders}
    by: new.status
    do: [{sink: out, data: by}, {sink: out, key: key, data: 0}, {sink: out, key: "[new.id, new.n]", data: 0}]`)
	f.commit(insert(orders, "1 - a"), insert(lines, "1 2 a"), insert(visits, "1 2 a"))
	f.commit(change.Change{Op: change.Truncate, Table: orders})
	f.expect(`plain 1 0`, `chosen a "a"`, `chosen 1 0`, `chosen [1,null] 0`, `plain {"id":1,"n":2} 0`, `plain plain 0`, `plain plain 0`)
}

func TestNoTwoActionsShareAnID(t *testing.T) {
	f := run(t, `tables: {lines: {key: status}}
rules:
  - {name: a, on: {table: [orders, lines, visits]}, do: [{sink: out}, {sink: out}, {emit: e, data: 1}, {emit: e, data: 1}]}
  - {name: b, on: {table: [orders, lines, visits], net: false}, do: {sink: out}}
  - {name: c, on: {event: e}, do: {sink: out}}`)
	for range 2 {
		f.commit(insert(visits, "1 1 a"), insert(visits, "1 1 a"), update(visits, "2 1 a", "3 1 a"), insert(lines, "1 1 a"), insert(lines, "1 2 a"),
			update(orders, "1 1 a", "2 1 a"), update(orders, "2 1 b", "1 1 b"))
	}
	outputs, ids := f.Take(), map[string]bool{}
	for _, output := range outputs {
		ids[attribute(output, "id")] = true
	}
	if len(outputs) != 2*(8*4+7) || len(ids) != len(outputs) {
		t.Errorf("%d actions have %d ids", len(outputs), len(ids))
	}
}

func TestAFiringFailsWholeAndCanBeRetriedWithTheRuleMended(t *testing.T) {
	rule := `rules:
  - {name: ratio, on: {table: orders}, do: [{sink: out, data: new.id}, {sink: out, data: {share: "%s"}}]}
  - {name: other, on: {table: orders}, do: {sink: out, data: new.id}}`
	mended := fmt.Sprintf(rule, "new.n == 0 ? null : 10 / new.n")
	f := run(t, fmt.Sprintf(rule, "10 / new.n"))
	f.commit(insert(orders, "1 0 a"))
	outputs := f.Take()
	letter := outputs[0].Letter
	if len(outputs) != 2 || letter == nil || !strings.HasPrefix(letter.Cause, "data.share: ") || !strings.Contains(letter.Cause, "division by zero") || !strings.Contains(string(letter.Change), `"new":{"id":1,"n":0`) {
		t.Fatalf("got %+v", outputs)
	}
	if again, err := f.Engine.Retry(letter); !again || err != nil || len(f.Take()) != 1 {
		t.Fatalf("retrying the same rule gave %v, %v", again, err)
	}
	f.edit(mended)
	if again, err := f.Engine.Retry(letter); again || err != nil {
		t.Fatalf("retrying the mended rule gave %v, %v", again, err)
	}
	sound := run(t, mended)
	sound.commit(insert(orders, "1 0 a"))
	got, want := f.Take(), sound.Take()
	if len(got) != 2 || attribute(got[1], "id") != attribute(want[1], "id") || attribute(got[1], "data") != `{"share":null}` {
		t.Errorf("got %+v", got)
	}
}

// Explain turns the index off for a rule, which makes the plain evaluation the oracle.
func TestIndexedConditionsFireAsPlainOnesDo(t *testing.T) {
	random, body := rand.New(rand.NewPCG(1, 2)), "rules:\n"
	conditions := []string{"new.n == %d", "old.n == %d", "row.n in [%d, 1, 1.0]", `new.status == \"%d\" && 6 / new.n > 1`, "new.n > %d", "new.n == null && new.id == %d"}
	for i := range 60 {
		when := fmt.Sprintf(conditions[random.IntN(len(conditions))], random.IntN(4))
		body += fmt.Sprintf("  - {name: r%d, on: {table: orders, net: %t}, when: \"%s\", do: {sink: out, data: op}}\n", i, i%3 > 0, when)
	}
	indexed, plain := run(t, body), run(t, body, func(e *rules.Engine) {
		for i := range 60 {
			e.Explain(fmt.Sprint("r", i), func(change.Value, []expr.Part) {})
		}
	})
	dropped := shape("orders", []int{0}, "id", "status")
	for id := range 300 {
		cells := func() string { return fmt.Sprintf("%d %c %d", id, "-0123"[random.IntN(5)], random.IntN(4)) }
		write := []change.Change{insert(orders, cells()), update(orders, cells(), cells()), remove(orders, cells()), insert(dropped, "1 2")}[random.IntN(4)]
		indexed.commit(write)
		plain.commit(write)
	}
	want := plain.taken()
	if len(want) < 1000 {
		t.Fatalf("only %d outputs to compare", len(want))
	}
	indexed.expect(want...)
}

func TestManyDerivedEventsKeepTheirOrder(t *testing.T) {
	f := run(t, `rules:
  - {name: a, on: {table: orders}, do: {emit: one, data: new}}
  - {name: b, on: {event: one}, do: {emit: two}}
  - {name: c, on: {event: two}, do: {sink: out, data: event.id}}`)
	var writes []change.Change
	var want []string
	for id := range 9000 {
		writes, want = append(writes, insert(orders, fmt.Sprint(id, " 0 a"))), append(want, fmt.Sprint("c c ", id))
	}
	f.commit(writes...)
	f.expect(want...)
}

func TestMessagesInTheLog(t *testing.T) {
	f := run(t, `rules: [{name: r, on: {event: ping}, do: {sink: out}}]`)
	for _, message := range [][2]string{{"ping", `{"n": 1}`}, {"other", "1"}, {"ping", "{"}} {
		f.must(f.Feed(&replication.Event{Kind: replication.Message, Name: message[0], Payload: []byte(message[1])}))
	}
	f.commit()
	f.expect(`r ! the message for the event "ping" is not JSON: invalid JSON: it ends early, after 1 bytes`, `r r {"n":1}`)
}

func TestATransactionRuleRefusesWhatItCannotHold(t *testing.T) {
	f := run(t, `rules: [{name: r, on: {transaction: orders}, do: {sink: out, data: 'len(inserted("orders"))'}}]`)
	large := row(orders, "1 1 "+strings.Repeat("x", 1<<20))
	f.commit(slices.Repeat([]change.Change{{Op: change.Insert, Table: orders, New: large}}, 129)...)
	f.commit(insert(orders, "2 0 a"))
	f.expect("r ! the transaction's net changes take 129 MiB, and a transaction rule holds up to 128; use a row rule, or smaller transactions", "r r 1")
}

func TestMistakesAreAllReportedWithTheirPlaces(t *testing.T) {
	settings, schema, mistakes := parse(`tables: {orders: {redact: [status, id]}, lines: {key: nn}}
rules:
  - {name: a, on: {table: ordrs}, do: {sink: out}}
  - {name: b, on: {table: orders, columns: stats}, when: new.status == "x", do: {sink: k, topic: new.n}}
  - {name: c, on: {table: lines}, when: new.status, do: {emit: x}}
  - {name: d, on: {event: x}, do: {emit: x}}
  - {name: e, on: {transaction: lines}, do: {sink: out, data: 'inserted("orders")'}}`)
	_, more := rules.Compile(settings, schema)
	got := strings.Split(append(mistakes, more...).Err().Error(), "\n")
	want := [][2]string{
		{"4:36", "cannot be redacted"}, {"4:55", `did you mean "n"`}, {"6:27", `did you mean "orders"`}, {"7:44", `did you mean "status"`},
		{"7:62", "redacted"}, {"7:98", "topic must be text"}, {"8:41", "true or false"}, {"9:42", "cycle: d → d"}, {"10:", "lines"},
	}
	if !slices.EqualFunc(got, want, func(line string, want [2]string) bool {
		return strings.HasPrefix(line, "ecad.yaml:"+want[0]) && strings.Contains(line, want[1])
	}) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestRulesDoNoIO(t *testing.T) {
	allowed := []string{"github.com/expr-lang/", "github.com/robfig/cron/", "github.com/shopspring/", "github.com/paulmach/orb", "github.com/cespare/xxhash", "github.com/ncruces/go-strftime"}
	packages := 0
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || strings.Contains(path, "testdata") {
			return err
		}
		found, _ := build.ImportDir(path, 0)
		packages++
		for _, name := range found.Imports {
			root, _, _ := strings.Cut(name, "/")
			foreign := strings.Contains(root, ".") && !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
			if foreign || name != "net/url" && slices.Contains([]string{"os", "net", "syscall", "database"}, root) || name == "ecad/internal/store" {
				t.Errorf("%s imports %s", path, name)
			}
		}
		return nil
	})
	if err != nil || packages < 3 {
		t.Errorf("looked at %d packages: %v", packages, err)
	}
}
