package expr

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"ecad/change"
)

type form uint8

const (
	literalForm     form = iota
	nameForm             // name
	pointerForm          // #name
	unaryForm            // name operand
	binaryForm           // left name right
	memberForm           // object[key]
	sliceForm            // object[from:to]
	callForm             // name(parts)
	conditionalForm      // if ? then : else
	letForm              // let name = value; body
	listForm             // [parts]
	mapForm              // {key: value, key: value}
)

// syntax is a parsed expression, with one spelling for each meaning.
type syntax struct {
	form     form
	isSecret bool // it is text that holds one of the Cache's Secrets
	// isOptional is of a member that is written with ?. It is not printed, so that adding or removing it keeps a rule's state.
	isOptional bool
	at         int
	name       string
	literal    change.Value
	parts      []*syntax
}

// The parser accepts # and .field only inside a predicate of a function that it knows, so the source is put in one.
const sourcePrefix, sourceSuffix = "map(0,{", "\n})"

const tooManyParts = "the expression has more than 200,000 parts; keep long lists in a table and look them up"

var spellings = map[string]string{"and": "&&", "or": "||", "not": "!", "^": "**"}

func (c *Cache) parse(source string) (*syntax, []Error) {
	switch {
	case len(source) > maxSourceBytes:
		return nil, []Error{{0, "the expression is longer than 4 MiB"}}
	case !utf8.ValidString(source):
		return nil, []Error{{0, "the expression is not valid UTF-8"}}
	}
	runes := []rune(source)
	tokens, err := c.lex(source)
	if err != nil {
		problem := parserError(err, 0, len(runes))
		if problem.Message == "invalid char escape" {
			problem.Message = "invalid escape; double the backslash, or write the text in `backquotes`"
		} else if strings.HasPrefix(problem.Message, "bad number syntax") {
			problem.Message += `; for a length of time, write it like duration("1h")`
		}
		return nil, []Error{problem}
	}
	if len(tokens) < 2 {
		return nil, []Error{{0, "the expression is empty"}}
	}
	masked, problem := maskTokens(runes, tokens)
	if problem != nil {
		return nil, []Error{*problem}
	}
	outline := c.outlines[masked]
	if outline == nil {
		tree, err := parser.ParseWithConfig(sourcePrefix+masked+sourceSuffix, &conf.Config{MaxNodes: 2 * maxParts})
		if err != nil {
			if hint := templateHint(source); hint != "" {
				return nil, []Error{{0, hint}}
			}
			return nil, []Error{reword(parserError(err, len(sourcePrefix), len(runes)), tokens)}
		}
		outline = tree.Node.(*ast.BuiltinNode).Arguments[1].(*ast.PredicateNode).Node
		keep(c.outlines, masked, outline)
	}
	converting := converter{tokens: tokens}
	root := converting.convert(outline)
	if converting.parts > maxParts {
		return nil, []Error{{0, tooManyParts}}
	}
	return root, converting.errors
}

// lex returns tokens that are valid until the next call.
func (c *Cache) lex(source string) (tokenList, error) {
	c.tokens = c.tokens[:0]
	scanner := lexer.New()
	scanner.Reset(file.NewSource(source))
	for {
		token, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			return c.tokens, nil
		} else if err != nil {
			return nil, err
		}
		c.tokens = append(c.tokens, token)
	}
}

func parserError(err error, prefix, length int) Error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return Error{min(max(e.From-prefix, 0), length), e.Message}
	}
	return Error{0, err.Error()}
}

// reword rewrites a parser's message in terms of the user's tokens, and not the masked ones that the parser saw.
func reword(e Error, originals tokenList) Error {
	token, inSource := originals.at(e.Offset)
	switch {
	case strings.Contains(e.Message, "maximum allowed nodes"):
		e.Message = tooManyParts
	case strings.Contains(e.Message, "maximum allowed nesting"):
		e.Message = "operators are nested more than 10,000 deep"
	case strings.Contains(e.Message, "cannot be mixed"):
		e.Message = "put parentheses around ?? and its operands, as in (a ?? 0) > 1"
	case e.Message == "expected name":
		e.Message = `a name must follow the dot; write other names as row["Order Date"]`
	case !inSource:
		e.Message = "the expression ends early"
	case strings.HasPrefix(e.Message, "a map key"):
		e.Message = "a map key is a name, quoted text, a number or an expression in parentheses"
	default:
		e.Message = unexpected(token)
	}
	return e
}

