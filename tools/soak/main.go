// Command soak injects seeded random faults into ecad under load, on each database side by side, and checks what the
// sinks received against the database.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/go-sql-driver/mysql"

	"ecad/internal/testing/soak"
	"ecad/internal/testing/testserver"
)

func main() {
	seed := flag.Uint64("seed", 1, "of the transactions and of the faults")
	count := flag.Int("faults", 1000, "over all the databases")
	databases := flag.String("databases", "postgres,mysql,mariadb", "which to run on")
	only := flag.String("only", "", "the one `kind` of fault to inject")
	verbose := flag.Bool("v", false, "print each fault")
	flag.Parse()
	_ = mysql.SetLogger(log.New(io.Discard, "", 0)) // it reports each connection that a fault breaks

	cluster, err := soak.StartCluster()
	if err != nil {
		log.Fatal(err)
	}
	began, dialects := time.Now(), strings.Split(*databases, ",")
	reports, failures := make([]soak.Report, len(dialects)), make([]error, len(dialects))
	var runs sync.WaitGroup
	for i, dialect := range dialects {
		options := soak.Options{Seed: *seed + uint64(i)}
		options.Plan = soak.Plan(options.Seed, (*count+i)/len(dialects))
		for at := 0; *only != "" && at < len(options.Plan); at++ {
			options.Plan[at] = soak.Kind(*only)
		}
		options.Progress = func(done int, kind soak.Kind, took time.Duration) {
			if *verbose || done%50 == 0 {
				fmt.Fprintf(os.Stderr, "%s: %d of %d faults; %s took %v\n", dialect, done, len(options.Plan), kind, took.Round(time.Millisecond))
			}
		}
		runs.Go(func() {
			reports[i], failures[i] = run(testserver.Dialect(dialect), cluster, options)
			if failures[i] != nil {
				fmt.Fprintf(os.Stderr, "FAILED on %s: %v\n", dialect, failures[i])
			}
		})
	}
	runs.Wait()
	cluster.Close()
	printReports(dialects, reports)
	if errors.Join(failures...) != nil {
		fmt.Printf("\nFAILED with seed %d; the causes are above\n", *seed)
		os.Exit(1)
	}
	fmt.Printf("\nnothing lost, invented, altered or reordered in %d faults; seed %d, %v\n", *count, *seed, time.Since(began).Round(time.Second))
}

func run(dialect testserver.Dialect, cluster *soak.Cluster, options soak.Options) (soak.Report, error) {
	server, err := testserver.Start(dialect)
	if err != nil {
		return soak.Report{}, err
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "ecad-soak-")
	if err != nil {
		return soak.Report{}, err
	}
	report, err := soak.Run(server, cluster, dir, options)
	if err != nil {
		return report, fmt.Errorf("%w\nthe config, the log and data_dir are kept in %s", err, dir)
	}
	return report, os.RemoveAll(dir)
}

func printReports(dialects []string, reports []soak.Report) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\t"+strings.Join(dialects, "\t"))
	row := func(name string, cell func(soak.Report) int) {
		for _, report := range reports {
			name += fmt.Sprint("\t", cell(report))
		}
		fmt.Fprintln(table, name)
	}
	for _, kind := range soak.Kinds() {
		row(string(kind), func(r soak.Report) int { return r.Faults[kind] })
	}
	row("transactions", func(r soak.Report) int { return r.Transactions })
	for _, sink := range []string{"file", "kafka", "kfake", "webhook", "state"} {
		row(sink+" actions", func(r soak.Report) int { return r.Sinks[sink].Actions })
		row(sink+" repeats", func(r soak.Report) int { return r.Sinks[sink].Repeats })
	}
	row("slowest reconnect, ms", func(r soak.Report) int { return int(r.SlowestReconnect.Milliseconds()) })
	row("peak memory, MiB", func(r soak.Report) int { return int(r.PeakMemory >> 20) })
}
