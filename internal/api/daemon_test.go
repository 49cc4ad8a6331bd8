package api

import (
	"database/sql"
	"encoding/json"
	"strings"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const (
	shopSchema = `create table orders (id int primary key, items int, note text, card text);
		create table payments (order_id int primary key)`
	shopConfig = `tables: {orders: {redact: [card]}}
sinks: {out: {file: {path: out.jsonl}, retain: 1h}}
rules:
  - {name: ratio, on: {table: orders, op: insert}, do: {sink: out, data: {ratio: 10 / new.items, note: new.note}}}
  - name: unpaid
    on: {sequence: [{as: order, table: orders, op: insert, by: new.id}, {as: payment, table: payments, by: new.order_id, absent: true}], within: 1h}
    do: {sink: out}
  - {name: settled, on: {table: payments}, debounce: 50ms, do: {emit: ping}}
  - {name: pinged, on: {event: ping}, do: {sink: out, data: '"pong"'}}
  - {name: totals, on: {table: orders}, window: {size: all, aggregate: {items: sum(row.items)}}, do: {sink: out}}
channels:
  - {name: mine, params: [id], from: {o: orders}, where: o.id == params.id}
`
)

func TestDaemon(t *testing.T) {
	server, err := testserver.Start(testserver.PostgresDialect)
	must(t, err)
	t.Cleanup(server.Close)
	for name, test := range map[string]func(*shop){
		"replies fit the document":  repliesFit,
		"metrics":                   metricsAreRight,
		"the activity":              activityIsRight,
		"what a rule is waiting on": waitingIsRight,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(openShop(t, server))
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shop is a running daemon, which reaches its database through a proxy.
type shop struct {
	*testdaemon.Ecad
	t      *testing.T
	db     *sql.DB
	proxy  *testserver.Proxy
	daemon *testdaemon.Process
}

func openShop(t *testing.T, server testserver.Database) *shop {
	s := &shop{t: t}
	name, err := server.Create()
	must(t, err)
	s.db, err = server.Open(name)
	must(t, err)
	t.Cleanup(func() { s.db.Close() })
	s.exec(shopSchema)
	var url string
	s.proxy, url, err = testserver.ProxyURL(server.URL(name))
	must(t, err)
	t.Cleanup(s.proxy.Close)
	s.Ecad, err = testdaemon.New(t.TempDir(), testdaemon.Config{URL: url, Name: name, Body: shopConfig})
	must(t, err)
	s.command("setup")
	s.start()
	return s
}

// addFeed reloads with a feed of the event ping, whose topic is empty.
func (s *shop) addFeed() {
	s.t.Helper()
	kafka, err := testserver.StartFakeKafka(testserver.KafkaOptions{})
	must(s.t, err)
	s.t.Cleanup(kafka.Close)
	must(s.t, kafka.CreateTopic("pings", 2))
	must(s.t, s.SetBody(shopConfig+"feeds: [{event: ping, kafka: {brokers: ["+kafka.Brokers()[0]+"], topic: pings}}]"))
	s.command("reload")
}

func (s *shop) start() {
	s.t.Helper()
	var err error
	s.daemon, err = s.Start()
	must(s.t, err)
	s.t.Cleanup(s.daemon.Kill)
}

func (s *shop) exec(statements string) {
	s.t.Helper()
	_, err := s.db.Exec(statements)
	must(s.t, err)
}

func (s *shop) command(words string) string {
	s.t.Helper()
	output, err := s.Call(strings.Fields(words)...)
	must(s.t, err)
	return output
}

func fetch[T any](s *shop, path string) (reply T) {
	s.t.Helper()
	body, err := s.HTTP("GET", path, "", nil)
	must(s.t, err)
	must(s.t, json.Unmarshal(body, &reply))
	return reply
}

func (s *shop) await(what string, holds func(monitor.Status) bool) {
	s.t.Helper()
	must(s.t, s.daemon.Await(what, func() bool { return holds(fetch[monitor.Status](s, "/v1/status")) }))
}
