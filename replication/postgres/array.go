package postgres

import (
	"bytes"

	"ecad/change"
)

// arrayReader turns the text of one type of array into JSON, reusing its buffers.
type arrayReader struct {
	*columnType
	unquoted, converted []byte
}

// appendList drops the array's bounds. Text that is not an array becomes a JSON string.
func (r *arrayReader) appendList(cell, text []byte) []byte {
	rest := text
	if len(rest) > 0 && rest[0] == '[' {
		_, rest, _ = bytes.Cut(rest, []byte("="))
	}
	list, ok := r.appendElements(cell, rest)
	if cap(r.unquoted)+cap(r.converted) > slabSize {
		r.unquoted, r.converted = nil, nil
	}
	if !ok {
		return change.AppendJSONString(cell, string(text))
	}
	return list
}

func (r *arrayReader) appendElements(list, text []byte) (_ []byte, ok bool) {
	depth := 0
	for len(text) > 0 {
		for len(text) > 0 && text[0] == '{' {
			list, text, depth = append(list, '['), text[1:], depth+1
		}
		if depth == 0 || len(text) == 0 {
			return nil, false
		}
		if isEmpty := text[0] == '}' && list[len(list)-1] == '['; !isEmpty {
			if list, text, ok = r.appendElement(list, text); !ok {
				return nil, false
			}
		}
		for depth > 0 && len(text) > 0 && text[0] == '}' {
			list, text, depth = append(list, ']'), text[1:], depth-1
		}
		if depth == 0 {
			return list, len(text) == 0
		}
		if len(text) == 0 || text[0] != r.delimiter {
			return nil, false
		}
		list, text = append(list, ','), text[1:]
	}
	return nil, false
}

func (r *arrayReader) appendElement(list, text []byte) (_, rest []byte, ok bool) {
	var value []byte
	if text[0] == '"' {
		if value, rest, ok = r.unquote(text); !ok {
			return nil, nil, false
		}
	} else {
		end := 0
		for end < len(text) && text[end] != r.delimiter && text[end] != '}' {
			end++
		}
		value, rest = text[:end], text[end:]
		if string(value) == "NULL" {
			return append(list, "null"...), rest, true
		}
	}
	if r.element.convert != nil {
		r.converted = r.element.convert(r.converted[:0], value)
		value = r.converted
	}
	if value == nil {
		value = []byte{} // nil would be NULL
	}
	return change.AppendCellJSON(list, &change.Column{Kind: r.element.kind}, value), rest, true
}

func (r *arrayReader) unquote(text []byte) (value, rest []byte, ok bool) {
	r.unquoted = r.unquoted[:0]
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return r.unquoted, text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		r.unquoted = append(r.unquoted, text[i])
	}
	return nil, nil, false
}
