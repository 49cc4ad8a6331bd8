package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// nestedAnchors defines a0 as the leaf, and each of a1 to aN as ten of the one before, in the format.
func nestedAnchors(leaf, format string, levels int) string {
	text := "x-0: &a0 " + leaf + "\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d "+format+"\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

func ruleWithData(name, data string) string {
	return fmt.Sprintf("rules: [{name: %s, on: {event: e}, do: {sink: out, data: %s}}]\n", name, data)
}

func TestAliasesThatAddTooMuchAreRefused(t *testing.T) {
	for name, body := range map[string]string{
		"long text":    nestedAnchors(strings.Repeat("x", 1000), "[%[2]s]", 4) + ruleWithData("r", "*a4"),
		"many values":  nestedAnchors("1", "[%[2]s]", 6) + ruleWithData("r", "*a6"),
		"empty lists":  nestedAnchors("[]", "[%[2]s]", 40) + ruleWithData("r", "*a40"),
		"merge keys":   nestedAnchors("{k: 1}", "{<<: [%[2]s]}", 40) + ruleWithData("r", "*a40"),
		"a root merge": nestedAnchors("{x-k: 1}", "{<<: [%[2]s]}", 40) + "<<: *a40\n",
		"a merge key that looks like an extension": nestedAnchors("1", "[%[2]s]", 40) + "!!merge x-more: {rules: *a40}\n",
	} {
		_, mistakes := Parse("ecad.yaml", []byte(header+body), testEnvironment)
		if len(mistakes) != 1 || !strings.Contains(mistakes[0].Message, "aliases add too much") || mistakes[0].At.Line != strings.Count(header+body, "\n") {
			t.Errorf("%s: %.300v", name, mistakes.Err())
		}
		if _, mistakes = Decode[Data]("test.yaml", []byte(body), nil); len(mistakes) != 1 {
			t.Errorf("%s, in another kind of file: %.300v", name, mistakes.Err())
		}
	}
}

func TestIncludedFilesShareTheAliasLimit(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		text := nestedAnchors(strings.Repeat("x", 7000), "[%[2]s]", 3) + ruleWithData(name, "*a3")
		if err := os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, mistakes := Parse(filepath.Join(dir, "ecad.yaml"), []byte(header+"include: '?.yaml'\n"), testEnvironment)
	if len(mistakes) != 1 || filepath.Base(mistakes[0].At.File) != "b.yaml" {
		t.Errorf("%.300v", mistakes.Err())
	}
}

func TestManyRulesMayShareAnchors(t *testing.T) {
	text := []byte(header + nestedAnchors("1", "[%[2]s]", 40) + // an anchor that is not used costs nothing
		"x-base: &base {on: {event: e}, when: '" + strings.Repeat("x", 2000) + "', do: {sink: out, data: *a2}}\nrules:\n")
	for i := range 10_000 {
		text = fmt.Appendf(text, "- {<<: *base, name: r%d}\n", i)
	}
	if _, mistakes := parseDocument("ecad.yaml", text, &aliasBudget{}); mistakes != nil {
		t.Error(mistakes)
	}
}

func TestManyShortRulesMayShareAListOfTables(t *testing.T) {
	text := []byte(header + "x-tables: &tables [" + strings.Repeat("customer_table_123, ", 1000) + "]\nrules:\n")
	for i := range 900 {
		text = fmt.Appendf(text, "- {name: r%d, on: {table: *tables}, do: {sink: out}}\n", i)
	}
	if _, mistakes := parseDocument("ecad.yaml", text, &aliasBudget{}); mistakes != nil {
		t.Error(mistakes)
	}
}

func TestPlacesOnOneLongLine(t *testing.T) {
	line := `rules: [{name: r, on: {event: e}, do: {sink: out, data: {é: '"ü€"', 😀: "event.a", c: ! event.b}}}]`
	c, mistakes := Parse("ecad.yaml", []byte(header+line), testEnvironment)
	column := func(text string) int { return len([]rune(line[:strings.Index(line, text)])) + 1 }
	if got := c.Rules[0].Do[0].Data.Fields[1].Value.Expr; !got.Verbatim || got.At.Column != column("event.a") {
		t.Errorf("got %+v", got)
	}
	if len(mistakes) != 1 || mistakes[0].At.Column != column("! event.b") {
		t.Error(mistakes)
	}
}

func TestOnlyTheFirstMistakesGetHints(t *testing.T) {
	text := []byte(header + "rules:\n")
	for i := range 3 * MaxHints {
		text = fmt.Appendf(text, "- {name: r%d, on: {event: e}, do: {sink: ot}}\n", i)
	}
	_, mistakes := Parse("ecad.yaml", text, testEnvironment)
	if hints := strings.Count(mistakes.Error(), "did you mean"); len(mistakes) != 3*MaxHints || hints != MaxHints {
		t.Errorf("%d mistakes, %d hints", len(mistakes), hints)
	}
}

func TestAnUnknownAnchorIsReportedAtItsAlias(t *testing.T) {
	text := header + "x-both: &both-ways 1\nrules:\n  - {name: a, priority: *both-ways}\n  - {name: b, priority: *both}\n"
	_, mistakes := Parse("ecad.yaml", []byte(text), testEnvironment)
	if len(mistakes) != 1 || !strings.Contains(mistakes[0].Message, "names no anchor") || mistakes[0].At.Line != strings.Count(text, "\n") {
		t.Error(mistakes.Err())
	}
}

func TestAnUnquotedWildcardIsToldToBeQuoted(t *testing.T) {
	for _, line := range []string{"rules: [{on: {table: *.*}}]", "rules: [{on: {table: *}}]", "rules: [{on: {except: [*_log.*]}}]", "tables:\n  *.*: {redact: a}"} {
		text := header + line + "\n"
		_, mistakes := Parse("ecad.yaml", []byte(text), testEnvironment)
		if len(mistakes) != 1 || !strings.Contains(mistakes[0].Message, "begins with * or & must be in quotes") || mistakes[0].At.Line != strings.Count(text, "\n") {
			t.Errorf("%s: %v", line, mistakes.Err())
		}
	}
}
