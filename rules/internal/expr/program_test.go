package expr_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/rules/internal/expr"
)

func TestAllMistakesAreReportedAtTheirRunes(t *testing.T) {
	source := `"é😀" == new.staus && lowr(nwe) > 12345678901234567890.5 && 1 < new.totl < 2`
	program, problems := expr.Compile(source, newFixture().scope)
	var got []string
	for _, problem := range problems {
		got = append(got, string([]rune(source)[problem.Offset:][:3]))
	}
	if want := []string{"sta", "low", "nwe", "tot"}; program != nil || !slices.Equal(got, want) {
		t.Errorf("mistakes at %q, want %q: %v", got, want, problems)
	}
	for source, want := range map[string]int{`"é" + `: 6, `"é" 1`: 4, `["é", (]`: 7, `"é" @`: 4} {
		if _, problems := expr.Compile(source, expr.NewScope()); len(problems) != 1 || problems[0].Offset != want {
			t.Errorf("%s: got %#v, want offset %d", source, problems, want)
		}
	}
}

func TestConditions(t *testing.T) {
	x := newFixture()
	for _, c := range []struct {
		source      string
		isCondition bool
		want        string
	}{
		{"new.paid", true, "true"}, {"new.maybe", true, "false"}, {"null", true, "false"},
		{"new.flag", true, "true"}, {"new.off", true, "false"}, {"new.doc.yes", true, "true"},
		{"new.doc.n", true, "fails"}, {"new.status", false, "fails"}, {"new.id + 1", false, "fails"},
		{"!(1 / new.off > 0)", true, "fails"},
	} {
		program := compile(t, c.source, x.scope)
		holds, err := program.Test(x.frame)
		got := fmt.Sprint(holds)
		if err != nil && !holds {
			got = "fails"
		}
		if got != c.want || program.IsCondition() != c.isCondition {
			t.Errorf("%s: %s (%v), IsCondition %t", c.source, got, err, program.IsCondition())
		}
	}
}

func TestTypes(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		"new.total * 2": "a number", "new.doc.n": "any value", "new.doc.n + 1": "a number", "txn.time - new.at": "a duration",
		"new.doc.n * 2": "any value", "new.note ?? null": "text", "new ?? old": "a row", "items": "a list of rows",
		"map(items, .currency)": "a list of text", "new.days[0]": "a time", `new.paid ? 1 : "a"`: "any value", "null": "null",
	} {
		if got := compile(t, source, x.scope).Type().String(); got != want {
			t.Errorf("%s is %s, want %s", source, got, want)
		}
	}
	for _, c := range []struct {
		have, want expr.Type
		fits       bool
	}{
		{expr.Dynamic, expr.Time, true}, {expr.Time, expr.Dynamic, true}, {compile(t, "null", x.scope).Type(), expr.Text, true},
		{expr.Text, expr.Time, false}, {expr.Number, expr.Bool, false}, {expr.Text, expr.ListOf(expr.Text), false},
		{expr.ListOf(expr.Text), expr.ListOf(expr.Dynamic), true}, {expr.ListOf(expr.Text), expr.ListOf(expr.Number), false},
	} {
		if c.have.Fits(c.want) != c.fits {
			t.Errorf("%s fits %s: want %t", c.have, c.want, c.fits)
		}
	}
}

