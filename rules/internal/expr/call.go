package expr

import (
	"cmp"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/suggest"
)

// function describes a built-in, for the checker and the evaluator alike. It has run, or each, or both.
type function struct {
	usage     string
	params    []kindSet
	optional  int  // how many params at the end may be left out
	variadic  bool // the last param repeats
	takesNull bool // else a null argument makes the result null
	result    func(args []*node) Type
	check     func(c *compiler, n *node) // further checks of the call; it may also set a faster n.eval

	// run gets arguments that fit params. It must not keep the slice.
	run func(f *Frame, args []change.Value) (change.Value, error)
	// each is used when a second argument is given, which is then a predicate.
	each           func(p iteration) (change.Value, error)
	takesCondition bool // the predicate is a condition
}

func (fn *function) param(i int) kindSet { return fn.params[min(i, len(fn.params)-1)] }

func (c *compiler) call(n *node) {
	if tables := c.scope.names(n.name); len(tables) > 0 {
		c.tableCall(n, tables)
	} else if c.window == nil || !c.aggregate(n) {
		c.builtin(n)
	}
}

func (c *compiler) tableCall(n *node, tables []string) {
	if len(n.parts) != 1 || n.parts[0].literal.Kind() != change.TextKind {
		c.errorf(n.at, "%s takes a table's name in quotes, one of %q", n.name, tables)
		return
	}
	table := n.parts[0].literal.Text()
	if _, known := c.scope.find(n.name, table); !known && c.scope.OnUnknownTable != nil {
		c.scope.OnUnknownTable(table)
	}
	if d, ok := c.scope.find(n.name, table); ok {
		n.setSlot(d.slot, d.typ)
	} else {
		c.errorf(n.parts[0].at, "%s reads only the rule's tables, %q, and not %q%s", n.name, tables, abbreviate(table), suggest.Hint(table, tables))
	}
}

func (c *compiler) builtin(n *node) {
	fn, known := functions[n.name]
	for i, part := range n.parts {
		// An unknown function may have been meant to take a predicate, so # is no second mistake.
		if i == 1 && (fn.each != nil || !known) {
			c.locals = append(c.locals, Field{"#index", Number}, Field{"#", n.args[0].typ.Element()})
			n.args = append(n.args, c.compile(part))
			c.locals = c.locals[:len(c.locals)-predicateLocals]
		} else {
			n.args = append(n.args, c.compile(part))
		}
	}
	switch count := len(n.args); {
	case !known:
		c.errorf(n.at, "unknown function %q%s", abbreviate(n.name), c.functionHint(n.name))
	case count < len(fn.params)-fn.optional, count > len(fn.params) && !fn.variadic:
		c.errorf(n.at, "wrong number of arguments; write %s", fn.usage)
	default:
		c.apply(n, fn)
	}
}

// functionHints says what to write for functions of SQL and of expr-lang.
var functionHints = map[string]string{
	"now": "rules have no wall clock, so use txn.time", "coalesce": "write a ?? b", "ifnull": "write a ?? b",
	"int": "use number, and round or floor", "float": "use number", "date": "use timestamp", "length": "use len",
	"mean": "use avg", "substr": "write text[from:to]", "substring": "write text[from:to]", "sprintf": "use format", "strftime": "use formatTime", "date_trunc": "use startOf",
	"distinct": "it is an aggregate of windows; for a list write len(uniq(list))",
}

func (c *compiler) functionHint(name string) string {
	if hint, ok := functionHints[name]; ok {
		return "; " + hint
	}
	if name == "inserted" || name == "updated" || name == "deleted" {
		return "; only a rule on {transaction: [tables]} has it"
	}
	if !c.wantsHint() {
		return ""
	}
	valid := c.scope.functions()
	if c.window != nil {
		valid = append(valid, "distinct")
	}
	for name := range functions {
		valid = append(valid, name)
	}
	slices.Sort(valid)
	return suggest.Hint(name, valid)
}

// apply makes n the application of fn to its arguments.
func (c *compiler) apply(n *node, fn function) {
	name, errorsBefore := cmp.Or(n.name, "a slice"), len(c.errors)
	for i, arg := range n.args {
		c.expect(arg, fn.param(i), name)
	}
	if fn.check != nil && len(c.errors) == errorsBefore {
		fn.check(c, n)
	}
	if len(c.errors) == errorsBefore {
		n.typ = fn.result(n.args)
	}
	if fn.each != nil && len(n.args) > 1 {
		c.applyEach(n, fn)
		return
	}
	if n.eval != nil { // check has chosen a faster way
		return
	}
	n.eval = func(f *Frame) (v change.Value, err error) {
		base, null := len(f.arguments), false
		for i, arg := range n.args {
			if v, err = arg.eval(f); err == nil && !v.IsNull() && !fn.param(i).has(v.Kind()) {
				err = n.fail(wrongKind(name, fn.param(i), v))
			}
			if err != nil {
				f.arguments = f.arguments[:base]
				return change.Value{}, err
			}
			f.arguments = append(f.arguments, v)
			null = null || v.IsNull()
			if v.Kind() == change.NumberKind {
				f.noteScan(v)
			}
		}
		args := f.arguments[base:]
		f.arguments = f.arguments[:base]
		if null && !fn.takesNull {
			return change.Value{}, nil
		}
		v, err = n.result(fn.run(f, args))
		return v, n.checked(f, err)
	}
}

func wrongKind(consumer string, want kindSet, got change.Value) error {
	return fmt.Errorf("%s needs %s, not %s", consumer, want, got.Kind())
}
