// Command bench measures the built binary against real servers, and prints the tables of docs/performance.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

type scenario struct {
	name string
	run  func(*lab)
}

var scenarios = []scenario{
	{"debezium-postgres-oltp", func(l *lab) { oltpBesideDebezium(l.postgres()) }},
	{"debezium-postgres-bulk", func(l *lab) { bulkBesideDebezium(l.postgres()) }},
	{"debezium-postgres-backfill", func(l *lab) { backfillBesideDebezium(l.postgres()) }},
	{"debezium-postgres-latency", func(l *lab) { latencyBesideDebezium(l.postgres("fsync=on")) }},
	{"debezium-mysql-oltp", func(l *lab) { oltpBesideDebezium(l.mysql()) }},
	{"debezium-mysql-bulk", func(l *lab) { bulkBesideDebezium(l.mysql()) }},
	{"debezium-mysql-backfill", func(l *lab) { backfillBesideDebezium(l.mysql()) }},
	{"debezium-mysql-latency", func(l *lab) { latencyBesideDebezium(l.mysql()) }},
	{"postgres-oltp", func(l *lab) { drainOLTP(l.postgres()) }},
	{"postgres-oltp-copy", func(l *lab) { drainOLTPFromCopy(l.postgres()) }},
	{"postgres-bulk", func(l *lab) { drainBulk(l.postgres()) }},
	{"mysql-oltp", func(l *lab) { drainOLTP(l.mysql()) }},
	{"mysql-bulk", func(l *lab) { drainBulk(l.mysql()) }},
	{"mysql-bulk-short", func(l *lab) { drainShortBulk(l.mysql()) }},
	{"postgres-formats", func(l *lab) { drainInFormats(l.postgres()) }},
	{"mysql-formats", func(l *lab) { drainInFormats(l.mysql()) }},
	{"webhooks", func(l *lab) { webhooks(l.postgres()) }},
	{"webhook-rate", func(l *lab) { webhookRate(l.postgres()) }},
	{"webhook-batches", func(l *lab) { webhookBatches(l.postgres()) }},
	{"postgres-latency", func(l *lab) { latency(l.postgres("fsync=on")) }},
	{"mysql-latency", func(l *lab) { latency(l.mysql()) }},
	{"long-backlog", func(l *lab) { longBacklog(l.postgres()) }},
	{"huge-transaction", func(l *lab) { hugeTransaction(l.postgres()) }},
	{"idle", func(l *lab) { idle(l.postgres()); idle(l.mysql()) }},
	{"pgbench", func(l *lab) { applicationCost(l.postgres("fsync=on")) }},
	{"postgres-windows", func(l *lab) { windowRates(l.postgres()) }},
	{"mysql-windows", func(l *lab) { windowRates(l.mysql()) }},
	{"window-groups", func(l *lab) { openGroups(l.postgres()) }},
	{"fresh-window", func(l *lab) { freshWindow(l.postgres()) }},
	{"feed", func(l *lab) { feedIntoWindow(l.postgres()) }},
	{"timers", func(l *lab) { manyTimers(l.postgres()) }},
	{"deadlines", func(l *lab) { manyDeadlines(l.postgres()) }},
	{"postgres-lookup", func(l *lab) { lookupRate(l.postgres()) }},
	{"mysql-lookup", func(l *lab) { lookupRate(l.mysql()) }},
	{"saved-searches", func(l *lab) { savedSearches(l.postgres()) }},
	{"many-rules", func(l *lab) { manyRules(l.postgres()) }},
	{"many-tables", func(l *lab) { manyTables(l.postgres()); manyTables(l.mysql()) }},
	{"idle-tables", func(l *lab) { idleTables(l.postgres()); idleTables(l.mysql()) }},
	{"emergency", func(l *lab) { emergency(l.postgres()) }},
	{"cluster-postgres-takeover", func(l *lab) { takeover(l.postgres().forCluster()) }},
	{"cluster-mysql-takeover", func(l *lab) { takeover(l.mysql().forCluster()) }},
	{"cluster-drain", func(l *lab) { drainInCluster(l.postgres().forCluster()) }},
	{"cluster-latency", func(l *lab) { latencyInCluster(l.postgres("fsync=on").forCluster()) }},
	{"cluster-rebuild", func(l *lab) { rebuild(l.postgres().forCluster()) }},
	{"cluster-compaction", func(l *lab) { compaction(l.postgres().forCluster()) }},
	{"shards-subscriptions", func(l *lab) { shardedSubscriptions(l.postgres().forCluster()) }},
	{"shards-timers", func(l *lab) { shardedTimers(l.postgres().forCluster()) }},
	{"shards-reader", func(l *lab) { readerRate(l.postgres().forCluster()) }},
	{"shards-moves", func(l *lab) { shardMoves(l.postgres().forCluster()) }},
}

// stolen is the processor time that this virtual machine has had to wait for. Much of it spoils a measurement.
func stolen() time.Duration {
	stat, _ := os.ReadFile("/proc/stat") // elsewhere it is unknown
	fields := strings.Fields(string(stat))
	if len(fields) < 9 {
		return 0
	}
	ticks, _ := strconv.Atoi(fields[8])
	return time.Duration(ticks) * 10 * time.Millisecond
}

func main() {
	only := flag.String("only", "", "run the scenarios whose names match this regular expression")
	scale := flag.Float64("scale", 1, "multiply every size by this, for a quick look")
	runs := flag.Int("runs", 3, "take the median of this many runs")
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	if err != nil || *scale <= 0 || *runs < 1 {
		fmt.Fprintln(os.Stderr, "bench: -only takes a regular expression, and -scale and -runs a positive number")
		os.Exit(2)
	}
	fmt.Printf("%d cores, %s/%s, %s, scale %g, median of %d\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), *scale, *runs)
	fmt.Println("| measure | result | against | target | |\n|---|---|---|---|---|")
	status, ran := 0, 0
	for _, s := range append(scenarios, growthScenarios()...) {
		if !chosen.MatchString(s.name) {
			continue
		}
		ran++
		began, stolenBefore := time.Now(), stolen()
		if err := (&lab{scale: *scale, runs: *runs}).try(s.run); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s failed: %v\n", s.name, err)
			status = 1
		}
		fmt.Fprintf(os.Stderr, "(%s took %s, of which the hypervisor kept %.0f%%)\n", s.name, time.Since(began).Round(time.Second),
			100*(stolen()-stolenBefore).Seconds()/time.Since(began).Seconds()/float64(runtime.NumCPU()))
	}
	if ran == 0 {
		fmt.Fprintln(os.Stderr, "bench: no scenario matches", *only)
		status = 2
	}
	os.Exit(status)
}
