package api

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"ecad/internal/config"
)

func TestGuard(t *testing.T) {
	for _, c := range []struct {
		token, url, header, value string
		want                      int
	}{
		{"", "http://127.0.0.1:8417/v1/status", "", "", 200},
		{"", "http://LOCALHOST:8417/v1/status", "Origin", "http://localhost:8417", 200},
		{"", "http://[::1]/v1/status", "", "", 200},
		{"", "http://rebound.example:8417/v1/status", "", "", 403},
		{"", "http://localhost.example/", "", "", 403},
		{"", "http://localhost:8417/v1/reload", "Origin", "https://site.example", 403},
		{"", "http://localhost:8417/v1/reload", "Origin", "http://localhost:3000", 403},
		{"", "http://localhost:8417/v1/reload", "Origin", "null", 403},
		{"s3", "http://ecad.example/v1/status", "Authorization", "bearer s3", 200},
		{"s3", "http://localhost/v1/status", "", "", 401},
		{"s3", "http://localhost/metrics", "Authorization", "Bearer s", 401},
		{"s3", "http://localhost/v1/status", "Authorization", "Basic s3", 401},
		{"s3", "http://localhost/console/../v1/status", "", "", 401},
		{"s3", "http://ecad.example/healthz", "", "", 200},
		{"s3", "http://ecad.example/readyz", "", "", 200},
		{"s3", "http://ecad.example/", "", "", 200},
	} {
		settings := &config.Config{Token: config.Located[config.Secret]{Value: config.Secret(c.token)}}
		request, reply := httptest.NewRequest(http.MethodGet, c.url, nil), httptest.NewRecorder()
		if c.header != "" {
			request.Header.Set(c.header, c.value)
		}
		Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), func() *config.Config { return settings }).ServeHTTP(reply, request)
		if reply.Code != c.want || c.want != 200 && reply.Header().Get("Content-Type") != "application/problem+json" {
			t.Errorf("%+v: got %d as %q", c, reply.Code, reply.Header().Get("Content-Type"))
		}
	}
}
