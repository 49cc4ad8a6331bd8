package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/parser/lexer"
)

// tokenList is a source's tokens in order, and then one for its end.
type tokenList []lexer.Token

// at returns the token that begins at an offset.
func (l tokenList) at(offset int) (lexer.Token, bool) {
	i, found := slices.BinarySearchFunc(l[:len(l)-1], offset, func(token lexer.Token, offset int) int { return token.From - offset })
	if !found {
		return lexer.Token{}, false
	}
	return l[i], true
}

func (l tokenList) valueAt(offset int) string {
	token, _ := l.at(offset)
	return token.Value
}

// maskTokens rewrites source for expr-lang's parser, with every token left at its offset. Numbers become 0, since the
// parser would round them, and text becomes empty. Function names become _, since it would check their arguments
// against its own built-ins. The braces around a predicate become parentheses. It overwrites text.
func maskTokens(text []rune, tokens []lexer.Token) (string, *Error) {
	closers, problem := matchBrackets(tokens)
	if problem != nil {
		return "", problem
	}
	blank := func(token lexer.Token, first rune) {
		for i := token.From; i < token.To; i++ {
			text[i], first = first, ' '
		}
	}
	var inPredicateCall []bool
	for i, token := range tokens[:len(tokens)-1] {
		switch {
		case token.Is(lexer.Number):
			blank(token, '0')
		case token.Is(lexer.String):
			quote := text[token.From]
			blank(token, quote)
			text[token.From+1] = quote
		case token.Is(lexer.Identifier) && tokens[i+1].Is(lexer.Bracket, "("):
			blank(token, '_')
		case token.Is(lexer.Bracket, ")", "]", "}"):
			inPredicateCall = inPredicateCall[:len(inPredicateCall)-1]
		case token.Is(lexer.Bracket):
			depth := len(inPredicateCall)
			if depth > 0 && inPredicateCall[depth-1] && isPredicateBlock(tokens, closers, i) {
				blank(token, '(')
				blank(tokens[closers[i]], ')')
			}
			isCall := i > 0 && token.Value == "(" && tokens[i-1].Is(lexer.Identifier)
			inPredicateCall = append(inPredicateCall, isCall && functions[tokens[i-1].Value].each != nil)
		}
	}
	return string(text), nil
}

// isPredicateBlock tells an argument like {# > 1} from a map.
func isPredicateBlock(tokens []lexer.Token, closers map[int]int, i int) bool {
	if tokens[i].Value != "{" || closers[i] == i+1 || !tokens[i-1].Is(lexer.Operator, ",") && !tokens[i-1].Is(lexer.Bracket, "(") {
		return false
	}
	endOfKey := max(i+1, closers[i+1])
	return !tokens[endOfKey+1].Is(lexer.Operator, ":")
}

// matchBrackets returns the index of each opening bracket's partner.
func matchBrackets(tokens []lexer.Token) (map[int]int, *Error) {
	closers, open := map[int]int{}, []int(nil)
	for i, token := range tokens {
		if !token.Is(lexer.Bracket) {
			continue
		}
		closing := strings.Index(")]}", token.Value)
		switch {
		case closing < 0 && len(open) == maxNesting:
			return nil, &Error{token.From, "brackets are nested more than 1,000 deep"}
		case closing < 0:
			open = append(open, i)
		case len(open) == 0 || tokens[open[len(open)-1]].Value[0] != "([{"[closing]:
			return nil, &Error{token.From, fmt.Sprintf("unexpected %q", token.Value)}
		default:
			closers[open[len(open)-1]] = i
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		token := tokens[open[len(open)-1]]
		return nil, &Error{token.From, fmt.Sprintf("this %q is never closed", token.Value)}
	}
	return closers, nil
}

// sqlHints tells someone who has written an SQL operator what to write here.
var sqlHints = map[string]string{
	"=":       "compare with ==",
	"&":       "write && or and",
	">":       "for \"not equal\" write !=, and for a JSON field a.b",
	"and":     "write && or and, in lower case",
	"or":      "write || or or, in lower case",
	"not":     "write ! or not, in lower case",
	"in":      "write x in [a, b], in lower case",
	"is":      "write == null or != null",
	"like":    "use contains, startsWith, endsWith or matches",
	"ilike":   `use matches "(?i)…"`,
	"between": "write low <= x <= high",
	",":       "write a list as [a, b]",
}

func unexpected(token lexer.Token) string {
	message := fmt.Sprintf("unexpected %q", abbreviate(token.Value))
	if hint, ok := sqlHints[strings.ToLower(token.Value)]; ok && !token.Is(lexer.String) && !token.Is(lexer.Operator, "and", "or", "not", "in") {
		return message + "; " + hint
	}
	return message
}

// templateHint is for source that does not parse, and looks like another tool's template.
func templateHint(source string) string {
	switch {
	case strings.Contains(source, "{{"):
		return `this is an expression, not a template; to put values in text, write format("Price is %.2f", new.price)`
	case strings.HasPrefix(source, "/") && !strings.HasPrefix(source, "//") && !strings.HasPrefix(source, "/*"):
		return `an expression cannot begin with /; text needs quotes inside it, and a path is a list of segments, as in path: ['"docs"', row.id]`
	}
	return ""
}
