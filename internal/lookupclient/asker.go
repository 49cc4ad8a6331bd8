// Package lookupclient answers the query and get lookups of rules.
package lookupclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"ecad/replication"
)

const (
	// maxReplyBytes bounds one answer.
	maxReplyBytes = 16 << 20
	firstRetry    = 10 * time.Millisecond
	mostRetry     = 500 * time.Millisecond
)

// Asker implements rules.Asker. It is for one goroutine, and connects when first asked.
type Asker struct {
	database replication.Querier
	session  replication.Session
	// Without a Client, no redirect is followed and no error quotes the URL.
	web    *http.Transport
	waited time.Duration
}

// New returns an Asker whose queries go to the source.
func New(source replication.Source) *Asker {
	database, _ := source.(replication.Querier)
	return &Asker{database: database, web: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}}
}

// Waited returns the time that all answers have taken so far.
func (a *Asker) Waited() time.Duration { return a.waited }

// Close frees the connections.
func (a *Asker) Close() {
	a.hangUp()
	a.web.CloseIdleConnections()
}

// lasting marks an error that another try would meet again.
type lasting struct{ error }

// retry tries until it succeeds, fails for good or runs out of time. A shutdown does not cut it short, since that
// would make a dead letter.
func (a *Asker) retry(timeout time.Duration, try func(context.Context) error) error {
	defer func(began time.Time) { a.waited += time.Since(began) }(time.Now())
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var cause error
	for wait := firstRetry; ctx.Err() == nil; wait = min(2*wait, mostRetry) {
		err := try(ctx)
		if final, isLasting := errors.AsType[lasting](err); isLasting {
			return final.error
		} else if err == nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) && (cause == nil || ctx.Err() == nil) {
			cause = err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	if cause != nil {
		return fmt.Errorf("no answer within the timeout of %s: %w", timeout, cause)
	}
	return fmt.Errorf("no answer within the timeout of %s", timeout)
}
