package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/config"
	"ecad/internal/oauth"
	"ecad/sinks"
)

const (
	defaultInFlight   = 64
	defaultBatchSize  = 100
	defaultBatchBytes = 1 << 20
	// maxBatchBytes is more than a sink ever has in memory.
	maxBatchBytes = 64 << 20
)

func limitsOf(settings *config.Webhook) sinks.Limits {
	limits := sinks.Limits{InFlight: cmp.Or(settings.MaxInFlight, defaultInFlight), MaxRefusals: settings.MaxRefusals, Interval: time.Duration(settings.Rate)}
	if batch := settings.Batch; batch != nil {
		limits.Gather, limits.BatchBytes = cmp.Or(batch.Size, defaultBatchSize), int(min(cmp.Or(batch.MaxBytes, defaultBatchBytes), maxBatchBytes))
	}
	return limits
}

// parseOAuth2 returns nil for no settings.
func parseOAuth2(settings *config.OAuth2, headers http.Header, timeout time.Duration) (*oauth.Cache, error) {
	if settings == nil {
		return nil, nil
	}
	client, err := oauth.New(*settings)
	if headers.Get("Authorization") != "" {
		err = errors.Join(err, errors.New("oauth2 sets the Authorization header: remove that from headers, and any credentials from url"))
	}
	if err != nil {
		return nil, err
	}
	return oauth.NewCache(client.Token, timeout), nil
}

// parseURL never quotes the URL, any part of which may be a token.
func parseURL(text string) (*url.URL, error) {
	if scheme, _, _ := strings.Cut(strings.ToLower(text), ":"); scheme != "http" && scheme != "https" {
		return nil, errors.New("url must begin with http:// or https://")
	}
	target, err := url.Parse(text)
	if err != nil || strings.Contains(target.RawQuery, " ") {
		return nil, errors.New("url is not a valid URL: percent-encode spaces and special characters, also in a password")
	}
	if target.Hostname() == "" {
		return nil, errors.New("url names no host")
	}
	if port := target.Port(); port != "" {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, errors.New("url has a port outside 1 to 65535")
		}
	}
	return target, nil
}

// isControl reports a character that the value of a header cannot hold.
func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

func parseHeaders(entries config.Map[config.Secret], raw bool) (http.Header, error) {
	headers := http.Header{}
	var mistakes []error
	for i, entry := range entries {
		name, lower, value := entry.Name, strings.ToLower(entry.Name), strings.TrimSpace(string(entry.Value))
		switch {
		case !config.HTTPHeaderName.MatchString(name): // not quoted: it may be a whole header, value and all
			mistakes = append(mistakes, fmt.Errorf("headers: name %d is not a valid header name: use letters, digits and -", i+1))
		case slices.Contains(config.WebhookHeaders, lower), raw && config.IsAttributeHeader(lower, "ce-"):
			mistakes = append(mistakes, fmt.Errorf("headers: %s is set by ecad: remove it", name))
		case len(headers.Values(name)) > 0:
			mistakes = append(mistakes, fmt.Errorf("headers: %s is given twice, since names ignore case", name))
		case strings.ContainsFunc(value, isControl):
			mistakes = append(mistakes, fmt.Errorf("headers: the value of %s holds a line break or another control character", name))
		default:
			headers.Set(name, value)
		}
	}
	if headers.Get("User-Agent") == "" {
		headers.Set("User-Agent", "ecad")
	}
	return headers, errors.Join(mistakes...)
}

// parseSecrets reads a secret as the receiver's library will: base64, with or without the prefix.
// One that the library could not read is used as it stands, like the library's raw secrets.
func parseSecrets(secrets []config.Secret) ([]*standardwebhooks.Webhook, error) {
	var signers []*standardwebhooks.Webhook
	var mistakes []error
	for i, secret := range secrets {
		text := string(secret)
		signer, err := standardwebhooks.NewWebhook(text)
		if err != nil && !strings.HasPrefix(text, "whsec_") {
			signer, err = standardwebhooks.NewWebhookRaw([]byte(text))
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf(
				"secret %d is empty, or not base64 after whsec_: make one with: echo whsec_$(openssl rand -base64 32)", i+1))
		}
		signers = append(signers, signer)
	}
	return signers, errors.Join(mistakes...)
}
