package commands

import (
	"bytes"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/refusal"
)

// encodeLines makes the payload of RaiseEvents from NDJSON. Blank lines count only for the numbering.
func encodeLines(body []byte) (payload []byte, events int, err error) {
	if bytes.HasPrefix(body, []byte("\xff\xfe")) || bytes.HasPrefix(body, []byte("\xfe\xff")) {
		return nil, 0, refusal.New(refusal.ErrInvalid, "the body is in UTF-16; send it in UTF-8")
	}
	number := 0
	for line := range bytes.Lines(body) {
		number++
		line = bytes.TrimPrefix(line, []byte("\ufeff")) // on any line, since files may have been joined
		if line = bytes.TrimRight(line, " \t\r\n"); len(line) == 0 {
			continue
		}
		if _, err := change.ParseJSON(line); err != nil {
			return nil, 0, refusal.New(refusal.ErrInvalid, "line %d must be one JSON value: %v; no event was raised, so correct it and send all lines again", number, err)
		}
		payload, events = evaluator.AppendEvent(payload, line), events+1
	}
	return payload, events, nil
}
