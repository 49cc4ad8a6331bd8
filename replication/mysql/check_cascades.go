package mysql

import (
	"fmt"
	"strings"

	"ecad/replication"
)

// maxCascadeTables is how many tables the warning about cascades names.
const maxCascadeTables = 20

// cascadeWarning is one for all the tables, since a schema that has one cascading key often has nothing else.
func cascadeWarning(tables []*catalogTable) *replication.Problem {
	var names []string
	keys := 0
	for _, table := range tables {
		names, keys = append(names, table.name.String()), keys+len(table.cascadingKeys)
	}
	subject := fmt.Sprintf("%d foreign keys cascade", keys)
	if keys == 1 {
		subject = fmt.Sprintf("the foreign key %s cascades", tables[0].cascadingKeys[0])
	} else if keys <= 3 {
		var all []string
		for _, table := range tables {
			all = append(all, table.cascadingKeys...)
		}
		subject = fmt.Sprintf("the foreign keys %s cascade", strings.Join(all, ", "))
	}
	into := strings.Join(names[:min(len(names), maxCascadeTables)], ", ")
	if more := len(names) - maxCascadeTables; more > 0 {
		into += fmt.Sprintf(" and %d more tables", more)
	}
	return &replication.Problem{
		Severity: replication.Warning,
		Cause: fmt.Sprintf("%s into %s, and the server does not log cascaded changes: "+
			"no row rule fires for them, though lookups, size: all and channels see them", subject, into),
		Remedy: "if a row rule must see them, change those rows in the application, or use MySQL 9.6 or later",
	}
}
