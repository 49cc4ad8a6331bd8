package store

import (
	"encoding/json"
	"slices"
	"sync"

	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/extras"
	"ecad/sinks"
)

// concealer hides secrets in a sink's dead letter before it is stored, since a later config may no longer know them.
type concealer struct {
	mu      sync.RWMutex
	secrets config.Secrets
}

// Conceal adds to the secrets that new dead letters do not show. The earlier ones stay, since queued actions may hold them.
func (s *Store) Conceal(secrets config.Secrets) {
	s.secrets.mu.Lock()
	defer s.secrets.mu.Unlock()
	s.secrets.secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.secrets.secrets, secrets))))
}

// conceal leaves the letter's retry record as it is, so a retry still sends the secrets.
func (c *concealer) conceal(letter *deadletter.Letter, action *sinks.Action) {
	c.mu.RLock()
	secrets := c.secrets
	c.mu.RUnlock()
	if len(secrets) == 0 {
		return
	}
	letter.Cause = secrets.Conceal(letter.Cause)

	own := extras.Of(action)
	shown := own.Request.Target()
	sent := shown.Line()
	shown.Path = secrets.Conceal(shown.Path)
	for _, values := range shown.Params {
		for i := range values {
			values[i] = secrets.Conceal(values[i])
		}
	}
	if shown.Line() != sent {
		letter.Target = shown
	}

	if body := secrets.Conceal(string(action.Body)); body != string(action.Body) {
		letter.Action = json.RawMessage(body)
		if !json.Valid(letter.Action) { // the secret was not just part of a string
			letter.Action, _ = json.Marshal(body) // text cannot fail
		}
	}
}
