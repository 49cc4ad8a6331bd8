package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"ecad/sinks"
	"ecad/sinks/internal/clienttls"
)

// maxRetryAfter keeps one mistaken reply from stopping delivery for days.
const maxRetryAfter = time.Hour

// verdict classifies a reply. Only its status is quoted: the rest may echo the URL or a header.
func (s *sink) verdict(reply *http.Response) error {
	code := reply.StatusCode
	if code >= 200 && code < 300 {
		return nil
	}
	failure := &sinks.Failure{Fault: sinks.BadSink, AllLanes: true, RetryAfter: retryAfter(reply.Header.Get("Retry-After"))}
	var remedy string
	switch {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		remedy = ": check the sink's secret and headers"
	case code == http.StatusNotFound, code == http.StatusGone:
		remedy = ": check the sink's url"
	case code < 400:
		remedy = ": redirects are not followed, so set url to the final address"
	case code == http.StatusRequestTimeout, code >= 500:
		failure.Fault, failure.AllLanes = sinks.Transient, false
	case code == http.StatusTooManyRequests:
		failure.Fault = sinks.Transient
	default:
		failure.Fault, failure.AllLanes = sinks.BadAction, false
	}
	status := strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
	failure.Err = fmt.Errorf("%s answered %s%s", s.url.Host, status, remedy)
	return failure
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
