package codec

import (
	"encoding/json"

	"ecad/change"
)

// unstored has what AppendTable leaves out of a shape.
type unstored struct {
	Enforced  []int             `json:"enforced,omitempty"`
	Numbering *change.Numbering `json:"numbering,omitempty"`
	Logged    bool              `json:"logged,omitempty"`
	Newer     bool              `json:"newer,omitempty"`
	Origins   *change.Origins   `json:"origins,omitempty"`
}

// AppendWholeTable adds a shape with all that the catalog has said of it, for rules that run on another machine.
func AppendWholeTable(dst []byte, table *change.Table) []byte {
	rest := unstored{Enforced: table.Enforced, Numbering: table.Numbering}
	if n := table.Numbering; n != nil {
		rest.Logged, rest.Newer, rest.Origins = n.Logged, n.Newer, n.Origins
	}
	text, _ := json.Marshal(rest) // it holds only strings and numbers
	return AppendBytes(AppendTable(dst, table), text)
}

// WholeTable reads what AppendWholeTable wrote. It returns nil on failure.
func (r *Reader) WholeTable() *change.Table {
	var rest unstored
	table := r.Table()
	if table == nil || json.Unmarshal(r.Bytes(), &rest) != nil {
		r.Fail()
		return nil
	}
	table.Enforced, table.Numbering = rest.Enforced, rest.Numbering
	if n := table.Numbering; n != nil {
		n.Logged, n.Newer, n.Origins = rest.Logged, rest.Newer, rest.Origins
	}
	return table
}
