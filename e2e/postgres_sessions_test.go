package e2e

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// routeLogins starts a proxy, and returns the URL that leads through it. route may edit a client's start-up parameters,
// and returns the URL of the server for it.
func routeLogins(t *testing.T, direct string, route func(parameters map[string]string) string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		first, _ := pgproto3.NewBackend(client, client).ReceiveStartupMessage()
		login, isLogin := first.(*pgproto3.StartupMessage)
		if !isLogin {
			return
		}
		target, _ := url.Parse(route(login.Parameters))
		server, err := net.Dial("tcp", target.Host)
		if err != nil {
			return
		}
		message, _ := login.Encode(nil)
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, io.MultiReader(strings.NewReader(string(message)), client))
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	proxied, err := url.Parse(direct)
	must(t, err)
	proxied.Host = listener.Addr().String()
	return proxied.String()
}

func (f *fixture) connectTo(url, body string) {
	f.t.Helper()
	must(f.t, f.Configure(testdaemon.Config{URL: url, Name: f.name, Body: body}))
}

func (f *fixture) pgbouncer(mode string) (url string) {
	f.t.Helper()
	pooler, err := testserver.StartPgBouncer(f.server.(*testserver.Postgres), mode)
	must(f.t, err)
	f.t.Cleanup(pooler.Close)
	return pooler.URL(f.name)
}

// withOddDefaults has a database whose settings change the text of values, and a rule that has each kind of session print some.
func withOddDefaults(t *testing.T) (f *fixture, body string) {
	f = newFixture(t, postgres.shared(t), `create table t (id int primary key, at timestamptz default '2026-03-01 09:30+00', b bytea default 'a');
		create table twin (like t including indexes); insert into t values (1)`, "")
	for _, setting := range []string{"datestyle = 'SQL, DMY'", "timezone = 'Asia/Tokyo'", "bytea_output = escape"} {
		f.exec("alter database " + f.name + " set " + setting)
	}
	return f, dbSink + `rules:
  - name: t
    on: {table: t}
    with: {asked: {query: "select at, b from t where id = $1", args: [new.id]}}
    do: [{sink: out, data: "[new.at, new.b, asked[0].at, asked[0].b]"}, {sink: db, table: twin, data: new}]
`
}

func (f *fixture) wantUsualValues() {
	f.t.Helper()
	f.call("check")
	f.call("setup")
	f.call("backfill t")
	f.catchUp()
	f.exec("insert into t values (2)")
	f.catchUp()
	f.wantLetters(0, "")
	const action = `t:["2026-03-01T09:30:00Z","YQ==","2026-03-01T09:30:00Z","YQ=="]`
	f.expect(action + " " + action)
	f.wantRows("select id from twin natural join t order by id", "1 2")
}

// Debian's PgBouncer is older than 1.23, which passes replication connections on. The proxy does that for it.
func TestSQLSinkAndQueryWorkThroughPgBouncer(t *testing.T) {
	t.Parallel()
	f, body := withOddDefaults(t)
	direct, pooled := f.server.URL(f.name), f.pgbouncer("session")
	f.connectTo(routeLogins(t, direct, func(parameters map[string]string) string {
		if parameters["replication"] != "" {
			return direct
		}
		return pooled
	}), strings.Replace(body, "{sql: {}", fmt.Sprintf("{sql: {url: %q}", pooled), 1))
	f.wantUsualValues()
}

func TestTransactionPoolerIsRefused(t *testing.T) {
	t.Parallel()
	f, body := withOddDefaults(t)
	pooled := f.pgbouncer("transaction")
	f.connectTo(pooled, outSink+oneRule)
	f.refused("check", 1, "transaction or statement mode", "session mode")
	f.connectTo(f.server.URL(f.name), strings.Replace(body, "{sql: {}", fmt.Sprintf("{sql: {url: %q}", pooled), 1))
	f.refused("check", 0, "transaction or statement mode", "session mode")
}

func TestProxyThatDropsStartupParameters(t *testing.T) {
	t.Parallel()
	f, body := withOddDefaults(t)
	direct := f.server.URL(f.name)
	proxied := routeLogins(t, direct, func(parameters map[string]string) string {
		maps.DeleteFunc(parameters, func(name, _ string) bool { return !slices.Contains([]string{"user", "database", "replication"}, name) })
		return direct
	})
	f.connectTo(proxied, body)
	f.wantUsualValues()

	role := f.name + "_tenant"
	f.exec(fmt.Sprintf(`create role %s login replication; grant select on t to %[1]s;
		alter table t enable row level security; create policy one on t using (id = 1)`, role))
	f.connectTo(strings.Replace(proxied, "postgres@", role+"@", 1), outSink+oneRule)
	f.call("backfill t")
	f.refused("run --until-caught-up", 1, "row.(level )?security")
	f.expect("")
}

func TestLibpqParametersAreTaken(t *testing.T) {
	t.Parallel()
	f, body := withOddDefaults(t)
	f.connectTo(strings.Replace(f.server.URL(f.name), "127.0.0.1", "localhost", 1)+"&hostaddr=127.0.0.1&target_session_attrs=read-write"+
		"&keepalives=1&keepalives_idle=30&tcp_user_timeout=60000&gssencmode=disable&options=-c%20timezone%3DCET", body)
	f.wantUsualValues()
}

func TestStandbyIsNoLostSlot(t *testing.T) {
	t.Parallel()
	server := postgres.own(t).(*testserver.Postgres)
	f := prepared(t, server, oneTable, outSink+oneRule)
	f.loseLog() // a standby lacks its primary's slots
	must(t, server.Stop())
	must(t, server.WriteFile("standby.signal", nil))
	must(t, server.Start())
	for _, command := range []string{"check", "run", "run --accept-gap log", "status"} {
		p, err := f.Try(strings.Fields(command)...)
		must(t, err)
		if said := p.Output() + p.Log(); !strings.Contains(said, "standby") || !strings.Contains(said, "primary") || strings.Contains(said, "gap") {
			t.Errorf("ecad %s said: %s", command, said)
		}
	}
}
