package e2e

import (
	"strings"
	"testing"

	"ecad/internal/monitor"
)

const (
	partitionedTable = `create table t (id int primary key, v text) partition by range (id); create table asks (id int primary key);
		create table t_1 partition of t for values from (10) to (20); create table t_2 partition of t for values from (20) to (30);
		insert into t values (10, 'a'), (20, 'b')`
	// askRule shows the copy of t at each insert into asks.
	askRule = "  - {name: ask, on: {table: asks}, with: {all: {rows: t}}, do: {sink: out, data: \"map(all, .id)\"}}\n"
)

func TestTruncatedPartitionIsReportedAndItsCopyRetaken(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), partitionedTable, outSink+oneRule+askRule)
	f.exec("truncate t_1")
	for _, command := range []string{"check", "status", "run --until-caught-up"} {
		f.refused(command, 0, `t_1 of public\.t was truncated`, "truncate the whole table")
	}
	f.exec("insert into asks values (1)")
	f.catchUp()
	f.expect("ask:[20]")
	daemon := f.start()
	f.refused("check", 0, `t_1 of public\.t was truncated`)
	must(t, daemon.Stop())
	f.exec("truncate t_1, t_2")
	f.refused("check", 0, `every partition of public\.t was truncated`)
	f.refused("run --until-caught-up", 0, `t_2 of public\.t was truncated`)
}

func TestPartitionThatWasUnloggedIsAGap(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), partitionedTable, outSink+oneRule+askRule)
	f.exec("alter table t_1 set unlogged")
	f.exec("insert into t values (11, 'unseen'), (21, 'seen')")
	f.exec("alter table t_1 set logged")
	for _, command := range []string{"check", "run", "run --until-caught-up", "check"} {
		f.refused(command, 1, "t_1.*unlogged", "--accept-gap log")
	}
	f.refused("status", 0, "would not start.*t_1")
	f.catchUp("--accept-gap", "log")
	f.exec("insert into asks values (1)")
	f.catchUp()
	f.expect("t:21 ask:[10,11,20,21]")
}

func TestCheckForeseesTheGapOfARecreatedTable(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	f.exec("drop table t;" + oneTable)
	f.call("setup")
	for _, command := range []string{"check", "run"} {
		f.refused(command, 1, "recreated", "--accept-gap log")
	}
	f.catchUp("--accept-gap", "log")
	f.call("check")
}

func TestUnwatchedPartitionMayBeUnlogged(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), partitionedTable, outSink+oneRule)
	must(t, f.SetBody(outSink+"rules:\n  - {name: a, on: {table: asks}, do: {sink: out}}\n"))
	f.call("setup")
	f.exec("alter table t_1 set unlogged")
	f.exec("alter table t_1 set logged")
	must(t, f.SetBody(outSink+oneRule))
	f.call("setup")
	f.exec("insert into t values (11, 'a')")
	f.catchUp()
	f.expect("t:11")
}

func TestDaemonNoticesWritesThatItWouldMiss(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), partitionedTable, outSink+oneRule+askRule)
	daemon := f.start()
	f.exec("create table later () inherits (asks)")
	must(t, daemon.AwaitLog("public.later"))
	f.awaitStatus(daemon, "the warning", func(s monitor.Status) bool {
		return len(s.Source.Warnings) == 1 && strings.Contains(s.Source.Warnings[0].Cause, "inherit from public.asks")
	})
	metrics, err := f.HTTP("GET", "/metrics", "", nil)
	must(t, err)
	if !strings.Contains(string(metrics), "\necad_source_warnings 1\n") {
		t.Errorf("the metrics lack the warning:\n%s", metrics)
	}
	f.exec("alter table t_1 set unlogged")
	f.ended(daemon, 1, "t_1.*unlogged", "SET LOGGED")
	f.exec("alter table t_1 set logged")
	f.refused("run", 1, "t_1.*unlogged", "--accept-gap log")
	f.catchUp("--accept-gap", "log")
	f.catchUp()
}
