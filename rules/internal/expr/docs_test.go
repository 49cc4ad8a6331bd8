package expr_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The tables of the manual whose last column is "result" and holds code are examples.
func TestExamplesInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	x, example := newFixture(), regexp.MustCompile("\\| `([^`]+)` \\| `([^`]+)` \\|$")
	inExamples, checked := false, 0
	for line := range strings.SplitSeq(string(manual), "\n") {
		inExamples = strings.HasSuffix(line, "| result |") || inExamples && line != ""
		if match := example.FindStringSubmatch(line); inExamples && match != nil {
			checked++
			if x.run(match[1]) != match[2] {
				t.Errorf("%s gives %s, not %s", match[1], x.run(match[1]), match[2])
			}
		}
	}
	if checked < 30 {
		t.Errorf("found only %d examples", checked)
	}
}
