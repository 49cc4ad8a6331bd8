package expr

import (
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/suggest"
)

// Doubt is something that an expression may do, but probably does not mean.
type Doubt struct {
	// Subject is the label or the column's name that it is about. A node that is shared does not know its offset.
	Subject string
	Message string
}

// maxDoubts bounds the search for the nearest names, in a long list of labels.
const maxDoubts = 20

// Doubts returns the labels that the program compares an enum with and that it lacks, and the columns that ?. reads
// and that no table has yet.
func (p *Program) Doubts() (doubts []Doubt) {
	p.root.findDoubts(&doubts)
	return doubts
}

func (n *node) findDoubts(doubts *[]Doubt) {
	switch {
	case n.constant:
		return
	case n.isOperator("=="), n.isOperator("!="):
		checkLabel(n.args[0], n.args[1].value, change.TextColumn, doubts)
		checkLabel(n.args[1], n.args[0].value, change.TextColumn, doubts)
	case n.isOperator("in") && n.args[1].value.Kind() == change.ListKind && n.args[0].isColumn:
		for item := range n.args[1].value.All() {
			checkLabel(n.args[0], item, change.TextColumn, doubts)
		}
	case n.isOperator("in"): // a set, or an array of enums
		checkLabel(n.args[1], n.args[0].value, change.ListColumn, doubts)
	case n.form == memberForm && n.isOptional && n.isColumn && len(*doubts) < maxDoubts:
		row, name := n.args[0].typ, n.args[1].value.Text()
		if names := row.fieldNames(); len(row.tables()) > 0 && !slices.Contains(names, name) {
			*doubts = append(*doubts, Doubt{name, fmt.Sprintf("%s has no column %q, so this is null until it is added%s",
				row.tableNames(), abbreviate(name), suggest.Near(name, names))})
		}
	}
	for _, arg := range n.args {
		arg.findDoubts(doubts)
	}
}

// checkLabel passes over a column unless it is of that kind, and has labels, in every table that has it.
func checkLabel(column *node, label change.Value, kind change.ColumnKind, doubts *[]Doubt) {
	if column.form != memberForm || !column.isColumn || label.Kind() != change.TextKind || len(*doubts) >= maxDoubts {
		return
	}
	row, name := column.args[0].typ, column.args[1].value.Text()
	var labels []string
	for _, table := range row.tables() {
		at := table.ColumnIndex(name)
		if at < 0 {
			continue
		}
		declared := table.Declared[name]
		if table.Columns[at].Kind != kind || declared == nil || len(declared.Labels) == 0 || slices.Contains(declared.Labels, label.Text()) {
			return
		}
		labels = append(labels, slices.DeleteFunc(slices.Clone(declared.Labels), func(known string) bool { return slices.Contains(labels, known) })...)
	}
	if labels != nil {
		*doubts = append(*doubts, Doubt{label.Text(), fmt.Sprintf("%s is never %q, which is no label of that column%s",
			column.quoted(), abbreviate(label.Text()), suggest.Label(label.Text(), labels))})
	}
}
