package expr

import "ecad/change"

// condition returns n as a test.
func (n *node) condition() tester {
	if n.test != nil {
		return n.test
	}
	eval, numeric := n.eval, n.typ.integer || n.isColumn
	return func(f *Frame) (bool, error) {
		v, err := eval(f)
		switch {
		case err != nil, v.IsNull():
			return false, err
		case v.Kind() == change.BoolKind:
			return v.Bool(), nil
		case numeric && v.Kind() == change.NumberKind:
			return !change.Equal(v, change.IntValue(0)), nil
		}
		return false, n.failf("a condition must be true or false, not %s", v.Kind())
	}
}

func (c *compiler) condition(n *node) tester {
	if !n.typ.Fits(Bool) {
		c.errorf(n.at, "a condition must be true or false, but %s is %s", n.quoted(), n.typ)
	}
	return n.condition()
}

func negated(test tester) tester {
	return func(f *Frame) (bool, error) {
		holds, err := test(f)
		return !holds, err
	}
}

func (c *compiler) unary(n *node) {
	if n.name == "!" {
		n.setTest(negated(c.condition(n.args[0])))
	} else {
		c.sign(n)
	}
}

func (c *compiler) binary(n *node) {
	switch n.name {
	case "&&", "||":
		c.connective(n)
	case "??":
		c.coalesce(n)
	case "==", "!=":
		c.equality(n)
	case "<", "<=", ">", ">=":
		c.ordering(n)
	case "in":
		c.membership(n)
	case "contains", "startsWith", "endsWith":
		c.substring(n)
	case "matches":
		c.matches(n)
	case "..":
		c.wholeRange(n)
	default:
		c.arithmetic(n)
	}
}

func (c *compiler) connective(n *node) {
	left, right, decisive := c.condition(n.args[0]), c.condition(n.args[1]), n.name == "||"
	n.setTest(func(f *Frame) (bool, error) {
		if holds, err := left(f); holds == decisive || err != nil {
			return holds, err
		}
		return right(f)
	})
}

func (c *compiler) coalesce(n *node) {
	left, right := n.args[0], n.args[1]
	n.typ, n.isColumn = unify(left.typ, right.typ), left.isColumn
	n.eval = func(f *Frame) (change.Value, error) {
		if v, err := left.eval(f); err != nil || !v.IsNull() {
			return v, err
		}
		return right.eval(f)
	}
}

func (c *compiler) conditional(n *node) {
	test, then, otherwise := c.condition(n.args[0]), n.args[1], n.args[2]
	n.typ, n.isColumn = unify(then.typ, otherwise.typ), then.isColumn || otherwise.isColumn
	n.eval = func(f *Frame) (change.Value, error) {
		switch holds, err := test(f); {
		case err != nil:
			return change.Value{}, err
		case holds:
			return then.eval(f)
		}
		return otherwise.eval(f)
	}
}
