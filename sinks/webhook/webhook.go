// Package webhook delivers actions by HTTP POST, signed as Standard Webhooks are.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/clienttls"
	"ecad/internal/config"
	"ecad/internal/extras"
	"ecad/sinks"
	"ecad/sinks/internal/envelope"
)

const (
	defaultTimeout  = 30 * time.Second
	defaultInFlight = 64
	maxReplyBytes   = 64 << 10
	// maxAttributeBytes is about what servers take for all headers. Past it, some just drop the connection.
	maxAttributeBytes = 64 << 10
)

type sink struct {
	url       *url.URL
	headers   http.Header
	signers   []*standardwebhooks.Webhook
	raw       bool
	timeout   time.Duration
	limits    sinks.Limits
	transport *http.Transport // used without a Client, so no redirect is followed and no error quotes the URL
}

// New returns a webhook sink, or every mistake in its settings. It makes no connection.
func New(settings config.Webhook) (sinks.Sink, error) {
	target, urlErr := parseURL(string(settings.URL.Value))
	headers, headerErr := parseHeaders(settings.Headers, settings.Raw)
	signers, secretErr := parseSecrets(settings.Secrets)
	tlsConfig, tlsErr := clienttls.Load(settings.TLS)
	if urlErr == nil && settings.TLS != nil && target.Scheme != "https" {
		tlsErr = errors.New("tls is set, but url is not https: change one of them")
	}
	if err := errors.Join(urlErr, headerErr, secretErr, tlsErr); err != nil {
		return nil, err
	}
	if target.User != nil && headers.Get("Authorization") == "" {
		password, _ := target.User.Password()
		(&http.Request{Header: headers}).SetBasicAuth(target.User.Username(), password)
	}
	target.User = nil
	s := &sink{
		url: target, headers: headers, signers: signers, raw: settings.Raw,
		timeout: settings.Timeout.Or(defaultTimeout),
		limits:  sinks.Limits{InFlight: cmp.Or(settings.MaxInFlight, defaultInFlight), MaxRefusals: settings.MaxRefusals},
	}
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

func (s *sink) Send(ctx context.Context, _ sinks.Lane, batch []sinks.Action) (int, error) {
	for i := range batch {
		if err := s.post(ctx, &batch[i]); err != nil {
			return i, err
		}
	}
	return len(batch), nil
}

func (s *sink) post(ctx context.Context, action *sinks.Action) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	request, err := s.request(action)
	if err != nil {
		return &sinks.Failure{Fault: sinks.BadAction, Err: err}
	}
	reply, err := s.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return s.networkFailure(err)
	}
	defer reply.Body.Close()
	// The status decides. The body is read only to keep the connection, which is not worth a long wait.
	defer time.AfterFunc(time.Second, cancel).Stop()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes)
	return s.classify(reply, s.raw || len(extras.Of(action).Headers) > 0)
}

func (s *sink) request(action *sinks.Action) (*http.Request, error) {
	header, body, contentType := s.headers.Clone(), action.Body, envelope.Structured
	if s.raw {
		body, contentType = action.Data(), "application/json"
		if action.DataAt > maxAttributeBytes {
			return nil, errors.New("the action's attributes are too long to be sent as headers: give it a shorter key")
		}
	}
	if err := setOwnHeaders(header, action); err != nil {
		return nil, err
	}
	var id string
	for name, text := range envelope.Attributes(action, new([]byte)) {
		if string(name) == "id" {
			id = string(text)
		}
		if s.raw && string(name) != envelope.ContentType {
			header.Set("ce-"+string(name), percentEncode(text))
		}
	}
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", contentType)
	}
	now := time.Now()
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if len(s.signers) > 0 {
		signatures := make([]string, len(s.signers))
		for i, signer := range s.signers {
			var err error
			if signatures[i], err = signer.Sign(id, now, body); err != nil {
				return nil, err
			}
		}
		header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	reader, _ := open()
	return &http.Request{
		Method: http.MethodPost, URL: s.url, Host: header.Get("Host"), Header: header,
		Body: reader, GetBody: open, ContentLength: int64(len(body)),
	}, nil
}

// setOwnHeaders adds the headers that the rule gave an action. They replace the sink's.
func setOwnHeaders(header http.Header, action *sinks.Action) error {
	own := extras.Of(action)
	if len(own.Headers) > maxAttributeBytes {
		return fmt.Errorf("the action's headers take %d bytes, and servers take about %d: put long values in data", len(own.Headers), maxAttributeBytes)
	}
	for name, value := range own.EachHeader() {
		// The name was checked with the config, but maybe for a sink of another kind.
		if err := config.CheckWebhookHeader(string(name)); err != nil {
			return err
		}
		if bytes.ContainsFunc(value, isControl) {
			return fmt.Errorf("the value of the header %s holds a line break or another control character, which HTTP cannot carry: "+
				"remove it in the rule, or put the value in data", name)
		}
		header.Set(string(name), string(value))
	}
	return nil
}

// percentEncode escapes a header's value as the CloudEvents HTTP binding asks.
func percentEncode(value []byte) string {
	const hex = "0123456789ABCDEF"
	encoded := make([]byte, 0, len(value))
	for _, c := range value {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			encoded = append(encoded, '%', hex[c>>4], hex[c&15])
		} else {
			encoded = append(encoded, c)
		}
	}
	return string(encoded)
}

// Probe connects, with a TLS handshake for https. It sends no request, since a receiver may act on any.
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
	return nil
}

func (s *sink) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}
