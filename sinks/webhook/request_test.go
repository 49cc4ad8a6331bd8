package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/config"
	"ecad/internal/extras"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

// calling gives an action a request such as "PUT /a?b=c".
func calling(action sinks.Action, line string) sinks.Action {
	method, target, _ := strings.Cut(line, " ")
	path, query, _ := strings.Cut(target, "?")
	request := extras.Request{Method: []byte(method), Path: []byte(path), Query: []byte(query), NoBody: method == "DELETE" || method == "GET"}
	action.Extras = (&extras.Extras{Request: request}).Append(nil)
	return action
}

func TestMethodPathAndParams(t *testing.T) {
	server, _ := receiver(t, testserver.WebhookOptions{})
	settings := at(server.URL() + "/v1/?key=k")
	settings.Raw, settings.Headers = true, config.Map[config.Secret]{{Name: "Content-Type", Value: "application/merge-patch+json"}}
	for i, c := range [][2]string{
		{"PATCH /a%2Fb/7?x=1", `PATCH /v1/a%2Fb/7?key=k&x=1 application/merge-patch+json {"id":7}`},
		{"DELETE /7", "DELETE /v1/7?key=k  "},
		{" ?x=1", `POST /v1/?key=k&x=1 application/merge-patch+json {"id":7}`},
	} {
		Must(t, post(t, settings, calling(sample, c[0])))
		r := server.Requests()[i]
		if got := fmt.Sprintf("%s %s %s %s", r.Method, r.Target, r.Header.Get("Content-Type"), r.Body); got != c[1] || r.Header.Get("webhook-id") != "id-42" {
			t.Errorf("%s was sent as %s", c[0], got)
		}
	}
	WantFault(t, post(t, settings, calling(sample, "PUT /"+strings.Repeat("x", 70_000))), sinks.BadAction, "put long values in data")
}

func TestAStatusAboutTheActionsOwnParts(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	for _, status := range []int{404, 410} {
		server.Always(reply{Status: status})
		for line, want := range map[string]bool{"DELETE /7": true, "PUT /7": false, "DELETE ?id=7": false} {
			if failure, ok := errors.AsType[*sinks.Failure](post(t, settings, calling(sample, line))); !ok || failure.Moot != want {
				t.Errorf("%d to %s gave %#v", status, line, failure)
			}
		}
		WantFault(t, post(t, settings, calling(sample, "PUT /7")), sinks.BadAction, fmt.Sprint(status))
		WantFault(t, post(t, settings, calling(sample, "DELETE ?id=7")), sinks.BadSink, "check the sink's url")
	}
	for status, line := range map[int]string{405: "PUT", 414: " ?q=long"} {
		server.Always(reply{Status: status})
		WantFault(t, post(t, settings, calling(sample, line)), sinks.BadAction, fmt.Sprint(status))
	}
}

func TestBodies(t *testing.T) {
	server, plain := receiver(t, testserver.WebhookOptions{})
	text, object := Action(1, "a", `"é \"1\"\n2\n"`), Action(2, "b", `{"n":2}`)
	for i, c := range []struct {
		settings          config.Webhook
		contentType, body string
	}{
		{config.Webhook{Body: "text"}, "text/plain; charset=utf-8", "é \"1\"\n2\n"},
		{config.Webhook{Body: "text", Batch: &config.Batch{}}, "application/x-ndjson", "é \"1\"\n2\n{\"n\":2}\n"},
		{config.Webhook{Raw: true, Batch: &config.Batch{}}, "application/json", `["é \"1\"\n2\n",{"n":2}]`},
		{config.Webhook{Raw: true, Batch: &config.Batch{As: "lines"}}, "application/x-ndjson", `"é \"1\"\n2\n"` + "\n{\"n\":2}\n"},
		{config.Webhook{Batch: &config.Batch{As: "lines"}}, "application/x-ndjson", fmt.Sprintf("%s\n%s\n", text.Body, object.Body)},
	} {
		c.settings.URL = plain.URL
		actions := []sinks.Action{text, object}
		if c.settings.Batch == nil {
			actions = actions[:1]
		}
		Start(t, Closing(t)(New(c.settings)), 0).Drain(actions...)
		if r := server.Requests()[i]; r.Header.Get("Content-Type") != c.contentType || string(r.Body) != c.body {
			t.Errorf("case %d: got %s: %q", i, r.Header.Get("Content-Type"), r.Body)
		}
	}
	plain.Body, plain.Batch = "text", &config.Batch{As: "array"}
	_, err := New(plain)
	WantFault(t, err, sinks.Transient, "set batch.as to lines")
}

