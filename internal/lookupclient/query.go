package lookupclient

import (
	"context"
	"errors"
	"fmt"

	"ecad/change"
	"ecad/replication"
	"ecad/rules"
)

// Query implements rules.Asker.
func (a *Asker) Query(query *rules.Query) (change.Value, error) {
	if a.database == nil {
		return change.Value{}, errors.New("this source cannot run queries")
	}
	var rows []change.Row
	err := a.retry(query.Timeout, func(ctx context.Context) (err error) {
		if a.session == nil {
			a.session, err = a.database.OpenSession(ctx)
		}
		if err == nil {
			rows, err = a.session.Query(ctx, replication.Statement{SQL: query.SQL, Args: query.Args, MaxBytes: maxReplyBytes}, query.After)
		}
		if err != nil {
			a.hangUp()
		}
		if problem, isProblem := errors.AsType[*replication.Problem](err); isProblem {
			return lasting{fmt.Errorf("%s; %s", problem.Cause, problem.Remedy)}
		}
		return err
	})
	if err != nil {
		return change.Value{}, err
	}
	return listOf(rows)
}

func (a *Asker) hangUp() {
	if a.session != nil {
		a.session.Close()
		a.session = nil
	}
}

func listOf(rows []change.Row) (change.Value, error) {
	items := make([]change.Value, len(rows))
	for i, row := range rows {
		items[i] = change.RowValue(row)
	}
	if len(rows) > 0 {
		for i, column := range rows[0].Table.Columns {
			if rows[0].Table.ColumnIndex(column.Name) < i {
				return change.Value{}, fmt.Errorf("the query has two columns named %q; rename one with AS", column.Name)
			}
		}
	}
	return change.ListValue(items), nil
}
