package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testserver"
)

func TestTheRESTExample(t *testing.T) {
	t.Parallel()
	issuer, err := testserver.StartTokenIssuer(map[string]string{"ecad": "client-hush"})
	must(t, err)
	t.Cleanup(issuer.Close)
	var firstToken string
	crm := startReceiver(t, func(r testserver.WebhookRequest) (reply testserver.WebhookReply) {
		switch token := r.Header.Get("Authorization"); {
		case firstToken == "" || token == firstToken:
			firstToken, reply.Status = token, http.StatusUnauthorized
		case r.Method == http.MethodDelete:
			reply.Status = http.StatusNotFound
		case strings.Contains(string(r.Body), "Eve"):
			reply.Status, reply.Body = http.StatusNotFound, "no team for "+token+" at "+r.Target
		}
		return reply
	})
	f := fromExample(t, "rest-api", "CRM_URL="+crm.URL()+"/v1/?key=url-hush", "CRM_TOKEN_URL="+issuer.URL(), "CRM_CLIENT_SECRET=client-hush")
	daemon := f.start()
	f.exec(`insert into customers values ('a/../b?c', 'Ada'), ('e', 'Eve')`)
	f.exec(`delete from customers where name = 'Ada'`)
	f.awaitStatus(daemon, "three actions", func(s monitor.Status) bool { return s.Sinks[0].Settled == 3 && s.Sinks[0].DeadLetters == 1 })
	must(t, daemon.Stop())

	letter := f.letters()[0]
	shown := f.call(fmt.Sprint("dlq show ", letter.ID))
	if !strings.Contains(shown, "PUT /contacts/e?notify=false") || !strings.Contains(shown, "404 Not Found; the reply: no team for [secret] at") {
		t.Errorf("dlq show printed:\n%s", shown)
	}
	if all := shown + daemon.Log(); strings.Contains(all, "hush") || strings.Contains(all, "eyJ") || strings.Contains(daemon.Log(), "no team") {
		t.Errorf("a secret or a reply is in:\n%s", all)
	}
	if dry := f.call("backfill sync-contact --dry-run"); !strings.Contains(dry, "crm PUT /contacts/e?notify=false") {
		t.Errorf("the dry run printed:\n%s", dry)
	}
	crm.Respond(nil)
	f.call("dlq retry --all")
	f.catchUp()

	var got []string
	requests := slices.DeleteFunc(crm.Requests(), func(r testserver.WebhookRequest) bool { return r.Status == http.StatusUnauthorized })
	slices.SortStableFunc(requests, func(a, b testserver.WebhookRequest) int { return strings.Compare(a.Target, b.Target) }) // keys have no order among them
	for _, r := range requests {
		got = append(got, fmt.Sprintf("%s %s %s", r.Method, strings.TrimSuffix(r.Target, "?key=url-hush&notify=false"), r.Body))
	}
	ada, eve := `PUT /v1/contacts/a%2F..%2Fb%3Fc {"name":"Ada","email":null}`, `PUT /v1/contacts/e {"name":"Eve","email":null}`
	if want := []string{ada, "DELETE /v1/contacts/a%2F..%2Fb%3Fc ", eve, eve}; !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAGetsPathAndASecretFileInParams(t *testing.T) {
	t.Parallel()
	receiver := startReceiver(t, func(r testserver.WebhookRequest) testserver.WebhookReply {
		if r.Method == http.MethodGet {
			return testserver.WebhookReply{Body: fmt.Sprintf("%q", r.Target)}
		}
		return testserver.WebhookReply{Status: http.StatusBadRequest, Body: "refused " + r.Target}
	})
	f := newFixture(t, postgres.shared(t), "create table t (id text primary key)", fmt.Sprintf(`
sinks: {api: {webhook: {url: %q, keep_replies: true}}}
rules:
  - name: t
    on: {table: t}
    with: {asked: {get: "%[1]s/v1/?a=1", path: [new.id], params: {b: 2}}}
    do: {sink: api, path: ['"${file:key}"'], params: {key: '"${file:key}"'}, data: {asked: asked, key: '"${file:key}"'}}
`, receiver.URL()))
	must(t, os.WriteFile(f.Path("key"), []byte("hush+a/b c=\n"), 0o600))
	f.call("setup")
	f.exec("insert into t values ('..'), ('x/y')")
	f.catchUp()
	must(t, os.WriteFile(f.Path("key"), []byte("rotated\n"), 0o600))
	letters := f.call("dlq list --json")
	if !strings.Contains(letters, "refused /[secret]?key=[secret]") || !strings.Contains(letters, `path[0]: a segment cannot be`) || !strings.Contains(letters, "/v1/x%2Fy?a=1") || strings.Contains(letters, "hush") {
		t.Error(letters)
	}
	f.call("dlq retry --sink api")
	f.catchUp()
	const sent = "/hush%2Ba%2Fb%20c%3D?key=hush%2Ba%2Fb+c%3D"
	if requests := receiver.Requests(); len(requests) != 3 || requests[1].Target != sent || requests[2].Target != sent ||
		!strings.Contains(string(requests[2].Body), "hush+a/b c=") {
		t.Errorf("the requests were %v", requests)
	}
}
