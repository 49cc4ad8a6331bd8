package expr

import (
	"slices"

	"ecad/change"
)

// Field returns what the program reads, if it is nothing but a slot or a constant path of fields from one.
func (p *Program) Field() (Use, bool) { return p.root.field() }

func (n *node) field() (Use, bool) {
	var path []string
	for ; n.form == memberForm; n = n.args[0] {
		name, ok := n.args[1].constantText()
		if !ok {
			return Use{}, false
		}
		path = append(path, name)
	}
	if !n.isSlot {
		return Use{}, false
	}
	slices.Reverse(path)
	return Use{n.slot, path}, true
}

// Conjuncts returns the parts that && joins at the top, in order; without any, the program itself.
func (p *Program) Conjuncts() []*Program { return programs(p.root.appendConjuncts(nil)) }

func (n *node) appendConjuncts(parts []*node) []*node {
	if n.isOperator("&&") {
		return n.args[1].appendConjuncts(n.args[0].appendConjuncts(parts))
	}
	return append(parts, n)
}

func programs(nodes []*node) (result []*Program) {
	for _, n := range nodes {
		result = append(result, newProgram(n))
	}
	return result
}

// Comparison returns the sides of ==, !=, <, <=, >, >= or in. A constant is coerced to the other side's type; before
// comparing or hashing any other value yourself, pass it through Type.Coerce.
func (p *Program) Comparison() (op string, left, right *Program, ok bool) {
	n := p.root
	if n.form != binaryForm || !slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, n.name) {
		return "", nil, nil, false
	}
	a, b := n.args[0], n.args[1]
	other := b.typ
	if n.name == "in" {
		other = other.Element()
	}
	return n.name, newProgram(coerced(a, other)), newProgram(coerced(b, a.typ)), true
}

// Call returns the arguments of a call of a built-in function, unless one is a predicate, which cannot stand alone.
func (p *Program) Call() (name string, args []*Program, ok bool) {
	n := p.root
	if n.form != callForm || n.isSlot || n.hasPredicate() {
		return "", nil, false
	}
	return n.name, programs(n.args), true
}

func (n *node) hasPredicate() bool {
	return n.form == callForm && len(n.args) > 1 && functions[n.name].each != nil
}

// Guard returns a field and distinct constants such that, if the field can be read and is change.Equal to none of
// them, the condition is false and does not fail. For new.tenant in [7, 8] && …, they are new.tenant, 7 and 8.
//
// A text constant is listed with each time, bytes and so on that it parses as, the column's own kind first, so the
// guard still holds after the column's type is altered. A row that lacks the field makes the condition fail: evaluate it.
func (p *Program) Guard() (Use, []change.Value, bool) {
	n := p.root
	for n.isOperator("&&") {
		n = n.args[0]
	}
	field, constants := n.guard()
	if field == nil {
		return Use{}, nil, false
	}
	var values []change.Value
	seen := map[string]bool{}
	for _, constant := range constants {
		all, ok := equalValues(constant)
		if !ok {
			return Use{}, nil, false
		}
		for _, v := range slices.Insert(all, 0, field.typ.Coerce(constant)) {
			if key := string(v.AppendHashKey(nil)); !seen[key] {
				seen[key] = true
				values = append(values, v)
			}
		}
	}
	use, ok := field.field()
	if !ok {
		return Use{}, nil, false
	}
	return use, values, true
}

// guard returns the operand that n compares with constants, or nil.
func (n *node) guard() (*node, []change.Value) {
	switch {
	case n.isOperator("==") && n.args[1].constant:
		return n.args[0], []change.Value{n.args[1].value}
	case n.isOperator("==") && n.args[0].constant:
		return n.args[1], []change.Value{n.args[0].value}
	case n.isOperator("in") && n.args[1].value.Kind() == change.ListKind && !n.args[1].isOperator(".."):
		return n.args[0], n.args[1].value.Items()
	}
	return nil, nil
}

// Part is the value of one part of a condition.
type Part struct {
	Source string
	Value  change.Value
	Err    error
}

// Explain evaluates each test that &&, || and ! combine, followed by those of its operands that are not constant.
// No part is listed twice. It does not stop early, so it may resolve slots that Test would not.
func (p *Program) Explain(f *Frame) []Part {
	var parts []Part
	seen := map[string]bool{}
	add := func(n *node) {
		if source := n.withoutSecrets(); !seen[source] {
			value, err := newProgram(n).Eval(f)
			seen[source], parts = true, append(parts, Part{source, value, err})
		}
	}
	var explain func(n *node)
	explain = func(n *node) {
		negation := n.form == unaryForm && n.name == "!"
		if !n.isOperator("&&") && !n.isOperator("||") {
			add(n)
		}
		for _, arg := range n.args {
			switch {
			case negation, n.isOperator("&&"), n.isOperator("||"):
				explain(arg)
			case n.form == binaryForm && !arg.constant:
				add(arg)
			}
		}
	}
	explain(p.root)
	return parts
}
