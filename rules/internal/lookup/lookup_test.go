package lookup_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/plan"
	"ecad/internal/store"
	"ecad/rules"
)

var (
	customers = table("customers", "*id:int tier:text password:text")
	orders    = table("orders", "*id:int customer_id:int")
	items     = table("items", "*id:int order_id:int price:dec")
	shop      = []*change.Table{customers, orders, items}
	ann       = row(customers, "1", "silver", "x")
)

func order(id, customer int) change.Change {
	return insert(row(orders, fmt.Sprint(id), fmt.Sprint(customer)))
}

// placed is a rule on orders with these lookups and this data.
func placed(with, data string) string {
	return fmt.Sprintf("rules:\n- {name: placed, on: {table: orders}, with: {%s}, do: {sink: out, data: '%s'}}\n", with, data)
}

const customer = "customer: {row: customers, where: it.id == new.customer_id}"

func TestLookupsAnswerAsOfTheEndOfTheTransaction(t *testing.T) {
	w := start(t, placed(customer+", items: {rows: items, where: it.order_id == new.id}, total: {value: 'sum(items, .price)'}",
		"[customer.tier, total, map(items, .id)]"), sandbox.Options{}, shop, ann)
	gold := row(customers, "1", "gold", "x")
	w.expect(`["gold",0.3,[9,10]]`, order(1, 1), insert(row(items, "10", "1", "0.10")), insert(row(items, "9", "1", "0.20")), update(ann, gold))
	w.expect(`[null,0,[]]`, order(2, 1), remove(gold))
}

func TestSeveralRowsAreADeadLetter(t *testing.T) {
	w := start(t, placed(`c: {row: customers, where: 'it.tier == "silver"'}`, "c.id"), sandbox.Options{}, shop, ann)
	w.expect("1", order(1, 1))
	w.expect("dead: data: c: several rows of public.customers fit…", order(2, 1), insert(row(customers, "2", "silver", "y")))
}

func TestTooManyRowsAreADeadLetter(t *testing.T) {
	var rows []change.Row
	for i := range 65 {
		rows = append(rows, row(customers, fmt.Sprint(i), strings.Repeat("x", 1<<20), ""))
	}
	w := start(t, placed(`c: {rows: customers, where: it.id >= new.id}`, `count(c, .tier != "")`), sandbox.Options{}, shop, rows...)
	w.expect("2", order(63, 1))
	w.expect("dead: data: c: the rows of public.customers that fit take over 64 MiB…", order(0, 1))
}

func TestEveryKindOfRuleHasLookups(t *testing.T) {
	const with = ", with: {c: {row: customers, where: it.id == 1}}, do: {sink: out, data: c.tier}}\n"
	w := start(t, `rules:
- {name: raise, on: {table: orders}, do: {emit: ordered}}
- {name: transaction, on: {transaction: orders}`+with+`- {name: event, on: {event: ordered}`+with+
		`- {name: debounce, on: {table: orders}, debounce: 90s`+with+`- {name: schedule, on: {every: 91s}`+with+
		`- {name: pattern, on: {any: [{as: o, table: orders}, {as: i, table: items}]}`+with+
		`- {name: window, on: {table: orders}, window: {size: 1m, aggregate: {n: count()}}`+with, sandbox.Options{}, shop, ann)
	w.expect(`"silver"|"silver"|"silver"`, order(1, 1))
	w.expect("", update(ann, row(customers, "1", "gold", "x")))
	w.Advance(time.Unix(100, 0))
	w.expect(`"gold"|"gold"|"gold"`)
}

func TestByAndLookupsSeeEachOther(t *testing.T) {
	w := start(t, `rules:
- {name: a, on: {table: orders}, by: new.customer_id, with: {c: {row: customers, where: it.id == by}}, do: {sink: out, data: c.tier}}
- {name: b, on: {table: orders}, by: customer.tier, with: {`+customer+`}, do: {sink: out, data: by}}`, sandbox.Options{}, shop, ann)
	w.expect(`"silver"|"silver"`, order(1, 1))
}

