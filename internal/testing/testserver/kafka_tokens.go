package testserver

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"time"
)

const tokenAudience = "kafka"

var base64URL = base64.RawURLEncoding.EncodeToString

// TokenIssuer is an OAuth server for the client credentials grant. Its tokens are signed JWTs, whose subject is the
// client's id. It publishes its key as a JWKS.
type TokenIssuer struct {
	server   *httptest.Server
	key      *rsa.PrivateKey
	secrets  map[string]string
	lifetime atomic.Int64
	issued   atomic.Int64
}

// StartTokenIssuer starts one for some clients, given as secrets by id. Its tokens last an hour.
func StartTokenIssuer(secrets map[string]string) (*TokenIssuer, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	i := &TokenIssuer{key: key, secrets: secrets}
	i.SetLifetime(time.Hour)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", i.serveToken)
	routes.HandleFunc("GET /keys", i.serveKeys)
	i.server = httptest.NewServer(routes)
	return i, nil
}

// URL is the token endpoint.
func (i *TokenIssuer) URL() string { return i.server.URL + "/token" }

func (i *TokenIssuer) keysURL() string { return i.server.URL + "/keys" }

// SetLifetime sets how long the endpoint's next tokens last.
func (i *TokenIssuer) SetLifetime(lifetime time.Duration) { i.lifetime.Store(int64(lifetime)) }

// Issued counts the tokens that the endpoint has given.
func (i *TokenIssuer) Issued() int { return int(i.issued.Load()) }

// Close stops the server.
func (i *TokenIssuer) Close() { i.server.Close() }

// Token signs a token, for a test that serves it itself. Its expiry is rounded up to a second.
func (i *TokenIssuer) Token(subject string, lifetime time.Duration) (string, error) {
	now := time.Now()
	claims := fmt.Appendf(nil, `{"iss":%q,"aud":%q,"sub":%q,"jti":%q,"iat":%d,"exp":%d}`,
		i.server.URL, tokenAudience, subject, rand.Text(), now.Unix(), now.Add(lifetime).Unix()+1)
	signed := base64URL([]byte(`{"alg":"RS256","typ":"JWT","kid":"only"}`)) + "." + base64URL(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	return signed + "." + base64URL(signature), err
}

func (i *TokenIssuer) serveKeys(out http.ResponseWriter, _ *http.Request) {
	replyJSON(out, http.StatusOK, `{"keys":[{"kty":"RSA","alg":"RS256","use":"sig","kid":"only","e":"AQAB","n":%q}]}`, base64URL(i.key.N.Bytes()))
}

func (i *TokenIssuer) serveToken(out http.ResponseWriter, in *http.Request) {
	id, secret := clientCredentials(in)
	if want, known := i.secrets[id]; !known || secret != want {
		replyJSON(out, http.StatusUnauthorized, `{"error":"invalid_client"}`)
		return
	}
	if in.PostFormValue("grant_type") != "client_credentials" {
		replyJSON(out, http.StatusBadRequest, `{"error":"unsupported_grant_type"}`)
		return
	}
	lifetime := time.Duration(i.lifetime.Load())
	token, err := i.Token(id, lifetime)
	if err != nil {
		replyJSON(out, http.StatusInternalServerError, `{"error":"server_error"}`)
		return
	}
	i.issued.Add(1)
	replyJSON(out, http.StatusOK, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, token, int(lifetime.Seconds()))
}

// clientCredentials reads them from the header, where they are URL-encoded, or else from the form.
func clientCredentials(in *http.Request) (id, secret string) {
	id, secret, inHeader := in.BasicAuth()
	if !inHeader {
		return in.PostFormValue("client_id"), in.PostFormValue("client_secret")
	}
	id, _ = url.QueryUnescape(id) // what is malformed becomes empty, and is refused
	secret, _ = url.QueryUnescape(secret)
	return id, secret
}

func replyJSON(out http.ResponseWriter, status int, format string, arguments ...any) {
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_, _ = fmt.Fprintf(out, format, arguments...)
}
