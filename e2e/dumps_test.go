package e2e

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/authoring/ddl"
	"ecad/internal/config"
	"ecad/internal/provision"
	"ecad/internal/testing/testserver"
)

// dump runs the server's own tool on the fixture's database.
func (f *fixture) dump(flags ...string) string {
	f.t.Helper()
	var command *exec.Cmd
	switch server := f.server.(type) {
	case *testserver.Postgres:
		command = exec.Command(server.Program("pg_dump"), append(flags, server.URL(f.name))...)
	case *testserver.MySQL:
		program := server.Program("mysqldump")
		if server.Dialect() == testserver.MariaDBDialect {
			var err error
			program, err = testserver.FindProgram("mariadb-dump", "mariadb-dump", filepath.Join(testserver.ToolsDir(), "mariadb-client", "bin"))
			must(f.t, err)
		}
		host, port, _ := net.SplitHostPort(server.Address())
		command = exec.Command(program, slices.Concat([]string{"--no-defaults", "-uroot", "-h" + host, "-P" + port, "--routines"}, flags, []string{f.name})...)
	}
	var said strings.Builder
	command.Stderr = &said
	sql, err := command.Output()
	if err != nil {
		f.t.Fatalf("%v: %v: %s", command, err, said.String())
	}
	return string(sql)
}

// describeShape has a line for all that a dump should tell of a table.
func describeShape(shape *change.Table) []string {
	lines := []string{fmt.Sprintf("%s: key %v, unsent %q", shape.TableName, shape.Key, shape.Unsent)}
	for _, column := range shape.Columns {
		declared := *shape.Declared[column.Name]
		declared.Default, declared.DefaultCell = change.NoDefault, ""
		lines = append(lines, fmt.Sprintf("%s: %+v %+v", shape.TableName, column, declared))
	}
	return lines
}

func TestADumpGivesTheTablesThatTheCatalogDoes(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		file, forms := "mysql.sql", [][]string{nil, {"--no-data", "--compact"}, {"--databases"}}
		if k == postgres {
			file, forms = "postgres.sql", [][]string{nil, {"--schema-only", "--clean", "--if-exists", "--create"}, {"--inserts", "--quote-all-identifiers"}}
		}
		written, err := os.ReadFile(filepath.Join("testdata", "dumps", file))
		must(t, err)
		f := newFixture(t, k.shared(t), string(written), "")
		if k != postgres {
			f.exec("create procedure p() begin create table trap (id int); drop table orders; end")
			f.exec("create trigger audit after delete on orders for each row begin set @a = 1; set @b = ';'; end")
		}
		settings, mistakes := config.Load(f.Path("ecad.yaml"), nil)
		must(t, mistakes.Err())
		source, err := provision.OpenSource(settings, slog.New(slog.DiscardHandler))
		must(t, err)
		defer source.Close()
		names, err := source.Tables(t.Context())
		must(t, err)
		shapes, err := source.Describe(t.Context(), slices.DeleteFunc(names, func(name change.TableName) bool { return k != postgres && name.Schema != f.name }))
		must(t, err)
		var want []string
		for _, shape := range shapes {
			want = append(want, describeShape(shape)...)
		}

		scripts := map[string]string{}
		for _, flags := range forms {
			scripts[fmt.Sprint("the dump with ", flags)] = f.dump(flags...)
		}
		switch k { // MariaDB's script does not say which server it is for
		case mySQL:
			scripts["the script"] = string(written)
		case postgres:
			scripts["the script"] = fmt.Sprintf("-- Dumped from database version %d\n%s", f.number("show server_version_num")/10000, written)
		}
		for form, sql := range scripts {
			schema, mistakes := ddl.Read(settings.Source.URL.Value, "", ddl.Script{SQL: sql})
			must(t, mistakes.Err())
			var got []string
			for _, table := range schema.Tables {
				if !table.IsPartition {
					got = append(got, describeShape(table.Table)...)
				}
			}
			for _, line := range slices.Concat(got, want) {
				if inDump := slices.Contains(got, line); inDump != slices.Contains(want, line) {
					t.Errorf("%s: only the %s has %s", form, map[bool]string{true: "dump", false: "catalog"}[inDump], line)
				}
			}
		}

		// Neither command gets the URL, the secret or the certificate.
		for name, content := range map[string]string{
			"schema.sql": f.dump(),
			"ecad.yaml": `{version: 1, source: {url: "${DATABASE_URL}"}, sinks: {out: {webhook: {url: "${file:url}", secret: "${SECRET}", tls: {ca_file: ca.pem}}}},
				rules: {name: r, on: {table: orders}, when: 'new.status != "paied"', do: {sink: out, data: [new.status, new.total, new.rate, new.at, 'hmac("${file:key}", "") != ""']}}}`,
			"test.yaml": `{schema: schema.sql, env: {"file:key": k}, steps: {insert: {orders: {id: 1, doubled: 0, ` + map[bool]string{true: "number: 1", false: "halved: 0"}[k == postgres] + `}},
				expect: {rule: r, data: [new, 0.00, -1.5, "2026-01-05T00:00:00Z", true]}}}`,
		} {
			if name == "test.yaml" && slices.ContainsFunc(want, func(line string) bool { return strings.Contains(line, `unsent ["doubled"]`) }) {
				content = strings.Replace(content, "doubled: 0, ", "", 1)
			}
			must(t, os.WriteFile(f.Path(name), []byte(strings.ReplaceAll(content, "\n\t\t\t\t", "\n ")), 0o600))
		}
		f.refused("check --offline --schema schema.sql", 0, `is never "paied".*did you mean "paid"`)
		f.call("test test.yaml")
	})
}