func TestABatchIsSignedAndKeepsItsIDThroughARetry(t *testing.T) {
	const secret = "whsec_c2VjcmV0IG9mIHRoZSBiYXRjaA=="
	server, settings := receiver(t, testserver.WebhookOptions{})
	settings.Batch, settings.Secrets = &config.Batch{}, []config.Secret{secret}
	server.Next(reply{Status: 503})
	run := Start(t, Closing(t)(New(settings)), 0)
	run.Drain(Actions(1, 5, 3)...)
	run.Drain(Actions(6, 5, 3)...)
	requests := server.Requests()
	id := func(i int) string { return requests[i].Header.Get("webhook-id") }
	if len(requests) != 3 || id(0) != id(1) || id(1) == id(2) {
		t.Fatalf("the requests were %v", requests)
	}
	verifier, err := standardwebhooks.NewWebhook(secret)
	Must(t, err)
	Must(t, verifier.Verify(requests[1].Body, requests[1].Header))
	var events []event.Event
	Must(t, json.Unmarshal(requests[1].Body, &events))
	if len(events) != 5 || events[4].ID() != "id-5" || requests[1].Header.Get("Content-Type") != event.ApplicationCloudEventsBatchJSON {
		t.Errorf("the batch is %v", requests[1])
	}
}

func TestOnlyEqualRequestsShareABatch(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	settings.Batch, settings.Raw = &config.Batch{}, true
	var actions []sinks.Action
	for i, line := range []string{"PUT /a", "PUT /a", "PUT /b", "DELETE /a", "DELETE /a", "PUT /a", "PUT /a?x=1"} {
		actions = append(actions, calling(Action(i+1, "one", fmt.Sprint(i+1)), line))
	}
	Start(t, Closing(t)(New(settings)), 0).Drain(actions...)
	var got string
	for _, r := range server.Requests() {
		got += fmt.Sprintf("%s %s%s; ", r.Method, r.Target, r.Body)
	}
	if got != "PUT /a[1,2]; PUT /b[3]; DELETE /a; DELETE /a; PUT /a[6]; PUT /a?x=1[7]; " {
		t.Error(got)
	}
}

func TestABatchThatIsTooLarge(t *testing.T) {
	const limit = 5000
	for name, maxBytes := range map[string]config.Size{"is halved": 0, "is not made under max_bytes": limit} {
		t.Run(name, func(t *testing.T) {
			server, settings := receiver(t, testserver.WebhookOptions{})
			settings.Batch = &config.Batch{As: "lines", MaxBytes: maxBytes}
			server.Respond(func(r testserver.WebhookRequest) reply {
				if len(r.Body) > limit {
					return reply{Status: 413}
				}
				return reply{}
			})
			run, actions := Start(t, Closing(t)(New(settings)), 0), Actions(1, 200, 9)
			run.Drain(append(Actions(1, 200, 9), Action(201, "key-1", `"`+strings.Repeat("x", limit)+`"`))...)
			var got [][]byte
			for _, r := range server.Accepted() {
				for line := range strings.Lines(string(r.Body)) {
					got = append(got, []byte(strings.TrimSuffix(line, "\n")))
				}
			}
			WantOnce(t, actions, got)
			if refused := len(server.Requests()) - server.Count(); len(run.Dead()) != 1 || (refused == 1) != (maxBytes != 0) {
				t.Errorf("%d refusals, dead letters %v", refused, len(run.Dead()))
			}
		})
	}
}
