package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/statement"
)

var systemSchemas = []string{"mysql", "sys", "performance_schema", "information_schema"}

// TablesVersion implements replication.TableWatcher.
func (s *source) TablesVersion(ctx context.Context) (string, error) {
	tables, err := s.Tables(ctx)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", tables))), err
}

// LogsCreations implements replication.TableWatcher.
func (s *source) LogsCreations() bool { return true }

// WithdrawRejecting implements replication.TableWatcher. The binary log makes no update fail.
func (s *source) WithdrawRejecting(context.Context, []change.TableName) ([]change.TableName, error) {
	return nil, nil
}

// createdOrDropped reports the tables that a statement has made or taken away, among those that the request asks about.
func (d *decoder) createdOrDropped(event *queryEvent, parsed statement.Statement) error {
	if d.out.request.Matches == nil || !parsed.Replaces || len(parsed.Tables) == 0 {
		return nil
	}
	if name := parsed.Tables[0]; parsed.Verb == "CREATE" && name.Name != "" {
		return d.created(event, name, parsed.IfNotExists)
	}
	for _, name := range d.shapes.watchedAmong(parsed.Tables) {
		if d.out.request.Matches(name) && !d.shapes.isRenamedTo(parsed, name) {
			if err := d.out.about(replication.Dropped, name, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) created(event *queryEvent, name change.TableName, ifNotExists bool) error {
	if spelt, watched := d.shapes.watches(name); watched {
		name = spelt
	} else {
		name = d.shapes.fold(name)
	}
	if slices.Contains(systemSchemas, name.Schema) || !d.out.request.Matches(name) {
		return nil
	}
	if ifNotExists {
		if existed, err := d.shapes.catalog.createdBefore(name, event.began); existed || err != nil {
			return err
		}
	}
	return d.out.about(replication.Created, name, nil)
}

// isRenamedTo reports whether the statement leaves a table under that name, as the swap of an online migration does.
func (s *shapes) isRenamedTo(parsed statement.Statement, name change.TableName) (taken bool) {
	for _, rename := range parsed.Renames {
		taken = s.fold(rename.To) == s.fold(name) || taken && s.fold(rename.From) != s.fold(name)
	}
	return taken
}

// provisioner is a source for whose Check and Prepare it is no problem if a matched table has just been dropped.
type provisioner struct {
	*source
	matched replication.Matched
}

// For implements replication.NeedsProvisioner.
func (s *source) For(needs replication.Needs) replication.Provisioner {
	return provisioner{s, needs.Matched}
}

func (p provisioner) Check(ctx context.Context, tables []change.TableName) ([]*replication.Problem, error) {
	problems, err := p.source.Check(ctx, tables)
	return slices.DeleteFunc(problems, func(problem *replication.Problem) bool {
		_, matched := p.matched[problem.Table]
		return matched && problem.Cause == noSuchTable(problem.Table).Cause
	}), err
}

func (p provisioner) Prepare(ctx context.Context, tables []change.TableName, _ replication.PrepareOptions) ([]string, error) {
	return nil, blocking(p.Check(ctx, tables))
}
