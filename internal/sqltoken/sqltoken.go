// Package sqltoken splits the SQL of MySQL, MariaDB and Postgres into tokens, and passes over its comments.
package sqltoken

import (
	"regexp"
	"strings"
)

// Dialect says where a token ends. The zero value is MySQL's default.
type Dialect struct {
	ANSIQuotes         bool // "x" is a name
	BracketedNames     bool // so is [x]
	NoBackslashEscapes bool
	MariaDB            bool // /*M! … */ is executed too
	// Postgres has dollar quotes, E'…' and nested comments, and neither # nor /*! … */. It implies ANSIQuotes and
	// NoBackslashEscapes.
	Postgres bool
	// Script is a file for a client, in which a backslash begins a command that ends with its line.
	Script bool
}

// Kind is the sort of a token.
type Kind uint8

// The kinds.
const (
	End    Kind = iota
	Word        // a keyword, a bare name or the digits of a number
	Quoted      // a quoted name
	String
	Symbol // one character
)

// Token is one word, name, string or symbol.
type Token struct {
	Kind Kind
	Text string // inside any quotes, and still escaped in a String
	// escapes undoes those of a String. It is nil if there can be none.
	escapes *strings.Replacer
}

var (
	doubledQuotes = strings.NewReplacer(`''`, `'`)
	backslashes   = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\"`, `"`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\0`, "\x00", `\Z`, "\x1a")
)

// Value returns what a String stands for, in SQL as a server prints it.
func (t Token) Value() string {
	if t.escapes == nil {
		return t.Text
	}
	return t.escapes.Replace(t.Text)
}

// Is reports whether the token is one of the keywords or symbols.
func (t Token) Is(texts ...string) bool {
	if t.Kind == Word || t.Kind == Symbol {
		for _, text := range texts {
			if strings.EqualFold(t.Text, text) {
				return true
			}
		}
	}
	return false
}

// IsName reports whether the token may be one.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// Scanner reads tokens from the start of Rest. A copy of it is a bookmark.
type Scanner struct {
	Rest string
	Dialect
	// Unclosed means that the text has ended inside quotes.
	Unclosed    bool
	inVersioned bool // inside /*! … */, which the server executes
}

func isWordByte(b byte) bool {
	return b >= 0x80 || b == '_' || b == '$' || b-'0' <= 9 || b|0x20-'a' < 26
}

var dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\pN_]*)?\$`)

// Next returns the zero Token at the end.
func (s *Scanner) Next() Token {
	s.SkipBlanks()
	if s.Rest == "" {
		return Token{}
	}
	switch first := s.Rest[0]; {
	case first == '`' || first == '"' && (s.ANSIQuotes || s.Postgres):
		return s.cutName(first)
	case first == '[' && s.BracketedNames:
		return s.cutName(']')
	case (first == '\'' || first == '"') && (s.NoBackslashEscapes || s.Postgres):
		return Token{String, s.cutQuoted(first, false), doubledQuotes}
	case first == '\'' || first == '"':
		return Token{String, s.cutQuoted(first, true), backslashes}
	case s.Postgres && first|0x20 == 'e' && strings.HasPrefix(s.Rest[1:], "'"):
		s.Rest = s.Rest[1:]
		return Token{String, s.cutQuoted('\'', true), backslashes}
	case s.Postgres && first == '$' && dollarQuote.MatchString(s.Rest):
		quote := dollarQuote.FindString(s.Rest)
		text, rest, closed := strings.Cut(s.Rest[len(quote):], quote)
		s.Rest, s.Unclosed = rest, !closed
		return Token{Kind: String, Text: text}
	case isWordByte(first):
		end := 1
		for end < len(s.Rest) && isWordByte(s.Rest[end]) {
			end++
		}
		return s.cut(Word, end)
	}
	return s.cut(Symbol, 1)
}

func (s *Scanner) cut(kind Kind, size int) Token {
	token := Token{Kind: kind, Text: s.Rest[:size]}
	s.Rest = s.Rest[size:]
	return token
}

func (s *Scanner) cutName(closing byte) Token {
	quote := string(rune(closing))
	return Token{Kind: Quoted, Text: strings.ReplaceAll(s.cutQuoted(closing, false), quote+quote, quote)}
}

func (s *Scanner) cutQuoted(quote byte, backslashes bool) string {
	text := s.Rest[1:]
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashes, text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			s.Rest = text[i+1:]
			return text[:i]
		}
	}
	s.Rest, s.Unclosed = "", true
	return text
}

// SkipBlanks moves to the next token.
func (s *Scanner) SkipBlanks() {
	for s.Rest != "" {
		switch rest := s.Rest; {
		case rest[0] <= ' ':
			s.Rest = rest[1:]
		case rest[0] == '#' && !s.Postgres, strings.HasPrefix(rest, "--") && (s.Postgres || len(rest) == 2 || rest[2] <= ' '):
			_, s.Rest, _ = strings.Cut(rest, "\n")
		case rest[0] == '\\' && s.Script: // mariadb-dump has one inside a versioned comment
			_, s.Rest, _ = strings.Cut(rest, "\n")
			s.inVersioned = false
		case s.Postgres && strings.HasPrefix(rest, "/*"):
			s.skipNestedComment()
		case strings.HasPrefix(rest, "/*!"), s.MariaDB && strings.HasPrefix(rest, "/*M!"):
			// Where the server passed over one for its version, it has logged a space for the "!".
			_, rest, _ = strings.Cut(rest, "!")
			s.Rest, s.inVersioned = rest[s.versionSize(rest):], true
		case strings.HasPrefix(rest, "/*"):
			_, s.Rest, _ = strings.Cut(rest[2:], "*/")
		case s.inVersioned && strings.HasPrefix(rest, "*/"):
			s.Rest, s.inVersioned = rest[2:], false
		default:
			return
		}
	}
}

func (s *Scanner) skipNestedComment() {
	s.Rest = s.Rest[2:]
	for depth := 1; depth > 0 && s.Rest != ""; {
		switch {
		case strings.HasPrefix(s.Rest, "/*"):
			s.Rest, depth = s.Rest[2:], depth+1
		case strings.HasPrefix(s.Rest, "*/"):
			s.Rest, depth = s.Rest[2:], depth-1
		default:
			s.Rest = s.Rest[1:]
		}
	}
}

// versionSize counts the digits of a version. Any after them begin a name or a number.
func (s *Scanner) versionSize(text string) int {
	switch digits := len(text) - len(strings.TrimLeft(text, "0123456789")); {
	case digits < 5:
		return 0
	case digits > 5 && (s.MariaDB || len(text) > 6 && text[6] <= ' '):
		return 6
	}
	return 5
}
