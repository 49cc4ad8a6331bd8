package webhook

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/config"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

type reply = testserver.WebhookReply

func receiver(t testing.TB, options testserver.WebhookOptions) (*testserver.Webhook, config.Webhook) {
	server, err := testserver.StartWebhook(options)
	Must(t, err)
	t.Cleanup(server.Close)
	return server, at(server.URL())
}

func at(url string) config.Webhook {
	return config.Webhook{URL: config.Located[config.Secret]{Value: config.Secret(url)}}
}

func post(t *testing.T, settings config.Webhook, action sinks.Action) error {
	_, err := Closing(t)(New(settings)).Send(t.Context(), sinks.Lane{Of: 1}, []sinks.Action{action})
	return err
}

var sample = Action(42, "kitchen", `{"id":7}`)

func TestStatusClasses(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	for _, status := range []int{200, 201, 202, 204, 299} {
		server.Next(reply{Status: status})
		Must(t, post(t, settings, sample))
	}
	for fault, statuses := range map[sinks.Fault][]int{
		sinks.Transient: {408, 423, 425, 429, 499, 500, 501, 502, 503, 504, 599},
		sinks.BadSink:   {301, 302, 303, 304, 307, 308, 401, 403, 404, 405, 406, 407, 410, 411, 414, 415, 417, 421, 426, 428, 431},
		sinks.BadAction: {400, 402, 409, 412, 413, 422, 451},
	} {
		for _, status := range statuses {
			before := len(server.Requests())
			server.Next(reply{Status: status, Header: http.Header{"Location": {"/elsewhere"}}})
			WantFault(t, post(t, settings, sample), fault, fmt.Sprint("answered ", status))
			if made := len(server.Requests()) - before; made != 1 {
				t.Errorf("%d led to %d requests", status, made)
			}
		}
	}
}

func TestGoneHoldsTheQueueAndBadRequestDoesNot(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	server.Always(reply{Status: 410})
	run := Start(t, Closing(t)(New(settings)), 1, Actions(1, 3, 1)...)
	run.AwaitState(sinks.Held)
	server.Next(reply{Status: 400})
	server.Respond(nil)
	run.Drain()
	if dead := run.Dead(); len(dead) != 1 || dead[0].Action.Sequence != 1 || !strings.Contains(dead[0].Cause, "400 Bad Request") || server.Count() != 2 {
		t.Fatalf("%d accepted, dead letters %v", server.Count(), dead)
	}
}

func TestAReceiverThatRefusesEverythingHoldsTheQueue(t *testing.T) {
	for _, status := range []int{400, 409, 413, 422} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			server, settings := receiver(t, testserver.WebhookOptions{})
			settings.MaxRefusals = 7
			server.Always(reply{Status: status})
			run := Start(t, Closing(t)(New(settings)), 0, Actions(1, 30, 30)...)
			run.Await("the hold", func() bool { return run.Dispatcher.Status().BlockedKeys == 23 })
			if state := run.Dispatcher.Status().State; state != sinks.Held || !strings.Contains(run.Log(), "is held") {
				t.Fatalf("the state is %s, and the log has: %s", state, run.Log())
			}
			server.Respond(nil)
			run.Drain()
			if len(run.Dead()) != 7 || server.Count() != 23 {
				t.Fatalf("%d accepted, %d dead letters", server.Count(), len(run.Dead()))
			}
		})
	}
}

func TestAProxyThatRefusesTheTunnelHoldsTheQueue(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) }))
	defer proxy.Close()
	s := Closing(t)(New(at("https://" + proxy.Listener.Addr().String()))).(*sink)
	s.transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()})
	_, err := s.Send(t.Context(), sinks.Lane{Of: 1}, []sinks.Action{sample})
	WantFault(t, err, sinks.BadSink, "407 Proxy Authentication Required: check")
}

func TestRetryAfter(t *testing.T) {
	server, settings := receiver(t, testserver.WebhookOptions{})
	inHalfAnHour := time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat)
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, inHalfAnHour: 30 * time.Minute, "99999999999999999999": time.Hour,
		"Mon, 01 Jan 2001 00:00:00 GMT": 0, "-1": 0, "soon": 0,
	} {
		server.Next(reply{Status: 503, Header: http.Header{"Retry-After": {value}}})
		if failure, _ := errors.AsType[*sinks.Failure](post(t, settings, sample)); failure.RetryAfter > want || failure.RetryAfter < want*9/10 {
			t.Errorf("%s: got %s, want %s", value, failure.RetryAfter, want)
		}
	}
	server, settings = receiver(t, testserver.WebhookOptions{})
	server.Next(reply{Status: 429, Header: http.Header{"Retry-After": {"1"}}})
	Start(t, Closing(t)(New(settings)), 0).Drain(sample)
	if all := server.Requests(); len(all) != 2 || all[1].At.Sub(all[0].At) < time.Second {
		t.Fatalf("%d requests, or the second came early", len(all))
	}
}

