package expr_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ecad/rules/internal/expr"
)

// testCase is a line "source => want" of a data file. want is the result as JSON, or after "fails: " a part of the
// run-time error, or after "refused: " a part of the only compile error.
type testCase struct{ place, source, want string }

func readCases(t testing.TB) (cases []testCase) {
	files, _ := filepath.Glob("testdata/*.txt")
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(content), "\n") {
			if line == "" || strings.HasPrefix(line, "-- ") {
				continue
			}
			source, want, ok := strings.Cut(line, " => ")
			if !ok {
				t.Fatalf("%s:%d has no =>", file, i+1)
			}
			cases = append(cases, testCase{fmt.Sprintf("%s:%d", file, i+1), source, want})
		}
	}
	if len(cases) == 0 {
		t.Fatal("no cases in testdata")
	}
	return cases
}

func (c testCase) accepts(got string) bool {
	for _, prefix := range []string{"fails: ", "refused: "} {
		if part, ok := strings.CutPrefix(c.want, prefix); ok {
			return strings.HasPrefix(got, prefix) && strings.Contains(got, part)
		}
	}
	return got == c.want
}

func (x *fixture) run(source string) string {
	switch program, problems := expr.Compile(source, x.scope); len(problems) {
	case 0:
		return outcome(program.Eval(x.frame))
	case 1:
		return "refused: " + problems[0].Message
	default:
		return fmt.Sprint("several errors: ", problems)
	}
}

func TestCases(t *testing.T) {
	x := newFixture()
	for _, c := range readCases(t) {
		if got := x.run(c.source); !c.accepts(got) {
			t.Errorf("%s: %s\n got %s\nwant %s", c.place, c.source, got, c.want)
		}
	}
}

// The race detector finds a program that keeps scratch state outside its Frame.
func TestGoroutinesCanShareAProgram(t *testing.T) {
	fixtures := []*fixture{newFixture(), newFixture()}
	for _, c := range readCases(t) {
		program, problems := expr.Compile(c.source, fixtures[0].scope)
		if len(problems) > 0 {
			continue
		}
		var group sync.WaitGroup
		for _, x := range fixtures {
			group.Go(func() {
				if got := outcome(program.Eval(x.frame)); !c.accepts(got) {
					t.Errorf("%s: %s\n got %s\nwant %s", c.place, c.source, got, c.want)
				}
			})
		}
		group.Wait()
	}
}
