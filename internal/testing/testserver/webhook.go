package testserver

import (
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// WebhookOptions adjusts a receiver.
type WebhookOptions struct {
	// Certificate turns on https.
	Certificate *Certificate
	// Discard counts requests but keeps none, for benchmarks.
	Discard bool
}

// WebhookRequest is a request as it arrived.
type WebhookRequest struct {
	Method string
	Target string // the path and the query
	Header http.Header
	Body   []byte
	At     time.Time
	Status int // of the reply that was chosen; 0 if there was to be none
}

// WebhookReply says how to treat a request. The zero value accepts it at once.
type WebhookReply struct {
	Status int // default 200
	Header http.Header
	Body   string
	Delay  time.Duration
	Hang   bool // never answer
	Cut    bool // close the connection in place of an answer
}

// Webhook is an HTTP receiver that records requests, and fails them on request.
type Webhook struct {
	url     string
	server  *http.Server
	discard bool

	mutex    sync.Mutex
	respond  func(WebhookRequest) WebhookReply
	next     []WebhookReply
	requests []WebhookRequest
	accepted int
}

// StartWebhook listens on a free loopback port.
func StartWebhook(options WebhookOptions) (*Webhook, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	w := &Webhook{url: "http://" + listener.Addr().String(), discard: options.Discard}
	if options.Certificate != nil {
		w.url = "https://" + listener.Addr().String()
		listener = tls.NewListener(listener, options.Certificate.Server)
	}
	w.server = &http.Server{Handler: http.HandlerFunc(w.serve), ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = w.server.Serve(listener) }()
	return w, nil
}

// URL has no path. The receiver takes any.
func (w *Webhook) URL() string { return w.url }

// Close stops listening and cuts every connection.
func (w *Webhook) Close() { _ = w.server.Close() }

// Respond sets what chooses the replies; nil accepts everything. It is called for one request at a time, and
// must not call the receiver.
func (w *Webhook) Respond(choose func(WebhookRequest) WebhookReply) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.respond = choose
}

// Always gives every request the same reply.
func (w *Webhook) Always(reply WebhookReply) {
	w.Respond(func(WebhookRequest) WebhookReply { return reply })
}

// Next gives the next requests these replies, one each, ahead of what Respond has set.
func (w *Webhook) Next(replies ...WebhookReply) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.next = append(w.next, replies...)
}

// Requests returns every request so far, in order of arrival.
func (w *Webhook) Requests() []WebhookRequest {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Clone(w.requests)
}

// Accepted returns the requests that got a 2xx, or will after their delay.
func (w *Webhook) Accepted() []WebhookRequest {
	return slices.DeleteFunc(w.Requests(), func(r WebhookRequest) bool { return r.Status/100 != 2 })
}

// Count is the number of accepted requests, also of discarded ones.
func (w *Webhook) Count() int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.accepted
}

func (w *Webhook) serve(out http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	reply := w.record(WebhookRequest{Method: in.Method, Target: in.RequestURI, Header: in.Header, Body: body, At: time.Now()})
	if reply.Hang {
		<-in.Context().Done()
	} else if reply.Delay > 0 {
		select {
		case <-time.After(reply.Delay):
		case <-in.Context().Done():
		}
	}
	if reply.Hang || reply.Cut {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(out.Header(), reply.Header)
	out.WriteHeader(reply.Status)
	_, _ = io.WriteString(out, reply.Body)
}

func (w *Webhook) record(request WebhookRequest) (reply WebhookReply) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if len(w.next) > 0 {
		reply, w.next = w.next[0], w.next[1:]
	} else if w.respond != nil {
		reply = w.respond(request)
	}
	if reply.Hang || reply.Cut {
		reply.Status = 0
	} else if reply.Status == 0 {
		reply.Status = http.StatusOK
	}
	request.Status = reply.Status
	if !w.discard {
		w.requests = append(w.requests, request)
	}
	if reply.Status/100 == 2 {
		w.accepted++
	}
	return reply
}
