// Package deadletter describes a firing that failed, or an action that cannot be delivered.
package deadletter

import (
	"encoding/json"
	"strings"
	"time"

	"ecad/internal/extras"
)

// Letter is what `ecad dlq` shows. Its JSON is also its form in data_dir.
type Letter struct {
	// ID is a string in JSON because it is beyond the integers that JavaScript holds.
	ID       uint64    `json:"id,string"`
	Time     time.Time `json:"time"` // the transaction's, timer's or event's
	Rule     string    `json:"rule"`
	Sink     string    `json:"sink,omitempty"` // empty if the rule failed
	Cause    string    `json:"cause"`
	Position string    `json:"position,omitempty"`
	TxID     string    `json:"txid,omitempty"`
	// Key is the action's partition key, or the row's or group's that the rule failed on. See ShownKey.
	Key string `json:"key,omitempty"`
	// FirstID is the ID of the firing's first dead letter, if it has failed again in a retry.
	FirstID uint64 `json:"first_id,string,omitempty"`
	// Change is what the rule was looking at, in the form of its default data.
	Change json.RawMessage `json:"change,omitempty"`
	// Action is the CloudEvent that the sink refused.
	Action json.RawMessage `json:"action,omitempty"`
	// Target has the action's method, path and params. Like Action, it is stored only as part of Retry, unless a
	// secret in it is concealed.
	extras.Target
	// Retry is the private record from which the firing or the delivery is tried again; nil if it cannot be.
	Retry []byte `json:"-"`
}

// OfFeed and an event's name are the Rule of a letter about a feed's record. No rule's name has a colon.
const OfFeed = "feed:"

const maxKeyBytes = 200

// ShownKey cuts a long key short.
func ShownKey(key []byte) string {
	if len(key) > maxKeyBytes {
		return strings.ToValidUTF8(string(key[:maxKeyBytes]), "") + "…"
	}
	return string(key)
}
