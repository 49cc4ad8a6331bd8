package config

import (
	"slices"
	"strings"

	"ecad/change"
)

// TableNames returns the tables that table or schema.table may mean. There are several if it has several dots, since
// either part may hold one: the shortest schema comes first. Double quotes around the schema leave one meaning.
func TableNames(written, defaultSchema string) (names []change.TableName) {
	if quoted, name, found := strings.Cut(written, `".`); found && strings.HasPrefix(quoted, `"`) {
		return []change.TableName{{Schema: quoted[1:], Name: name}}
	}
	for at, c := range written {
		if c == '.' {
			names = append(names, change.TableName{Schema: written[:at], Name: written[at+1:]})
		}
	}
	if names == nil {
		return []change.TableName{{Schema: defaultSchema, Name: written}}
	}
	return names
}

// TableName returns the first of TableNames, for where no catalog can decide.
func TableName(written, defaultSchema string) change.TableName {
	return TableNames(written, defaultSchema)[0]
}

// FindTable returns the first of TableNames that is known, or else the first.
func FindTable[T any](written, defaultSchema string, known map[change.TableName]*T) change.TableName {
	names := TableNames(written, defaultSchema)
	return names[max(0, slices.IndexFunc(names, func(name change.TableName) bool { return known[name] != nil }))]
}

// WrittenName is the shortest way to write a table's name in a config so that it is the first of TableNames.
func WrittenName(name change.TableName, defaultSchema string) string {
	switch {
	case name.Schema == defaultSchema && !strings.Contains(name.Name, "."):
		return name.Name
	case strings.Contains(name.Schema, "."):
		return `"` + name.Schema + `".` + name.Name
	}
	return name.String()
}
