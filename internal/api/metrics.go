package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ecad/internal/monitor"
	"ecad/sinks"
)

// scrapeTimeout bounds what a status asks the database.
const scrapeTimeout = 5 * time.Second

func (s *server) routeMetrics() {
	s.mux.Handle("GET /metrics", metricsHandler(func(scrape *scrape) { scrape.active(s) }))
}

// metricsHandler serves what collect sends, and the metrics of the process.
func metricsHandler(collect collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collect, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector func(*scrape)

// Describe sends nothing, which leaves the collector unchecked: a test lints what it collects.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	c(&scrape{out: out, described: map[string]*prometheus.Desc{}})
}

func (s *scrape) active(from *server) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, counted, err := from.measure(ctx)
	if err != nil {
		s.out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	s.counts = counted
	s.daemon(&status)
	if status.Cluster != nil {
		s.cluster(status.Cluster)
	}
	for i := range status.Shards {
		s.shard(&status.Shards[i])
	}
	for i := range status.Rules {
		s.rule(&status.Rules[i])
	}
	for i := range status.Sinks {
		s.sink(&status.Sinks[i])
	}
	for i := range status.Feeds {
		s.feed(&status.Feeds[i])
	}
}

// scrape turns one status into metrics. Their names and labels are a promise.
type scrape struct {
	out       chan<- prometheus.Metric
	counts    counts
	described map[string]*prometheus.Desc
}

type label struct{ name, value string }

func (s *scrape) send(kind prometheus.ValueType, name, help string, value float64, labels []label) {
	names, values := make([]string, len(labels)), make([]string, len(labels))
	for i, l := range labels {
		names[i], values[i] = l.name, l.value
	}
	if s.described[name] == nil {
		s.described[name] = prometheus.NewDesc(name, help, names, nil)
	}
	metric, err := prometheus.NewConstMetric(s.described[name], kind, value, values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(s.described[name], err)
	}
	s.out <- metric
}

func (s *scrape) gauge(name, help string, value float64, labels ...label) {
	s.send(prometheus.GaugeValue, name, help, value, labels)
}

func (s *scrape) counter(name, help string, value uint64, labels ...label) {
	s.send(prometheus.CounterValue, name, help, float64(value), labels)
}

// counted sends a rule's or a sink's counter.
func (s *scrape) counted(name, help string, of label) {
	s.counter(name, help, s.counts[series{name, of.value}], of)
}

func (s *scrape) flag(name, help string, set bool, labels ...label) {
	if set {
		s.gauge(name, help, 1, labels...)
	} else {
		s.gauge(name, help, 0, labels...)
	}
}

// since leaves out what earlier processes counted, unless the count has begun anew.
func since[N int64 | uint64](inherited, count N) uint64 {
	if count < inherited {
		return uint64(count)
	}
	return uint64(count - inherited)
}

func (s *scrape) sourceState(now monitor.State) {
	for _, state := range []monitor.State{monitor.Streaming, monitor.Connecting, monitor.Standby, monitor.Blocked, monitor.Stopped} {
		s.flag("ecad_source_state", "1 for the state that the daemon is in.", now == state, label{"state", string(state)})
	}
}

