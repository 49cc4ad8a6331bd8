package pattern

import (
	"fmt"
	"strings"

	"ecad/change"
	"ecad/rules/internal/eval"
)

// maxNamedTables is how many of a step's tables its description names.
const maxNamedTables = 3

// awaitedText says what must happen next, as in "the deadline, with no insert into payments".
func (p *pattern) awaitedText(m *match) string {
	steps, _ := p.awaited(m)
	var wanted, unwanted []string
	for _, s := range steps {
		event := s.eventText()
		switch {
		case s.absent && s.name != "":
			unwanted = append(unwanted, fmt.Sprintf("no %s (%s)", s.name, withArticle(event)))
		case s.absent:
			unwanted = append(unwanted, "no "+event)
		default:
			text := withArticle(event)
			if s.name != "" {
				text = fmt.Sprintf("%s (%s)", s.name, text)
			}
			if s.times > 1 {
				text += fmt.Sprintf(", %d of %d so far", m.count(s), s.times)
			}
			wanted = append(wanted, text)
		}
	}
	if wanted == nil {
		wanted = []string{"the deadline"}
	}
	if unwanted == nil {
		return strings.Join(wanted, " and ")
	}
	return strings.Join(wanted, " and ") + ", with " + strings.Join(unwanted, " and ")
}

func withArticle(noun string) string {
	if strings.ContainsAny(noun[:1], "aeiou") {
		return "an " + noun
	}
	return "a " + noun
}

var prepositions = map[change.Op]string{change.Insert: "into", change.Update: "of", change.Delete: "from", change.Truncate: "of"}

// eventText describes the events that fit a step. "Matching" stands for its when and its columns.
func (s *step) eventText() string {
	text, selector := "", s.selector
	if s.when != nil || len(selector.Columns) > 0 {
		text = "matching "
	}
	if selector.Event != "" {
		return text + "event " + selector.Event
	}
	ops, preposition := []string{"change"}, "to"
	if selector.Ops != eval.RowOps {
		ops = nil
		for _, op := range []change.Op{change.Insert, change.Update, change.Delete, change.Truncate} {
			if selector.Ops.Has(op) {
				ops, preposition = append(ops, op.String()), prepositions[op]
			}
		}
	}
	return fmt.Sprintf("%s%s %s %s", text, strings.Join(ops, " or "), preposition, tablesText(selector.Tables))
}

func tablesText(tables []change.TableName) string {
	if len(tables) == 0 || len(tables) > maxNamedTables {
		return fmt.Sprintf("one of %d tables", len(tables))
	}
	names := make([]string, len(tables))
	for i, table := range tables {
		if names[i] = table.Name; table.Schema != tables[0].Schema || table.Schema != tables[len(tables)-1].Schema {
			names[i] = table.String()
		}
	}
	return strings.Join(names, " or ")
}
