package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"ecad/internal/testing/soak"
)

// table has a column for each database's report.
type table[Report any] struct {
	*tabwriter.Writer
	reports []Report
}

func newTable[Report any](dialects []string, reports []Report) table[Report] {
	t := table[Report]{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), reports}
	fmt.Fprintln(t, "\t"+strings.Join(dialects, "\t"))
	return t
}

func (t table[Report]) row(name string, cell func(Report) int) {
	for _, report := range t.reports {
		name += fmt.Sprint("\t", cell(report))
	}
	fmt.Fprintln(t, name)
}

func printReports(dialects []string, reports []soak.Report) {
	t := newTable(dialects, reports)
	defer t.Flush()
	for _, kind := range soak.Kinds() {
		t.row(string(kind), func(r soak.Report) int { return r.Faults[kind] })
	}
	t.row("transactions", func(r soak.Report) int { return r.Transactions })
	for _, sink := range []string{"file", "kafka", "kfake", "webhook", "state"} {
		t.row(sink+" actions", func(r soak.Report) int { return r.Sinks[sink].Actions })
		t.row(sink+" repeats", func(r soak.Report) int { return r.Sinks[sink].Repeats })
	}
	t.row("slowest reconnect, ms", func(r soak.Report) int { return int(r.SlowestReconnect.Milliseconds()) })
	t.row("peak memory, MiB", func(r soak.Report) int { return int(r.PeakMemory >> 20) })
}

func printClusterReports(dialects []string, reports []soak.ClusterReport) {
	t := newTable(dialects, reports)
	defer t.Flush()
	kinds := slices.DeleteFunc(soak.ClusterKinds(), func(kind soak.Kind) bool {
		return !slices.ContainsFunc(reports, func(r soak.ClusterReport) bool { return r.Faults[kind] > 0 })
	})
	for _, kind := range kinds {
		t.row(string(kind), func(r soak.ClusterReport) int { return r.Faults[kind] })
	}
	t.row("faults that overlapped the one before", func(r soak.ClusterReport) int { return r.Overlapping })
	for _, rule := range slices.Sorted(maps.Keys(reports[0].Actions)) {
		t.row("actions of "+rule, func(r soak.ClusterReport) int { return r.Actions[rule] })
	}
	t.row("actions in all", func(r soak.ClusterReport) (sum int) {
		for _, count := range r.Actions {
			sum += count
		}
		return sum
	})
	t.row("repeated requests for a backfill", func(r soak.ClusterReport) int { return r.BackfillsInDoubt })
	t.row("dead letters", func(r soak.ClusterReport) int { return int(r.DeadLetters) })
	t.row("takeovers", func(r soak.ClusterReport) int { return r.Takeovers })
	t.row("terms of shards", func(r soak.ClusterReport) int { return r.ShardTerms })
	t.row("rebuilds of a data_dir", func(r soak.ClusterReport) int { return r.Rebuilds })
	t.row("actions in aborted transactions", func(r soak.ClusterReport) int { return r.Aborted })
	t.row("offsets of the state topic", func(r soak.ClusterReport) int { return r.StateOffsets })
	t.row("  records that compaction has left", func(r soak.ClusterReport) int { return r.StateRecords })
	for _, kind := range kinds {
		quantile := func(percent int) func(soak.ClusterReport) int {
			return func(r soak.ClusterReport) int {
				times := slices.Sorted(slices.Values(r.Recoveries[kind]))
				if len(times) == 0 {
					return 0
				}
				return int(times[(len(times)-1)*percent/100].Milliseconds())
			}
		}
		t.row(string(kind)+": median ms to the next action", quantile(50))
		t.row("  slowest", quantile(100))
	}
}
