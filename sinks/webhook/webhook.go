// Package webhook delivers actions as HTTP requests, signed as Standard Webhooks are.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/change"
	"ecad/internal/clienttls"
	"ecad/internal/config"
	"ecad/internal/extras"
	"ecad/internal/oauth"
	"ecad/rules/predicate"
	"ecad/sinks"
)

const defaultTimeout = 30 * time.Second

type sink struct {
	url       *url.URL
	headers   http.Header
	signers   []*standardwebhooks.Webhook
	tokens    *oauth.Cache // nil without oauth2
	spacing   spacing
	format    bodyFormat
	timeout   time.Duration
	limits    sinks.Limits
	transport *http.Transport // used without a Client, so no redirect is followed and no error quotes the URL

	failedWhen  func(reply change.Value) (bool, error) // may be nil
	keepReplies bool
	secrets     config.Secrets // to hide in the replies that are kept
}

// New returns a webhook sink, or every mistake in its settings. It makes no connection.
func New(settings config.Webhook) (sinks.Sink, error) {
	s := &sink{timeout: settings.Timeout.Or(defaultTimeout), limits: limitsOf(&settings), keepReplies: settings.KeepReplies}
	var urlErr, formatErr, headerErr, secretErr, oauthErr error
	s.url, urlErr = parseURL(string(settings.URL.Value))
	s.format, formatErr = parseFormat(&settings)
	s.headers, headerErr = parseHeaders(settings.Headers, s.format.raw)
	s.signers, secretErr = parseSecrets(settings.Secrets)
	tlsConfig, tlsErr := clienttls.Load(settings.TLS)
	if urlErr == nil && settings.TLS != nil && s.url.Scheme != "https" {
		tlsErr = errors.New("tls is set, but url is not https: change one of them")
	}
	if urlErr == nil && s.url.User != nil && s.headers.Get("Authorization") == "" {
		password, _ := s.url.User.Password()
		(&http.Request{Header: s.headers}).SetBasicAuth(s.url.User.Username(), password)
	}
	s.tokens, oauthErr = parseOAuth2(settings.OAuth2, s.headers, s.timeout)
	err := errors.Join(urlErr, formatErr, headerErr, secretErr, tlsErr, oauthErr)
	if source := settings.FailedWhen; source != nil && source.Source != "" { // an empty one is refused with the config
		var mistakes config.Errors
		if s.failedWhen, mistakes = predicate.Compile(source, "reply"); mistakes != nil {
			if err != nil {
				mistakes.Add(settings.At, "%v", err)
			}
			return nil, mistakes
		}
	}
	if err != nil {
		return nil, err
	}
	s.secrets = settingsSecrets(&settings, s.url)
	s.url.User = nil
	s.transport = &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: classifyTunnel,
		DialContext:            (&net.Dialer{Timeout: s.timeout}).DialContext,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    s.timeout,
		MaxIdleConnsPerHost:    s.limits.InFlight,
		IdleConnTimeout:        50 * time.Second,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxReplyBytes,
	}
	return s, nil
}

func (s *sink) Limits() sinks.Limits { return s.limits }

func (*sink) Route(action *sinks.Action) ([]byte, uint32) { return action.Key, 0 }

func (s *sink) Send(ctx context.Context, _ sinks.Lane, batch []sinks.Action) (delivered int, _ error) {
	for delivered < len(batch) {
		end := delivered + 1
		for end < len(batch) && end-delivered < s.limits.Gather && s.Joins(&batch[delivered], &batch[end]) {
			end++
		}
		if err := s.call(ctx, batch[delivered:end]); err != nil {
			return delivered, err
		}
		delivered = end
	}
	return delivered, nil
}

// call makes one request.
func (s *sink) call(ctx context.Context, batch []sinks.Action) error {
	token, err := s.token(ctx)
	if err == nil && s.tokens != nil && s.limits.Interval > 0 {
		err = s.spacing.wait(ctx, s.limits.Interval)
	}
	if err != nil {
		return err
	}
	own := extras.Of(&batch[0])
	request, err := s.request(batch, &own)
	if err != nil {
		return &sinks.Failure{Fault: sinks.BadAction, Err: err}
	}
	// An action's own header replaces the token, as it would any header of the sink's.
	hasToken := s.tokens != nil && request.Header.Get("Authorization") == ""
	if hasToken {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	reply, err := s.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return s.networkFailure(err)
	}
	defer reply.Body.Close()
	switch {
	case hasToken && reply.StatusCode == http.StatusUnauthorized:
		s.tokens.Rejected(token)
		return s.tokenRejected()
	case hasToken:
		s.tokens.Accepted(token)
	}
	return s.judge(reply, &own, cancel)
}

// token is empty without oauth2. Whatever keeps it from being had is no action's fault, so it holds the sink.
func (s *sink) token(ctx context.Context) (string, error) {
	if s.tokens == nil {
		return "", nil
	}
	token, err := s.tokens.Token(ctx)
	if err != nil {
		return "", &sinks.Failure{Fault: sinks.BadSink, AllLanes: true, Err: err}
	}
	return token, nil
}

// Probe connects, with a TLS handshake for https, and gets a token. It sends the receiver no request, since that may act on any.
func (s *sink) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	target := s.url
	proxy, err := s.transport.Proxy(&http.Request{URL: target})
	if err != nil {
		return errors.New("HTTP_PROXY or HTTPS_PROXY is not a usable URL")
	}
	dial := s.transport.DialContext
	if proxy != nil {
		target = proxy
	} else if target.Scheme == "https" {
		dial = (&tls.Dialer{Config: s.transport.TLSClientConfig}).DialContext
	}
	port := target.Port()
	if port == "" {
		port = target.Scheme
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(target.Hostname(), port))
	if err != nil {
		return s.networkFailure(err)
	}
	_ = conn.Close()
	_, err = s.token(ctx)
	return err
}

func (s *sink) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}
