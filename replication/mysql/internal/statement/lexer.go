package statement

import "ecad/internal/sqltoken"

// Mode is the session's sql_mode, as the binlog records it.
type Mode uint64

// The modes that change where a token ends.
const (
	ANSIQuotes         Mode = 1 << 2
	MSSQL              Mode = 1 << 10 // names may be in brackets
	NoBackslashEscapes Mode = 1 << 20
	MariaDB            Mode = 1 << 63 // no part of sql_mode: it says which server ran the statement
)

type token = sqltoken.Token

// lexer reads tokens one ahead. A copy of it is a bookmark.
type lexer struct {
	token
	scanner sqltoken.Scanner
}

func newLexer(sql string, mode Mode) *lexer {
	l := &lexer{scanner: sqltoken.Scanner{Rest: sql, Dialect: sqltoken.Dialect{
		ANSIQuotes: mode&ANSIQuotes != 0, BracketedNames: mode&MSSQL != 0, NoBackslashEscapes: mode&NoBackslashEscapes != 0, MariaDB: mode&MariaDB != 0,
	}}}
	l.advance()
	return l
}

func (l *lexer) advance() { l.token = l.scanner.Next() }

func (l *lexer) atEnd() bool { return l.Kind == sqltoken.End }

func (l *lexer) at(texts ...string) bool { return l.Is(texts...) }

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
	text := l.Text
	l.advance()
	return text
}

func (l *lexer) atName() bool { return l.IsName() }

// skip passes one token, all that is in a pair of parentheses, or a dot and its name, which may be a keyword.
func (l *lexer) skip() {
	if l.accept(".", "@") && !l.atName() {
		return
	}
	for depth := 0; !l.atEnd(); {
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
	for !l.atEnd() && !l.at(texts...) {
		l.skip()
	}
	return !l.atEnd()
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
