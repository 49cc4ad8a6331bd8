package rules

import (
	"errors"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/shard"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// RowFilter picks the rows of a backfill. It belongs to one goroutine at a time.
type RowFilter struct {
	condition *expr.Program
	context   *eval.Context
}

// CompileRowFilter compiles a condition that sees each row of these tables as an insert. An empty one gives nil, which
// picks every row.
func CompileRowFilter(settings *config.Config, schema Schema, tables []change.TableName, where string) (*RowFilter, error) {
	if where == "" {
		return nil, nil
	}
	selector := &eval.Selector{Tables: tables, Ops: eval.InsertOps}
	for _, table := range tables {
		if shape := schema.Tables[table]; shape != nil {
			selector.Shapes = append(selector.Shapes, shape)
		}
	}
	scope := compile.New(settings, schema).EmptyScope()
	scope.DeclareSelected(selector)
	condition := scope.Condition("it", &config.Expr{Source: where})
	var err error
	for _, mistake := range scope.Mistakes {
		err = errors.Join(err, fmt.Errorf("where: %s", mistake.Message))
	}
	if err != nil {
		return nil, err
	}
	return &RowFilter{condition, eval.NewContext(scope.Names, &eval.Cycle{})}, nil
}

// BackfillWhere is Backfill for the rows that the filter picks. A row on which it fails is a dead letter of the rule.
func (e *Engine) BackfillWhere(rule string, filter *RowFilter, at change.Commit, token []byte, inserts []change.Change) {
	if filter == nil || e.runtime.Shard == shard.Reader {
		e.Backfill(rule, at, token, inserts)
		return
	}
	type failure struct {
		row   *eval.Occurrence
		cause error
	}
	var picked []change.Change
	var failures []failure
	for i := range inserts {
		row := &eval.Occurrence{Change: &inserts[i]}
		filter.context.Bind(row)
		if holds, err := filter.context.Holds("the backfill's where", filter.condition); err != nil {
			failures = append(failures, failure{row, err})
		} else if holds {
			picked = append(picked, inserts[i])
		}
	}
	filter.context.Release()
	e.Backfill(rule, at, token, picked) // also without rows, since it gives the dead letters their position
	for _, failed := range failures {
		e.byName[rule].FailOnFirst(failed.row, failed.cause)
	}
}
