// Package examples holds recipes. Its test runs each one's own, and binds its config to a real schema.
package examples

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/authoring/ruletest"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/testing/testserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestExamples(t *testing.T) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	must(t, err)
	defer server.Close()
	index, err := os.ReadFile("README.md")
	must(t, err)
	entries, err := os.ReadDir(".")
	must(t, err)
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			t.Run(name, func(t *testing.T) {
				if !strings.Contains(string(index), "]("+name+"/)") {
					t.Error("README.md does not list it")
				}
				results, err := ruletest.Run(filepath.Join(name, "test.yaml"), ruletest.Options{})
				must(t, err)
				for _, result := range results {
					if !result.Passed {
						t.Errorf("%+v", result)
					}
				}
				bind(t, server, name)
			})
		}
	}
}

// bind also sees that the test's tables are those of schema.sql.
func bind(t *testing.T, server testserver.Database, example string) {
	name, err := server.Create()
	must(t, err)
	db, err := server.Open(name)
	must(t, err)
	defer db.Close()
	schema, err := os.ReadFile(filepath.Join(example, "schema.sql"))
	must(t, err)
	_, err = db.Exec(string(schema))
	must(t, err)

	environment := config.Environment(func(variable string) (string, bool) {
		return map[string]string{"DATABASE_URL": server.URL(name)}[variable], variable == "DATABASE_URL"
	})
	settings, mistakes := config.ForConnections.Load(filepath.Join(example, "ecad.yaml"), environment)
	must(t, mistakes.Err())
	source, err := provision.OpenSource(settings, slog.New(slog.DiscardHandler))
	must(t, err)
	defer source.Close()
	bound, err := plan.Live(t.Context(), source, settings)
	must(t, err)
	must(t, bound.Engine.Warnings().Err())

	declared, err := ruletest.Tables(filepath.Join(example, "test.yaml"), ruletest.Options{})
	must(t, err)
	for _, table := range declared {
		live, err := source.Describe(t.Context(), []change.TableName{table.TableName})
		must(t, err)
		if len(live) != 1 || !live[0].SameColumns(table) || !slices.Equal(live[0].Key, table.Key) {
			t.Errorf("test.yaml has %+v, and schema.sql %+v", table, live)
		}
	}
}
