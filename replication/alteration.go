package replication

import "ecad/change"

// Alteration is what a source knows about an Altered event. Apply its fields in the order in which they are declared.
type Alteration struct {
	// Replaced means that the name may now belong to another table. Former is the name that this one had, if any.
	Replaced bool
	Former   change.TableName
	// Columns change all at once, as in a swap of names.
	Columns []ColumnChange
	// OnlyColumns means that nothing has changed but Columns.
	OnlyColumns bool
	// DroppedConstraints names the dropped constraints that may have been foreign keys. Their upper and lower case may
	// differ from the catalog's.
	DroppedConstraints []string
}

// ColumnChange is a column that was renamed, moved or redefined. One that was added has no From, and one that was
// dropped no To. From may differ from the column's name in case.
type ColumnChange struct{ From, To string }
