// Package foreignkey describes the foreign keys whose actions a server carries out without logging them, so that
// the copies of tables can repeat those actions.
package foreignkey

import "ecad/change"

// Action is what a key does to the children of a parent row. The words are stored in data_dir.
type Action string

// The actions.
const (
	NoAction Action = "" // also RESTRICT
	Cascade  Action = "cascade"
	SetNull  Action = "set null"
)

// Key is a foreign key of some table, the child. It is stored in data_dir.
type Key struct {
	Name     string           `json:"name"`
	Parent   change.TableName `json:"parent"`
	Columns  []Column         `json:"columns"`
	OnDelete Action           `json:"on_delete,omitempty"`
	OnUpdate Action           `json:"on_update,omitempty"`
	// Generated names the child's columns that the server computes from Columns.
	Generated []string `json:"generated,omitempty"`
	// Unmatchable, if set, says why a parent's children cannot be found by their values.
	Unmatchable string `json:"unmatchable,omitempty"`
}

// Column is one of the child's columns, and the parent's that it refers to.
type Column struct {
	Name   string `json:"name"`
	Parent string `json:"parent"`
	// Collation names one of the Catalog's. Without it, values match byte for byte.
	Collation string `json:"collation,omitempty"`
	// Trims is for a CHAR child, which drops trailing spaces.
	Trims bool `json:"trims,omitempty"`
	// Padded is for a VARCHAR child of a CHAR parent: an update gives it padding that the log does not show.
	Padded bool `json:"padded,omitempty"`
}

// Catalog holds some tables, and all those from which a cascade can reach them.
type Catalog struct {
	Tables     map[change.TableName]*Table // without those that do not exist
	Collations map[string]*Collation
}

// Table is one of a Catalog's.
type Table struct {
	Shape *change.Table
	Keys  []Key // those whose actions are not logged
	// Virtual names the columns that are computed at each read, and so can differ between two images of one row.
	Virtual []string
	// Generated names, by the lower-case name of a column, those that the server computes from it.
	Generated map[string][]string
	// Denied, if set, says which privilege is lacking, and nothing else is known.
	Denied error
}
