package change

import (
	"errors"
	"strings"
	"unicode/utf8"
)

const maxJSONDepth = 10_000

var (
	errJSONDepth    = errors.New("the JSON is nested more than 10,000 levels deep")
	errJSONExponent = errors.New("a number in the JSON has an exponent of more than nine digits")
)

// jsonScan is what one pass learns of a document. The standard library cannot do that pass: it allocates, lets
// invalid UTF-8 through, and calls a deep document invalid.
type jsonScan struct {
	valid        bool
	compact      bool // valid, and can be sent as it is
	hugeExponent bool
	depth        int
	at           int // where an invalid document goes wrong
}

func (s *jsonScan) checkLimits() error {
	switch {
	case s.depth > maxJSONDepth:
		return errJSONDepth
	case s.hugeExponent:
		return errJSONExponent
	}
	return nil
}

func scanJSON(text string) jsonScan {
	s := jsonScan{compact: true}
	s.valid = s.document(text)
	s.compact = s.compact && s.valid
	return s
}

// document scans without recursion, so nesting costs only one byte a level.
func (s *jsonScan) document(text string) bool {
	closers := make([]byte, 0, 64)
	for {
		if len(closers) > 0 && closers[len(closers)-1] == '}' && (!s.string(text) || !s.accept(text, ':')) {
			return false
		}
		if c := s.peek(text); c == '[' || c == '{' {
			s.at++
			s.depth = max(s.depth, len(closers)+1)
			if closer := c + (']' - '['); !s.accept(text, closer) {
				closers = append(closers, closer)
				continue
			}
		} else if !s.scalar(text, c) {
			return false
		}
		for len(closers) > 0 && s.accept(text, closers[len(closers)-1]) {
			closers = closers[:len(closers)-1]
		}
		if len(closers) == 0 {
			s.peek(text)
			return s.at == len(text)
		}
		if !s.accept(text, ',') {
			return false
		}
	}
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *jsonScan) peek(text string) byte {
	for ; s.at < len(text); s.at++ {
		if c := text[s.at]; !isSpace(c) {
			return c
		}
		s.compact = false
	}
	return 0
}

func (s *jsonScan) accept(text string, c byte) bool {
	if s.peek(text) != c {
		return false
	}
	s.at++
	return true
}

func (s *jsonScan) scalar(text string, first byte) bool {
	word := "null"
	switch first {
	case '"':
		return s.string(text)
	case 't':
		word = "true"
	case 'f':
		word = "false"
	case 'n':
	default:
		end, exponent := scanNumber(text, s.at)
		if end < 0 {
			return false
		}
		s.hugeExponent = s.hugeExponent || len(strings.TrimLeft(exponent, "0")) > maxExponentDigits
		s.at = end
		return true
	}
	if !strings.HasPrefix(text[s.at:], word) {
		return false
	}
	s.at += len(word)
	return true
}

func (s *jsonScan) string(text string) bool {
	if !s.accept(text, '"') {
		return false
	}
	for s.at = skipPlain(text, s.at); s.at < len(text); s.at = skipPlain(text, s.at) {
		switch rest := text[s.at:]; {
		case rest[0] == '"':
			s.at++
			return true
		case rest[0] >= utf8.RuneSelf:
			r, size := utf8.DecodeRuneInString(rest)
			s.compact = s.compact && !mustEscape(r, size)
			s.at += size
		case rest[0] != '\\' || len(rest) < 2:
			return false
		case strings.IndexByte(`"\/bfnrt`, rest[1]) >= 0:
			s.at += 2
		case unicodeEscape(rest) >= 0:
			s.at += len(`\u0000`)
		default:
			return false
		}
	}
	return false
}

// scanNumber returns the end of the JSON number at i, or -1, and the digits of its exponent.
func scanNumber(text string, i int) (end int, exponent string) {
	if i < len(text) && text[i] == '-' {
		i++
	}
	end = skipDigits(text, i)
	if end == i || text[i] == '0' && end > i+1 {
		return -1, ""
	}
	if end < len(text) && text[end] == '.' {
		i = end + 1
		end = skipDigits(text, i)
		if end == i {
			return -1, ""
		}
	}
	if end < len(text) && (text[end] == 'e' || text[end] == 'E') {
		i = end + 1
		if i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		end = skipDigits(text, i)
		if end == i {
			return -1, ""
		}
		exponent = text[i:end]
	}
	return end, exponent
}

func isJSONNumber(text string) bool {
	end, _ := scanNumber(text, 0)
	return end == len(text)
}

func skipDigits(text string, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

func skipSpace(text string, i int) int {
	for i < len(text) && isSpace(text[i]) {
		i++
	}
	return i
}

func trimSpace(text string) string { return strings.Trim(text, " \n\t\r") }