func TestEachSecretVerifies(t *testing.T) {
	const current, former, plain = "whsec_MDEyMzQ1Njc4OWFiY2RlZg==", "ZmVkY2JhOTg3NjU0MzIxMA==", "not base64!"
	server, settings := receiver(t, testserver.WebhookOptions{})
	settings.Secrets = []config.Secret{current, former, plain}
	for i, raw := range []bool{false, true} {
		settings.Raw = raw
		Must(t, post(t, settings, sample))
		request := server.Requests()[i]
		verify := func(verifier *standardwebhooks.Webhook, err error) error {
			Must(t, err)
			return verifier.Verify(request.Body, request.Header)
		}
		Must(t, errors.Join(verify(standardwebhooks.NewWebhook(current)), verify(standardwebhooks.NewWebhook(former)),
			verify(standardwebhooks.NewWebhookRaw([]byte(plain)))))
		if verify(standardwebhooks.NewWebhook("whsec_b3RoZXI=")) == nil || request.Header.Get("webhook-id") != "id-42" {
			t.Fatalf("another secret verifies, or the id is wrong: %v", request.Header)
		}
	}
}

func TestCloudEventsSDKParsesBothModes(t *testing.T) {
	const key = "{\"site\":\"é 100%\r\nX-Injected: 1\"}"
	server, settings := receiver(t, testserver.WebhookOptions{})
	for i, encoding := range []binding.Encoding{binding.EncodingStructured, binding.EncodingBinary} {
		settings.Raw = encoding == binding.EncodingBinary
		Must(t, post(t, settings, Action(42, key, `{"id":7}`)))
		request := server.Requests()[i]
		message := cehttp.NewMessage(request.Header, io.NopCloser(bytes.NewReader(request.Body)))
		event, err := binding.ToEvent(t.Context(), message)
		Must(t, err)
		Must(t, event.Validate())
		gotKey := fmt.Sprint(event.Extensions()["partitionkey"])
		if settings.Raw { // the SDK leaves the binding's percent-encoding in place
			gotKey, _ = url.PathUnescape(gotKey)
		}
		if message.ReadEncoding() != encoding || event.ID() != "id-42" || event.Type() != "too-hot" || event.Source() != "ecad/ecad" ||
			event.Time().Nanosecond() != 123456000 || event.DataContentType() != "application/json" || string(event.Data()) != `{"id":7}` ||
			event.Extensions()["sequence"] != "00000000000000000042" || gotKey != key || request.Header.Get("X-Injected") != "" {
			t.Errorf("%s: got %s", encoding, event)
		}
	}
	WantFault(t, post(t, settings, Action(1, strings.Repeat("k", 100_000), "1")), sinks.BadAction, "shorter key")
}

func TestHeadersAndCredentials(t *testing.T) {
	server, _ := receiver(t, testserver.WebhookOptions{})
	settings := at(strings.Replace(server.URL(), "//", "//ecad:p%40ss@", 1) + "/a%2Fb?token=1")
	settings.Headers = config.Map[config.Secret]{{Name: "x-tenant", Value: "7\n"}, {Name: "Content-Type", Value: "application/json"}}
	Must(t, post(t, settings, sample))
	got := server.Requests()[0]
	user, password, _ := (&http.Request{Header: got.Header}).BasicAuth()
	if got.Method != "POST" || got.Target != "/a%2Fb?token=1" || user != "ecad" || password != "p@ss" ||
		got.Header.Get("X-Tenant") != "7" || got.Header.Get("Content-Type") != "application/json" {
		t.Fatalf("got %s %s %v", got.Method, got.Target, got.Header)
	}
}

func TestOneRequestPerKeyAndManyKeysAtOnce(t *testing.T) {
	for keys, want := range map[int]int{5: 5, 30: 8} {
		server, settings := receiver(t, testserver.WebhookOptions{})
		settings.MaxInFlight, settings.Timeout = 8, config.Duration(time.Hour)
		server.Always(reply{Hang: true})
		run := Start(t, Closing(t)(New(settings)), 0, Actions(1, 90, keys)...)
		run.Await("the requests", func() bool { return len(server.Requests()) >= want && run.Dispatcher.Status().InFlight > 0 })
		if got := run.Dispatcher.Status().InFlight; got != want {
			t.Errorf("%d keys: %d requests in flight, want %d", keys, got, want)
		}
	}
}

