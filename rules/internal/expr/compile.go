package expr

import (
	"fmt"
	"math"
	"slices"

	"ecad/change"
	"ecad/internal/suggest"
)

type (
	evaluator func(*Frame) (change.Value, error)
	tester    func(*Frame) (bool, error)
)

// The values of node.outermost that are not the index of a local.
const (
	readsFrame   = -1
	readsNothing = math.MaxInt
)

// node is checked and compiled syntax.
type node struct {
	*syntax
	args []*node
	typ  Type
	eval evaluator
	test tester // set if the result is always a boolean

	// outermost is the outermost thing that the node reads: the index of a local, readsFrame or readsNothing. A node
	// that reads nothing from outside itself is folded into a constant.
	outermost int
	value     change.Value // if constant
	slot      Slot         // if isSlot
	constant  bool
	isSlot    bool
	isColumn  bool  // a number is then a valid condition, as for MySQL's BOOLEAN
	unpaid    uint8 // how many of its operators no node has paid for; see chargeOperators

	// readsLocal means that the node reads a local from outside itself. firstLocal is the outermost such local.
	readsLocal bool
	firstLocal int32
	soleSlot   int32 // the only slot that the node reads, or noSlot or severalSlots
}

// fail prefixes an error with the node's source.
func (n *node) fail(err error) error { return fmt.Errorf("%s: %w", n.quoted(), err) }

func (n *node) failf(format string, args ...any) error { return n.fail(fmt.Errorf(format, args...)) }

// result returns an operation's result, and passes its error through fail.
func (n *node) result(v change.Value, err error) (change.Value, error) {
	if err != nil {
		return change.Value{}, n.fail(err)
	}
	return v, nil
}

func (n *node) setTest(test tester) {
	n.typ, n.test = Bool, test
	n.eval = func(f *Frame) (change.Value, error) {
		holds, err := test(f)
		return change.BoolValue(holds), err
	}
}

func (n *node) setConstant(v change.Value) {
	n.constant, n.value, n.outermost, n.test = true, v, readsNothing, nil
	n.eval = func(*Frame) (change.Value, error) { return v, nil }
}

func (n *node) setSlot(slot Slot, t Type) {
	n.isSlot, n.slot, n.typ, n.outermost, n.args = true, slot, t, readsFrame, nil
	n.eval = func(f *Frame) (change.Value, error) {
		v, err := f.Get(slot)
		if err != nil {
			return v, n.fail(err)
		}
		return v, nil
	}
}

// constantText returns the value of a constant that is text.
func (n *node) constantText() (string, bool) {
	return n.value.Text(), n.constant && n.value.Kind() == change.TextKind
}

func (n *node) isOperator(name string) bool { return n.form == binaryForm && n.name == name }

// operands evaluates the first two arguments.
func (n *node) operands(f *Frame) (a, b change.Value, err error) {
	if a, err = n.args[0].eval(f); err == nil {
		b, err = n.args[1].eval(f)
	}
	return a, b, err
}

type compiler struct {
	scope   *Scope
	locals  []Field // mirrors Frame.locals
	errors  []Error
	folding *Frame // computes constants, all within one evaluation's limits
	window  *windowInput
	sharing bool // nodes go through the scope's Cache
}

func (c *compiler) errorf(at int, format string, args ...any) {
	c.errors = append(c.errors, Error{at, fmt.Sprintf(format, args...)})
}

// compile always returns a node. One with a mistake in it cannot be evaluated, and its type causes no further errors.
func (c *compiler) compile(s *syntax) *node {
	n, errorsBefore := c.scope.cache.newNode(s), len(c.errors)
	switch s.form {
	case literalForm:
		s.isSecret = c.scope.cache.holdsSecret(s.literal.Text())
		n.typ = literalType(s.literal)
		n.setConstant(s.literal)
	case nameForm:
		c.name(n)
	case pointerForm:
		c.pointer(n)
	case letForm:
		c.let(n)
	case callForm:
		c.call(n)
	default:
		for _, part := range s.parts {
			n.args = append(n.args, c.compile(part))
		}
		c.combine(n)
	}
	c.checkRefusal(n)
	c.noteReads(n)
	for _, arg := range n.args {
		n.outermost = min(n.outermost, arg.outermost)
	}
	if len(c.errors) > errorsBefore {
		n.outermost = readsFrame
	} else {
		n.memoize()
	}
	n.readByItem()
	c.fold(n)
	if len(c.locals) > 0 && len(c.errors) == errorsBefore {
		n.chargeOperators()
	}
	if c.sharing && len(c.errors) == 0 {
		return c.scope.cache.share(n, len(c.locals))
	}
	return n
}

