// Package journal keeps a store in a compacted Kafka topic, a record for each key, and brings data_dir up to date
// from it. It elects nobody: package cluster decides who may write.
//
// The records, which every later release must read:
//
//	key                       value
//	"origin"                  the topic's random name. It is the first record and is never written again, so a topic
//	                          that was made anew has another, and one that has lost its oldest records has none
//	"head"                    a Head, as JSON. It is the last record of every transaction
//	's', a key of the store   its value; or, with the header "parts" (4 bytes), nothing: the value is in so many parts
//	'p', that key, 4 bytes    one part. A value's parts are the records right before its own
//
// Of a key longer than 4 KiB, a record's key has the first 4 KiB and the SHA-256 of the whole. The value then begins
// with the length of the rest of the key (4 bytes), and that rest.
package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ecad/internal/failover"
	"ecad/internal/kafkaclient"
	"ecad/internal/shard"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/replication"
)

// format rises when an older ecad could no longer read the topic, and so with the store's own format: the topic holds
// the store's records. 2 has those of the store's format 3.
const format = 2

const (
	originKey   = "origin"
	headKey     = "head"
	storeKeys   = 's'
	partKeys    = 'p'
	partsHeader = "parts"

	// A batch is sent once it has batchBytes. With one more part it is still within a broker's default limit of 1 MiB.
	batchBytes = 512 << 10
	partBytes  = 384 << 10
	// keyBytes is as much of a key as a record's key holds. Keys have no bound, since a window's group is in its key.
	keyBytes = 4 << 10
)

// Head describes the state as of one transaction, for a member that has not read it.
type Head struct {
	Format int `json:"format"`
	// Origin repeats the topic's first record.
	Origin string `json:"origin"`
	// Fill is set once the topic has been overwritten with a data_dir.
	Fill Fill `json:"fill,omitzero"`
	// Filling means that a data_dir is being copied to the topic, which does not hold a whole state yet.
	Filling bool `json:"filling,omitempty"`
	// Store is the store's identity, and Position the token of its place in the log. Both are empty before the first start.
	Store    string `json:"store,omitempty"`
	Position string `json:"position,omitempty"`
	Term
	// Layout is set in the reader's topic, and Shard in a shard's.
	Layout *shard.Layout   `json:"layout,omitempty"`
	Shard  *shard.Progress `json:"shard,omitempty"`
}

// HasState reports whether a member could go on from the topic.
func (h Head) HasState() bool { return (h.Position != "" || h.Shard != nil) && !h.Filling }

// describe sets the fields that repeat a store's state.
func (h *Head) describe(t *Topic, read func(key []byte) ([]byte, error)) error {
	identity, identityErr := read(state.Identity.Key())
	position, positionErr := read(state.Position.Key())
	h.Store, h.Position, h.Layout, h.Shard = string(identity), string(position), nil, nil
	var err error
	if t.isShards() {
		h.Shard, err = readJSON[shard.Progress](read, state.Shard)
	} else {
		h.Layout, err = readJSON[shard.Layout](read, state.Layout)
	}
	return errors.Join(identityErr, positionErr, err)
}

