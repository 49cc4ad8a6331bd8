package plan

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/config"
	"ecad/txnassembler"
)

func TestOnlyWhatAnEditAddsIsANewMistake(t *testing.T) {
	withRules := func(sinks ...string) *config.Config {
		text := "version: 1\nsource: {url: 'postgres://h/d'}\nsinks: {a: {file: {path: a}}, b: {file: {path: b}}}\nrules:\n"
		for i, sink := range sinks {
			text += fmt.Sprintf("  - {name: r%d, on: {table: t}, do: {sink: %s}}\n", i, sink)
		}
		settings, mistakes := config.Parse("ecad.yaml", []byte(text), os.LookupEnv)
		if mistakes != nil {
			t.Fatal(mistakes)
		}
		return settings
	}
	find := func(settings *config.Config) (mistakes config.Errors) {
		for _, rule := range settings.Rules {
			mistakes.Add(rule.At, "%s", rule.Do[0].Sink.Value)
		}
		return mistakes
	}
	next := withRules("a", "b")
	for name, c := range map[string]struct {
		known Known
		want  int
	}{
		"a first start":             {Known{}, 2},
		"the same in another order": {Known{Rules: withRules("b", "a").Remembered()}, 0},
		"one more":                  {Known{Rules: withRules("a").Remembered()}, 1},
		"an upgrade":                {Known{Rules: withRules("a").Remembered(), IsUpgrade: true}, 0},
		"an upgrade with no rules":  {Known{IsUpgrade: true}, 0},
	} {
		if got := c.known.NewMistakes(next, find(next), find); len(got) != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestRedactionInDoubt(t *testing.T) {
	users := change.TableName{Schema: "public", Name: "users"}
	shapes := func(columns string) []*change.Table {
		shape := &change.Table{TableName: users}
		for name := range strings.FieldsSeq(columns) {
			shape.Columns = append(shape.Columns, change.Column{Name: name})
		}
		return []*change.Table{shape}
	}
	tables := map[change.TableName]txnassembler.TableSettings{users: {Redact: []string{"password"}}}
	for columns, want := range map[string]bool{"id pw": true, "id": false, "id password nick": false} {
		if got := redactionInDoubt(tables, shapes(columns), shapes("id password")) != nil; got != want {
			t.Errorf("%s: got %v", columns, got)
		}
	}
}