func (c *compiler) combine(n *node) {
	switch n.form {
	case unaryForm:
		c.unary(n)
	case binaryForm:
		c.binary(n)
	case memberForm:
		c.member(n)
	case sliceForm:
		c.slice(n)
	case conditionalForm:
		c.conditional(n)
	case listForm:
		c.list(n)
	case mapForm:
		c.mapLiteral(n)
	}
}

// fold computes a node that reads nothing from outside itself. If that fails, it fails at run time, if reached.
func (c *compiler) fold(n *node) {
	if n.constant || n.outermost < len(c.locals) {
		return
	}
	if v, err := n.eval(c.folding); err == nil {
		n.setConstant(v)
	} else {
		n.outermost = readsFrame
	}
}

func (c *compiler) local(n *node, name string) bool {
	for i, local := range slices.Backward(c.locals) {
		if local.Name == name {
			fromTop := len(c.locals) - i
			n.typ, n.outermost = local.Type, i
			n.eval = func(f *Frame) (change.Value, error) { return f.locals[len(f.locals)-fromTop], nil }
			return true
		}
	}
	return false
}

func (c *compiler) name(n *node) {
	if c.local(n, n.name) {
		return
	}
	if d, ok := c.scope.find("", n.name); ok {
		n.setSlot(d.slot, d.typ)
		return
	}
	if c.window != nil {
		if _, ok := c.window.scope.find("", n.name); ok {
			c.errorf(n.at, "%s belongs to one event; use it inside an aggregate, such as sum(…) or last(…)", n.name)
			return
		}
	}
	c.errorf(n.at, "unknown name %q%s", abbreviate(n.name), c.nameHint(n.name))
}

func (c *compiler) nameHint(name string) string {
	if !c.wantsHint() {
		return ""
	}
	valid := c.scope.names("")
	for _, variable := range valid {
		d, _ := c.scope.find("", variable)
		if d.typ.shape == rowShape && slices.Contains(d.typ.fieldNames(), name) {
			return fmt.Sprintf("; did you mean %s.%s?", variable, name)
		}
	}
	for _, local := range c.locals {
		if local.Name[0] != '#' {
			valid = append(valid, local.Name)
		}
	}
	return suggest.Hint(name, append(valid, "null", "true", "false")) + " (text needs quotes inside the expression)"
}

func (c *compiler) pointer(n *node) {
	switch {
	case c.local(n, "#"+n.name):
	case n.name != "" && n.name != "index":
		c.errorf(n.at, "unknown name #%s; a predicate sees # and #index", abbreviate(n.name))
	default:
		c.errorf(n.at, "# and .field belong in a predicate, as in sum(items, .price) or max(map(items, .price))")
	}
}

func (c *compiler) let(n *node) {
	value := c.compile(n.parts[0])
	c.locals = append(c.locals, Field{n.name, value.typ})
	body := c.compile(n.parts[1])
	c.locals = c.locals[:len(c.locals)-1]
	n.args, n.typ, n.isColumn = []*node{value, body}, body.typ, body.isColumn
	n.eval = func(f *Frame) (change.Value, error) {
		v, err := value.eval(f)
		if err != nil {
			return v, err
		}
		f.locals = append(f.locals, v)
		v, err = body.eval(f)
		f.locals = f.locals[:len(f.locals)-1]
		return v, err
	}
}

// expect reports an operand that can never be of the kinds that an operator or function needs.
func (c *compiler) expect(operand *node, want kindSet, consumer string) {
	if !operand.typ.mayBe(want) {
		c.errorf(operand.at, "%s needs %s, but %s is %s", consumer, want, operand.quoted(), operand.typ)
	}
}
