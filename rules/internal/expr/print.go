package expr

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/parser/operator"
	"github.com/expr-lang/expr/parser/utils"

	"ecad/change"
)

// How tightly things bind, on the scale of expr-lang's binary operators.
const (
	loosest  = 0
	tightest = 1000
)

// String returns canonical source, which parses to the same syntax, but for ?. as a dot. Fingerprints of stored state depend on it.
func (s *syntax) String() string {
	var p printer
	p.print(s, loosest)
	return p.String()
}

// withoutSecrets is String for people to read. It leaves out the key of an hmac, and text that holds a secret.
func (s *syntax) withoutSecrets() string {
	p := printer{hidesSecrets: true}
	p.print(s, loosest)
	return p.String()
}

// quoted returns the source as a message shows it.
func (s *syntax) quoted() string { return abbreviate(s.withoutSecrets()) }

// abbreviate shortens text for a message.
func abbreviate(text string) string {
	const maxBytes = 100
	if len(text) <= maxBytes {
		return text
	}
	end := maxBytes
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

func (s *syntax) precedence() int {
	switch {
	case s.form == conditionalForm, s.form == letForm:
		return loosest
	case s.form == binaryForm && s.name == "??":
		return loosest + 1 // the parser refuses to mix it with other operators
	case s.form == binaryForm:
		return operator.Binary[s.name].Precedence
	case s.form == unaryForm:
		return operator.Unary[s.name].Precedence
	}
	return tightest
}

type printer struct {
	strings.Builder
	hidesSecrets bool
}

// hidden stands for a secret.
var hidden = &syntax{form: literalForm, literal: change.TextValue("…")}

// print adds parentheses if the precedence of s is below minPrecedence.
func (p *printer) print(s *syntax, minPrecedence int) {
	if p.hidesSecrets && s.isSecret {
		s = hidden
	}
	if s.precedence() < minPrecedence {
		p.WriteByte('(')
		defer p.WriteByte(')')
	}
	switch s.form {
	case literalForm:
		p.literal(s.literal)
	case nameForm:
		p.WriteString(s.name)
	case pointerForm:
		p.WriteString("#" + s.name)
	case unaryForm:
		p.after(s.name, s.parts[0], tightest)
	case binaryForm:
		p.binary(s)
	case memberForm:
		p.member(s.parts[0], s.parts[1])
	case sliceForm:
		p.object(s.parts[0])
		p.after("[", s.parts[1], loosest+1)
		p.WriteByte(':')
		if len(s.parts) > 2 {
			p.print(s.parts[2], loosest+1)
		}
		p.WriteByte(']')
	case callForm:
		parts := s.parts
		if p.hidesSecrets && s.name == "hmac" && len(parts) > 0 {
			parts = append([]*syntax{hidden}, parts[1:]...)
		}
		p.list(s.name+"(", parts, ")")
	case conditionalForm:
		p.print(s.parts[0], loosest+1)
		p.after(" ? ", s.parts[1], loosest+1)
		p.after(" : ", s.parts[2], loosest)
	case letForm:
		p.after("let "+s.name+" = ", s.parts[0], loosest+1)
		p.after("; ", s.parts[1], loosest)
	case listForm:
		p.list("[", s.parts, "]")
	case mapForm:
		p.entries(s.parts)
	}
}

func (p *printer) after(text string, s *syntax, minPrecedence int) {
	p.WriteString(text)
	p.print(s, minPrecedence)
}

func (p *printer) literal(v change.Value) {
	switch v.Kind() {
	case change.TextKind:
		p.WriteString(strconv.Quote(v.Text()))
	case change.BytesKind:
		p.WriteString(`b"`)
		for _, b := range []byte(v.Text()) {
			fmt.Fprintf(p, `\x%02x`, b)
		}
		p.WriteByte('"')
	default:
		p.WriteString(v.String())
	}
}

func (p *printer) binary(s *syntax) {
	left, right := s.precedence(), s.precedence()+1
	switch {
	case s.name == "??":
		left, right = tightest, tightest
	case s.name == "**":
		left, right = right, left
	case s.precedence() == operator.Binary["=="].Precedence:
		left = right // a < b < c would be a chain
	}
	p.print(s.parts[0], left)
	p.after(" "+s.name+" ", s.parts[1], right)
}

func (p *printer) object(s *syntax) {
	if s.form == literalForm {
		p.print(s, tightest+1)
	} else {
		p.print(s, tightest)
	}
}

func (p *printer) member(object, key *syntax) {
	name := key.literal.Text()
	dotted := key.literal.Kind() == change.TextKind && utils.IsValidIdentifier(name) && name != "not"
	if !dotted || object.form != pointerForm || object.name != "" {
		p.object(object)
	}
	if dotted {
		p.WriteString("." + name)
		return
	}
	p.after("[", key, loosest)
	p.WriteByte(']')
}

func (p *printer) list(opening string, parts []*syntax, closing string) {
	p.WriteString(opening)
	for i, part := range parts {
		if i > 0 {
			p.WriteString(", ")
		}
		p.print(part, loosest)
	}
	p.WriteString(closing)
}

func (p *printer) entries(parts []*syntax) {
	p.WriteByte('{')
	for i := 0; i < len(parts); i += 2 {
		if i > 0 {
			p.WriteString(", ")
		}
		if key := parts[i]; key.literal.Kind() == change.TextKind {
			p.literal(key.literal)
		} else {
			p.print(key, tightest+1)
		}
		p.after(": ", parts[i+1], loosest)
	}
	p.WriteByte('}')
}
