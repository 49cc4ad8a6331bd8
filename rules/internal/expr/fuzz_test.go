package expr_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// checkProperties reports whether source compiles, and tests what must hold of any source.
func (x *fixture) checkProperties(t *testing.T, source string) bool {
	program, problems := expr.Compile(source, x.scope)
	for _, problem := range problems {
		if problem.Offset < 0 || problem.Offset > utf8.RuneCountInString(source) || strings.Contains(problem.Message, "%!") && !strings.Contains(source, "%") {
			t.Fatalf("%q: malformed error %#v", source, problem)
		}
	}
	expr.CompileAggregates(source, x.scope, x.scope.Child())
	if program == nil {
		return false
	}
	v, err := program.Eval(x.frame)
	want := outcome(v, err)
	if err == nil && !json.Valid([]byte(want)) {
		t.Fatalf("%q gives invalid JSON %s", source, want)
	}
	canonical := compile(t, program.String(), x.scope)
	if got := outcome(canonical.Eval(x.frame)); got != want || canonical.String() != program.String() {
		t.Fatalf("%q gives %s, but its canonical form %q gives %s and prints as %q", source, want, program, got, canonical)
	}
	if got := outcome(program.Eval(x.narrowed(program.Uses()))); got != want {
		t.Fatalf("%q gives %s, but from its uses %q alone %s", source, want, x.describe(program.Uses()...), got)
	}
	program.Guard()
	program.Explain(x.frame)
	return true
}

// narrowed returns a frame with only the slots that are used, and in their rows only the columns that are.
func (x *fixture) narrowed(uses []expr.Use) *expr.Frame {
	frame, columns := expr.NewFrame(nil), map[expr.Slot][]string{}
	for _, use := range uses {
		columns[use.Slot] = append(columns[use.Slot], append(slices.Clip(use.Path), "*")[0])
	}
	for slot, names := range columns {
		v, _ := x.frame.Get(slot)
		if !slices.Contains(names, "*") {
			v = keepColumns(v, names)
		}
		frame.Set(slot, v)
	}
	return frame
}

func keepColumns(v change.Value, names []string) change.Value {
	if v.Kind() == change.ListKind {
		var items []change.Value
		for item := range v.All() {
			items = append(items, keepColumns(item, names))
		}
		return change.ListValue(items)
	}
	row := v.Row()
	if !row.Exists() {
		return v
	}
	var cells []cell
	for i, c := range row.Table.Columns {
		if text := row.Cell(i); slices.Contains(names, c.Name) && text == nil {
			cells = append(cells, cell{c, null})
		} else if slices.Contains(names, c.Name) {
			cells = append(cells, cell{c, string(text)})
		}
	}
	return change.RowValue(rowOf(row.Table.Name, cells...))
}

func FuzzSource(f *testing.F) {
	for _, c := range readCases(f) {
		f.Add(c.source)
	}
	x := newFixture()
	f.Fuzz(func(t *testing.T, source string) { x.checkProperties(t, source) })
}

var (
	leaves = strings.Fields(`new old items items key changed # # .id .price .currency #index a null true 0 1 -1 2.50 "a" "id" "EUR" "desc"
		"2026-03-01" new.id new.total new.status new.at new.opens new.ratio new.nan new.blob new.doc new.doc.n new.doc.items
		new.doc.name new.doc.nope new.tags new.grid new.grid[0] new.place new.expires duration("1h") [] {}`)
	shapes = strings.Split(`(@);-@;!@;@ + @;@ - @;@ * @;@ / @;@ % @;@ == @;@ != @;@ < @;@ >= @;@ in @;@ not in @;@ && @;@ || @;(@ ?? @);`+
		`@ ? @ : @;@ contains @;@ matches @;@..@;(@).id;(@).EUR;(@)[@];(@)[@:@];[@, @];{id: @};{(@): @};len(@);upper(@);trim(@, @);split(@, @);`+
		`join(@, @);replace(@, @, @);string(@);number(@);abs(@);round(@, @);ceil(@);min(@);max(@, @);sum(@);sum(@, @);avg(@);count(@);`+
		`count(@, @);any(@, @);filter(@, @);map(@, @);map(items, @);concat(@, @);groupBy(@, @);keys(@);values(@);sort(@);sortBy(@, @);`+
		`uniq(@);first(@);duration(@);timestamp(@);point(@, @);distance(@, @);geoDistance(@, @)`, ";")
)

func randomSource(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(4) == 0 {
		return leaves[random.IntN(len(leaves))]
	}
	source := shapes[random.IntN(len(shapes))]
	if random.IntN(20) == 0 {
		source = "(let a = @; @)"
	}
	for strings.Contains(source, "@") {
		source = strings.Replace(source, "@", randomSource(random, depth-1), 1)
	}
	return source
}

func TestRandomExpressions(t *testing.T) {
	const tries = 20_000
	x, random, compiled := newFixture(), rand.New(rand.NewPCG(1, 2)), 0
	for range tries {
		if x.checkProperties(t, randomSource(random, 1+random.IntN(3))) {
			compiled++
		}
	}
	if compiled < tries/4 {
		t.Errorf("only %d of %d compiled", compiled, tries)
	}
}
