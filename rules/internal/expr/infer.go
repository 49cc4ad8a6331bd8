package expr

import "ecad/change"

// Expectation is what an expression's use of a value says about it.
type Expectation struct {
	Type Type
	// Point means that a distance is measured from it.
	Point bool
}

// Expect infers types for a slot's fields from how the program uses them, and adds those that found does not have yet.
func (p *Program) Expect(slot Slot, found map[string]Expectation) {
	inference{slot, found}.expect(p.root, Expectation{Type: Bool})
}

type inference struct {
	slot  Slot
	found map[string]Expectation
}

func (in inference) expect(n *node, want Expectation) {
	if want.Type.isDynamicOrNull() || want.Type.is(change.MapKind) {
		want.Type = Dynamic
	}
	if use, isField := n.field(); isField {
		if use.Slot == in.slot && len(use.Path) == 1 && (want.Point || want.Type.known) {
			if _, settled := in.found[use.Path[0]]; !settled {
				in.found[use.Path[0]] = want
			}
		}
		return
	}
	for i, arg := range n.args {
		switch {
		case n.isOperator("??"), n.form == conditionalForm && i > 0, n.form == letForm && i == 1:
			in.expect(arg, want)
		case n.form == callForm && (n.name == "distance" || n.name == "geoDistance"):
			in.expect(arg, Expectation{Point: true})
		default:
			in.expect(arg, Expectation{Type: n.operandType(i, want.Type)})
		}
	}
}

// operandType is what an argument must be if the node is to be of the wanted type.
func (n *node) operandType(i int, want Type) Type {
	switch {
	case n.form == binaryForm:
		return binaryOperandType(n.name, i, n.args[1-i].typ, want)
	case n.form == conditionalForm, n.form == unaryForm && n.name == "!":
		return Bool
	case n.form == unaryForm:
		return want
	case n.form == listForm:
		return want.Element()
	case n.form != callForm:
		return Dynamic
	}
	switch n.name {
	case "lower", "upper", "trim", "split", "replace":
		return Text
	case "point", "round", "floor", "ceil":
		return Number
	case "abs":
		return want
	case "any", "all", "none", "filter":
		if i == 0 {
			return ListOf(Dynamic)
		}
	}
	return Dynamic
}

func binaryOperandType(op string, i int, other, want Type) Type {
	switch op {
	case "&&", "||":
		return Bool
	case "==", "!=", "<", "<=", ">", ">=":
		return other
	case "contains", "startsWith", "endsWith", "matches":
		return Text
	case "..", "%", "**", "^":
		return Number
	case "in":
		if i == 0 {
			return other.Element()
		}
		return ListOf(other)
	case "*", "/":
		if want.is(change.NumberKind) && !other.is(change.DurationKind) {
			return Number
		}
	case "+", "-":
		switch {
		case other.is(change.NumberKind), want.is(change.NumberKind):
			return Number
		case other.is(change.TimeKind) && op == "-" && want.is(change.DurationKind):
			return Time
		case other.is(change.TimeKind) && (op == "+" || want.is(change.TimeKind)):
			return Duration
		case other.is(change.DurationKind):
			return want
		}
	}
	return Dynamic
}