// Stored state carries fingerprints of these strings: changing one discards users' pending timers and windows.
func TestCanonicalSource(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		"new.id>1\n and not (new [ 'note' ]==nil) // why": `new.id > 1 && !(new.note == null)`,
		"(1+2)*3-(4-5)^2":                     "(1 + 2) * 3 - (4 - 5) ** 2",
		"items | map({#.price ?? 0}) | sum()": "sum(map(items, .price ?? 0))",
		"if new?.paid {1_0.50} else {0x10}":   "new.paid ? 10.50 : 16",
		`let a={b:new["Order Date"]};[a][:1]`: `let a = {"b": new["Order Date"]}; [a][0:1]`,
		`new.status not in ['a  b']`:          `!(new.status in ["a  b"])`,
	} {
		if got := compile(t, source, x.scope).String(); got != want {
			t.Errorf("%s\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestConstant(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		`"a" + "b"`: `"ab"`, "null": "null", "let a = 2; map([1], # * a)": "[2]", "new.id": "", "1 / 0": "", "map([1], new.id)": "",
	} {
		got := ""
		if v, ok := compile(t, source, x.scope).Constant(); ok {
			got = outcome(v, nil)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestRowsOfOtherShapes(t *testing.T) {
	id, total := column("id", change.IntegerColumn, "1"), column("total", change.IntegerColumn, "5")
	orders, refunds := rowOf("orders", id, total), rowOf("refunds", id)
	scope, frame := expr.NewScope(), expr.NewFrame(nil)
	slot := scope.Declare("new", expr.RowOf(orders.Table, refunds.Table))
	program := compile(t, "new.total + 1", scope)
	cases := []struct {
		row  change.Value
		want string
	}{
		{change.RowValue(orders), "6"},
		{change.RowValue(refunds), "null"},
		{change.RowValue(rowOf("orders", total, id)), "6"},
		{change.RowValue(rowOf("refunds", id, total)), "6"},
		{change.RowValue(rowOf("orders", id, column("total", change.DecimalColumn, "5.25"))), "6.25"},
		{change.RowValue(rowOf("orders", id, column("total", change.TextColumn, "5"))), "fails: cannot apply + to text"},
		{change.RowValue(rowOf("orders", id)), `fails: public.orders has no column "total"`},
		{change.RowValue(rowOf("orders", cell{change.Column{Name: "total", Redacted: true}, "x"})), "fails: is redacted"},
		{change.MapValue([]string{"total"}, []change.Value{change.IntValue(2)}), "3"},
	}
	for _, c := range slices.Concat(cases, cases[3:], cases) { // through the cache of shapes, and past its size
		frame.Set(slot, c.row)
		if got := outcome(program.Eval(frame)); !(testCase{want: c.want}).accepts(got) {
			t.Errorf("%s: got %s, want %s", c.row, got, c.want)
		}
	}
}

func TestWithoutTablesAnyColumnCompiles(t *testing.T) {
	x := newFixture()
	x.declare("new", expr.RowOf(), change.RowValue(order()))
	x.declare("key", expr.KeyOf(), order().KeyValue())
	compile(t, "new.anything > key.other", x.scope)
	if got := x.run(`new.flag && new.at > "2026-01-01" && new.blob == "abc" && key.id == 7`); got != "true" {
		t.Errorf("got %s", got)
	}
}

func TestScopes(t *testing.T) {
	parent, frame := expr.NewScope(), expr.NewFrame(nil)
	left, right := parent.Child(), parent.Child()
	for i, slot := range []expr.Slot{left.Declare("a", expr.Number), parent.Declare("a", expr.Number), right.Declare("b", expr.Number)} {
		frame.Set(slot, change.IntValue(int64(i)))
	}
	got := []string{(&fixture{scope: left, frame: frame}).run("a"), (&fixture{scope: right, frame: frame}).run("[a, b]")}
	if !slices.Equal(got, []string{"0", "[1,2]"}) {
		t.Errorf("got %q", got)
	}
	if _, problems := expr.Compile("b", left); len(problems) != 1 {
		t.Errorf("a sibling's name is visible: %v", problems)
	}
}

func TestSlotsResolveOnceAndInsideOtherEvaluations(t *testing.T) {
	scope := expr.NewScope()
	base, lazy := scope.Declare("base", expr.Number), scope.Declare("lazy", expr.Number)
	inner, calls := compile(t, "let k = base; sum([1, 2], max(#, 0) * k)", scope), 0
	frame := expr.NewFrame(func(f *expr.Frame, _ expr.Slot) (change.Value, error) {
		calls++
		return inner.Eval(f)
	})
	outer := compile(t, "let k = 100; map([1, 2], max(#, lazy, 0) + k + #)", scope)
	check := func(want string, wantCalls int) {
		t.Helper()
		if got := outcome(outer.Eval(frame)); got != want || calls != wantCalls {
			t.Errorf("got %s after %d calls, want %s after %d", got, calls, want, wantCalls)
		}
	}
	frame.Set(base, change.IntValue(10))
	check("[131,132]", 1)
	frame.Set(base, change.IntValue(20))
	check("[131,132]", 1)
	frame.Unset(lazy)
	check("[161,162]", 2)
	frame.Reset()
	check("fails: lazy: base: base: its value depends on itself", 4)
	frame.Reset()
	frame.Set(base, change.IntValue(1))
	check("[104,105]", 5)
}

func TestErrorsOfResolveAreWrappedAndRemembered(t *testing.T) {
	scope, timeout, calls := expr.NewScope(), errors.New("timed out"), 0
	scope.Declare("risk", expr.Dynamic)
	frame := expr.NewFrame(func(*expr.Frame, expr.Slot) (change.Value, error) {
		calls++
		return change.Value{}, timeout
	})
	for _, source := range []string{
		"risk", "!risk.ok", `risk == "a"`, "1 in risk", "[1][risk]", "risk[0]", "any([1], len(risk) > #)", "risk ?? 1",
		"risk in 1..2", "distance(point(risk, 1), [0, 0])", "sortBy([1], #, risk)", "{(risk): 1}", `"a" matches risk`,
	} {
		if _, err := compile(t, source, scope).Eval(frame); !errors.Is(err, timeout) {
			t.Errorf("%s: got %v", source, err)
		}
	}
	if calls != 1 {
		t.Errorf("resolved %d times", calls)
	}
}

func doubling(first, step string, times int) string {
	return "let a = " + first + "; " + strings.Repeat("let a = "+step+"; ", times) + "len(a)"
}

func TestLimits(t *testing.T) {
	x := newFixture()
	x.declare("long", expr.Text, change.TextValue(strings.Repeat("a", 1<<20)))
	for _, c := range []testCase{
		{"deep brackets", strings.Repeat("(", 1000) + "1" + strings.Repeat(")", 1000), "1"},
		{"too deep", strings.Repeat("[", 1001) + strings.Repeat("]", 1001), "refused: 1,000 deep"},
		{"too many operators", strings.Repeat("!", 20_000) + "true", "refused: 10,000 deep"},
		{"long list", "new.id in [" + strings.Repeat("1, ", 50_000) + "7]", "true"},
		{"long chain", strings.Repeat("new.id == 1 || ", 5_000) + "new.paid", "true"},
		{"too many parts", strings.Repeat("(", 40) + "true" + strings.Repeat(" ?: true)", 40), "refused: 200,000 parts"},
		{"long source", strings.Repeat(" ", 4<<20) + "1", "refused: 4 MiB"},
		{"long pattern", `"a" matches long`, "fails: 64 KiB"},
		{"range", "0..1e12", "fails: 256 MiB"},
		{"widest range", "-9223372036854775808..9223372036854775807", "fails: 256 MiB"},
		{"power", "10 ** (new.id * 1e9)", "fails: 300,000 digits"},
		{"exponent", "1e999999999 + new.id", "fails: 300,000 digits"},
		{"replace", `replace(long, "a", long)`, "fails: 256 MiB"},
		{"shared parts", doubling("[long]", "[a, a]", 60), "fails: 1 GiB"},
		{"shared items", doubling("[long]", "concat(a, a)", 60), "fails: 1 GiB"},
		{"garbage is not counted", `count(1..300, lower(long) == "")`, "0"},
		{"steps", `count(1..100000, long contains "a")`, "fails: 100 million steps"},
		{"each evaluation starts afresh", `long contains "a"`, "true"},
	} {
		if got := x.run(c.source); !c.accepts(got) {
			t.Errorf("%s: got %.200s, want %s", c.place, got, c.want)
		}
	}
}

var hotConditions = []string{
	`new.status == "paid" && new.total > 100`,
	`new.status == "paid" && old.status != "paid"`,
	`new.total >= new.id * 1.1 && abs(new.total - 100) < 20`,
	`"vip" in new.tags && "status" in changed`,
	`new.id in [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]`,
	`new.at > "2026-01-01" && txn.time - new.at < duration("1h")`,
	`new.doc.items[0].sku startsWith "a"`,
	`let limit = new.id; sum(items, .price) > limit && any(items, .currency == "USD")`,
	`distance(new.place, point(new.id, 1)) <= 5`,
}

func TestConditionsDoNotAllocate(t *testing.T) {
	x := newFixture()
	for _, source := range hotConditions {
		program := compile(t, source, x.scope)
		allocations := testing.AllocsPerRun(10, func() {
			if holds, err := program.Test(x.frame); !holds {
				t.Fatalf("%s is false: %v", source, err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s allocates %v times", source, allocations)
		}
	}
}

func BenchmarkCondition(b *testing.B) {
	x := newFixture()
	for _, source := range hotConditions {
		program := compile(b, source, x.scope)
		b.Run(source, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if holds, err := program.Test(x.frame); !holds {
					b.Fatal(err)
				}
			}
		})
	}
}
