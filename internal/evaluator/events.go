package evaluator

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/deadletter"
)

// AppendEvent adds an event's JSON to the payload of RaiseEvents.
func AppendEvent(payload, data []byte) []byte { return codec.AppendBytes(payload, data) }

func (e *Evaluator) raiseEvents(c *Command) {
	token := []byte(c.Token + "/")
	for r, number := codec.NewReader(c.Payload), int64(1); r.Len() > 0 && e.Err() == nil; number++ {
		data, err := change.ParseJSON(r.Bytes())
		if e.fail(err); err == nil {
			e.engine.External(c.Name, data, c.Time, strconv.AppendInt(token, number, 10))
		}
	}
}

// RecordsToken returns the Token of RaiseRecords. The incarnation tells a topic from an earlier one of its name.
func RecordsToken(event, topic string, partition int32, incarnation string) string {
	return fmt.Sprintf("%s/%d/%s/%s/", topic, partition, incarnation, event)
}

// AppendRecord adds a Kafka record to the payload of RaiseRecords. A nil value is a tombstone.
func AppendRecord(payload []byte, offset int64, at time.Time, value []byte) []byte {
	payload = binary.AppendVarint(binary.AppendVarint(payload, offset), at.UnixMicro())
	if value == nil {
		return append(payload, withoutValue)
	}
	return codec.AppendBytes(append(payload, withValue), value)
}

const withoutValue, withValue = 0, 1

var errTombstone = errors.New("it is a tombstone, which has no value; to pass over those, give the feed tombstones: skip")

func (e *Evaluator) raiseRecords(c *Command) {
	const offsetDigits = 20
	token := append(make([]byte, 0, len(c.Token)+offsetDigits), c.Token...)
	r := codec.NewReader(c.Payload)
	for r.Len() > 0 && e.Err() == nil {
		offset, at := r.Varint(), time.UnixMicro(r.Varint()).UTC()
		if r.Byte() == withoutValue {
			e.buryRecord(c, offset, at, nil, errTombstone)
			continue
		}
		value := r.Bytes()
		if data, err := change.ParseJSON(value); err != nil {
			e.buryRecord(c, offset, at, value, err)
		} else {
			e.engine.External(c.Name, data, at, strconv.AppendInt(token, offset, 10))
		}
	}
	e.fail(r.Err())
}

// maxBuriedValue is how much of a bad record its dead letter shows. Kafka has the rest.
const maxBuriedValue = 4 << 10

func (e *Evaluator) buryRecord(c *Command, offset int64, at time.Time, value []byte, cause error) {
	topic, rest, _ := strings.Cut(c.Token, "/")
	partition, _, _ := strings.Cut(rest, "/")
	letter := &deadletter.Letter{
		Time: at, Rule: deadletter.OfFeed + c.Name, Key: fmt.Sprintf("%s/%s/%d", topic, partition, offset),
		Cause: fmt.Sprintf("the record at topic %s, partition %s, offset %d is not JSON: %v", topic, partition, offset, cause),
	}
	if len(value) > 0 && value[0] == 0 {
		letter.Cause += "; it begins as a schema registry's formats do, and a feed takes only plain JSON"
	}
	if value != nil {
		letter.Change = change.AppendJSONString(nil, string(value[:min(len(value), maxBuriedValue)]))
	}
	if e.view.Shard.IsFirst() { // every shard sees the record
		e.feeds.outbox.Bury(letter)
	}
}
