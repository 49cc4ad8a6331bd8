package runtime

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// plainKeys gives one form to the ways of writing a key. State is kept by value, so 1 and 1.00 must have one shard, as
// must a date and its midnight. Actions are ordered by text, so the form depends on nothing but that. Keys that differ
// may share a form. Stored state is divided by it, so it must never change.
type plainKeys struct{ number, digest []byte }

// of leaves integers and ordinary text as they are. The result is valid until the next call.
func (p *plainKeys) of(key []byte) []byte {
	if len(key) == 0 || key[0] != '{' && key[0] != '[' {
		return p.scalar(key)
	}
	// A sum, because maps are equal whatever the order of their entries.
	var sum uint64
	for len(key) > 0 {
		var token []byte
		if token, key = nextScalar(key); token != nil {
			sum += xxhash.Sum64(p.scalar(token))
		}
	}
	p.digest = binary.BigEndian.AppendUint64(p.digest[:0], sum)
	return p.digest
}

// nextScalar cuts a name, a value or else a mark off some JSON. For a mark, the token is nil.
func nextScalar(text []byte) (token, rest []byte) {
	if text[0] != '"' {
		switch end := bytes.IndexAny(text, `{}[],:"`); {
		case end < 0:
			return text, nil
		case end == 0:
			return nil, text[1:]
		default:
			return text[:end], text[end:]
		}
	}
	escaped := false
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if escaped {
				return unquoted(text[:i+1]), text[i+1:]
			}
			return text[1:i], text[i+1:]
		}
	}
	return text, nil
}

func unquoted(quoted []byte) []byte {
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return quoted
	}
	return []byte(text)
}

var zero, one = []byte("0"), []byte("1")

func (p *plainKeys) scalar(text []byte) []byte {
	switch {
	case string(text) == "true":
		return one
	case string(text) == "false":
		return zero
	case len(text) == 0 || text[0] != '-' && (text[0] < '0' || text[0] > '9'):
		return text
	case len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == 'T':
		return bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("Z")), []byte("T00:00:00"))
	}
	return p.plainNumber(text)
}

func (p *plainKeys) plainNumber(text []byte) []byte {
	hasPoint, hasExponent := false, false
	for _, c := range text {
		switch {
		case '0' <= c && c <= '9', c == '-', c == '+':
		case c == '.':
			hasPoint = true
		case c == 'e', c == 'E':
			hasExponent = true
		default:
			return text
		}
	}
	if hasExponent {
		if number, err := strconv.ParseFloat(string(text), 64); err == nil {
			p.number = strconv.AppendFloat(p.number[:0], number, 'f', -1, 64)
			text = p.number
		}
	} else if hasPoint {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	if string(text) == "-0" {
		return zero
	}
	return text
}
