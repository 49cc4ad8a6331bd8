package compile

import (
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/eval"
)

// IsWildcard reports whether a name in the config is one.
func (s *Schema) IsWildcard(written string) bool {
	return config.IsWildcard(written, s.Default, s.Tables)
}

// Matching lists the tables that a selection matches, in order.
func (s *Schema) Matching(selection config.Selection) []change.TableName {
	known := s.Names
	if s.Tables != nil {
		known = slices.Collect(maps.Keys(s.Tables))
	}
	var matching []change.TableName
	for _, name := range known {
		if !s.PassedOver[name] && selection.Matches(name) {
			matching = append(matching, name)
		}
	}
	slices.SortFunc(matching, change.TableName.Compare)
	return matching
}

// selectTables gives a selector its tables, without duplicates.
func (c *Compiler) selectTables(s *eval.Selector, source *config.Selector) {
	exact, selection := source.Split(c.Schema.Default, c.Schema.Tables)
	listed := map[change.TableName]bool{}
	for _, table := range exact {
		if name, shape := c.Table(table); !listed[name] {
			s.Tables, s.Shapes, listed[name] = append(s.Tables, name), append(s.Shapes, shape), true
		}
	}
	if selection.Wildcards != nil {
		s.Selection, s.Matched = &selection, map[change.TableName]bool{}
		for _, name := range c.Schema.Matching(selection) {
			if !listed[name] {
				s.Tables, s.Shapes = append(s.Tables, name), append(s.Shapes, c.Schema.Tables[name])
				s.Matched[name], c.Named[name] = true, true
			}
		}
		c.checkSelection(source, selection)
	}
	// With no match yet, nothing is known of the columns to come.
	if slices.Contains(s.Shapes, nil) || s.Selection != nil && (c.Schema.AnyColumns || len(s.Matched) == 0) {
		s.Shapes = nil
	}
}
