package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"ecad/internal/clienttls"
	"ecad/internal/extras"
	"ecad/sinks"
)

const (
	// maxRetryAfter keeps one mistaken reply from stopping delivery for days.
	maxRetryAfter = time.Hour
	// statusProxyGaveUp is nginx's code for a request that was dropped, which gateways pass on.
	statusProxyGaveUp = 499
	proxyRemedy       = "check HTTP_PROXY or HTTPS_PROXY, and the credentials in it"
)

// classify classifies a reply that is no success. Only its status is quoted: the rest may echo the URL or a header.
func (s *sink) classify(reply *http.Response, own *extras.Extras) *sinks.Failure {
	code := reply.StatusCode
	if s.isAboutOwnParts(code, own) {
		return &sinks.Failure{Fault: sinks.BadAction, Refused: true, Err: fmt.Errorf("%s answered %s", s.url.Host, statusText(code))}
	}
	failure := &sinks.Failure{Fault: sinks.BadSink, AllLanes: true, RetryAfter: retryAfter(reply.Header.Get("Retry-After"))}
	var remedy string
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		remedy = ": check the sink's secret and headers"
		if s.tokens != nil {
			remedy = ": check oauth2's scopes, and the client's permissions"
		}
	case http.StatusNotFound, http.StatusGone, http.StatusRequestURITooLong:
		remedy = ": check the sink's url"
	case http.StatusMethodNotAllowed:
		remedy = ": check the sink's url, which must take POST, or give the action a method"
	case http.StatusProxyAuthRequired:
		remedy = ": " + proxyRemedy
	case http.StatusUnsupportedMediaType:
		remedy = ": set raw, or a Content-Type in headers, as the receiver expects"
	case http.StatusMisdirectedRequest:
		remedy = ": check the sink's url, Host header and tls.server_name"
		s.transport.CloseIdleConnections() // a new connection may reach the right server
	case http.StatusUpgradeRequired:
		remedy = ": check the sink's url, which must take HTTP/1.1 and may need https"
	case http.StatusNotAcceptable, http.StatusLengthRequired, http.StatusRequestedRangeNotSatisfiable,
		http.StatusExpectationFailed, http.StatusPreconditionRequired:
		remedy = ": check the sink's url and headers"
	case http.StatusTooManyRequests:
		failure.Fault = sinks.Transient
	case http.StatusRequestTimeout, http.StatusLocked, http.StatusTooEarly, statusProxyGaveUp:
		failure.Fault, failure.AllLanes = sinks.Transient, false
	default:
		switch {
		case code < 400:
			remedy = ": redirects are not followed, so set url to the final address"
		case code >= 500:
			failure.Fault, failure.AllLanes = sinks.Transient, false
		case code == http.StatusRequestHeaderFieldsTooLarge:
			remedy = ": shorten the sink's headers"
		default:
			failure.Fault, failure.AllLanes, failure.Refused = sinks.BadAction, false, true
		}
	}
	failure.Err = fmt.Errorf("%s answered %s%s", s.url.Host, statusText(code), remedy)
	return failure
}

// isAboutOwnParts reports whether a status objects to a part of the request that differs from action to action.
func (s *sink) isAboutOwnParts(code int, own *extras.Extras) bool {
	hasPath := len(own.Request.Path) > 0
	switch code {
	case http.StatusNotFound, http.StatusGone:
		return hasPath
	case http.StatusMethodNotAllowed:
		return hasPath || len(own.Request.Method) > 0
	case http.StatusRequestURITooLong:
		return hasPath || len(own.Request.Query) > 0
	case http.StatusRequestHeaderFieldsTooLarge: // some servers count the URL among the headers
		return hasPath || len(own.Request.Query)+len(own.Headers) > 0 || s.format.raw && s.format.batchAs == unbatched
	}
	return false
}

// tokenRejected is the failure for a 401. It holds the sink only if the next token is rejected too.
func (s *sink) tokenRejected() error {
	return &sinks.Failure{Fault: sinks.BadSink, AllLanes: true, Mended: true, Err: fmt.Errorf(
		"%s answered 401 Unauthorized, also to a new token: check that it trusts the issuer, and oauth2's scopes and params", s.url.Host)}
}

func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
}

// classifyTunnel holds the sink if its proxy will not open a tunnel to an https URL.
func classifyTunnel(_ context.Context, proxy *url.URL, _ *http.Request, reply *http.Response) error {
	if reply.StatusCode != http.StatusProxyAuthRequired && reply.StatusCode != http.StatusForbidden {
		return nil
	}
	return &sinks.Failure{
		Fault: sinks.BadSink, AllLanes: true,
		Err: fmt.Errorf("the proxy %s answered %s: %s", proxy.Host, statusText(reply.StatusCode), proxyRemedy),
	}
}

// retryAfter reads seconds or a date. Anything else is 0.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	return 0
}

func (s *sink) networkFailure(err error) error {
	if failure, ok := errors.AsType[*sinks.Failure](err); ok {
		return failure
	}
	if explained := clienttls.Explain(err); explained != nil {
		return &sinks.Failure{Fault: sinks.BadSink, AllLanes: true, Err: fmt.Errorf("%s: %w", s.url.Host, explained)}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach %s: %w", s.url.Host, op)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer within the timeout of %s", s.url.Host, s.timeout)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s closed the connection without an answer", s.url.Host)
	}
	// net/http quotes what it cannot parse, and that may be an echo of the request.
	cause, _, _ := strings.Cut(err.Error(), `"`)
	return fmt.Errorf("no usable answer from %s: %s", s.url.Host, strings.TrimRight(cause, ": "))
}
