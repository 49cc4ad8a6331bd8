package api

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"ecad/internal/monitor"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
)

var metricName = regexp.MustCompile(`\becad_[a-z_]+`)

func (s *shop) scrape(lines ...string) string {
	s.t.Helper()
	body, err := s.HTTP("GET", "/metrics", "", nil)
	must(s.t, err)
	for _, line := range lines {
		if !strings.Contains(string(body), "\n"+line+"\n") {
			s.t.Errorf("the metrics lack %s", line)
		}
	}
	return string(body)
}

func metricsAreRight(s *shop) {
	s.command("pause sink out")
	s.exec("insert into orders values (1, 1), (2, 5), (3, 0)")
	s.await("the dead letter", func(status monitor.Status) bool { return status.DeadLetters == 1 })
	s.scrape(`ecad_source_state{state="streaming"} 1`, `ecad_source_state{state="blocked"} 0`, `ecad_source_writes_total 3`,
		`ecad_rule_firings_total{rule="ratio"} 2`, `ecad_rule_failures_total{rule="ratio"} 1`, `ecad_rule_info{kind="channel",rule="mine"} 1`,
		`ecad_rule_holding{rule="unpaid",what="open_matches"} 3`, `ecad_sink_paused{sink="out"} 1`, `ecad_copy_rows{table="public.orders"} 3`)

	must(s.t, s.daemon.Stop())
	s.start()
	s.exec("insert into orders values (4, 1)")
	s.await("the third firing", func(status monitor.Status) bool { return status.Rules[0].Fired == 3 })
	s.scrape(`ecad_rule_firings_total{rule="ratio"} 1`, `ecad_rule_failures_total{rule="ratio"} 0`, `ecad_dead_letters 1`)

	s.addFeed()
	s.scrape(`ecad_feed_state{event="ping",state="reading",topic="pings"} 1`, `ecad_feed_lag_records{event="ping",topic="pings"} 0`)

	// A database that hangs holds up no scrape, and keeps the backfill in them.
	s.proxy.Stall()
	_, err := s.HTTP("POST", "/v1/rules/ratio/backfill", "", nil)
	must(s.t, err)
	s.await("lag", func(status monitor.Status) bool { return status.Source.LagSeconds > 0 })
	text := s.scrape(`ecad_backfill_rows{rule="ratio"} 0`)
	lint(s.t, text)
	if strings.Contains(text, "ecad_member") {
		s.t.Error("there are metrics of a cluster, without one")
	}
	text += scrapeStandby(monitor.MemberStatus{Role: monitor.RoleRebuilding})
	text += scrapeShard(monitor.ShardStatus{Member: "a", State: monitor.Streaming})
	alerts, err := os.ReadFile("../../deploy/alerts.yaml")
	must(s.t, err)
	manual, err := os.ReadFile("../../docs/http.md")
	must(s.t, err)
	for _, name := range append(metricName.FindAllString(string(alerts)+string(manual), -1), "go_goroutines") {
		if !strings.Contains(text, "# TYPE "+name+" ") && name != "ecad_lookup_down" { // only in an outage, which e2e has
			s.t.Errorf("%s is not exported", name)
		}
	}
	for _, name := range metricName.FindAllString(text, -1) {
		if !strings.Contains(string(manual), "`"+name+"`") {
			s.t.Errorf("docs/http.md lacks %s", name)
		}
	}
}

func lint(t *testing.T, metrics string) {
	t.Helper()
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	must(t, err)
	for _, problem := range problems {
		t.Errorf("%s: %s", problem.Metric, problem.Text)
	}
}

func scrapeStandby(self monitor.MemberStatus) string {
	self.ID = "b"
	cluster := &monitor.ClusterStatus{Member: "b", Members: []monitor.MemberStatus{{ID: "a", Role: monitor.RoleActive, Ready: true, Terms: 9}, self}}
	reply := httptest.NewRecorder()
	standbyMetrics(func() *monitor.ClusterStatus { return cluster }).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func scrapeShard(shard monitor.ShardStatus) string {
	reply := httptest.NewRecorder()
	metricsHandler(func(s *scrape) { s.shard(&shard) }).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func TestAStandbysMetricsAreItsOwn(t *testing.T) {
	text := scrapeStandby(monitor.MemberStatus{Role: monitor.RoleRebuilding, Progress: 0.25, LagRecords: 300, LagSeconds: 1.5, Terms: 2})
	lint(t, text)
	for _, line := range []string{
		`ecad_cluster_members 2`, `ecad_member_role{role="rebuilding"} 1`, `ecad_member_role{role="active"} 0`, `ecad_member_ready 0`,
		`ecad_member_rebuild_progress_ratio 0.25`, `ecad_member_lag_records 300`, `ecad_member_lag_seconds 1.5`, `ecad_member_terms_total 2`,
		`ecad_source_state{state="standby"} 1`, `ecad_source_state{state="streaming"} 0`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(text, "ecad_last_reload_successful") || !strings.Contains(text, "go_goroutines") {
		t.Errorf("a standby has the metrics of its process, and none of the rules:\n%s", text)
	}
}
