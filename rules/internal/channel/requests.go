package channel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"ecad/change"
	"ecad/internal/state"
)

const (
	maxIDBytes     = 512
	maxParamsBytes = 64 << 10
)

// Subscription fills in a channel's parameters.
type Subscription struct {
	ID     string          `json:"id"`
	Params json.RawMessage `json:"params"`
	// Broker names a sink. Without one, results must be fetched.
	Broker string `json:"broker,omitempty"`
	// Table is set if a row of that table makes the subscription.
	Table string `json:"table,omitempty"`
}

// Request puts a subscription, or deletes the one of that ID.
type Request struct {
	Subscription
	Delete bool
}

func (s *Subscription) record() (r record, err error) {
	r.broker = s.Broker
	if len(s.Params) > 0 {
		if r.params, err = change.ParseJSON(s.Params); err != nil {
			err = fmt.Errorf("params: %w", err)
		}
	}
	return r, err
}

// Check says what is wrong with a subscription, or returns nil. Any goroutine may call it.
func (c *Channel) Check(s *Subscription) error {
	if s.ID == "" || len(s.ID) > maxIDBytes || !utf8.ValidString(s.ID) {
		return fmt.Errorf("the id must be 1 to %d bytes of UTF-8", maxIDBytes)
	}
	if len(s.Params) > maxParamsBytes {
		return fmt.Errorf("params may have up to %d bytes", maxParamsBytes)
	}
	r, err := s.record()
	if err == nil {
		err = c.params.refuseUnknown(r.params)
	}
	if err == nil {
		_, err = c.subscriptions.fit(nil, nil, &r)
	}
	return err
}

var errIDTaken = errors.New("a row of the channel's table has that id")

// Apply carries out requests as one cycle. The token goes into action ids, so it must be unique. A subscription that an
// edit has made invalid since it was checked becomes a dead letter. Requests for other shards' ids are skipped.
func (c *Channel) Apply(arrived time.Time, token []byte, requests []Request) {
	s := &c.subscriptions
	c.rule.Runtime.Command(arrived, token, func() {
		for i := range requests {
			id := []byte(requests[i].ID)
			if !c.owns(id) {
				continue
			}
			if requests[i].Delete {
				s.remove(s.fromAPI, id)
				continue
			}
			r, err := requests[i].record()
			if c.FromTable(requests[i].ID) {
				err = errIDTaken
			}
			if err == nil {
				err = s.store(s.fromAPI, id, r)
			}
			if err != nil {
				c.refuse(id, &r, err)
			}
		}
	})
}

// FromTable reports whether a row makes the subscription of that id.
func (c *Channel) FromTable(id string) (found bool) {
	switch {
	case c.table == nil:
	case c.owns([]byte(id)):
		_, found = c.table.store.get([]byte(id))
	default:
		found = c.table.makes(id)
	}
	return found
}

func (c *Channel) find(id string) (r record, table string, found bool) {
	if c.table != nil {
		if r, found = c.table.store.get([]byte(id)); found {
			return r, c.source.Subscriptions.Table.Value, true
		}
	}
	r, found = c.subscriptions.fromAPI.get([]byte(id))
	return r, "", found
}

// Subscription returns the subscription with that id, if it is in force.
func (c *Channel) Subscription(id string) (_ Subscription, found bool) {
	r, table, found := c.find(id)
	if r.params.IsNull() {
		r.params = change.MapValue(nil, nil)
	}
	return Subscription{ID: id, Params: r.params.AppendJSON(nil), Broker: r.broker, Table: table}, found
}

// Misfits counts the subscriptions from the API, stored under an earlier config, that are invalid under this one. A
// start makes dead letters of them.
func (c *Channel) Misfits(store state.Store) (invalid int, example string) {
	s := &c.subscriptions
	if !c.IsEdited(store) {
		return 0, ""
	}
	s.fromAPI.space.ScanStored(store, []byte{recordKeys}, func(key, value []byte) bool {
		r, err := decodeRecord(value)
		if err == nil {
			_, err = s.memberOf(key[1:], &r)
		}
		if err != nil {
			invalid++
			if invalid == 1 {
				example = fmt.Sprintf("%q: %v", key[1:], err)
			}
		}
		return true
	})
	return invalid, example
}

// IsEdited reports whether the stored subscriptions were checked against other parameters or brokers. It is false of a
// new channel.
func (c *Channel) IsEdited(store state.Store) (isEdited bool) {
	s := &c.subscriptions
	s.fromAPI.space.ScanStored(store, []byte{fingerprintKey}, func(_, fingerprint []byte) bool {
		isEdited = !bytes.Equal(fingerprint, s.fingerprint())
		return false
	})
	return isEdited
}
