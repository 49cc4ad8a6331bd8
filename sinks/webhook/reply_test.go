package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ecad/internal/config"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

func TestFailedWhen(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	for _, c := range []struct {
		condition string
		reply     reply
		refusal   string
	}{
		{"reply.errors", reply{Body: `{"errors": false}`}, ""},
		{"reply.errors", reply{Status: 204}, ""},
		{"reply.errors", reply{Body: `{"errors": true}`}, "200 OK, but failed_when holds"},
		{`reply != "ok"`, reply{Body: "ok\n"}, ""},
		{`reply != "ok"`, reply{Body: "no_text"}, "failed_when holds"},
		{"reply.errors", reply{Body: `{"errors": ["many"]}`}, "cannot be evaluated"},
		{"reply.errors", reply{Body: `{"errors": tr`}, "broken JSON"},
		{"reply.errors", reply{Body: `[{"errors": true`}, "broken JSON"},
		{"reply.errors", reply{Body: "<html>Please sign in</html>"}, "not a JSON object"},
		{"reply.errors", reply{Body: byteOrderMark + `{"errors": true}`}, "failed_when holds"},
		{"reply.errors", reply{Body: byteOrderMark + `{"errors": false}`}, ""},
		{"reply.errors != false", reply{}, "failed_when holds"},
		{`reply != "ok" && reply.ok != true`, reply{Body: "ok"}, ""},
		{"reply.errors", reply{Body: "\x1f\x8b", Header: http.Header{"Content-Encoding": {"gzip"}}}, "compressed"},
		{"reply.errors", reply{Body: strings.Repeat(" ", maxJudgedBytes) + "{}"}, "over 4 MiB"},
	} {
		settings.FailedWhen = &config.Expr{Source: c.condition}
		server.Always(c.reply)
		if err := post(t, settings, sample); c.refusal == "" {
			Must(t, err)
		} else {
			WantFault(t, err, sinks.BadAction, c.refusal)
		}
	}
	cut := at("http://" + rawServer(t, func(conn net.Conn, _ []byte) {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{}")
		conn.Close()
	}))
	cut.FailedWhen = settings.FailedWhen
	WantFault(t, post(t, cut, sample), sinks.Transient, "127.0.0.1")
	for source, want := range map[string]string{"replay.errors": `"reply"`, "len(reply)": "must be true or false"} {
		settings.FailedWhen = &config.Expr{Source: source}
		_, err := New(settings)
		WantFault(t, err, sinks.Transient, want)
	}
}

// issuer numbers its tokens. While status is not 0, it answers with that.
type issuer struct{ issued, status atomic.Int64 }

func startIssuer(t *testing.T) (*issuer, *config.OAuth2) {
	i := &issuer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if status := i.status.Load(); status != 0 {
			w.WriteHeader(int(status))
			return
		}
		fmt.Fprintf(w, `{"access_token": "hush/token-%d", "expires_in": 3600}`, i.issued.Add(1))
	}))
	t.Cleanup(server.Close)
	return i, &config.OAuth2{TokenURL: config.Secret(server.URL), ClientID: "ecad", ClientSecret: "hush-client"}
}

func TestARejectedTokenIsReplacedOnceForAllKeys(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	tokens, grant := startIssuer(t)
	settings.OAuth2 = grant
	run := Start(t, Closing(t)(New(settings)), 1)
	for round := 1; round <= 3; round++ {
		server.Respond(func(r testserver.WebhookRequest) reply {
			if r.Header.Get("Authorization") != fmt.Sprint("Bearer hush/token-", round) {
				return reply{Status: 401}
			}
			return reply{}
		})
		run.Drain(Actions(100*round, 20, 20)...)
	}
	if status := run.Dispatcher.Status(); server.Count() != 60 || tokens.issued.Load() != 3 || status.FailedAttempts != 0 {
		t.Errorf("%d accepted, with %d tokens: %+v", server.Count(), tokens.issued.Load(), status)
	}
}

