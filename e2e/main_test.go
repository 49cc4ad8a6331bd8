// Package e2e tests the built binary against real servers, as a user would run it.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"

	"ecad/internal/testing/testserver"
)

// kind is a dialect and the server of it that the tests share, which starts on first use.
type kind struct {
	dialect testserver.Dialect
	once    sync.Once
	server  testserver.Database
	err     error
}

var (
	postgres = &kind{dialect: testserver.PostgresDialect}
	mySQL    = &kind{dialect: testserver.MySQLDialect}
	mariaDB  = &kind{dialect: testserver.MariaDBDialect}

	allKinds    = []*kind{postgres, mySQL, mariaDB}
	binlogKinds = []*kind{mySQL, mariaDB}
	// bothKinds serves where MariaDB would take the same path as MySQL.
	bothKinds = []*kind{postgres, mySQL}
)

// unlessShort returns kinds, or with -short only some, for a test whose story is much the same on the others.
func unlessShort(kinds []*kind, some ...*kind) []*kind {
	if testing.Short() {
		return some
	}
	return kinds
}

// costlyKinds is for a costly test in which MariaDB repeats most of MySQL's path: -short leaves it out.
func costlyKinds() []*kind { return unlessShort(allKinds, bothKinds...) }

// oneBroker is the Kafka that the tests share, which starts on first use.
var oneBroker struct {
	once    sync.Once
	cluster *testserver.Kafka
	err     error
}

func sharedKafka(t *testing.T) *testserver.Kafka {
	t.Helper()
	oneBroker.once.Do(func() { oneBroker.cluster, oneBroker.err = testserver.StartKafka() })
	must(t, oneBroker.err)
	return oneBroker.cluster
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so the default of one a core is too few. A flag on the command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	status := m.Run()
	for _, k := range allKinds {
		if k.server != nil {
			k.server.Close()
		}
	}
	if oneBroker.cluster != nil {
		oneBroker.cluster.Close()
	}
	os.Exit(status)
}

func (k *kind) shared(t *testing.T) testserver.Database {
	t.Helper()
	k.once.Do(func() {
		k.server, k.err = testserver.Start(k.dialect)
		if server, is := k.server.(*testserver.Postgres); is {
			// By default it starts a process every minute for each database, and the tests leave hundreds.
			k.err = server.Set("autovacuum_naptime = '1h'")
		}
	})
	must(t, k.err)
	return k.server
}

// own starts a server for a test that stops it, purges its log or measures it.
func (k *kind) own(t *testing.T) testserver.Database {
	t.Helper()
	server, err := testserver.Start(k.dialect)
	must(t, err)
	t.Cleanup(server.Close)
	return server
}

// on runs a test on each kind of server, side by side.
func on(t *testing.T, kinds []*kind, test func(*testing.T, *kind)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(string(k.dialect), func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setting reads a number from the environment, for the long form of a test.
func setting(t *testing.T, name string, usual int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return usual
	}
	number, err := strconv.Atoi(os.Getenv(name))
	must(t, err)
	return number
}
