package oauth

import (
	"context"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"ecad/internal/backoff"
	"ecad/internal/ctxmutex"
)

const (
	// defaultLife is how long a token is used if it does not say when it expires.
	defaultLife = time.Minute
	// pauseAfterFetch, like pauseAfterRejection, keeps a busy sink from flooding the issuer, which may charge by the token.
	pauseAfterFetch = time.Second
)

// pauseAfterRejection applies from the second token in a row that is rejected. The first is replaced at once.
var pauseAfterRejection = backoff.Policy{First: time.Second, Max: 30 * time.Second}

// Cache shares one token among a sink's requests, and keeps it only in memory. It is safe for concurrent use.
type Cache struct {
	fetch    func(context.Context) (*oauth2.Token, error)
	timeout  time.Duration
	fetching ctxmutex.Mutex

	mu         sync.Mutex
	token      string
	expiresAt  time.Time
	fetchAt    time.Time // when to ask the issuer next
	isRenewing bool
	failure    error // of the last fetch
	isRejected bool
	rejections int // tokens in a row that were rejected, with no request accepted in between
}

// NewCache takes the function that gets a new token, and how long that may take.
func NewCache(fetch func(context.Context) (*oauth2.Token, error), timeout time.Duration) *Cache {
	return &Cache{fetch: fetch, timeout: timeout, fetching: ctxmutex.New()}
}

// RenewAt is when to replace a token or a session: after four fifths of its life, as Kafka's Java client does.
func RenewAt(start time.Time, life time.Duration) time.Time { return start.Add(life / 5 * 4) }

// Token renews early. The old token serves meanwhile, and also while renewal fails, so the issuer may be down for a while.
func (c *Cache) Token(ctx context.Context) (string, error) {
	c.mu.Lock()
	token, serves := c.token, c.isUsable() && (c.isRenewing || time.Now().Before(c.fetchAt))
	c.mu.Unlock()
	if serves {
		return token, nil
	}
	if err := c.renewIfDue(ctx); err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil && !c.isUsable() {
		return "", c.failure
	}
	return c.token, nil
}

func (c *Cache) isUsable() bool { return !c.isRejected && time.Now().Before(c.expiresAt) }

// renewIfDue fails only if ctx ends.
func (c *Cache) renewIfDue(ctx context.Context) error {
	if err := c.fetching.Lock(ctx); err != nil {
		return err
	}
	defer c.fetching.Unlock()
	c.mu.Lock()
	isDue := !time.Now().Before(c.fetchAt)
	c.isRenewing = isDue
	c.mu.Unlock()
	if !isDue {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	fresh, err := c.fetch(limited)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.isRenewing = false
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	now := time.Now()
	c.failure, c.fetchAt = err, now.Add(pauseAfterFetch)
	if err != nil {
		return nil
	}
	c.token, c.expiresAt, c.isRejected = fresh.AccessToken, fresh.Expiry, false
	if fresh.Expiry.IsZero() {
		c.expiresAt = now.Add(defaultLife)
	}
	if renewAt := RenewAt(now, c.expiresAt.Sub(now)); renewAt.After(c.fetchAt) {
		c.fetchAt = renewAt
	}
	return nil
}

// Accepted notes that a receiver has taken a token.
func (c *Cache) Accepted(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token == c.token && !c.isRejected {
		c.rejections = 0
	}
}

// Rejected has a token replaced, unless that has been seen to already.
func (c *Cache) Rejected(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token != c.token || c.isRejected {
		return
	}
	c.isRejected, c.fetchAt = true, time.Now()
	if c.rejections > 0 {
		c.fetchAt = c.fetchAt.Add(pauseAfterRejection.After(c.rejections))
	}
	c.rejections++
}
