package channel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/state"
)

const (
	longestID       = 512
	mostParamsBytes = 64 << 10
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
	if s.ID == "" || len(s.ID) > longestID || !utf8.ValidString(s.ID) {
		return fmt.Errorf("the id must be 1 to %d bytes of UTF-8", longestID)
	}
	if len(s.Params) > mostParamsBytes {
		return fmt.Errorf("params may have up to %d bytes", mostParamsBytes)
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

var errTaken = errors.New("a row of the channel's table has that id")

// Apply carries out requests as one moment. The token must tell it from every other. A subscription that has ceased
// to fit since it was checked becomes a dead letter.
func (c *Channel) Apply(arrived time.Time, token []byte, requests []Request) {
	s := &c.subscriptions
	c.rule.Runtime.Command(arrived, token, func() {
		for i := range requests {
			id := []byte(requests[i].ID)
			if requests[i].Delete {
				s.remove(s.put, id)
				continue
			}
			r, err := requests[i].record()
			if c.FromTable(requests[i].ID) {
				err = errTaken
			}
			if err == nil {
				err = s.store(s.put, id, r)
			}
			if err != nil {
				c.refuse(id, &r, err)
			}
		}
	})
}

// FromTable reports whether a row makes the subscription of that id.
func (c *Channel) FromTable(id string) (found bool) {
	if c.table != nil {
		_, found = c.table.shelf.get([]byte(id))
	}
	return found
}

func (c *Channel) find(id string) (r record, table string, found bool) {
	if c.table != nil {
		if r, found = c.table.shelf.get([]byte(id)); found {
			return r, c.source.Subscriptions.Table.Value, true
		}
	}
	r, found = c.subscriptions.put.get([]byte(id))
	return r, "", found
}

// Subscription returns one that is in force.
func (c *Channel) Subscription(id string) (_ Subscription, found bool) {
	r, table, found := c.find(id)
	if r.params.IsNull() {
		r.params = change.MapValue(nil, nil)
	}
	return Subscription{ID: id, Params: r.params.AppendJSON(nil), Broker: r.broker, Table: table}, found
}

// Conflicts notes a mistake if subscriptions from the API, stored under an earlier config, do not fit this one.
func (c *Channel) Conflicts(store state.Store, mistakes *config.Errors) {
	s, checked := &c.subscriptions, false
	s.put.space.ScanStored(store, []byte{termsKey}, func(_, terms []byte) bool {
		checked = bytes.Equal(terms, s.terms())
		return false
	})
	if checked {
		return
	}
	misfits, example := 0, ""
	s.put.space.ScanStored(store, []byte{recordKeys}, func(key, value []byte) bool {
		r, err := decodeRecord(value)
		if err == nil {
			_, err = s.memberOf(key[1:], &r)
		}
		if err != nil {
			misfits++
			if misfits == 1 {
				example = fmt.Sprintf("%q: %v", key[1:], err)
			}
		}
		return true
	})
	if misfits > 0 {
		mistakes.Add(c.rule.At, "after this edit, %d of the subscriptions to the channel %s would not fit (%s); undo the edit, "+
			"replace or delete those, or discard all with: ecad reset %[2]s", misfits, c.rule.Name, example)
	}
}
