// Package extras writes and reads an action's Extras: what a sink needs beside the CloudEvent.
//
// They are stored in data_dir with the action:
//
//	a Format byte; Schemas and Value, each after its length; then each header's name and value, each after its length.
//	The first header may be the Request.
//
// An action thus carries all that it needs through a replay, a dead letter or a takeover, and nothing that it refers
// to has to be kept or collected.
package extras

import (
	"iter"

	"ecad/internal/codec"
	"ecad/sinks"
)

// Format says what an action's Key and data are.
type Format byte

// The numbers are stored in data_dir: append only.
const (
	CloudEvents Format = iota
	// Debezium has a record's key and value as the JSON of package connect. An empty Key is a null key, and null data is a tombstone.
	Debezium
)

// Extras shares the memory of its action.
type Extras struct {
	Format Format
	// Schemas is what connect.Pack returned. It is empty for an action that can only be sent as JSON.
	Schemas []byte
	// Value is the data as the JSON of package connect. It is empty where the data is that already.
	Value []byte
	// Headers is what AppendHeader wrote.
	Headers []byte
	Request Request
}

// AppendHeader adds to Extras.Headers.
func AppendHeader(dst []byte, name string, value []byte) []byte {
	return codec.AppendBytes(codec.AppendString(dst, name), value)
}

// Append adds the stored form, which is nothing for an action that needs no extras.
func (e *Extras) Append(dst []byte) []byte {
	if e.Format == CloudEvents && len(e.Schemas) == 0 && len(e.Headers) == 0 && e.Request.isZero() {
		return dst
	}
	dst = codec.AppendBytes(codec.AppendBytes(append(dst, byte(e.Format)), e.Schemas), e.Value)
	return append(e.Request.appendAsHeader(dst), e.Headers...)
}

// Of returns an action's extras.
func Of(action *sinks.Action) Extras {
	if len(action.Extras) == 0 {
		return Extras{}
	}
	r := codec.NewReader(action.Extras)
	e := Extras{Format: Format(r.Byte()), Schemas: r.Bytes(), Value: r.Bytes()}
	e.Request, e.Headers = cutRequest(r.Rest())
	return e
}

// FormatOf is Of(action).Format, and reads nothing else.
func FormatOf(action *sinks.Action) Format {
	if len(action.Extras) == 0 {
		return CloudEvents
	}
	return Format(action.Extras[0])
}

// EachHeader yields the headers' names and values in order.
func (e Extras) EachHeader() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for r := codec.NewReader(e.Headers); r.Len() > 0; {
			if !yield(r.Bytes(), r.Bytes()) {
				return
			}
		}
	}
}
