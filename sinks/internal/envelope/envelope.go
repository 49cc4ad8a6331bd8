// Package envelope reads the attributes of an action's CloudEvent without decoding its data.
package envelope

import (
	"iter"

	"ecad/internal/jsonstring"
	"ecad/sinks"
)

// ContentType is the attribute that binary mode sends as the content type.
const ContentType = "datacontenttype"

// Structured is the content type of a whole event.
const Structured = "application/cloudevents+json"

// Attributes yields each attribute's name and text. Text that has escapes is decoded in buffer, and so is valid only
// until the next attribute.
func Attributes(action *sinks.Action, buffer *[]byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, text []byte) bool) {
		head := action.Body[:action.DataAt]
		for nameAt := len(`{"`); ; {
			nameEnd, _ := jsonstring.End(head, nameAt)
			textAt := nameEnd + len(`":"`)
			textEnd, hasEscapes := jsonstring.End(head, textAt)
			if nameEnd < 0 || textEnd < 0 {
				return // the name was data's
			}
			text := head[textAt:textEnd]
			if hasEscapes {
				*buffer = jsonstring.AppendText((*buffer)[:0], text)
				text = *buffer
			}
			if !yield(head[nameAt:nameEnd], text) {
				return
			}
			nameAt = textEnd + len(`","`)
		}
	}
}
