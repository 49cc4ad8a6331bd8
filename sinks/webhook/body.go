package webhook

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"ecad/internal/config"
	"ecad/internal/jsonstring"
	"ecad/sinks"
	"ecad/sinks/internal/envelope"
)

// The values of batch.as.
const (
	unbatched = ""
	asArray   = "array"
	asLines   = "lines"
)

// bodyFormat says how actions become a request's body.
type bodyFormat struct {
	raw     bool // data alone, without the CloudEvent
	text    bool // data that is text loses its quotes
	batchAs string
}

func parseFormat(settings *config.Webhook) (bodyFormat, error) {
	f := bodyFormat{text: settings.Body == "text"}
	f.raw = settings.Raw || f.text
	switch batch := settings.Batch; {
	case batch == nil:
	case f.text && batch.As == asArray:
		return f, errors.New("body: text cannot go in a JSON array: set batch.as to lines")
	case f.text || batch.As == asLines:
		f.batchAs = asLines
	default:
		f.batchAs = asArray
	}
	return f, nil
}

// item returns what is sent of one action.
func (f bodyFormat) item(action *sinks.Action) (item []byte, contentType string) {
	switch data := action.Data(); {
	case !f.raw:
		return action.Body, envelope.Structured
	case f.text && data[0] == '"':
		return jsonstring.AppendText(nil, data[1:len(data)-1]), "text/plain; charset=utf-8"
	default:
		return data, "application/json"
	}
}

func (f bodyFormat) body(batch []sinks.Action) (body []byte, contentType string) {
	if f.batchAs == unbatched {
		return f.item(&batch[0])
	}
	items, size := make([][]byte, len(batch)), len(batch)+1
	for i := range batch {
		items[i], _ = f.item(&batch[i])
		size += len(items[i])
	}
	body = make([]byte, 0, size)
	if f.batchAs == asLines {
		for _, item := range items {
			body = append(append(body, bytes.TrimSuffix(item, []byte("\n"))...), '\n')
		}
		return body, "application/x-ndjson"
	}
	for _, item := range items {
		body = append(append(body, ','), item...)
	}
	body[0] = '['
	if f.raw {
		return append(body, ']'), "application/json"
	}
	return append(body, ']'), "application/cloudevents-batch+json"
}

// requestID is a lone action's id, or else a hash of all the ids. So two requests share one only if they have the same actions.
func requestID(batch []sinks.Action) string {
	var ids, buffer []byte
	for i := range batch {
		for name, text := range envelope.Attributes(&batch[i], &buffer) {
			if string(name) == "id" {
				ids = append(ids, text...)
				break
			}
		}
	}
	if len(batch) == 1 {
		return string(ids)
	}
	hash := sha256.Sum256(ids)
	return hex.EncodeToString(hash[:16])
}