// converter turns the parser's tree into syntax.
type converter struct {
	tokens tokenList
	parts  int // a < b < c and a ?: b repeat operands, so this can outgrow the source
	errors []Error
}

func (c *converter) convert(n ast.Node) *syntax {
	at := max(n.Location().From-len(sourcePrefix), 0)
	c.parts++
	if c.parts > maxParts {
		return &syntax{}
	}
	build := func(form form, name string, parts ...ast.Node) *syntax {
		s := &syntax{form: form, at: at, name: name, parts: make([]*syntax, len(parts))}
		for i, part := range parts {
			s.parts[i] = c.convert(part)
		}
		return s
	}
	literal := func(v change.Value) *syntax { return &syntax{at: at, literal: v} }
	switch n := n.(type) {
	case *ast.NilNode:
		return literal(change.Value{})
	case *ast.BoolNode:
		return literal(change.BoolValue(n.Value))
	case *ast.IntegerNode:
		if v, ok := parseNumberLiteral(c.tokens.valueAt(at)); ok {
			return literal(v)
		}
		return c.refuse(at, fmt.Sprintf("%q is not a number", abbreviate(c.tokens.valueAt(at))))
	case *ast.StringNode:
		return literal(change.TextValue(c.tokens.valueAt(at)))
	case *ast.BytesNode:
		return literal(change.BytesValue(n.Value))
	case *ast.IdentifierNode:
		if n.Value == "null" {
			return literal(change.Value{})
		}
		return build(nameForm, n.Value)
	case *ast.PointerNode:
		return build(pointerForm, n.Name)
	case *ast.UnaryNode:
		return build(unaryForm, cmp.Or(spellings[n.Operator], n.Operator), n.Node)
	case *ast.BinaryNode:
		return build(binaryForm, cmp.Or(spellings[n.Operator], n.Operator), n.Left, n.Right)
	case *ast.ChainNode:
		return c.convert(n.Node) // a field of null is null anyway
	case *ast.MemberNode:
		s := build(memberForm, "", n.Node, n.Property)
		s.isOptional = n.Optional
		return s
	case *ast.SliceNode:
		s := build(sliceForm, "", n.Node)
		for i, bound := range []ast.Node{n.From, n.To} {
			if bound != nil {
				s.parts = append(s.parts, c.convert(bound))
			} else if i == 0 {
				s.parts = append(s.parts, literal(change.IntValue(0)))
			}
		}
		return s
	case *ast.CallNode:
		name := c.tokens.valueAt(at)
		if _, ok := n.Callee.(*ast.IdentifierNode); !ok {
			return c.refuse(at, fmt.Sprintf("values have no methods; write %s(value)", name))
		}
		return build(callForm, name, n.Arguments...)
	case *ast.ConditionalNode:
		s := build(conditionalForm, "", n.Cond, n.Exp1, n.Exp2)
		s.at = s.parts[0].at
		return s
	case *ast.VariableDeclaratorNode:
		if isKeywordValue(n.Name) {
			return c.refuse(at, n.Name+" cannot be the name of a variable")
		}
		return build(letForm, n.Name, n.Value, n.Expr)
	case *ast.ArrayNode:
		return build(listForm, "", n.Nodes...)
	case *ast.MapNode:
		s := build(mapForm, "")
		for _, pair := range n.Pairs {
			pair := pair.(*ast.PairNode)
			s.parts = append(s.parts, c.convert(pair.Key), c.convert(pair.Value))
		}
		return s
	case *ast.SequenceNode:
		return c.refuse(at, `";" belongs only after let; join conditions with &&`)
	}
	return c.refuse(at, "this syntax is not supported")
}

func (c *converter) refuse(at int, message string) *syntax {
	c.errors = append(c.errors, Error{at, message})
	return &syntax{}
}

func isKeywordValue(name string) bool {
	return name == "null" || name == "nil" || name == "true" || name == "false"
}

func parseNumberLiteral(text string) (change.Value, bool) {
	text = strings.ReplaceAll(text, "_", "")
	if strings.ContainsAny(text, "xXoObB") {
		whole, ok := new(big.Int).SetString(text, 0)
		if !ok {
			return change.Value{}, false
		}
		text = whole.String()
	}
	return change.ParseNumber(text)
}
