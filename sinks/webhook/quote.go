package webhook

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"ecad/internal/config"
)

const (
	maxQuotedBytes = 2 << 10
	// cutMargin is dropped from the end of a text that was cut, where too little of a secret may stand to be recognised.
	cutMargin = 16
)

// publicHeaders are never secret, and an error is likely to be about them.
var publicHeaders = []string{"Accept", "Content-Type", "User-Agent", "Webhook-Id", "Webhook-Timestamp"}

// headerSecrets lists what may be secret in a request's headers.
func headerSecrets(header http.Header) config.Secrets {
	var secrets []string
	for name, values := range header {
		if slices.Contains(publicHeaders, name) || config.IsAttributeHeader(strings.ToLower(name), "ce-") {
			continue
		}
		_, credentials, _ := strings.Cut(values[0], " ") // as after Bearer
		secrets = append(secrets, values[0], credentials)
	}
	user, password, _ := (&http.Request{Header: header}).BasicAuth()
	return append(secrets, user, password)
}

// settingsSecrets lists what may be secret in a sink's settings, beside its headers.
func settingsSecrets(settings *config.Webhook, target *url.URL) config.Secrets {
	secrets := []string{target.Path, target.EscapedPath(), target.RawQuery}
	for _, values := range target.Query() {
		secrets = append(secrets, values...)
	}
	for _, secret := range settings.Secrets {
		secrets = append(secrets, string(secret))
	}
	if grant := settings.OAuth2; grant != nil {
		secrets = append(secrets, string(grant.ClientSecret))
		for _, param := range grant.Params {
			secrets = append(secrets, string(param.Value))
		}
	}
	return secrets
}

// quote returns the start of a text from a reply for a dead letter, on one line and without secrets. It is empty
// without keep_replies.
func (s *sink) quote(reply *http.Response, label string, text []byte) string {
	if !s.keepReplies || len(text) == 0 {
		return ""
	}
	secrets := slices.Concat(s.secrets, headerSecrets(reply.Request.Header))
	start := secrets.Conceal(string(text[:min(len(text), maxQuotedBytes)]))
	if len(text) > maxQuotedBytes {
		start = start[:max(0, len(start)-cutMargin)] + "…"
	}
	return "; " + label + ": " + strings.Join(strings.FieldsFunc(strings.ToValidUTF8(start, ""), isBlank), " ")
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
