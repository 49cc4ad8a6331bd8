package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"ecad/internal/monitor"
)

const (
	listings = "create table listings (id int primary key, city varchar(9), price int, notes text)"
	homes    = outSink + `
channels:
  - name: homes
    params: [city, most]
    from: {home: listings}
    where: home.city == params.city && home.price <= params.most
    data: home.notes ?? home.id
`
	subscriptions = "/v1/channels/homes/subscriptions"
	inOslo        = `"params":{"city":"Oslo","most":100}`
)

func (f *fixture) send(method, path, body string, headers ...string) *http.Response {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.Address+path, strings.NewReader(body))
	must(f.t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	reply, err := http.DefaultClient.Do(request)
	must(f.t, err)
	return reply
}

// answers makes a call whose reply must have a status and hold some texts.
func (f *fixture) answers(call, body string, status int, texts ...string) string {
	f.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	reply := f.send(method, subscriptions+path, body)
	defer reply.Body.Close()
	got, err := io.ReadAll(reply.Body)
	must(f.t, err)
	if reply.StatusCode != status || (status >= 400) != (reply.Header.Get("Content-Type") == "application/problem+json") ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(string(got), text) }) {
		f.t.Fatalf("%s: want %d and %q, got %d %s", call, status, texts, reply.StatusCode, got)
	}
	return string(got)
}

func added(result int, ids ...string) string {
	return fmt.Sprintf(`homes:{"change":"added","result":%d,"subscriptions":["%s"]}`, result, strings.Join(ids, `","`))
}

func TestSubscriptionRoutes(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), listings, homes)
	if said := f.call("check"); !strings.Contains(said, "searches the subscriptions by an index on params.city, a range of params.most") {
		t.Errorf("check said %q", said)
	}
	daemon := f.start()
	f.answers("PUT /a", `{"params":{"city":"Oslo"},"broker":"out"}`, 400, "most is missing")
	f.answers("PUT /a", `{"params":{"city":1,"most":1},"broker":"out"}`, 400, "city must be text")
	f.answers("PUT /a", `{`+inOslo+`,"broker":"pager"}`, 400, `unknown broker \"pager\"`)
	f.answers("PUT /a", `{`+inOslo+`,"brokr":"out"}`, 400, "brokr")
	f.answers("PUT /"+strings.Repeat("x", 513), `{`+inOslo+`}`, 400, "512 bytes")
	f.answers("GET /a", "", 404)
	f.answers("DELETE /a", "", 404)
	if _, err := f.HTTP("POST", "/v1/channels/home/subscriptions", "", nil); err == nil || !strings.Contains(err.Error(), "did you mean") {
		t.Errorf("an unknown channel gave %v", err)
	}

	f.answers("PUT /a%2Fb", `{`+inOslo+`,"broker":"out"}`, 200)
	f.answers("GET /a%2Fb", "", 200, `{"id":"a/b",`+inOslo+`,"broker":"out"}`)
	f.answers("GET /a%2Fb/results", "", 409, "set retain")
	lines := []string{`{"id":7,` + inOslo + `,"broker":"out"}`, "", `{"id":"x","params":{}}`, "nonsense", strings.Repeat("x", 200_000), `{` + inOslo + `}`}
	for i := range 4100 {
		lines = append(lines, fmt.Sprintf(`{"id":"r%d","params":{"city":"Rome","most":%d},"broker":"out"}`, i, i))
	}
	f.answers("POST ", strings.Join(append(lines, "{}{}"), "\n"), 422, `"accepted":4101,"failed":5`,
		`{"line":3,"id":"x","detail":"the parameter city is missing`, `{"line":4,`, `{"line":5,"detail":"a line may`, `{"line":6,"detail":"the id`, `{"line":4107,`)
	f.answers("GET /r4099", "", 200, `"most":4099`)
	daemon.Kill()

	f.exec("insert into listings values (1, 'Oslo', 50, null), (2, 'Rome', 4098, null)")
	daemon = f.start()
	f.await(daemon, added(1, "7", "a/b")+" "+added(2, "r4098", "r4099"))
	f.answers("DELETE /7", "", 200)
	f.answers("GET /7", "", 404)
	f.call("pause rule homes")
	f.exec("insert into listings values (3, 'Oslo', 50, null)")
	f.call("resume rule homes")
	f.exec("insert into listings values (4, 'Oslo', 50, null)")
	f.await(daemon, added(4, "a/b"))
	f.awaitStatus(daemon, "the counts", func(s monitor.Status) bool {
		return s.Rules[0].Kind == "channel" && s.Rules[0].Holding["subscriptions"] == 4101
	})

	must(t, f.SetBody(strings.Replace(homes, "home.city == params.city", "home.id == params.city", 1)))
	f.refused("reload", 2, "4101 of the subscriptions", "ecad reset homes")
	f.call("reset homes")
	f.answers("GET /r1", "", 404)
	f.answers("PUT /a", `{"params":{"city":1,"most":1}}`, 200)
}

