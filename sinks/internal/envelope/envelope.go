// Package envelope reads the attributes of an action's CloudEvent without decoding its data.
package envelope

import (
	"bytes"
	"encoding/json"
	"iter"

	"ecad/sinks"
)

// ContentType is the attribute that binary mode sends as the content type.
const ContentType = "datacontenttype"

// Structured is the content type of a whole event.
const Structured = "application/cloudevents+json"

// Attributes yields each attribute's name and text. It allocates only for text with an escape in it.
func Attributes(action *sinks.Action) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		rest := action.Body[:action.DataAt]
		for {
			var name, value []byte
			name, rest = nextString(rest)
			if value, rest = nextString(rest); rest == nil || !yield(name, value) {
				return
			}
		}
	}
}

// nextString returns the next JSON string's text and what follows it, which is nil if there is no string.
func nextString(b []byte) (text, rest []byte) {
	start := bytes.IndexByte(b, '"')
	if start < 0 {
		return nil, nil
	}
	escaped := false
	for i := start + 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if escaped {
				return unescape(b[start : i+1]), b[i+1:]
			}
			return b[start+1 : i], b[i+1:]
		}
	}
	return nil, nil
}

func unescape(quoted []byte) []byte {
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return quoted[1 : len(quoted)-1]
	}
	return []byte(text)
}
