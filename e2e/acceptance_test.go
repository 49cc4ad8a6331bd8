package e2e

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"ecad/internal/testing/testserver"
)

// acceptanceCase is one document of a file in testdata/acceptance.
type acceptanceCase struct {
	Name, Schema, Sinks, Config string
	Source                      string               // one more key of the config's source
	From                        string               // the public report whose kind of fault led to the case
	Servers                     []testserver.Dialect // default: all
	Refused                     []string             // patterns of what ecad check says as it exits 2
	Steps                       []step
}

type step struct {
	SQL, By     string // By names the connection
	Sleep       float64
	HTTP        []httpCall
	Ecad        string
	Stops       []string // patterns of what ecad run says as it exits 1
	Query       string
	Rows        []string
	DeadLetters *int      `yaml:"dead_letters"`
	Expect      yaml.Node // the actions since the last expect, each {type: data}
	AnyOrder    bool      `yaml:"any_order"`
}

type httpCall struct {
	Call    string
	Body    yaml.Node
	Headers map[string]string
}

func readCases(t *testing.T, path string) (cases []acceptanceCase) {
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	decoder := yaml.NewDecoder(file)
	for decoder.KnownFields(true); ; {
		var c acceptanceCase
		if err = decoder.Decode(&c); errors.Is(err, io.EOF) {
			return cases
		}
		must(t, err)
		cases = append(cases, c)
	}
}

func TestAcceptance(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) { playAll(t, k, "*", 0) })
}

// make test-cluster plays every case on every database, with as many shards as the variable says.
func TestAcceptanceInAClusterWithoutDataDir(t *testing.T) {
	kinds, files := []*kind{postgres}, "[co]*" // channels and operate, whose commands do most
	shards := setting(t, "ECAD_TEST_CLUSTER_ACCEPTANCE", 0)
	if shards > 0 {
		kinds, files = allKinds, "*"
	}
	on(t, kinds, func(t *testing.T, k *kind) { playAll(t, k, files, max(shards, 1)) })
}

// playAll takes a pattern for the files' names, and the number of a cluster's shards, or 0 for no cluster.
func playAll(t *testing.T, k *kind, files string, shards int) {
	paths, _ := filepath.Glob("../testdata/acceptance/" + files + ".yaml")
	if len(paths) == 0 {
		t.Fatal("there are no cases")
	}
	// A server of their own: a case that holds a transaction open would stall other tests' slots and snapshots,
	// and theirs would stretch the gaps that a case measures.
	server := k.own(t)
	for _, path := range paths {
		for i, c := range readCases(t, path) {
			if c.Servers == nil && testing.Short() { // MySQL and MariaDB take turns
				c.Servers = []testserver.Dialect{postgres.dialect, binlogKinds[i%len(binlogKinds)].dialect}
			}
			if c.Servers == nil || slices.Contains(c.Servers, k.dialect) {
				t.Run(strings.TrimSuffix(filepath.Base(path), ".yaml")+"/"+c.Name, func(t *testing.T) { play(t, server, c, shards) })
			}
		}
	}
}

func play(t *testing.T, server testserver.Database, c acceptanceCase, shards int) {
	sinks, cluster := outSink, ""
	if shards > 0 {
		cluster = shardsKey(sharedKafka(t).Brokers(), shards)
	}
	for line := range strings.Lines(c.Sinks) {
		sinks += "  " + strings.TrimSuffix(line, "\n") + "\n"
	}
	f := newFixture(t, server, c.Schema, sinks+c.Config+"\n"+cluster) // last, since cases name lines
	f.Config.MoreSource = c.Source
	must(t, f.Configure(f.Config))
	f.LosesDataDir = cluster != ""
	if c.Refused != nil {
		f.refused("check", 2, c.Refused...)
		return
	}
	f.call("setup")
	t.Cleanup(f.rollBackPrepared)
	connections := map[string]*sql.Conn{}
	for _, s := range c.Steps {
		if s.SQL == "" {
			f.perform(s, shards > 1)
			continue
		}
		if connections[s.By] == nil {
			connection, err := f.db.Conn(t.Context())
			must(t, err)
			defer connection.Close()
			connections[s.By] = connection
		}
		// One at a time, as a command-line client sends them: Postgres would make one transaction of them all.
		for _, statement := range splitStatements(s.SQL) {
			_, err := connections[s.By].ExecContext(t.Context(), statement)
			must(t, err)
		}
	}
}

