// Package predicate lends the rules' expression language to conditions outside any rule, such as a sink's failed_when.
package predicate

import (
	"errors"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// ErrText is a condition's error for text, if it reads only fields. They would all be null, which decides nothing.
var ErrText = errors.New("text has no fields")

// Compile returns a condition on one value, which the expression sees under a name. The condition is safe for concurrent use.
func Compile(source *config.Expr, name string) (holds func(change.Value) (bool, error), mistakes config.Errors) {
	scope := expr.NewScope()
	slot := scope.Declare(name, expr.Dynamic)
	program, problems := expr.Compile(source.Source, scope)
	for _, problem := range problems {
		mistakes.Add(source.PlaceOf(problem.Offset), "%s", problem.Message)
	}
	if program != nil && !program.IsCondition() {
		mistakes.Add(source.At, "a condition must be true or false, but this is %s; compare it with something", program.Type())
	}
	if mistakes != nil {
		return nil, mistakes
	}
	fields, readsWhole := expr.FieldsRead(slot, []*expr.Program{program})
	return func(value change.Value) (bool, error) {
		if value.Kind() == change.TextKind && len(fields) > 0 && !readsWhole {
			return false, ErrText
		}
		frame := expr.NewFrame(nil)
		frame.Set(slot, value)
		return program.Test(frame)
	}, nil
}
