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
func (a asker) Query(query *rules.Query) (change.Value, error) {
	c, name := a.client, lookupName{query.Rule, query.Lookup}
	if c.database == nil {
		return change.Value{}, errors.New("this source cannot run queries")
	}
	var rows []change.Row
	err := c.ask(a.ctx, service{query: query.SQL}, name, query.Timeout, func(ctx context.Context) (err error) {
		if c.session == nil {
			c.session, err = c.database.OpenSession(ctx)
		}
		if err == nil {
			rows, err = c.session.Query(ctx, replication.Statement{SQL: query.SQL, Args: query.Args, MaxBytes: maxReplyBytes}, query.After)
		}
		if err != nil {
			c.closeSession()
		}
		if problem, isProblem := errors.AsType[*replication.Problem](err); isProblem {
			return permanent{fmt.Errorf("%s; %s", problem.Cause, problem.Remedy)}
		}
		return err
	})
	if err != nil {
		return change.Value{}, err
	}
	return listOf(rows)
}

// closeSession does not wait: a server that hangs would keep the lookup past its timeout or its interruption.
func (c *Client) closeSession() {
	if c.session != nil {
		c.closing.Go(c.session.Close)
		c.session = nil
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
