package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"

	"ecad/internal/config"
)

// Guard asks for the config's token. Without one, it refuses what a web page on another site could make a browser send.
func Guard(next http.Handler, settings func() *config.Config) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := string(settings().Token.Value); {
		case token == "" && !isLocal(r):
			writeProblem(w, newProblem(http.StatusForbidden,
				"without a token, ecad answers only requests for localhost from its own pages; set token in the config"))
		case token != "" && !isOpen(r.URL.Path) && !bears(r, token):
			w.Header().Set("WWW-Authenticate", `Bearer realm="ecad"`)
			writeProblem(w, newProblem(http.StatusUnauthorized, "send the config's token in the header: Authorization: Bearer TOKEN"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isOpen names the probes and the console's static files.
func isOpen(path string) bool {
	return path == "/healthz" || path == "/readyz" || path == "/" || strings.HasPrefix(path, "/console/") && !strings.Contains(path, "..")
}

func bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(strings.TrimSpace(given)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

func isLocal(r *http.Request) bool {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	if !config.IsLoopback(strings.ToLower(host)) {
		return false
	}
	for _, origin := range r.Header.Values("Origin") {
		if parsed, err := url.Parse(origin); err != nil || !strings.EqualFold(parsed.Host, r.Host) {
			return false
		}
	}
	return true
}
