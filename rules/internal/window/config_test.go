package window_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"ecad/internal/config"
	"ecad/rules"
)

// In each case a ^ stands where the mistake must point.
func TestMistakes(t *testing.T) {
	for _, c := range [][2]string{
		{"size: ^5", "size must be a duration"},
		{"size: ^0 rows", "size must be a duration"},
		{"size: ^each", "size must be a duration"},
		{"size: 1m, advance: ^all", "advance must be a duration"},
		{"size: 1m, advance: ^-1s", "advance must be a duration"},
		{"size: 1m, advance: ^2m", "advance is greater than size"},
		{"size: 10 rows, advance: ^11 rows", "advance is greater than size"},
		{"size: 1m, advance: ^10 rows", "must both be durations"},
		{"size: 30d, advance: ^1s", "over 1000000 windows"},
		{"size: 1m, lateness: ^soon", "lateness must be a duration"},
		{"size: 10 rows, time: ^new.at", "time does not go with a size in rows"},
		{"size: 1m, advance: each, idle: ^1m", "idle does not go with advance: each"},
		{"size: 1m, advance: each, top: ^{n: 1, by: '1'}", "top does not go with advance: each"},
		{"size: 1d, zone: ^Europe/Olso", `unknown zone "Europe/Olso"; use a name`},
		{"size: 1d, zone: ^Local", "unknown zone"},
		{"size: ^36h, zone: UTC", "with zone, size must be whole days"},
		{"size: 1d, advance: ^1h, zone: UTC", "with zone, advance must be whole days"},
		{"size: 1d, advance: ^1w, zone: UTC", "advance is greater than size"},
		{"size: 1mo, advance: ^1d, zone: UTC", "must both be months"},
		{"size: 90d, advance: ^1mo", "must both be months"},
		{"size: ^1.5mo", "months such as 1mo"},
		{"size: ^1mo, advance: each", "write a duration such as 30d"},
		{"size: 1d, advance: each, zone: ^UTC", "zone does not go with advance: each"},
		{"size: 5 rows, zone: ^UTC", "zone does not go with a size in rows"},
		{"size: all, zone: ^UTC", "zone does not go with size: all"},
		{"size: 1m, gap: ^1m", "gap stands in place of size"},
		{"gap: ^0s", "gap must be a positive duration"},
		{"gap: ^1mo", "gap must be a positive duration"},
		{"gap: ^5us", "at least 1ms"},
		{"gap: 1m, advance: ^1m", "advance does not go with gap"},
		{"gap: 1m, zone: ^UTC", "zone does not go with gap"},
		{"gap: 1m, top: ^{n: 1, by: '1'}", "top does not go with gap"},
		{"gap: 1m, idle: ^1m", "idle does not go with a gap without time"},
		{"size: all, advance: ^1m", "advance does not go with size: all"},
		{"size: all, group_by: {g: ^new.g}", "write row.column"},
		{"size: all, aggregate: {a: ^max(txn.time)}", "write row.column"},
		{"size: 1m, time: ^new.v", "time must be a time"},
		{"size: 1m, group_by: {^window: new.g}", "has a meaning of its own"},
		{"size: 1m, aggregate: {^window_end: count()}", "has a meaning of its own"},
		{"size: 1m, aggregate: {^my-count: count()}", "could not read the name"},
		{"size: 1m, group_by: {g: new.g}, aggregate: {^g: count()}", "both a group and an aggregate"},
		{"size: 1m, aggregate: {v: ^new.v}", "new"},
		{"size: 1m, aggregate: {v: sum(new.^w)}", `"w"`},
		{"size: 1m, aggregate: {hits: count()}, having: ^hit > 1", `"hits"`},
		{"size: 1m, aggregate: {hits: count()}, having: ^hits", "having must be true or false"},
		{"size: 1m, having: ^count() > 1", "name the call under aggregate"},
		{"size: 1m, " + counted + ", having: ^new.v > 1", "see a group: g, n, window; name what you need"},
		{"size: 1m, top: {n: ^0, by: '1'}", "at least 1"},
		{"size: 1m, top: {n: 1, by: ^nothing}", "nothing"},
	} {
		expectMistake(t, rule("r", c[0], ""), c[1])
	}
	for _, window := range []string{"group_by: {g: ^label}", "aggregate: {a: max(^label)}"} {
		expectMistake(t, rule("r", "size: all, "+window, "", "with: {label: {value: '1'}}"), "read it in having or do")
	}
	expectMistake(t, "- {name: r, on: {table: t}, window: ^{time: new.at}, do: {sink: out}}", `"size" is missing here, or "gap" in its place`)
	expectMistake(t, "- ^{name: r, on: {table: t}, backfill: true, window: {time: new.at, size: 1m, advance: each}, do: {sink: out}}", "its totals would be wrong; let it fill")
	expectMistake(t, "- ^{name: r, on: {table: t, op: [insert, update]}, backfill: true, window: {time: new.at, gap: 1m}, do: {sink: out}}", "its totals would be wrong; set op: insert")
	expectMistake(t, "- ^{name: r, on: {table: t}, backfill: true, do: {emit: e}}\n- {name: s, on: {event: e}, do: {emit: f}}\n"+
		"- {name: w, on: {event: f}, window: {time: event.at, size: 1m}, do: {sink: out}}", "reaches the window of w, which goes by event time")
	expectMistake(t, "- {name: r, on: {transaction: t}, window: ^{size: 1m}, do: {sink: out}}", "a window takes the events of")
	expectMistake(t, "- {name: r, on: {event: e}, window: {size: ^all}, do: {sink: out}}", "current rows of one table")
	expectMistake(t, "- {name: r, on: {table: [t, labels]}, window: {size: ^all}, do: {sink: out}}", "current rows of one table")
	expectMistake(t, rule("r", "size: 1m, "+counted, "", "with: {^n: {value: '1'}}"), "already means something")
	expectMistake(t, "- {name: r, on: {event: e}, window: {size: 1m}, do: {emit: ^e}}\n- {name: s, on: {event: e}, priority: 1, window: {size: 1m}, do: {sink: out}}", "cycle")
}

func mistakesOf(ruleList string, schema func(*config.Config) rules.Schema) error {
	settings, mistakes := config.Parse("ecad.yaml", []byte(preamble+ruleList), nil)
	_, more := rules.Compile(settings, schema(settings))
	return append(mistakes, more...).Err()
}

func expectMistake(t *testing.T, marked, message string) {
	t.Helper()
	place := fmt.Sprintf("ecad.yaml:5:%d: ", strings.Index(marked, "^")+1)
	err := mistakesOf(strings.Replace(marked, "^", "", 1), schemaOf)
	if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), "\n") {
		t.Errorf("%s\ngot %v, want only %s… %s", marked, err, place, message)
	}
}

func TestTheManualsExamplesCompile(t *testing.T) {
	page, err := os.ReadFile("../../../docs/windows.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		if err := mistakesOf(string(example[1]), func(*config.Config) rules.Schema { return rules.Schema{Default: "public"} }); err != nil {
			t.Errorf("%s\n%v", example[1], err)
		}
	}
}
