package sqlaction

import (
	"slices"
	"strconv"

	"ecad/change"
	"ecad/internal/config"
)

// AppliedTables returns the name that each sql sink's AppliedTable would have in the source. Addresses are not
// compared, since a sink may reach the source's database under another.
func AppliedTables(settings *config.Config, defaultSchema string) (names []change.TableName) {
	for _, sink := range settings.SQLSinks() {
		switch url := sink.Value.URL.Value; {
		case url.IsPostgres() != settings.Source.URL.Value.IsPostgres():
		case url.IsPostgres():
			names = append(names, change.TableName{Schema: defaultSchema, Name: AppliedTable})
		default:
			names = append(names, change.TableName{Schema: url.Database(), Name: AppliedTable})
		}
	}
	return names
}

// DepthOf returns the depth of the group that a transaction applied, or 0 if no sink wrote it. It takes the
// transaction's first write, which for a sink is to its row in one of the applied tables.
func DepthOf(first change.Change, applied []change.TableName) (depth int) {
	if first.Op != change.Update || !slices.Contains(applied, first.Table.TableName) {
		return 0
	}
	if column := first.Table.ColumnIndex(DepthColumn); column >= 0 {
		depth, _ = strconv.Atoi(string(first.New.Cell(column))) // an integer column
	}
	return depth
}
