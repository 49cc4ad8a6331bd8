package statement

import "strings"

// Mode is the session's sql_mode, as the binlog records it.
type Mode uint64

// The modes that change where a token ends.
const (
	ANSIQuotes         Mode = 1 << 2
	MSSQL              Mode = 1 << 10 // names may be in brackets
	NoBackslashEscapes Mode = 1 << 20
	MariaDB            Mode = 1 << 63 // no part of sql_mode: it says which server ran the statement
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword, a bare name or a number
	quotedToken           // a quoted name
	stringToken
	symbolToken
)

type token struct {
	kind tokenKind
	text string // inside any quotes, and still escaped in a stringToken
}

// lexer reads tokens one ahead. A copy of it is a bookmark.
type lexer struct {
	token
	rest        string
	mode        Mode
	inVersioned bool // inside /*! … */, which the server executes
}

func newLexer(sql string, mode Mode) *lexer {
	l := &lexer{rest: sql, mode: mode}
	l.advance()
	return l
}

func isWordByte(b byte) bool {
	return b >= 0x80 || b == '_' || b == '$' || b-'0' <= 9 || b|0x20-'a' < 26
}

func (l *lexer) advance() {
	l.skipBlanks()
	if l.rest == "" {
		l.token = token{}
		return
	}
	switch first := l.rest[0]; {
	case first == '`' || first == '"' && l.mode&ANSIQuotes != 0:
		l.cutName(first)
	case first == '[' && l.mode&MSSQL != 0:
		l.cutName(']')
	case first == '\'' || first == '"':
		l.token = token{stringToken, l.cutQuoted(first, l.mode&NoBackslashEscapes == 0)}
	case isWordByte(first):
		end := 1
		for end < len(l.rest) && isWordByte(l.rest[end]) {
			end++
		}
		l.token, l.rest = token{wordToken, l.rest[:end]}, l.rest[end:]
	default:
		l.token, l.rest = token{symbolToken, l.rest[:1]}, l.rest[1:]
	}
}

func (l *lexer) cutName(closing byte) {
	quote := string(rune(closing))
	l.token = token{quotedToken, strings.ReplaceAll(l.cutQuoted(closing, false), quote+quote, quote)}
}

func (l *lexer) cutQuoted(quote byte, backslashes bool) string {
	text := l.rest[1:]
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashes, text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			l.rest = text[i+1:]
			return text[:i]
		}
	}
	l.rest = ""
	return text
}

func (l *lexer) skipBlanks() {
	for l.rest != "" {
		switch rest := l.rest; {
		case rest[0] <= ' ':
			l.rest = rest[1:]
		case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			_, l.rest, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*!"), l.mode&MariaDB != 0 && strings.HasPrefix(rest, "/*M!"):
			// Where the server passed over one for its version, it has logged a space for the "!".
			_, rest, _ = strings.Cut(rest, "!")
			l.rest, l.inVersioned = rest[l.versionSize(rest):], true
		case strings.HasPrefix(rest, "/*"):
			_, l.rest, _ = strings.Cut(rest[2:], "*/")
		case l.inVersioned && strings.HasPrefix(rest, "*/"):
			l.rest, l.inVersioned = rest[2:], false
		default:
			return
		}
	}
}

// versionSize counts the digits of a version. Any after them begin a name or a number.
func (l *lexer) versionSize(text string) int {
	switch digits := len(text) - len(strings.TrimLeft(text, "0123456789")); {
	case digits < 5:
		return 0
	case digits > 5 && (l.mode&MariaDB != 0 || len(text) > 6 && text[6] <= ' '):
		return 6
	}
	return 5
}

func (l *lexer) at(texts ...string) bool { return l.is(texts...) }

// is reports whether the token is one of the keywords or symbols.
func (t token) is(texts ...string) bool {
	if t.kind == wordToken || t.kind == symbolToken {
		for _, text := range texts {
			if strings.EqualFold(t.text, text) {
				return true
			}
		}
	}
	return false
}

func (l *lexer) accept(texts ...string) bool {
	found := l.at(texts...)
	if found {
		l.advance()
	}
	return found
}

func (l *lexer) skipAll(texts ...string) {
	for l.at(texts...) {
		l.advance()
	}
}

func (l *lexer) take() string {
	text := l.text
	l.advance()
	return text
}

func (l *lexer) atName() bool { return l.kind == wordToken || l.kind == quotedToken }

// skip passes one token, all that is in a pair of parentheses, or a dot and its name, which may be a keyword.
func (l *lexer) skip() {
	if l.accept(".", "@") && !l.atName() {
		return
	}
	for depth := 0; l.kind != endToken; {
		if l.at("(") {
			depth++
		} else if l.at(")") {
			depth--
		}
		l.advance()
		if depth <= 0 {
			return
		}
	}
}

// seek moves to the first of the texts that is outside parentheses.
func (l *lexer) seek(texts ...string) bool {
	for l.kind != endToken && !l.at(texts...) {
		l.skip()
	}
	return l.kind != endToken
}

// path reads a.b.c, and passes a final .*
func (l *lexer) path() (parts []string) {
	for l.accept("."); l.atName(); {
		parts = append(parts, l.take())
		if !l.accept(".") {
			return parts
		}
	}
	l.accept("*")
	return parts
}