// A full outbox holds the stream behind the requests, which must still take effect where they were made.
func TestSubscriptionsWaitForTheirPosition(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), listings, "max_outbox: 2KiB\n"+homes)
		long := strings.Repeat("x", 2048)
		daemon := f.start()
		f.answers("PUT /early", `{`+inOslo+`,"broker":"out"}`, 200)
		f.call("pause sink out")
		f.exec("insert into listings values (1, 'Oslo', 1, '" + long + "')")
		f.awaitStatus(daemon, "a full outbox", func(s monitor.Status) bool { return s.Source.State == monitor.Blocked })
		f.exec("insert into listings values (2, 'Oslo', 1, null)")
		f.answers("PUT /late", `{`+inOslo+`,"broker":"out"}`, 200)
		f.exec("insert into listings values (3, 'Oslo', 1, null)")
		f.answers("DELETE /early", "", 200)
		f.exec("insert into listings values (4, 'Oslo', 1, null)")
		// Waiting requests have a max_outbox of their own, which this one fills.
		f.answers("PUT /long", `{"params":{"city":"`+long+`","most":1}}`, 200)
		f.answers("PUT /refused", `{`+inOslo+`}`, 503, "max_outbox")
		daemon.Kill()

		daemon = f.spawn("run")
		f.awaitStatus(daemon, "a full outbox", func(s monitor.Status) bool { return s.Source.State == monitor.Blocked })
		f.answers("GET /late", "", 200)
		f.answers("GET /early", "", 404)
		f.answers("PUT /refused", `{`+inOslo+`}`, 503, "max_outbox")
		f.call("resume sink out")
		first := `homes:{"change":"added","result":"` + long + `","subscriptions":["early"]}`
		f.await(daemon, strings.Join([]string{first, added(2, "early"), added(3, "early", "late"), added(4, "late")}, " "))
		f.awaitStatus(daemon, "the requests", func(s monitor.Status) bool { return s.WaitingCommands == 0 })
		f.answers("GET /refused", "", 404)
		f.answers("PUT /refused", `{`+inOslo+`}`, 200)
	})
}

type keptResult struct {
	Sequence, Change string
	Result           json.RawMessage
}

// stream returns a function that reads the next event.
func (f *fixture) stream(id, query string, headers ...string) func() keptResult {
	reply := f.send("GET", subscriptions+"/"+id+"/results"+query, "", append(headers, "Accept", "text/event-stream")...)
	f.t.Cleanup(func() { reply.Body.Close() })
	if got := reply.Header.Get("Content-Type"); got != "text/event-stream" {
		f.t.Fatalf("got %s, as %s", reply.Status, got)
	}
	events := bufio.NewReader(reply.Body)
	return func() (result keptResult) {
		for eventID := ""; ; {
			line, err := events.ReadString('\n')
			must(f.t, err)
			switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); field {
			case "id":
				eventID = value
			case "data":
				must(f.t, json.Unmarshal([]byte(value), &result))
				if result.Sequence != eventID {
					f.t.Fatalf("the event %s holds %s", eventID, value)
				}
				return result
			}
		}
	}
}

func TestKeptResults(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), listings, homes)
	daemon := f.start()
	f.answers("GET /s/results", "", 404)
	f.answers("PUT /s", `{`+inOslo+`}`, 200)
	f.answers("GET /s/results", "", 200, `"results":[]`)
	f.answers("GET /s/results?after=x", "", 400, "sequence")
	next := f.stream("s", "")
	f.exec("insert into listings values (1, 'Oslo', 1, null), (2, 'Oslo', 1, null), (3, 'Oslo', 1, null)")
	first, second, third := next(), next(), next()
	if got := fmt.Sprintf("%s %s %s %s", first.Change, first.Result, second.Result, third.Result); got != "added 1 2 3" {
		t.Fatalf("got %s", got)
	}
	daemon.Kill()

	daemon = f.start()
	f.answers("GET /s/results?limit=2", "", 200, first.Sequence, `"next":"`+second.Sequence+`","more":true`)
	f.answers("GET /s/results?after="+second.Sequence, "", 200, `"result":3}],"next":"`+third.Sequence+`","more":false`)
	if resumed := f.stream("s", "?after=0", "Last-Event-ID", second.Sequence)(); resumed.Sequence != third.Sequence {
		t.Fatalf("got %+v", resumed)
	}

	// 32 MB are more than a socket holds, and this reader takes none yet.
	slow := f.stream("s", "?after="+third.Sequence)
	f.answers("PUT /pushed", `{"params":{"city":"Rome","most":1},"broker":"out"}`, 200)
	f.exec("insert into listings select n, 'Oslo', 1, repeat('x', 1000000) from generate_series(10, 41) n")
	f.exec("insert into listings values (50, 'Rome', 1, null)")
	f.await(daemon, added(50, "pushed"))
	for range 32 {
		if result := slow(); len(result.Result) != 1000002 {
			t.Fatalf("got %d bytes", len(result.Result))
		}
	}
	must(t, daemon.Stop()) // with streams open
}
