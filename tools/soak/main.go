// Command soak injects seeded random faults into ecad under load, on each database side by side, and checks what the
// sinks received against the database. With -cluster it does so to three members that deliver exactly once, and
// with -shards to such a cluster with shards.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"ecad/internal/testing/soak"
	"ecad/internal/testing/testserver"
)

var (
	seed      = flag.Uint64("seed", 1, "of the transactions and of the faults")
	count     = flag.Int("faults", 1000, "over all the databases")
	databases = flag.String("databases", "postgres,mysql,mariadb", "which to run on")
	only      = flag.String("only", "", "the one `kind` of fault to inject")
	verbose   = flag.Bool("v", false, "print each fault")
	keep      = flag.Bool("keep", false, "keep the logs and data_dir of a run that passes, too")
	cluster   = flag.Bool("cluster", false, "run a cluster, on postgres or mysql")
	atLeast   = flag.Duration("at-least", time.Minute, "how long a cluster's load goes on, if the faults take less")
	oneBroker = flag.Bool("one-broker", false, "for a cluster on a slow machine: start one broker, and kill a member where a fault would strike that")
	pause     = flag.Duration("pause", 0, "for a cluster on a slow machine: how long each writer rests between writes (default 150ms)")
	shards    []int
)

func main() {
	flag.Func("shards", "run a cluster with so many, raised in turn to each later one of these `numbers`, such as 1,4,8", func(list string) error {
		return json.Unmarshal([]byte("["+list+"]"), &shards)
	})
	flag.Parse()
	_ = mysql.SetLogger(log.New(io.Discard, "", 0)) // it reports each connection that a fault breaks

	began, dialects := time.Now(), strings.Split(*databases, ",")
	var err error
	verdict := "nothing lost, invented, altered or reordered"
	if *cluster || len(shards) > 0 {
		verdict = "every action came once and in order"
		plan := soak.ClusterPlan
		if len(shards) > 0 {
			plan = func(seed uint64, count int) []soak.Kind { return soak.ShardsPlan(seed, count, len(shards)-1) }
		}
		err = runAll(dialects, soak.Members*len(dialects), plan, soak.RunCluster, printClusterReports)
	} else {
		err = runAll(dialects, 0, soak.Plan, runAlone, printReports)
	}
	if err != nil {
		fmt.Printf("\nFAILED with seed %d; the causes are above\n", *seed)
		os.Exit(1)
	}
	fmt.Printf("\n%s in %d faults; seed %d, %v\n", verdict, *count, *seed, time.Since(began).Round(time.Second))
}

// runner soaks one database, in a folder that is kept if it fails.
type runner[Report any] func(testserver.Dialect, *soak.Brokers, string, soak.Options) (Report, error)

func runAll[Report any](dialects []string, routes int, plan func(seed uint64, count int) []soak.Kind, run runner[Report], show func([]string, []Report)) error {
	start := soak.StartBrokers
	if *oneBroker {
		start = soak.StartOneBroker
	}
	brokers, err := start(routes)
	if err != nil {
		log.Fatal(err)
	}
	reports, failures := make([]Report, len(dialects)), make([]error, len(dialects))
	var runs sync.WaitGroup
	for i, dialect := range dialects {
		options := soak.Options{Seed: *seed + uint64(i), Shards: shards, AtLeast: *atLeast, Pause: *pause}
		options.Plan = plan(options.Seed, (*count+i)/len(dialects))
		for at, kind := range options.Plan {
			if *only != "" {
				options.Plan[at] = soak.Kind(*only)
			} else if *oneBroker && (kind == soak.BrokerKill || kind == soak.BrokerFreeze) {
				options.Plan[at] = soak.Kill
			}
		}
		options.Progress = func(done int, kind soak.Kind, took time.Duration) {
			if *verbose || done%50 == 0 {
				fmt.Fprintf(os.Stderr, "%s %s: %d of %d steps; %s took %v\n",
					time.Now().Format(time.TimeOnly), dialect, done, len(options.Plan), kind, took.Round(time.Millisecond))
			}
		}
		dir, err := os.MkdirTemp("", "ecad-soak-")
		if err != nil {
			log.Fatal(err)
		}
		runs.Go(func() {
			if reports[i], failures[i] = run(testserver.Dialect(dialect), brokers, dir, options); failures[i] != nil {
				fmt.Fprintf(os.Stderr, "FAILED on %s: %v\nthe config, the log and data_dir are kept in %s\n", dialect, failures[i], dir)
			} else if *keep {
				fmt.Fprintf(os.Stderr, "passed on %s; the config, the log and data_dir are kept in %s\n", dialect, dir)
			} else {
				_ = os.RemoveAll(dir)
			}
		})
	}
	runs.Wait()
	brokers.Close()
	show(dialects, reports)
	return errors.Join(failures...)
}

func runAlone(dialect testserver.Dialect, brokers *soak.Brokers, dir string, options soak.Options) (soak.Report, error) {
	server, err := testserver.Start(dialect)
	if err != nil {
		return soak.Report{}, err
	}
	defer server.Close()
	return soak.Run(server, brokers, dir, options)
}
