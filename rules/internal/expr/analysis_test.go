package expr_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/rules/internal/expr"
)

func (x *fixture) describe(uses ...expr.Use) string {
	var names []string
	for _, use := range uses {
		for name, slot := range x.slots {
			if slot == use.Slot {
				names = append(names, strings.Join(append([]string{name}, use.Path...), "."))
			}
		}
	}
	return strings.Join(names, " ")
}

func TestUses(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		"1 + 2":                                     "",
		"new.total > old.total && new.total > 1":    "new.total old.total",
		"[new, new.id]":                             "new new.id",
		"new.doc.items[0].sku":                      "new.doc.items",
		"any(new.doc.items, .sku == new.status)":    "new.doc.items new.status",
		"new[new.status]":                           "new new.status",
		"(new ?? old).id":                           "new.id old.id",
		"(new.paid ? new : old).id":                 "new.id new.paid old.id",
		"let d = new.doc; d.n + d.big":              "new.doc.big new.doc.n",
		"let unused = old; 1":                       "old",
		"old != null && old.id > 1":                 "old.id",
		"old != null":                               "old",
		"new.doc == null || new.doc.n > 1":          "new.doc.n",
		"values(new)":                               "new",
		"sum(items, .price)":                        "items.price",
		"len(items)":                                "items",
		"sum(items, .price) / count(items)":         "items.price",
		"filter(items, .id > 1)":                    "items items.id",
		"map(items, #)":                             "items",
		"map(items, {row: #})":                      "items",
		"uniq(items)[0].id":                         "items",
		"first(sortBy(items[1:], .price)).id":       "items.id items.price",
		"let all = concat(items, items); all[0].id": "items.id",
		"map(items, let it = #; it.id + #index)":    "items.id",
		"map(items, new)[0].id":                     "new.id items",
		"groupBy(items, .currency).EUR[0].id":       "items.currency items.id",
		"groupBy(items, .currency).EUR":             "items items.currency",
		`any(values(groupBy(inserted("ledger"), .currency)), sum(#, .price) != 0)`: "inserted.currency inserted.price",
	} {
		if got := x.describe(compile(t, source, x.scope).Uses()...); got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestReads(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		"old != null":                    "",
		"null != old":                    "",
		"len(items)":                     "",
		"first(items) == null":           "",
		"new.total == null":              "new.total",
		"null == new.total":              "new.total",
		"(new.total ?? old.id) != null":  "new.total old.id",
		"len(new.tags)":                  "new.tags",
		"let unused = new.total; 1":      "new.total",
		"len(map(items, .price))":        "items.price",
		"count(items, .price == null)":   "items.price",
		"old != null && old.doc == null": "old.doc",
	} {
		if got := x.describe(compile(t, source, x.scope).Reads()...); got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestField(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		"new": "new", `new["doc"]?.n`: "new.doc.n", `inserted("ledger")`: "inserted", "items[0].id": "", "new.id + 0": "", "(new ?? old).id": "",
	} {
		got := ""
		if use, ok := compile(t, source, x.scope).Field(); ok {
			got = x.describe(use)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestPartsEvaluateAlone(t *testing.T) {
	x := newFixture()
	source := `new.flag && (new.at > "2026-03-01" and distance(new.place, point(0, 0)) <= 5) && (let a = new.id; a > 1 && a < 9)`
	parts := compile(t, source, x.scope).Conjuncts()
	if len(parts) != 4 {
		t.Fatalf("conjuncts: %v", parts)
	}
	for _, part := range parts {
		if holds, err := part.Test(x.frame); !holds {
			t.Errorf("%s: false, %v", part, err)
		}
	}
	if _, _, _, ok := parts[0].Comparison(); ok {
		t.Error("a column is no comparison")
	}
	op, left, right, _ := parts[1].Comparison()
	if since, _ := right.Constant(); op != ">" || left.String() != "new.at" || since.Kind() != change.TimeKind {
		t.Errorf("comparison: %s %s %s", left, op, since.Kind())
	}
	_, left, _, _ = parts[2].Comparison()
	name, args, _ := left.Call()
	if name != "distance" || len(args) != 2 {
		t.Fatalf("call: %s %v", name, args)
	}
	place, _ := args[0].Eval(x.frame)
	if px, py, ok := expr.Coordinates(place); px != 3 || py != 4 || !ok {
		t.Errorf("coordinates of %s: %v %v %t", place, px, py, ok)
	}
	for _, source := range []string{"sum(items, .price)", `inserted("ledger")`, "new.id"} {
		if _, _, ok := compile(t, source, x.scope).Call(); ok {
			t.Errorf("%s offers arguments", source)
		}
	}
}

func TestGuard(t *testing.T) {
	x := newFixture()
	for source, want := range map[string]string{
		"new.id == 7 && 1 / new.off > 0":    "new.id [7]",
		"3 + 4 == new.id":                   "new.id [7]",
		"new.id in [1, 2, 1.0]":             "new.id [1,2]",
		"new.flag == true":                  "new.flag [true]",
		"new.doc.n == null":                 "new.doc.n [null]",
		`new.status == "paid"`:              `new.status ["paid","cGFpZA=="]`,
		`new["Order Date"] == "2026-03-01"`: `new.Order Date ["2026-03-01T00:00:00Z","2026-03-01","MjAyNi0wMy0wMQ=="]`,
		"1 / new.off > 0 && new.id == 7":    "",
		"new.id == 7 || new.paid":           "",
		"new.id != 7":                       "",
		`new.days == ["2026-03-01"]`:        "",
		"new.id not in [7]":                 "",
		"new.id + 1 == 7":                   "",
		"new.id == old.id":                  "",
		`new.doc.when == timestamp(0)`:      "",
	} {
		got := ""
		if use, values, ok := compile(t, source, x.scope).Guard(); ok {
			got = x.describe(use) + " " + change.ListValue(values).String()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

// Whatever a column's type turns into, skipping by hash must never skip a firing or an error.
func TestGuardNeverSkipsAMatch(t *testing.T) {
	x := newFixture()
	slot := x.scope.Declare("field", expr.Dynamic)
	var values []change.Value
	for i := range order().Table.Columns {
		v, _ := change.CellValue(&order().Table.Columns[i], order().Cell(i))
		values = append(values, v)
	}
	matches := 0
	for _, constant := range []string{`"paid"`, `"abc"`, `b"paid"`, `"2026-03-01"`, `"2026-03-01 09:00"`, `"09:30"`, `"infinity"`, "true", "0.10", "110.5", "null", "[[1, 2], [3, 4]]"} {
		for _, form := range []string{"field == %s", "field in [%s]", "field in [%s, 2, 3, 4, 5, 6, 8, 9, 10]"} {
			program := compile(t, fmt.Sprintf(form, constant), x.scope)
			_, guards, _ := program.Guard()
			for _, v := range values {
				x.frame.Set(slot, v)
				if holds, err := program.Test(x.frame); !holds && err == nil {
					continue
				}
				matches++
				if !slices.ContainsFunc(guards, func(g change.Value) bool { return string(g.AppendHashKey(nil)) == string(v.AppendHashKey(nil)) }) {
					t.Errorf("%s: the guard %v skips %s", program, guards, v)
				}
			}
		}
	}
	// Each constant matches a column in each form, but true matches two, and null matches five with == alone.
	if want := 12*3 + 5; matches != want {
		t.Errorf("%d matches, want %d", matches, want)
	}
}

func TestExplain(t *testing.T) {
	x := newFixture()
	var got []string
	for _, part := range compile(t, `new.total > 200 && (!new.paid || new.total / new.off > 1)`, x.scope).Explain(x.frame) {
		got = append(got, part.Source+" → "+outcome(part.Value, part.Err))
	}
	const failure = " → fails: new.total / new.off: division by zero"
	want := []string{
		"new.total > 200 → false", "new.total → 110.50", "!new.paid → false", "new.paid → true",
		"new.total / new.off > 1" + failure, "new.total / new.off" + failure,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAggregates(t *testing.T) {
	for source, want := range map[string]string{
		"count()":                                   "count() → 1, a number",
		"count(new.flag) / count()":                 "count(new.flag) count() → 0.5, a number",
		"round(avg(new.total) * factor)":            "avg(new.total) → 10, a number",
		"max(sum(new.id), min(new.id), 0)":          "sum(new.id) min(new.id) → 2, a number",
		"max([sum(new.doc.n), distinct(new.tags)])": "sum(new.doc.n) distinct(new.tags) → 2, any value",
		"sum(sum(items, .price))":                   "sum(sum(items, .price)) → 1, a number",
		"sum(1)":                                    "sum(1) → 1, a number",
		"sum([1, 2], # * count())":                  "count() → 3, a number",
		"[first(new.tags), last(new.tags)]":         "first(new.tags) last(new.tags) → [1,2], a list of lists",
		"max(new.at)":                               "max(new.at) → 1, a time",
		"sum(new.totl)":                             `refused: did you mean "total"?`,
		"sum(new.status)":                           "refused: sum needs a number or a duration",
		"count(new.status)":                         "refused: a condition must be true or false",
		"sum(new.grid)":                             "refused: not a list",
		"sum(count())":                              "refused: wrong number of arguments",
		"sum()":                                     "refused: takes one value of each event",
		"new.total":                                 "refused: use it inside an aggregate",
		"distinkt(1)":                               `refused: did you mean "distinct"?`,
	} {
		x, output, results := newFixture(), expr.NewScope(), expr.NewFrame(nil)
		results.Set(output.Declare("factor", expr.Number), change.IntValue(10))
		program, aggregates, problems := expr.CompileAggregates(source, x.scope, output)
		got := ""
		for i, aggregate := range aggregates {
			results.Set(aggregate.Slot, change.IntValue(int64(i+1)))
			argument := ""
			if aggregate.Argument != nil {
				argument = aggregate.Argument.String()
				if _, err := aggregate.Argument.Eval(x.frame); err != nil {
					t.Errorf("%s: %v", source, err)
				}
			}
			got += aggregate.Function + "(" + argument + ") "
		}
		if len(problems) == 1 {
			got = "refused: " + problems[0].Message
		} else if program != nil {
			got += "→ " + outcome(program.Eval(results)) + ", " + program.Type().String()
		}
		if !(testCase{want: want}).accepts(got) {
			t.Errorf("%s: got %s %v, want %s", source, got, problems, want)
		}
	}
}