func TestOnlyANewTableOrColumnNeedsASnapshot(t *testing.T) {
	w := start(t, placed(customer, "customer != null"), sandbox.Options{}, shop, ann)
	for _, step := range []struct {
		config, want string
		snapshots    int
	}{
		{placed(customer, "customer.id"), "1", 1},
		{placed(customer, "customer.tier"), `"silver"`, 2},
		{placed(`c: {rows: customers, where: 'it.tier == "silver"'}`, "len(c)"), "1", 2},
		{placed(customer, "customer"), `{"id":1,"tier":"silver","password":"x"}`, 3},
		{placed(customer, "customer.tier"), `"silver"`, 3},
		{placed(customer, "customer.password"), `"x"`, 4}, // the column went when it was no longer used
		{placed("v: {value: 1}", "v"), "1", 4},
		{placed(customer, "customer.id"), "1", 5},
	} {
		w.reload(step.config)
		w.expect(step.want, order(1, 1))
		if w.snapshots != step.snapshots {
			t.Errorf("%d snapshots, want %d, after %s", w.snapshots, step.snapshots, step.config)
		}
	}
}

func TestRedactedColumnsAreNotCopied(t *testing.T) {
	w := start(t, "tables: {customers: {redact: password}}\n"+placed(customer, "customer"), sandbox.Options{}, shop, ann)
	w.expect(`{"id":1,"tier":"silver"}`, order(1, 1))
	w.expect(`{"id":1,"tier":"gold"}`, order(2, 1), update(ann, row(customers, "1", "gold", "y")))
	if w.Engine.HasStaleCopies() {
		t.Error("the snapshot and the log gave different columns")
	}
}

func TestAlteredTablesAreFollowedUntilTakenAnew(t *testing.T) {
	keyless := table("customers", "id:int tier:text password:text")
	for name, c := range map[string]struct {
		before, after *change.Table
		old, new      []string
		want          string
		stale         bool
	}{
		"an unused column": {customers, table("customers", "x:int *id:int tier:text"), []string{"0", "1", "silver"}, []string{"0", "1", "gold"}, `["gold"]`, false},
		"a used column":    {customers, table("customers", "*id:int"), []string{"1"}, nil, `[]`, true},
		"a type":           {keyless, table("customers", "id:dec tier:text"), []string{"1.0", "silver"}, []string{"1.0", "gold"}, `["gold"]`, true},
		"a keyless column": {keyless, table("customers", "id:int"), []string{"1"}, nil, `[]`, true},
		"the key":          {customers, keyless, nil, []string{"1", "gold", ""}, `["silver","gold"]`, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, placed("c: {rows: customers, where: it.id == new.customer_id}", "map(c, .tier)"), sandbox.Options{},
				[]*change.Table{c.before, orders}, row(c.before, "1", "silver", "x"))
			write := update(row(c.after, c.old...), row(c.after, c.new...))
			if c.old == nil {
				write = insert(write.New)
			} else if c.new == nil {
				write = remove(write.Old)
			}
			w.expect(c.want, order(1, 1), write)
			if w.Engine.HasStaleCopies() != c.stale {
				t.Errorf("stale is %t", !c.stale)
			}
		})
	}
}

func TestAMigrationOfAKeylessTableIsFollowed(t *testing.T) {
	before, after := table("customers", "id:int tier:text"), table("customers", "id:int tier:text vip:bool")
	var rows []change.Row
	var writes []change.Change
	for i := range 20_000 {
		rows = append(rows, row(before, fmt.Sprint(i), "silver"))
		writes = append(writes, update(row(after, fmt.Sprint(i), "silver", null), row(after, fmt.Sprint(i), "silver", "true")))
	}
	slices.Reverse(writes)
	w := start(t, placed(customer, "customer"), sandbox.Options{}, []*change.Table{before, orders}, rows...)
	w.expect(`{"id":0,"tier":"silver","vip":true}|{"id":15000,"tier":"silver","vip":true}`, append(writes, order(1, 0), order(2, 15000))...)
}

// The index is too large for memory, and the second search finds more ids than it may sort.
func TestLargeIndexesAndResults(t *testing.T) {
	const size = 10_000
	wide := table("items", "*id:text order_id:int")
	var rows []change.Row
	for i := range size {
		rows = append(rows, row(wide, fmt.Sprintf("%0500d", i), fmt.Sprint(size-i)))
	}
	text := placed("i: {rows: items, where: it.order_id <= new.id}", "[len(i), first(i).order_id, last(i).order_id]")
	w := start(t, text, sandbox.Options{CopyCacheBytes: 1 << 20}, []*change.Table{wide, orders}, rows...)
	w.expect("[2,3,2]", order(3, 0), remove(rows[size-1]))
	w.reload(text)
	w.expect("[2,3,2]|[8999,9000,2]", order(3, 0), order(9000, 0))
}

