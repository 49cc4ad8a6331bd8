package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/internal/daemon"
	"ecad/internal/monitor"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// strictDocument allows no member that is not described. The one that is served does, so that replies can grow.
func strictDocument(t *testing.T) (*openapi3.T, map[string]*routers.Route) {
	document, err := openapi3.NewLoader().LoadFromData(openAPI)
	must(t, err)
	must(t, document.Validate(t.Context()))
	for _, schema := range document.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	routes := map[string]*routers.Route{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			routes[method+" "+path] = &routers.Route{Spec: document, Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return document, routes
}

func TestRoutesAndDocumentAgree(t *testing.T) {
	_, described := strictDocument(t)
	for _, pattern := range Handler(new(daemon.Daemon)).(*server).mux.patterns {
		if described[pattern] == nil && pattern != "GET /{$}" && pattern != "GET /console/{file}" {
			t.Errorf("openapi.yaml lacks %s", pattern)
		}
		if route := described[pattern]; route != nil && isOpen(route.Path) != (route.Operation.Security != nil) {
			t.Errorf("the guard and openapi.yaml differ on whether %s needs the token", pattern)
		}
		delete(described, pattern)
	}
	for pattern := range described {
		t.Errorf("there is no route for %s", pattern)
	}
}

func TestTheClusterIsDescribed(t *testing.T) {
	document, _ := strictDocument(t)
	text, err := json.Marshal(monitor.ClusterStatus{Member: "a", Topic: "ecad.shop.state", Members: []monitor.MemberStatus{
		{ID: "a", Role: monitor.RoleActive, ShardCount: 2, Shards: []monitor.MemberShard{{Index: 1, State: monitor.ShardStarting, Cause: "Kafka", Since: time.Now()}}},
		{ID: "b", URL: "http://b", Role: monitor.RoleRebuilding, Since: time.Now(), Cause: "it is rebuilding", Progress: 0.5},
	}})
	must(t, err)
	var cluster any
	must(t, json.Unmarshal(text, &cluster))
	must(t, document.Components.Schemas["Status"].Value.Properties["cluster"].Value.VisitJSON(cluster))
	text, err = json.Marshal([]monitor.ShardStatus{{Member: "a", State: monitor.Away, Cause: "it is frozen"}})
	must(t, err)
	var shards any
	must(t, json.Unmarshal(text, &shards))
	must(t, document.Components.Schemas["Status"].Value.Properties["shards"].Value.VisitJSON(shards))
}

func TestConsoleFiles(t *testing.T) {
	for path, want := range map[string]string{
		"/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css",
		"/console/": "problem", "/console/index.html": "problem", "/console/none.js": "problem",
	} {
		reply := httptest.NewRecorder()
		Handler(new(daemon.Daemon)).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		guarded := strings.HasPrefix(reply.Header().Get("Content-Security-Policy"), "default-src 'none'")
		if got := reply.Header().Get("Content-Type"); !strings.Contains(got, want) || guarded != (reply.Code == http.StatusOK) {
			t.Errorf("%s: got %d with %v", path, reply.Code, reply.Header())
		}
	}
}

func repliesFit(s *shop) {
	_, routes := strictDocument(s.t)
	untried, mux := maps.Clone(routes), Handler(new(daemon.Daemon)).(*server).mux
	// call takes a method, a path and perhaps a body. The reply must hold the text.
	call := func(line string, status int, holds string) {
		s.t.Helper()
		words := append(strings.SplitN(line, " ", 3), "")
		request, err := http.NewRequest(words[0], "http://"+s.Address+words[1], strings.NewReader(words[2]))
		must(s.t, err)
		_, pattern := mux.Handler(request)
		response, err := http.DefaultClient.Do(request)
		must(s.t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(s.t, err)
		err = openapi3filter.ValidateResponse(s.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: routes[pattern]},
			Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
		})
		if err != nil || response.StatusCode != status || !bytes.Contains(body, []byte(holds)) {
			s.t.Errorf("%s: want %d with %q, got %d: %.600s\n%.600v", line, status, holds, response.StatusCode, body, err)
		}
		if status < 300 {
			delete(untried, pattern)
		}
	}
	const subscriptions = "/v1/channels/mine/subscriptions"
	call("PUT "+subscriptions+`/a {"params": {"id": 1}}`, 200, `"id":"a"`)
	call("POST "+subscriptions+` {"id": "b", "params": {"id": 2}, "broker": "out"}`, 200, `"accepted":1`)
	call("POST "+subscriptions+` {"id": "c"}`, 422, `"line":1`)
	call("GET /v1/feed", 200, `"entries":[]`)
	s.exec("insert into orders values (1, 1), (2, 0), (3, 0)")
	s.await("two dead letters", func(status monitor.Status) bool { return status.DeadLetters == 2 })
	must(s.t, s.daemon.Await("a sample", func() bool { return len(fetch[HistoryReply](s, "/v1/history").Samples) > 0 }))
	letter := fetch[LetterPage](s, "/v1/dead-letters").Letters[0].ID

	call("GET /healthz", 200, "ok")
	call("GET /readyz", 200, "ok")
	call("GET /metrics", 200, "ecad_source_state")
	call("GET /v1/openapi.yaml", 200, string(openAPI))
	call("GET /v1/redactions", 200, "position")
	call("GET /v1/history", 200, "lag_bytes")
	call("GET /v1/history?after=2999-01-01T00:00:00Z", 200, `"samples":[]`)
	call("GET /v1/history?after=noon", 400, "noon")
	call("GET /v1/rules/unpaid/waiting?key=1", 200, "no payment")
	call("GET /v1/rules/unpayd/waiting", 404, "unpaid")
	call("GET /v1/rules/totals/results", 200, `"items":1`)
	call("GET /v1/rules/ratio/results", 200, `"results":[]`)
	call("GET /v1/feed", 200, `"rule":"mine"`)
	call("GET /v1/feed?after=-1", 400, "after")
	call("GET "+subscriptions+"/b", 200, "broker")
	call("GET "+subscriptions+"/a/results", 200, "added")
	call("DELETE "+subscriptions+"/a", 200, "deleted")
	call("GET /v1/dead-letters?limit=1", 200, `"next"`)
	call(fmt.Sprint("GET /v1/dead-letters/", letter), 200, `"change"`)
	call("GET /v1/feed", 200, `"failures":[{"rule":"ratio","key":"2"`)
	call("GET /v1/dead-letters/count?rule=ratio", 200, `"count":2`)
	call(`POST /v1/dead-letters/drop {"all": true, "counted": {"count": 1, "through": "9000000000000000000"}}`, 409, "count them again")
	call(`POST /v1/dead-letters/drop {"all": true, "counted": {"count": 0, "through": "0"}}`, 200, `"done":0`)
	call(`POST /v1/dead-letters/retry?wait=soon {"rule": "ratio"}`, 400, "wait")
	call(`POST /v1/dead-letters/retry?wait=true {"rule": "ratio"}`, 200, `"failed_again":2`)
	call("GET /v1/dead-letters", 200, `"first_id"`)
	call(`POST /v1/dead-letters/drop {"all": true}`, 200, `"done":2`)
	call(`POST /v1/events/ping {"n": 1}`, 202, "duplicate")
	call(`POST /v1/sinks/out/replay {"since": "2020-01-01T00:00:00Z"}`, 200, "actions")
	for _, target := range []string{"rules/unpaid", "sinks/out"} {
		for _, verb := range []string{"pause", "resume", "reset"} {
			call("POST /v1/"+target+"/"+verb, 200, "target")
		}
	}
	call("POST /v1/feeds/ping/reset", 404, "no feed")
	s.addFeed()
	call("POST /v1/feeds/ping/reset", 200, `"accepted":[]`)
	call("GET /v1/status", 200, `"offsets":[0,0]`)
	call("POST /v1/reload", 200, "rules")
	call("GET /v1/rules/totals/results", 200, `"items":1`)
	must(s.t, s.SetBody("rules: 7"))
	call("POST /v1/reload", 422, "ecad.yaml")
	call(`POST /v1/rules/ratio/backfill/dry-run {"where": "row.id < 3"}`, 200, `{"totals":{"tables":1,"rows":3,"actions":1,"dead_letters":1}}`)
	call(`POST /v1/rules/ratio/backfill/dry-run {"where": "row.di < 3"}`, 400, "did you mean")
	call(`POST /v1/rules/ratio/backfill {"table": "orders"}`, 400, "unknown field")
	call("POST /v1/rules/ratio/backfill?dry_run=true", 400, "in the body")
	s.proxy.Stall() // so that the backfill lasts
	call("POST /v1/rules/ratio/backfill", 202, "estimated_rows")
	call(`POST /v1/rules/ratio/backfill {"tables": ["ord*"], "where": "row.id == 1"}`, 202, `"tables":2`)
	call("GET /v1/status", 200, `"requests":[{"tables_left":1},{"tables":["ord*"],"where":"row.id == 1","tables_left":1}]`)
	call("DELETE /v1/rules/ratio/backfill", 200, "{}")
	if len(untried) > 0 {
		s.t.Errorf("no reply was checked for %q", slices.Sorted(maps.Keys(untried)))
	}
}
