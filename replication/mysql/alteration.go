package mysql

import (
	"slices"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/statement"
)

// alteration says what a statement did to one of the watched tables that it names.
func (s *shapes) alteration(parsed statement.Statement, name change.TableName) *replication.Alteration {
	result := &replication.Alteration{Replaced: parsed.Replaces, OnlyColumns: parsed.OnlyColumns, DroppedConstraints: parsed.DroppedConstraints}
	former := name
	for _, rename := range slices.Backward(parsed.Renames) {
		if s.fold(rename.To) == s.fold(former) {
			former = rename.From
		}
	}
	if watched, found := s.watches(former); found {
		former = watched
	}
	if former != name {
		result.Former = former
	}
	// Column changes belong to the table's final name. The name that it leaves keeps its old columns, against which a
	// table that later takes that name is compared.
	if last := len(parsed.Renames) - 1; last < 0 || s.fold(parsed.Renames[last].To) == s.fold(name) {
		result.Columns = parsed.Columns
	}
	return result
}