func TestAnUnfinishedSnapshotStartsAgain(t *testing.T) {
	memory, err := store.InMemory(store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	engine, _ := compile(placed(customer, "customer.tier"))
	engine.LoadCopy(memory.Writer(), customers.TableName).Add(row(customers, "2", "gone", ""))
	if len(engine.MissingCopies(memory.Writer())) != 1 {
		t.Fatal("half a snapshot counts as a copy")
	}
	loader := engine.LoadCopy(memory.Writer(), customers.TableName)
	loader.Add(ann)
	loader.Finish("", time.Time{})
	if rows := rules.StoredCopies(memory.Writer()); len(engine.MissingCopies(memory.Writer())) != 0 || rows[customers.TableName] != 1 {
		t.Errorf("the copies have %v", rows)
	}
}

func TestQueryAndGetRunOnlyIfNeeded(t *testing.T) {
	json := func(text string) change.Value { value, _ := change.ParseJSON([]byte(text)); return value }
	replies := sandbox.Replies{
		{Lookup: "credit", For: json("[1]"), Value: json(`[{"score": 7}]`)},
		{Lookup: "credit", Err: errors.New("too slow")},
		{Lookup: "risk", For: json(`{"score": 7}`), Value: json(`{"level": "low"}`)},
	}
	w := start(t, placed(`credit: {query: "select score from credit where id = $1", args: new.customer_id},
  risk: {get: "https://risk.example/score", params: {score: "credit[0].score"}}`, `new.id > 1 ? risk.level : "skipped"`), sandbox.Options{Asker: replies}, shop)
	w.expect(`"skipped"|"low"|dead: data: risk: params.score: credit: too slow`, order(1, 2), order(2, 1), order(3, 2))
}

func compile(text string) (*rules.Engine, string) {
	settings, mistakes := parse(text)
	engine, more := rules.Compile(settings, plan.Schema(settings, "public", shop))
	return engine, fmt.Sprint(append(mistakes, more...).Err())
}

func TestMistakes(t *testing.T) {
	for with, want := range map[string]string{
		"c: {row: custmers}":                                    `did you mean "customers"`,
		"c: {row: customers, where: it.teir == 1}":              `unknown column "teir"`,
		"c: {row: customers, where: it.tier}":                   "where must be true or false",
		"c: {row: customers, where: it.id == d}, d: {value: 1}": `unknown name "d"`,
		"c: {row: customers}, d: {value: it.id}":                `unknown name "it"`,
		"c: {rows: customers}, d: {value: c.tier}":              "a list of rows",
		"c: {row: customers, rows: items}":                      "only one of: row, rows",
		"c: {where: it.id == 1}":                                "needs one of",
		"c: {value: 1, timeout: 1s}":                            "timeout goes with query or get",
		"c: {value: 1}, c: {value: 2}":                          "ecad.yaml:5:",
		"new: {value: 1}":                                       "already means something",
		"my-name: {value: 1}":                                   "cannot read a lookup named",
		"c: {get: risk.example/hush}":                           "must be an http or https URL",
		`c: {get: "http://a.example", headers: {a: "hush\n"}}`:  "line break",
		`c: {query: " "}`:                                       "query must be a statement",
		`c: {query: "select 1", args: [new.nope]}`:              `unknown column "nope"`,
	} {
		if _, got := compile(placed(with, "1")); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s\n got %s\nwant %s", with, got, want)
		}
	}
}

func TestSearchesAreReported(t *testing.T) {
	for where, want := range map[string]string{
		"it.id == new.id && it.price > 1":                    "by its key (it.id)",
		"it.price > new.id && it.order_id == new.id":         "by an index on it.order_id, a range of it.price",
		"distance(point(it.id, 0), point(1, 2)) <= it.price": "by an index on the circle of it.price around point(it.id, 0)",
		"it.order_id == new.id || it.id == new.id":           "by a scan of every row",
	} {
		engine, _ := compile(placed("c: {rows: items, where: '"+where+"'}", "c"))
		if got := engine.Searches()[0].How; got != want || (len(engine.Warnings()) > 0) != strings.Contains(want, "scan") {
			t.Errorf("%s: got %q with warnings %v", where, got, engine.Warnings())
		}
	}
}
