// Package lookupclient answers the query and get lookups of rules.
package lookupclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/replication"
	"ecad/rules"
)

// maxReplyBytes bounds one answer.
const maxReplyBytes = 16 << 20

var retryDelay = backoff.Policy{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}

// Client runs lookups, and connects when first asked. One goroutine makes the lookups and at last calls Close.
// Any goroutine may call Asking, Down and Forget.
type Client struct {
	log      *slog.Logger
	database replication.Querier
	session  replication.Session
	closing  sync.WaitGroup // sessions that are being closed
	// web is used without an http.Client, which would follow redirects and quote the URL in its errors.
	web *http.Transport

	mu       sync.Mutex // never held during a lookup
	asking   lookupName
	breakers map[service]*breaker // of the services whose last lookup failed
}

// lookupName is where the config has a lookup. Messages use it in place of the URL, which may be secret.
type lookupName struct{ rule, lookup string }

// New returns a Client whose queries go to the source. That must be a replication.Querier for them
// to succeed. The log may be nil.
func New(source replication.Catalog, log *slog.Logger) *Client {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	database, _ := source.(replication.Querier)
	return &Client{
		log: log, database: database, breakers: map[service]*breaker{},
		web: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute},
	}
}

// Asker returns a rules.Asker whose lookups return ctx's error as soon as it ends. That error is not the service's
// failure, so the caller must discard the step that met it, and not store its dead letters.
func (c *Client) Asker(ctx context.Context) rules.Asker { return asker{c, ctx} }

type asker struct {
	client *Client
	ctx    context.Context
}

// Asking names the lookup that is under way, or returns empty strings.
func (c *Client) Asking() (rule, lookup string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asking.rule, c.asking.lookup
}

func (c *Client) setAsking(name lookupName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asking = name
}

// Close frees the connections.
func (c *Client) Close() {
	c.closeSession()
	c.closing.Wait()
	c.web.CloseIdleConnections()
}

// permanent wraps an error that another try would meet again. It shows that the service is up.
type permanent struct{ error }

// ask makes one lookup: with retries while the service's breaker is closed, and with at most one try while it is open.
func (c *Client) ask(ctx context.Context, to service, name lookupName, timeout time.Duration, try func(context.Context) error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	open, err := c.admit(to, name)
	if err != nil {
		return err
	}
	c.setAsking(name)
	defer c.setAsking(lookupName{})

	began := time.Now()
	err = tryWithin(ctx, timeout, !open, try)
	answer, isPermanent := errors.AsType[permanent](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil, isPermanent:
		c.noteAnswer(to, name)
		return answer.error
	}
	return c.noteFailure(to, name, began, err)
}

// tryWithin tries until there is an answer or the timeout is used up. Without retry, it stops at the first failure.
func tryWithin(ctx context.Context, timeout time.Duration, retry bool, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var cause error
	for failures := 1; ; failures++ {
		err := try(ctx)
		if _, isPermanent := errors.AsType[permanent](err); isPermanent || err == nil || !retry && ctx.Err() == nil {
			return err
		}
		// A try that the timeout cut short says less than the one before it.
		if !errors.Is(err, context.DeadlineExceeded) && (cause == nil || ctx.Err() == nil) {
			cause = err
		}
		if !backoff.Sleep(ctx, retryDelay.After(failures)) {
			break
		}
	}
	if cause != nil {
		return fmt.Errorf("no answer within the timeout of %s: %w", timeout, cause)
	}
	return fmt.Errorf("no answer within the timeout of %s", timeout)
}
