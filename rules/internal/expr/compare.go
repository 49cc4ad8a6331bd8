package expr

import (
	"fmt"
	"slices"

	"ecad/change"
)

// equal is ==. Values of unrelated kinds differ. Like order, it is cut short at the limit of effort.
func (f *Frame) equal(a, b change.Value) bool {
	if b.Kind() == change.TextKind {
		a, b = b, a
	}
	switch x, y := a.Kind(), b.Kind(); {
	case x == change.TextKind && (texts | binaries).has(y):
		return len(a.Text()) == len(b.Text()) && f.compareText(a.Text(), b.Text()) == 0
	case x == change.TextKind && parsedFromText.has(y):
		read, ok := f.parseAs(y, a.Text())
		return ok && change.Equal(read, b)
	case x == change.ListKind && y == change.ListKind:
		return slices.EqualFunc(f.items(a), f.items(b), func(a, b change.Value) bool { return f.chargeEffort(1) == nil && f.equal(a, b) })
	case x == change.NumberKind && y == change.NumberKind:
		f.noteNumbers(a, b)
		return change.Equal(a, b)
	}
	return f.compare(a, b) == 0
}

// order compares two values that are not null.
func (f *Frame) order(a, b change.Value) (int, error) {
	x, y := a.Kind(), b.Kind()
	switch {
	case (texts | binaries).has(x) && (texts | binaries).has(y):
		return f.compareText(a.Text(), b.Text()), nil
	case x == y && x != change.MapKind, (numbers | booleans).has(x) && (numbers | booleans).has(y):
		return f.compare(a, b), nil
	case y == change.TextKind && parsedFromText.has(x):
		reversed, err := f.order(b, a)
		return -reversed, err
	case x == change.TextKind && parsedFromText.has(y):
		if read, ok := f.parseAs(y, a.Text()); ok {
			return change.Compare(read, b), nil
		}
		if side := OutOfRange(y, a.Text()); side != 0 {
			return side, nil
		}
		return 0, parseError(y, a.Text())
	}
	return 0, fmt.Errorf("cannot compare %s with %s", x, y)
}

func canCompare(a, b Type) bool {
	oneWay := func(a, b Type) bool {
		return a.integer && b.kind == change.BoolKind || a.kind == change.TextKind && parsedFromText.has(b.kind) ||
			a.mayBeList && b.kind == change.ListKind
	}
	return a.isDynamicOrNull() || b.isDynamicOrNull() || a.kind == b.kind || oneWay(a, b) || oneWay(b, a)
}

// checkOperand reports an operand that no value of the other type can be compared with.
func (c *compiler) checkOperand(at int, other Type, operand *node) bool {
	if !canCompare(other, operand.typ) {
		c.errorf(at, "cannot compare %s with %s%s", other, operand.typ, conversionHint(other, operand.typ))
		return false
	}
	if text, ok := operand.constantText(); ok && parsedFromText.has(other.kind) {
		if _, ok := ParseAs(other.kind, text); !ok && OutOfRange(other.kind, text) == 0 {
			c.errorf(operand.at, "%v", parseError(other.kind, text))
			return false
		}
	}
	return true
}

func conversionHint(a, b Type) string {
	switch setOf(a.kind) | setOf(b.kind) {
	case texts | setOf(change.NumberKind):
		return "; convert one with number() or string()"
	case durations | setOf(change.NumberKind), times | setOf(change.NumberKind):
		return `; write a duration as duration("30m")`
	case times | texts, durations | texts:
		return `; convert the text, as with duration("1h")`
	}
	return ""
}

func (c *compiler) checkComparison(n *node) {
	if left, right := n.args[0], n.args[1]; c.checkOperand(n.at, left.typ, right) {
		c.checkOperand(n.at, right.typ, left)
	}
}

func (c *compiler) equality(n *node) {
	c.checkComparison(n)
	left, right, want := n.args[0], n.args[1], n.name == "=="
	if left.constant {
		left, right = right, left
	}
	eval, constant := left.eval, right.value
	switch text, isText := right.constantText(); {
	case isText:
		n.setTest(func(f *Frame) (bool, error) {
			v, err := eval(f)
			if v.Kind() == change.TextKind {
				return (v.Text() == text) == want, err
			}
			holds := f.equal(v, constant) == want
			return holds, n.checked(f, err)
		})
	case right.constant:
		n.setTest(func(f *Frame) (bool, error) {
			v, err := eval(f)
			holds := f.equal(v, constant) == want
			return holds, n.checked(f, err)
		})
	default:
		n.setTest(func(f *Frame) (bool, error) {
			a, b, err := n.operands(f)
			holds := f.equal(a, b) == want
			return holds, n.checked(f, err)
		})
	}
}

func (c *compiler) ordering(n *node) {
	c.checkComparison(n)
	if n.args[0].typ.is(change.MapKind) && n.args[1].typ.is(change.MapKind) {
		c.errorf(n.at, "maps and rows have no order; compare their fields")
	}
	left, right := coerced(n.args[0], n.args[1].typ).eval, coerced(n.args[1], n.args[0].typ).eval
	holds := [3]bool{n.name[0] == '<', len(n.name) == len("<="), n.name[0] == '>'}
	n.setTest(func(f *Frame) (bool, error) {
		a, err := left(f)
		if err != nil {
			return false, err
		}
		b, err := right(f)
		switch {
		case err != nil || a.IsNull() || b.IsNull():
			return false, err
		case a.IsNumber() && b.IsNumber():
			f.noteNumbers(a, b)
			return holds[change.Compare(a, b)+1], nil
		}
		side, err := f.order(a, b)
		if err != nil {
			return false, n.fail(err)
		}
		return holds[side+1], n.checked(f, nil)
	})
}
