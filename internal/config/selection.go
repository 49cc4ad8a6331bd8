package config

import (
	"slices"
	"strings"

	"ecad/change"
)

// Selection is the wildcards in one list of tables, less its except. It is stored in data_dir as JSON.
type Selection struct {
	Wildcards []Wildcard `json:"wildcards"`
	Except    []Wildcard `json:"except,omitempty"`
	// Literal has the tables in except whose own name has a *.
	Literal []change.TableName `json:"literal,omitempty"`
}

// Split divides the selector's tables into those that it names exactly, and the rest.
func (s *Selector) Split(defaultSchema string, catalog Catalog) (exact []Located[string], rest Selection) {
	for _, written := range s.Table {
		if IsWildcard(written.Value, defaultSchema, catalog) {
			rest.Wildcards = append(rest.Wildcards, ParseWildcard(written.Value, defaultSchema))
		} else {
			exact = append(exact, written)
		}
	}
	for _, written := range s.Except {
		if strings.Contains(written.Value, "*") && !IsWildcard(written.Value, defaultSchema, catalog) {
			rest.Literal = append(rest.Literal, FindTable(written.Value, defaultSchema, catalog))
		} else {
			rest.Except = append(rest.Except, ParseWildcard(written.Value, defaultSchema))
		}
	}
	return exact, rest
}

// Matches reports whether the table is selected.
func (s Selection) Matches(table change.TableName) bool {
	fits := func(w Wildcard) bool { return w.Matches(table) }
	return slices.ContainsFunc(s.Wildcards, fits) && !slices.ContainsFunc(s.Except, fits) && !slices.Contains(s.Literal, table)
}

// WithoutExcept returns a selection of all that the wildcards match.
func (s Selection) WithoutExcept() Selection { return Selection{Wildcards: s.Wildcards} }

// Selections are those of a whole config.
type Selections []Selection

// Matches reports whether any of them selects the table.
func (all Selections) Matches(table change.TableName) bool {
	return slices.ContainsFunc(all, func(s Selection) bool { return s.Matches(table) })
}

// Selections returns those of the enabled rules that have a wildcard.
func (c *Config) Selections(defaultSchema string, catalog Catalog) (all Selections) {
	for i := range c.Rules {
		if !c.Rules[i].IsEnabled() {
			continue
		}
		for _, selector := range c.Rules[i].On.Selectors() {
			if _, rest := selector.Split(defaultSchema, catalog); rest.Wildcards != nil {
				all = append(all, rest)
			}
		}
	}
	return all
}

// Selectors returns the trigger's own, that of its transaction, or its steps'.
func (t *Trigger) Selectors() []*Selector {
	if len(t.Transaction) > 0 {
		return []*Selector{{Table: t.Transaction, Except: t.Except}}
	}
	selectors, steps := []*Selector{&t.Selector}, t.Steps()
	for i := range steps {
		selectors = append(selectors, &steps[i].Selector)
	}
	return selectors
}

func validateExcept(except, tables []Located[string], mistakes *Errors) {
	if len(except) > 0 && !slices.ContainsFunc(tables, func(table Located[string]) bool { return strings.Contains(table.Value, "*") }) {
		mistakes.Add(except[0].At, "except leaves tables out of a wildcard, and there is none here; list only the tables that you want")
	}
}
