package change

// Numbering tells a table's columns apart whatever they are called. It is what a catalog that numbers its columns
// said when a shape was made, which in a backlog is later than the shape's rows were written.
//
// Columns are numbered from 1 in their order, and a number is never given out again.
type Numbering struct {
	Table   uint32           `json:"table"`   // stays through a rename; a table that takes the name has another
	Last    int              `json:"last"`    // the highest number given out, dropped columns included
	Columns []NumberedColumn `json:"columns"` // those that are logged; none if the table is gone
	// Logged means that the shape came from the log, and so need not have these columns.
	Logged bool `json:"-"`
	// Newer means that a column's Version is of a later transaction than such a shape.
	Newer bool `json:"-"`
}

// NumberedColumn is a column of a Numbering.
type NumberedColumn struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Version differs after any change to the column's definition, even one that was undone.
	Version uint32 `json:"version"`
}