func (s *scrape) daemon(status *monitor.Status) {
	source := &status.Source
	s.sourceState(source.State)
	s.gauge("ecad_source_lag_bytes", "Log that is written but not yet evaluated.", float64(source.LagBytes))
	s.gauge("ecad_source_lag_seconds", "How far the log's clock is behind the server's; 0 while ecad keeps up.", source.LagSeconds)
	var retained int64
	if source.KeepsLog {
		retained = source.RetainedBytes
	}
	s.gauge("ecad_source_retained_log_bytes", "Log that the server keeps for ecad; 0 on MySQL, which keeps none for it.", float64(retained))
	s.gauge("ecad_source_warnings", "Warnings that ecad status lists: about watched tables, the clock, lookups, feeds and a long step.", float64(len(source.Warnings)))
	s.counter("ecad_source_transactions_total", "Transactions evaluated.", source.Transactions)
	s.counter("ecad_source_writes_total", "Writes in those transactions.", source.Writes)
	s.counter("ecad_source_reconnects_total", "Times that the stream was lost.", source.Reconnects)
	s.counter("ecad_reload_failures_total", "Reloads that were refused.", status.Reload.Failures)
	s.flag("ecad_last_reload_successful", "0 if the last reload was refused.", status.Reload.Error == "")
	s.flag("ecad_reload_in_progress", "1 while a reload, a start or the renewal of a copy is under way.", status.Reload.State != monitor.ReloadIdle)
	s.gauge("ecad_busy_seconds", "How long the rules have been at one transaction, timer or event; 0 if under a second.", source.BusySeconds)
	for _, outage := range status.LookupsDown {
		s.gauge("ecad_lookup_down", "1 while the service of a query or get lookup is down.", 1, label{"rule", outage.Rule}, label{"lookup", outage.Lookup})
	}
	s.gauge("ecad_outbox_bytes", "Size of the queued actions and dead letters.", float64(status.OutboxBytes))
	s.gauge("ecad_outbox_limit_bytes", "max_outbox, at which reading stops.", float64(status.MaxOutbox))
	if room := status.DiskRoomBytes; room != nil {
		s.gauge("ecad_disk_room_bytes", "What the disk of data_dir takes before reading stops.", float64(*room))
	}
	s.gauge("ecad_memory_limit_bytes", "memory, with copy_cache: the bound on process_resident_memory_bytes.", float64(status.MaxMemory))
	s.gauge("ecad_dead_letters", "Dead letters that are stored.", float64(status.DeadLetters))
	s.gauge("ecad_waiting_requests", "Requests whose place in the log is not reached yet.", float64(status.WaitingCommands))
	s.gauge("ecad_withheld_columns", "Columns that are redacted since a migration, though the config does not name them.", float64(len(status.Withheld)))
	const matchedHelp = "Tables that a wildcard matches: watched; new, until their rows are shown; or left_out."
	matched := cmp.Or(status.Wildcards, &monitor.WildcardStatus{})
	s.gauge("ecad_wildcard_tables", matchedHelp, float64(matched.Watched), label{"state", "watched"})
	s.gauge("ecad_wildcard_tables", matchedHelp, float64(matched.New), label{"state", "new"})
	s.gauge("ecad_wildcard_tables", matchedHelp, float64(matched.LeftOut), label{"state", "left_out"})
	for _, backfill := range status.Backfills {
		rule := label{"rule", backfill.Rule}
		s.gauge("ecad_backfill_rows", "Rows that an unfinished backfill has read.", float64(backfill.Rows), rule)
		s.gauge("ecad_backfill_estimated_rows", "The database's guess at the rows of its tables so far.", float64(backfill.Estimated), rule)
		s.gauge("ecad_backfill_tables", "Tables that it covers.", float64(backfill.Tables), rule)
		s.gauge("ecad_backfill_tables_done", "Those of them that it has finished.", float64(backfill.TablesDone), rule)
	}
	for _, copied := range status.Copies {
		table := label{"table", copied.Table}
		s.gauge("ecad_copy_rows", "Rows in the copy of a table, or read so far for it.", float64(copied.Rows), table)
		s.flag("ecad_copy_current", "0 while the copy is missing, stale, being taken or waiting for the log.", copied.State == monitor.CopyCurrent, table)
	}
}

func (s *scrape) rule(r *monitor.RuleStatus) {
	rule := label{"rule", r.Name}
	s.gauge("ecad_rule_info", "1 for each rule and channel, with its kind.", 1, rule, label{"kind", r.Kind})
	s.flag("ecad_rule_enabled", "0 if the config disables the rule.", r.Enabled, rule)
	s.flag("ecad_rule_paused", "1 while the rule is paused.", r.Paused, rule)
	s.counted(firingsTotal, "Times that the rule has fired.", rule)
	s.counted(failuresTotal, "Firings that failed and became dead letters.", rule)
	s.gauge("ecad_rule_dead_letters", "Stored dead letters of the rule or of its actions.", float64(r.DeadLetters), rule)
	for what, count := range r.Holding {
		s.gauge("ecad_rule_holding", "What the rule keeps between transactions, such as timers.", float64(count), rule, label{"what", what})
	}
}

func (s *scrape) sink(k *monitor.SinkStatus) {
	sink := label{"sink", k.Name}
	s.gauge("ecad_sink_info", "1 for each sink, with its kind.", 1, sink, label{"kind", k.Kind})
	for _, state := range []sinks.State{sinks.OK, sinks.Retrying, sinks.Held} {
		s.flag("ecad_sink_state", "1 for the state that the sink is in.", k.State == state, sink, label{"state", string(state)})
	}
	s.flag("ecad_sink_paused", "1 while the sink is paused.", k.Paused, sink)
	s.gauge("ecad_sink_queued_actions", "Actions that wait for delivery.", float64(k.Queued), sink)
	s.gauge("ecad_sink_queued_bytes", "Size of those actions.", float64(k.QueuedBytes), sink)
	s.gauge("ecad_sink_oldest_action_age_seconds", "How long the first of them has waited.", k.OldestSeconds, sink)
	s.counted(settledTotal, "Actions that have left the queue: delivered, dead or discarded.", sink)
	s.counted(failedAttemptsTotal, "Requests that failed.", sink)
	s.counted(supersededTotal, "Retried dead letters that gave way to newer writes.", sink)
	s.gauge("ecad_sink_blocked_keys", "Keys or partitions whose last request failed.", float64(k.BlockedKeys), sink)
	s.gauge("ecad_sink_dead_letters", "Stored actions that the sink refused.", float64(k.DeadLetters), sink)
}
