// Package lookup compiles the names under with. Each is computed when an expression first reads it, and once for
// each binding of its Context.
package lookup

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy"
)

// Lookup is one compiled name.
type Lookup struct {
	Name string
	Slot expr.Slot
	// Copy is set for row and rows. Where, which may be nil, sees each of its rows in the slot It.
	Copy  *tablecopy.Copy
	Where *expr.Program
	It    expr.Slot
	// Asks marks query and get, whose answers do not come from the log.
	Asks bool
	// Programs holds all of the lookup's expressions.
	Programs []*expr.Program
}

// Owner is the rule or channel that has the lookups.
type Owner struct{ Kind, Name string }

// CompileRule declares a rule's by and its lookups. The lookups see by, unless by needs one of them.
func CompileRule(rule *core.Rule, by *config.Expr, with config.Map[config.Lookup]) (lookups []*Lookup) {
	byFirst := by == nil || len(with) == 0 || compiles(by.Source, rule.Context.Scope)
	if byFirst {
		rule.DeclareBy(by)
	}
	lookups = Compile(rule.Context, Owner{"rule", rule.Name}, with)
	if !byFirst {
		rule.DeclareBy(by)
	}
	return lookups
}

func compiles(source string, scope *expr.Scope) bool {
	program, _ := expr.Compile(source, scope)
	return program != nil
}

// Compile declares the lookups in the context's present Scope. The copies will hold what any of the context's
// Programs reads of them.
func Compile(c *core.Context, owner Owner, with config.Map[config.Lookup]) (lookups []*Lookup) {
	for i := range with {
		entry := &with[i]
		if compiles(entry.Name, c.Scope) {
			c.Runtime.Mistakes.Add(entry.At, "%s already means something here; give the lookup another name", entry.Name)
		}
		l, source, before := &Lookup{Name: entry.Name}, &entry.Value, len(c.Programs)
		typ, read := expr.Dynamic, func() (change.Value, error) { return change.Value{}, nil }
		switch {
		case source.Row.Value != "" || source.Rows.Value != "":
			typ, read = l.compileRows(c, owner, source)
		case source.Query.Value != "":
			typ, read = expr.ListOf(expr.Dynamic), l.compileQuery(c, owner, source)
		case source.Get.Value != "":
			read = l.compileGet(c, owner, source)
		default:
			if program := c.Compile(source.Value); program != nil {
				typ, read = program.Type(), func() (change.Value, error) { return program.Eval(c.Frame) }
			}
		}
		l.Slot = c.Declare(entry.Name, typ, func() (change.Value, error) {
			if c.Failing != nil {
				return change.Value{}, c.Failing
			}
			return read()
		})
		if l.Copy != nil {
			l.Copy.ReadsIn(c, l.Slot)
		}
		l.Programs, lookups = slices.Clone(c.Programs[before:]), append(lookups, l)
	}
	return lookups
}