// rawServer answers each connection's first request with whatever answer writes.
func rawServer(t *testing.T, answer func(conn net.Conn, request []byte)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			request := make([]byte, 4096)
			n, _ := conn.Read(request)
			answer(conn, request[:n])
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAnEndlessOrStalledReplyIsNotWaitedFor(t *testing.T) {
	for _, endless := range []bool{true, false} {
		settings := at("http://" + rawServer(t, func(conn net.Conn, _ []byte) {
			_, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			for endless && err == nil {
				_, err = conn.Write(make([]byte, 4096))
			}
		}))
		settings.Timeout = config.Duration(time.Hour)
		Start(t, Closing(t)(New(settings)), 0).Drain(sample)
	}
}

func TestSecretsReachNoErrorAndNoLog(t *testing.T) {
	server, _ := receiver(t, testserver.WebhookOptions{})
	host := strings.TrimPrefix(server.URL(), "http://")
	echo := rawServer(t, func(conn net.Conn, request []byte) { _, _ = conn.Write(request) })
	badHeader := rawServer(t, func(conn net.Conn, _ []byte) {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nhunter2 echoed\r\n\r\n")
	})
	for _, c := range []struct {
		scheme, host string
		reply        reply
		phrase       string
	}{
		{"http", host, reply{Status: 400, Body: "hunter2"}, "400"},
		{"http", host, reply{Status: 302, Header: http.Header{"Location": {"/hunter2"}}}, "redirects are not followed"},
		{"http", host, reply{Hang: true}, "within the timeout"},
		{"http", host, reply{Cut: true}, "closed the connection"},
		{"https", host, reply{}, "does not seem to use TLS"},
		{"http", echo, reply{}, "no usable answer"},
		{"http", badHeader, reply{}, "no usable answer"},
	} {
		settings := at(c.scheme + "://ecad:hunter2@" + c.host + "/hunter2?token=hunter2")
		settings.Secrets, settings.Headers = []config.Secret{"hunter2!"}, config.Map[config.Secret]{{Name: "X-Key", Value: "hunter2"}}
		if c.reply.Hang {
			settings.Timeout = config.Duration(300 * time.Millisecond)
		}
		server.Always(c.reply)
		run := Start(t, Closing(t)(New(settings)), 1, sample)
		run.Await("a failure in the log", func() bool { return run.Log() != "" })
		run.Stop()
		said := run.Log() + run.Dispatcher.Status().LastError
		for _, dead := range run.Dead() {
			said += dead.Cause
		}
		if strings.Contains(said, "hunter2") || !strings.Contains(said, c.phrase) {
			t.Errorf("want %q and no secret in: %s", c.phrase, said)
		}
	}
}

func TestMistakesInTheSettings(t *testing.T) {
	header := func(name, value string) config.Webhook {
		settings := at("http://localhost")
		settings.Raw, settings.Headers = true, config.Map[config.Secret]{{Name: "X-Key", Value: "1"}, {Name: name, Value: config.Secret(value)}}
		return settings
	}
	secret := func(value config.Secret) config.Webhook {
		return config.Webhook{URL: at("http://localhost").URL, Secrets: []config.Secret{value}}
	}
	for _, c := range []struct {
		settings config.Webhook
		phrase   string
	}{
		{at("localhost/hunter2"), "http://"}, {at("http://u:hunter2%@localhost"), "percent-encode"}, {at("http:///hunter2"), "no host"},
		{at("http://localhost:99999/hunter2"), "port"}, {at("http://localhost?a=hunter2 b"), "percent-encode"},
		{header("X-Key: hunter2", ""), "header name"}, {header("x-key", "hunter2"), "twice"}, {header("A", "hunter2\r\nB: 1"), "line break"},
		{header("Webhook-Id", "hunter2"), "set by ecad"}, {header("ce-id", "hunter2"), "set by ecad"},
		{secret("whsec_hunter2!"), "secret 1"}, {secret(""), "secret 1"}, {secret("whsec_"), "secret 1"},
		{config.Webhook{URL: at("http://localhost").URL, TLS: &config.TLS{}}, "not https"},
	} {
		if _, err := New(c.settings); err == nil || !strings.Contains(err.Error(), c.phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no secret", err, c.phrase)
		}
	}
}

func TestTLS(t *testing.T) {
	certificate, err := testserver.NewCertificate(t.TempDir())
	Must(t, err)
	certificate.Server.ClientAuth = tls.RequireAndVerifyClientCert
	server, settings := receiver(t, testserver.WebhookOptions{Certificate: certificate})
	WantFault(t, post(t, settings, sample), sinks.BadSink, "tls.ca_file")
	WantFault(t, Closing(t)(New(settings)).Probe(t.Context()), sinks.BadSink, "tls.ca_file")
	settings.TLS = &config.TLS{CAFile: config.Path(certificate.CertFile)}
	if post(t, settings, sample) == nil {
		t.Fatal("delivered without a client certificate")
	}
	settings.TLS.CertFile, settings.TLS.KeyFile = config.Path(certificate.CertFile), config.Path(certificate.KeyFile)
	Must(t, Closing(t)(New(settings)).Probe(t.Context()))
	Must(t, post(t, settings, sample))
	if len(server.Requests()) != 1 {
		t.Fatalf("%d requests", len(server.Requests()))
	}
}

// At best 64 requests in flight deliver 3,200 actions a second.
func BenchmarkSlowReceiver(b *testing.B) {
	server, settings := receiver(b, testserver.WebhookOptions{Discard: true})
	server.Always(reply{Delay: 20 * time.Millisecond})
	settings.Secrets = []config.Secret{"whsec_MDEyMzQ1Njc4OWFiY2RlZg=="}
	samples := make([]sinks.Action, 1000)
	for i := range samples {
		samples[i] = Action(i, fmt.Sprint(i), `"`+strings.Repeat("x", 240)+`"`)
	}
	Measure(b, Closing(b)(New(settings)), samples)
}
