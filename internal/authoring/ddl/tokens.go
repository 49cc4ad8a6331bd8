package ddl

import (
	"slices"

	"ecad/internal/sqltoken"
)

// tokens are a statement, or a part of one.
type tokens []sqltoken.Token

// at returns the zero Token past the end.
func (t tokens) at(i int) sqltoken.Token {
	if i < len(t) {
		return t[i]
	}
	return sqltoken.Token{}
}

func (t tokens) from(i int) tokens { return t[min(i, len(t)):] }

func (t tokens) startsWith(keywords ...string) bool {
	for i, keyword := range keywords {
		if !t.at(i).Is(keyword) {
			return false
		}
	}
	return true
}

// accept drops these keywords from the start, if they are there.
func (t *tokens) accept(keywords ...string) bool {
	found := t.startsWith(keywords...)
	if found {
		*t = t.from(len(keywords))
	}
	return found
}

// skipAll drops any of these keywords from the start.
func (t *tokens) skipAll(keywords ...string) {
	for t.at(0).Is(keywords...) {
		*t = t.from(1)
	}
}

func nesting(token sqltoken.Token) int {
	switch {
	case token.Is("(", "["):
		return 1
	case token.Is(")", "]"):
		return -1
	}
	return 0
}

// index returns the place of the first token outside brackets at which a test holds, or else the length.
func (t tokens) index(test func(rest tokens) bool) int {
	depth := 0
	for i, token := range t {
		if depth == 0 && test(t[i:]) {
			return i
		}
		depth += nesting(token)
	}
	return len(t)
}

// after returns what follows the first run of these keywords outside brackets.
func (t tokens) after(keywords ...string) (rest tokens, found bool) {
	at := t.index(func(rest tokens) bool { return rest.startsWith(keywords...) })
	return t.from(at + len(keywords)), at < len(t)
}

func (t tokens) has(keywords ...string) bool {
	_, found := t.after(keywords...)
	return found
}

// split returns the parts between the commas outside brackets, but for empty ones.
func (t tokens) split() (parts []tokens) {
	for len(t) > 0 {
		end := t.index(func(rest tokens) bool { return rest[0].Is(",") })
		if end > 0 {
			parts = append(parts, t[:end])
		}
		t = t.from(end + 1)
	}
	return parts
}

// bracketed returns the parts in the first brackets, and what follows those.
func (t tokens) bracketed() (parts []tokens, rest tokens) {
	inside, _ := t.after("(")
	end := inside.index(func(rest tokens) bool { return rest[0].Is(")") })
	return inside[:end].split(), inside.from(end + 1)
}

func (t tokens) isBalanced() bool {
	depth := 0
	return !slices.ContainsFunc(t, func(token sqltoken.Token) bool { depth += nesting(token); return depth < 0 }) && depth == 0
}

// text joins them without spaces, as for a number with a sign and a point.
func (t tokens) text() (text string) {
	for _, token := range t {
		text += token.Text
	}
	return text
}

// labels returns the strings in the first brackets.
func (t tokens) labels() (labels []string) {
	parts, _ := t.bracketed()
	for _, part := range parts {
		if last := part[len(part)-1]; last.Kind == sqltoken.String { // perhaps after a character set
			labels = append(labels, last.Value())
		}
	}
	return labels
}
