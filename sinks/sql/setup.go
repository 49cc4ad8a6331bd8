package sql

import (
	"context"
	"fmt"
	"strings"

	"ecad/change"
	"ecad/internal/exactlyonce"
	"ecad/sinks"
)

func (s *Sink) createApplied() []string {
	d, name := s.dialect, s.dialect.quoteTable(s.AppliedTable())
	columns := []string{d.quote("source") + d.pick(" text", " varchar(63)"), "sink" + d.pick(" text", " varchar(200)")}
	for _, c := range appliedColumns {
		columns = append(columns, d.quote(c.name)+" "+d.pick(c.postgres, c.mysql))
	}
	create := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s NOT NULL, PRIMARY KEY (%s, sink))", name, strings.Join(columns, " NOT NULL, "), d.quote("source"))
	if d == mysqlDialect {
		return []string{create + " ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"}
	}
	return []string{create, "ALTER TABLE " + name + " REPLICA IDENTITY FULL"} // as every watched table needs
}

// Setup creates ecad_applied if it is missing, and returns the statements that it ran for that, or with dryRun would run.
func (s *Sink) Setup(ctx context.Context, dryRun bool) (statements []string, err error) {
	err = s.with(ctx, func(c connection) error {
		if statements, err = s.ensureApplied(ctx, c, dryRun); err == nil && !dryRun {
			_, err = s.readApplied(ctx, c, 0) // the row keeps another ecad's teardown from dropping the table
		}
		return s.explainAppliedError(err)
	})
	return statements, err
}

func (s *Sink) ensureApplied(ctx context.Context, c connection, dryRun bool) ([]string, error) {
	if found, err := c.describe(ctx, s.AppliedTable()); err != nil || found != nil {
		return nil, err
	}
	statements := s.createApplied()
	if dryRun {
		return statements, nil
	}
	err := transact(ctx, c, func() (err error) {
		for i := 0; i < len(statements) && err == nil; i++ {
			err = c.send(ctx, statements[i], nil)
		}
		return err
	})
	if exactlyonce.FaultOf(err) == sinks.BadAction && c.reset(ctx) == nil {
		if found, _ := c.describe(ctx, s.AppliedTable()); found != nil {
			return nil, nil // another ecad was quicker
		}
	}
	return statements, err
}

// Teardown removes this ecad's rows from ecad_applied, and the table if it has no others. It returns the statements
// that it ran, or with dryRun would run.
func (s *Sink) Teardown(ctx context.Context, dryRun bool) (statements []string, err error) {
	d, name := s.dialect, s.dialect.quoteTable(s.AppliedTable())
	err = s.with(ctx, func(c connection) error {
		if found, err := c.describe(ctx, s.AppliedTable()); err != nil || found == nil {
			return err
		}
		sources, err := c.query(ctx, "SELECT DISTINCT "+d.quote("source")+" FROM "+name)
		if err != nil {
			return err
		}
		own := 0
		for _, row := range sources {
			if row[0] == s.source {
				own++
			}
		}
		statement, args := "DROP TABLE "+name, []change.Value(nil)
		statements = []string{statement}
		if own < len(sources) {
			remove := "DELETE FROM " + name + " WHERE " + d.quote("source") + " = "
			statement, args, statements = remove+d.placeholder(1), s.key(0)[:1], []string{remove + "'" + s.source + "'"}[:own]
		}
		if dryRun || len(statements) == 0 {
			return nil
		}
		return transact(ctx, c, func() error { return c.send(ctx, statement, args) })
	})
	return statements, err
}
