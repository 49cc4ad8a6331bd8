package kafkaclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ecad/internal/config"
	"ecad/internal/testing/testserver"
)

// issuer is a token endpoint. It answers 503 if token returns "".
func issuer(t *testing.T, token func(*http.Request) string) *config.OAuth2 {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		if token := token(in); token != "" {
			_, _ = fmt.Fprintf(out, `{"access_token":%q,"expires_in":3600}`, token)
		} else {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return &config.OAuth2{TokenURL: config.Secret(server.URL), ClientID: "ecad", ClientSecret: password}
}

func TestWhatIssuerAndBrokerAreSent(t *testing.T) {
	grant := issuer(t, func(in *http.Request) string { return in.PostFormValue("scope") + "/" + in.PostFormValue("audience") })
	grant.Scopes, grant.Params = []string{"read", "write"}, config.Map[config.Secret]{{Name: "audience", Value: "a&b"}}
	mechanism, err := parseSASL(&config.SASL{
		Mechanism: "oauthbearer", OAuth2: grant,
		Extensions: config.Map[config.Secret]{{Name: "logicalCluster", Value: "lkc-1"}, {Name: "identityPoolId", Value: "a,b"}},
	}, time.Minute)
	must(t, err)
	_, first, err := mechanism.Start(t.Context())
	if want := "n,,\x01auth=Bearer read write/a&b\x01logicalCluster=lkc-1\x01identityPoolId=a,b\x01\x01"; err != nil || string(first) != want {
		t.Fatalf("got %q, %v", first, err)
	}
}

func TestAConnectionIsNotUsedAfterItsSession(t *testing.T) {
	t.Parallel()
	r := connect(t, config.KafkaConnection{
		Brokers: apache(t).Listener(testserver.ShortSASL),
		SASL:    &config.SASL{Mechanism: "oauthbearer", OAuth2: &config.OAuth2{TokenURL: config.Secret(apache(t).Issuer.URL()), ClientID: "ecad", ClientSecret: password}},
	}, "")
	conn, err := r.connect(r.ctx, r.seeds[0])
	must(t, err)
	r.keep(r.seeds[0], conn)
	time.Sleep(testserver.ShortSession)
	if r.reuse(r.seeds[0]) != nil {
		t.Fatal("a connection is used after its session's end")
	}
}

func TestOAuthReplacesARefusedTokenAndKeepsAGoodOne(t *testing.T) {
	t.Parallel()
	good, err := apache(t).Issuer.Token("ecad", time.Hour)
	must(t, err)
	var asked atomic.Int64
	grant := issuer(t, func(*http.Request) string { return map[int64]string{1: "revoked", 2: good}[asked.Add(1)] })
	r := connect(t, config.KafkaConnection{Brokers: apache(t).Listener(testserver.SASL), SASL: &config.SASL{Mechanism: "oauthbearer", OAuth2: grant}}, "")
	if err := r.Reach(r.ctx, r.seeds[0]); !NeedsPerson(err) || !strings.Contains(err.Error(), "SASL authentication failed") {
		t.Fatal(err)
	}
	for range 3 {
		must(t, r.Reach(r.ctx, r.seeds[0]))
	}
	if asked.Load() != 2 {
		t.Fatalf("the issuer was asked %d times", asked.Load())
	}
}