func TestWithoutAGoodTokenTheQueueIsHeld(t *testing.T) {
	for cause, status := range map[string]int64{"getting a token from": 503, "check oauth2's token_url": 401, "also to a new token": 0} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			server, settings := receiver(t, testserver.WebhookOptions{})
			tokens, grant := startIssuer(t)
			settings.OAuth2 = grant
			tokens.status.Store(status)
			server.Always(reply{Status: 401})
			s := Closing(t)(New(settings))
			if err := s.Probe(t.Context()); (err == nil) != (status == 0) {
				t.Errorf("the probe gave %v", err)
			}
			run := Start(t, s, 1, sample)
			if got := run.AwaitState(sinks.Held); !strings.Contains(got, cause) {
				t.Error(got)
			}
			tokens.status.Store(0)
			server.Respond(nil)
			run.Drain()
			if server.Count() != 1 || strings.Contains(run.Log(), "hush") {
				t.Errorf("%d accepted, log: %s", server.Count(), run.Log())
			}
		})
	}
	_, grant := startIssuer(t)
	both := at("http://me:hush@127.0.0.1")
	both.OAuth2 = grant
	_, err := New(both)
	WantFault(t, err, sinks.Transient, "oauth2 sets the Authorization header")
}

func TestKeptRepliesHoldNoSecret(t *testing.T) {
	server, _ := receiver(t, testserver.WebhookOptions{})
	_, grant := startIssuer(t)
	withToken, withPassword := at(server.URL()+"/hooks/hush-in-path?key=hush%20in+query"), at(strings.Replace(server.URL(), "//", "//me:hush@", 1))
	withToken.OAuth2, withToken.Secrets = grant, []config.Secret{"hush-signing"}
	withToken.Headers = config.Map[config.Secret]{{Name: "X-Key", Value: `hush"<key>`}}
	withPassword.FailedWhen = &config.Expr{Source: "timestamp(reply) != null"}
	for _, settings := range []config.Webhook{withToken, withPassword} {
		// Each padding puts the cut in another place of the echo.
		for padding := 0; padding < maxQuotedBytes; padding = max(padding+7, maxQuotedBytes-400) {
			var credentials string
			server.Respond(func(r testserver.WebhookRequest) reply {
				authorization := r.Header.Get("Authorization")
				_, credentials, _ = strings.Cut(authorization, " ")
				_, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
				echo, _ := json.Marshal([]string{password, authorization, r.Header.Get("X-Key"), r.Target, url.QueryEscape(credentials)})
				body := "no such\r\n\x1bfield" + strings.Repeat(".", padding) + string(echo)
				if settings.FailedWhen != nil {
					return reply{Body: body}
				}
				return reply{Status: 422, Body: body + " hush-client hush-signing"}
			})
			settings.KeepReplies = true
			failure, _ := errors.AsType[*sinks.Failure](post(t, settings, sample))
			server.Count() // takes the receiver's lock, under which credentials was set
			if !strings.Contains(failure.Detail, "the reply: no such field") || strings.Contains(failure.Detail, "hus") ||
				strings.Contains(failure.Detail, credentials[:6]) || len(failure.Detail) > 2*maxQuotedBytes || strings.Contains(failure.Error(), "no such") {
				t.Fatalf("%v%s", failure, failure.Detail)
			}
		}
		settings.KeepReplies = false
		if failure, _ := errors.AsType[*sinks.Failure](post(t, settings, sample)); failure.Detail != "" {
			t.Errorf("without keep_replies: %s", failure.Detail)
		}
	}
}

func TestRequestsThatWaitedForATokenKeepTheRate(t *testing.T) {
	const interval = 50 * time.Millisecond
	_, settings := receiver(t, testserver.WebhookOptions{})
	_, settings.OAuth2 = startIssuer(t)
	settings.Rate = config.Rate(interval)
	s, began := Closing(t)(New(settings)), time.Now()
	var requests sync.WaitGroup
	for range 5 {
		requests.Go(func() {
			if _, err := s.Send(t.Context(), sinks.Lane{}, []sinks.Action{sample}); err != nil {
				t.Error(err)
			}
		})
	}
	requests.Wait()
	if took := time.Since(began); took < 4*interval {
		t.Errorf("five requests left within %s", took)
	}
}
