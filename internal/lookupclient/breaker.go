package lookupclient

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// failuresToOpen is how many lookups in a row must use up their timeout for a service to count as down.
	failuresToOpen = 3
	// While a service is down, a try that takes longer than slowTry to fail is followed by a rest of restFactor times
	// its length, up to maxRest, so that a service that hangs takes only a small share of the rules' time.
	slowTry    = 50 * time.Millisecond
	restFactor = 5
	maxRest    = 30 * time.Second
)

// service is a get's URL without its path and params, or a query's text. Both are constants of the config, which so bounds
// the number of breakers.
type service struct{ url, query string }

// breaker is the circuit breaker of one service. Client.mu guards it.
type breaker struct {
	failures  int
	since     time.Time // when the first of the failed lookups began
	cause     error     // of the last one
	restUntil time.Time // until then, lookups fail without a try
	lookups   map[lookupName]bool
}

func (b *breaker) open() bool { return b != nil && b.failures >= failuresToOpen }

func (b *breaker) downError() error {
	return fmt.Errorf("the service is down since %s: %w", b.since.UTC().Format(time.RFC3339), b.cause)
}

// Outage is a lookup whose service is down.
type Outage struct {
	Rule, Lookup string
	Since        time.Time
	Cause        string
}

// Down lists the lookups that have failed on a service that is still down, by rule and lookup.
func (c *Client) Down() []Outage {
	c.mu.Lock()
	defer c.mu.Unlock()
	var outages []Outage
	for _, b := range c.breakers {
		if !b.open() {
			continue
		}
		for name := range b.lookups {
			outages = append(outages, Outage{Rule: name.rule, Lookup: name.lookup, Since: b.since, Cause: b.cause.Error()})
		}
	}
	slices.SortFunc(outages, func(a, b Outage) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Lookup, b.Lookup), b.Since.Compare(a.Since))
	})
	// After a reload without Forget, one lookup may have had two services. A metric can show only one.
	return slices.CompactFunc(outages, func(a, b Outage) bool { return a.Rule == b.Rule && a.Lookup == b.Lookup })
}

// Forget closes every breaker. A reload calls it, since it may have changed or removed any lookup.
func (c *Client) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.breakers)
}

// admit reports whether the service's breaker is open, and returns an error if the lookup must fail without a try.
func (c *Client) admit(to service, name lookupName) (open bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.breakers[to]
	if b.open() && time.Now().Before(b.restUntil) {
		b.lookups[name] = true
		return true, b.downError()
	}
	return b.open(), nil
}

func (c *Client) noteAnswer(from service, name lookupName) {
	c.mu.Lock()
	b := c.breakers[from]
	delete(c.breakers, from)
	c.mu.Unlock()
	if b.open() {
		c.log.Info("a lookup's service answers again", "rule", name.rule, "lookup", name.lookup, "down_for", time.Since(b.since).Round(time.Second))
	}
}

// noteFailure counts a lookup that got no answer, and returns the error for its rule.
func (c *Client) noteFailure(of service, name lookupName, began time.Time, cause error) error {
	c.mu.Lock()
	b := c.breakers[of]
	if b == nil {
		b = &breaker{since: began, lookups: map[lookupName]bool{}}
		c.breakers[of] = b
	}
	wasOpen := b.open()
	b.failures++
	b.cause = cause
	b.lookups[name] = true
	if took := time.Since(began); wasOpen && took > slowTry {
		b.restUntil = time.Now().Add(min(restFactor*took, maxRest))
	}
	c.mu.Unlock()

	// Only this goroutine changes a breaker, so it may read one without the lock.
	if wasOpen {
		return b.downError()
	}
	if b.open() {
		c.log.Warn("a lookup's service is down, so its lookups fail without retries until it answers", "rule", name.rule, "lookup", name.lookup, "error", cause)
	}
	return cause
}