func (f *fixture) perform(s step, hasShards bool) {
	switch {
	case s.Sleep > 0:
		time.Sleep(time.Duration(s.Sleep * float64(time.Second)))
	case s.HTTP != nil:
		daemon := f.start()
		for _, call := range s.HTTP {
			method, path, _ := strings.Cut(call.Call, " ")
			_, err := f.HTTP(method, path, jsonOf(&call.Body), call.Headers)
			must(f.t, err)
		}
		must(f.t, daemon.Stop())
	case s.Ecad != "":
		f.call(s.Ecad)
	case s.Stops != nil:
		f.refused("run --until-caught-up", 1, s.Stops...)
	case s.Query != "":
		f.catchUp()
		if !slices.Equal(f.rows(s.Query), s.Rows) {
			f.t.Fatalf("want the rows %q, got %q", s.Rows, f.rows(s.Query))
		}
	case s.DeadLetters != nil:
		if letters := f.letters(); len(letters) != *s.DeadLetters {
			f.t.Fatalf("want %d dead letters, got %+v", *s.DeadLetters, letters)
		}
	case s.Expect.Kind == yaml.SequenceNode:
		f.catchUp()
		var want, got []string
		for _, item := range s.Expect.Content {
			want = append(want, jsonOf(item))
		}
		read := f.actions
		if hasShards {
			read = f.shardsActions
		}
		for _, action := range read()[f.checked:] {
			got = append(got, fmt.Sprintf("{%q:%s}", action.Type, action.Data))
		}
		if f.checked += len(got); hasShards {
			want, got = bySubscription(want), bySubscription(got)
		}
		if !sameLists(want, got, s.AnyOrder || hasShards) {
			f.t.Fatalf("line %d\nwant %s\ngot  %s", s.Expect.Line, want, got)
		}
	default:
		f.t.Fatalf("a step does nothing: %+v", s)
	}
}

var subscriptionList = regexp.MustCompile(`"subscriptions": ?\[(.*?)\]`)

// bySubscription repeats a channel's action for each subscription that it lists, since each shard lists only its own.
func bySubscription(actions []string) (split []string) {
	for _, action := range actions {
		list := subscriptionList.FindStringSubmatchIndex(action)
		if list == nil {
			split = append(split, action)
			continue
		}
		for id := range strings.SplitSeq(action[list[2]:list[3]], ",") {
			split = append(split, action[:list[2]]+id+action[list[3]:])
		}
	}
	return split
}

// rows returns each with tabs between its cells.
func (f *fixture) rows(query string) (lines []string) {
	rows, err := f.db.Query(query)
	must(f.t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	must(f.t, err)
	cells, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		must(f.t, rows.Scan(targets...))
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = cell.String
		}
		lines = append(lines, strings.Join(texts, "\t"))
	}
	must(f.t, rows.Err())
	return lines
}

// rollBackPrepared keeps a failed case from blocking every later slot.
func (f *fixture) rollBackPrepared() {
	if f.server.Dialect() == testserver.PostgresDialect {
		for _, name := range f.rows("select quote_literal(gid) from pg_prepared_xacts where database = current_database()") {
			f.exec("rollback prepared " + name)
		}
	}
}

func splitStatements(script string) (statements []string) {
	quoted, from := false, 0
	for i, c := range script + ";" {
		quoted = quoted != (c == '\'')
		if c == ';' && !quoted {
			if statement := strings.TrimSpace(script[from:i]); statement != "" {
				statements = append(statements, statement)
			}
			from = i + 1
		}
	}
	return statements
}
