package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/cluster"
	"ecad/internal/config"
	"ecad/internal/monitor"
)

// MemberHeader names the member that a request is meant for. No other answers it, and none passes it on.
const MemberHeader = "Ecad-Member"

var (
	errNoActive   = errors.New("no member is active")
	errNotActive  = errors.New("it is no longer active, or its address leads to another ecad, and each needs its own cluster.advertise")
	errFellSilent = errors.New("it has fallen silent, or another has taken over")
	errListenOff  = errors.New("its listen is off")
	errUnanswered = errors.New("the request may or may not have been carried out")
)

func misdirected(detail string) *Problem { return newProblem(http.StatusMisdirectedRequest, detail) }

// MemberTransport makes requests of one member, whatever host they name.
type MemberTransport struct {
	Member monitor.MemberStatus
	Token  config.Secret
}

// toMembers ignores the environment's proxy, which must not see the token.
var toMembers = &http.Transport{
	DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
}

// RoundTrip implements http.RoundTripper.
func (t MemberTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	target, err := url.Parse(t.Member.URL)
	if err != nil || t.Member.URL == "" {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errListenOff}
	}
	outgoing := &httputil.ProxyRequest{In: request, Out: request.Clone(request.Context())}
	outgoing.SetURL(target)
	header := outgoing.Out.Header
	header.Set(MemberHeader, t.Member.ID)
	header.Del("Origin") // the member that was asked first has checked it
	header.Del("Authorization")
	if t.Token != "" {
		header.Set("Authorization", "Bearer "+string(t.Token))
	}
	response, err := toMembers.RoundTrip(outgoing.Out)
	if err == nil && response.StatusCode == http.StatusMisdirectedRequest {
		response.Body.Close()
		return nil, errNotActive
	}
	return response, err
}

// untilSilent ends a request to a member once that is not heard any more. A frozen one would hold it for ever.
func untilSilent(ctx context.Context, isHeard func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		defer cancel(errFellSilent)
		for backoff.Sleep(ctx, takeoverPoll) && isHeard() {
		}
	}()
	return ctx, func() { cancel(nil) }
}

// forward passes a request to the active member, and its answer back. After an error nothing has been written, and
// unless that is errUnanswered the request can be passed again.
func forward(m *cluster.Member, w http.ResponseWriter, r *http.Request) (failure error) {
	active, found := m.Active()
	if !found {
		return errNoActive
	}
	ctx, cancel := untilSilent(r.Context(), func() bool {
		now, _ := m.Active()
		return now.ID == active.ID
	})
	defer cancel()
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(r.Body) // the proxy would close it
	proxy := httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {},
		Transport: MemberTransport{active, m.Config().Token.Value},
		ErrorLog:  log.New(io.Discard, "", 0), // an answer that breaks off shows at the client
		ModifyResponse: func(*http.Response) error {
			clear(w.Header()) // the answer brings its own
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			failure = fmt.Errorf("the active member %s at %s does not answer: %w", active.ID, active.URL, cmp.Or(context.Cause(ctx), err))
			dialing, isNetwork := errors.AsType[*net.OpError](err)
			isUnsent := isNetwork && dialing.Op == "dial" || errors.Is(err, errNotActive) && r.ContentLength == 0
			if !isUnsent && r.Method != http.MethodGet {
				failure = fmt.Errorf("%w; %w", failure, errUnanswered)
			}
		},
	}
	proxy.ServeHTTP(w, r)
	return failure
}