// readJSON returns nil for a key that is missing.
func readJSON[T any](read func(key []byte) ([]byte, error), section state.Section) (value *T, _ error) {
	text, err := read(section.Key())
	if text == nil || err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

// Fill is one copying of a data_dir to the topic. It begins a new history: what a member has read before may have
// been lost, and offsets may have been used again.
type Fill struct {
	Name string `json:"name"` // random
	// History and Offset are how far that data_dir had read. One that had read no further holds nothing newer.
	History string `json:"history,omitempty"`
	Offset  int64  `json:"offset,omitempty"`
}

// history is what a data_dir knows the topic by, as its Progress.History.
func (h Head) history() string { return h.Origin + h.Fill.Name }

// Term says who writes, and from which database.
type Term struct {
	Member   string `json:"member"`
	Database string `json:"database"`
	// Server is the token of the end of the server's log when the term began. It names the server, and on Postgres
	// its timeline, even before the Position has reached them. MySQL's promotion shows only with the first write.
	Server string `json:"server"`
}

// CheckHistory is failover.CheckHistory for the state that the head describes.
func (h Head) CheckHistory(ctx context.Context, source replication.Source, database string) error {
	switch {
	case h.Position == "":
		return nil
	case h.Database != database:
		return fmt.Errorf("%w: %q, where source.url names %q", failover.ErrOtherDatabase, h.Database, database)
	}
	if err := failover.CheckHistory(ctx, source, h.Server); err != nil {
		return err
	}
	return failover.CheckHistory(ctx, source, h.Position)
}

func (t *Topic) decodeHead(record *kafkaclient.Record) (head Head, err error) {
	if json.Unmarshal(record.Value, &head) != nil || head.Format < 1 {
		return head, t.foreignRecord(record)
	}
	if head.Format > format {
		return head, t.problem(fmt.Sprintf("has format %d, from a newer ecad, and this one reads up to %d", head.Format, format), "upgrade ecad")
	}
	return head, nil
}

func partsOf(size int) int {
	if size <= partBytes {
		return 0
	}
	return (size + partBytes - 1) / partBytes
}

// encoder turns changes into records.
type encoder struct {
	add func(key, value []byte, headers ...kafkaclient.Header) error
	key []byte
}

// shortKey stands for a key of more than keyBytes.
func shortKey(key []byte) []byte {
	sum := sha256.Sum256(key)
	return slices.Concat(key[:keyBytes], sum[:])
}

func shorten(c store.Change) store.Change {
	rest := c.Key[keyBytes:]
	short := store.Change{Key: shortKey(c.Key), OldSize: 4 + len(rest) + c.OldSize}
	if c.Value != nil {
		short.Value = slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(rest))), rest, c.Value)
	}
	return short
}

// addChange takes a store's key and its whole value as the records have them.
func addChange(batch store.ReplicaBatch, key, value []byte) error {
	switch {
	case len(key) <= keyBytes:
		return batch.Add(key, value)
	case value == nil:
		return batch.DeleteFunc(key[:keyBytes], func(long []byte) bool { return bytes.Equal(shortKey(long), key) })
	case len(value) < 4 || int64(binary.BigEndian.Uint32(value)) > int64(len(value)-4):
		return errors.New("the value lacks the rest of its key")
	}
	end := 4 + int(binary.BigEndian.Uint32(value))
	return batch.Add(slices.Concat(key[:keyBytes], value[4:end]), value[end:])
}

func (e *encoder) change(c store.Change) (err error) {
	if len(c.Key) > keyBytes {
		c = shorten(c)
	}
	parts := partsOf(len(c.Value))
	for i := 0; i < parts && err == nil; i++ {
		err = e.add(e.partKey(c.Key, i), c.Value[i*partBytes:min((i+1)*partBytes, len(c.Value))])
	}
	if err != nil {
		return err
	}
	e.key = append(append(e.key[:0], storeKeys), c.Key...)
	if parts == 0 {
		err = e.add(e.key, c.Value)
	} else {
		err = e.add(e.key, []byte{}, kafkaclient.Header{Name: partsHeader, Value: binary.BigEndian.AppendUint32(nil, uint32(parts))})
	}
	for i := parts; i < partsOf(c.OldSize) && err == nil; i++ {
		err = e.add(e.partKey(c.Key, i), nil)
	}
	return err
}

func (e *encoder) partKey(key []byte, index int) []byte {
	e.key = binary.BigEndian.AppendUint32(append(append(e.key[:0], partKeys), key...), uint32(index))
	return e.key
}

// assembler puts a value's parts together.
type assembler struct {
	value []byte
	first int64 // the offset of the first part
	parts int64
}

func (a *assembler) addPart(record *kafkaclient.Record) {
	isFirst := binary.BigEndian.Uint32(record.Key[len(record.Key)-4:]) == 0
	switch {
	case record.Value == nil:
		*a = assembler{}
	case isFirst:
		*a = assembler{value: append([]byte{}, record.Value...), first: record.Offset, parts: 1}
	case a.parts > 0 && record.Offset == a.first+a.parts:
		a.value = append(a.value, record.Value...)
		a.parts++
	default:
		*a = assembler{}
	}
}

// valueOf takes a store key's record. It reports false if compaction has removed some of its parts, which happens only
// when a later record has the key's next value.
func (a *assembler) valueOf(record *kafkaclient.Record) ([]byte, bool) {
	parts := *a
	*a = assembler{}
	for _, header := range record.Headers {
		if header.Name == partsHeader && len(header.Value) == 4 {
			return parts.value, parts.parts == int64(binary.BigEndian.Uint32(header.Value)) && record.Offset == parts.first+parts.parts
		}
	}
	return record.Value, true
}
