package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/refusal"
	"ecad/internal/suggest"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// Selection narrows a backfill. Its zero value is every row of all the rule's tables.
type Selection struct {
	// Tables are written as in a config, and may have wildcards.
	Tables []string `json:"tables,omitempty"`
	// Where is a condition on each row.
	Where string `json:"where,omitempty"`
}

func (s Selection) equal(other Selection) bool {
	return slices.Equal(s.Tables, other.Tables) && s.Where == other.Where
}

// Resolve returns the selected tables in the rule's order, or a refusal if the selection does not fit the rule.
func (s Selection) Resolve(ctx context.Context, catalog replication.Catalog, bound *plan.Plan, rule string) ([]change.TableName, error) {
	tables, err := bound.Engine.BackfillTables(rule)
	if err != nil {
		return nil, refusal.New(refusal.ErrInvalid, "%v", err)
	}
	if bound.Engine.Recounts(rule) && !s.equal(Selection{}) {
		return nil, refusal.New(refusal.ErrInvalid, "a backfill of %s counts its windows anew, and with --table or --where their totals would lack the other rows; "+
			"backfill it whole, or narrow the rule itself with on.table or when", rule)
	}
	if len(s.Tables) > 0 {
		if tables, err = s.pick(ctx, catalog, bound, rule, tables); err != nil {
			return nil, err
		}
	}
	if _, err := rules.CompileRowFilter(bound.Config, bound.Schema, tables, s.Where); err != nil {
		return nil, refusal.New(refusal.ErrInvalid, "%v", err)
	}
	return tables, nil
}

// pick refuses a name that matches nothing, since that is most likely a typo.
func (s Selection) pick(ctx context.Context, catalog replication.Catalog, bound *plan.Plan, rule string, tables []change.TableName) ([]change.TableName, error) {
	schema, picked := bound.Schema, map[change.TableName]bool{}
	for _, written := range s.Tables {
		exact := schema.Find(written)
		matches := func(table change.TableName) bool { return table == exact }
		if config.IsWildcard(written, schema.Default, schema.Tables) {
			matches = config.ParseWildcard(written, schema.Default).Matches
		}
		if !slices.ContainsFunc(tables, matches) {
			why := cmp.Or(whyLeftOut(bound, rule, matches), whyPartition(ctx, catalog, exact, tables), whyUnknown(schema, written, tables))
			return nil, refusal.New(refusal.ErrInvalid, "the rule %s has no table %q%s", rule, written, why)
		}
		for _, table := range tables {
			picked[table] = picked[table] || matches(table)
		}
	}
	return slices.DeleteFunc(slices.Clone(tables), func(table change.TableName) bool { return !picked[table] }), nil
}

// whyLeftOut explains a table that the rule's wildcards match. Like the next two, it returns the end of a message, or "".
func whyLeftOut(bound *plan.Plan, rule string, asked func(change.TableName) bool) string {
	_, selection := selectorOf(bound.Config, rule).Split(bound.Schema.Default, bound.Schema.Tables)
	for _, problem := range bound.LeftOut {
		if asked(problem.Table) && selection.Matches(problem.Table) {
			return ": " + problem.Error()
		}
	}
	beforeExcept := selection.WithoutExcept()
	for _, table := range bound.Schema.Names {
		if asked(table) && beforeExcept.Matches(table) && !selection.Matches(table) {
			return fmt.Sprintf(": its except leaves out %s", table)
		}
	}
	return ""
}

func whyPartition(ctx context.Context, catalog replication.Catalog, asked change.TableName, tables []change.TableName) string {
	partitions, ok := catalog.(replication.PartitionCatalog)
	if !ok {
		return ""
	}
	root, _ := partitions.PartitionRoot(ctx, asked) // the refusal stands without it
	switch {
	case root == nil:
		return ""
	case slices.Contains(tables, *root):
		return fmt.Sprintf(": that is a partition of %s; backfill that table, and pick the partition's rows with --where", root)
	}
	return fmt.Sprintf(": that is a partition of %s, which the rule does not watch either", root)
}

func whyUnknown(schema rules.Schema, written string, tables []change.TableName) string {
	if asked := schema.Find(written); schema.Tables[asked] != nil || slices.Contains(schema.Names, asked) {
		return fmt.Sprintf(": %s exists, but the rule's on.table does not have it", asked)
	}
	var names []string
	for _, table := range tables {
		names = append(names, config.WrittenName(table, schema.Default))
	}
	return suggest.Hint(written, names)
}

func selectorOf(settings *config.Config, rule string) *config.Selector {
	for i := range settings.Rules {
		if settings.Rules[i].Name.Value == rule {
			return &settings.Rules[i].On.Selector
		}
	}
	return &config.Selector{}
}

func writtenTables(settings *config.Config, rule string) []string {
	return config.Values(selectorOf(settings, rule).Table)
}

// needsCatalog reports whether Resolve needs a plan that has met its database.
func (s Selection) needsCatalog(settings *config.Config, rule string) bool {
	hasStar := func(written string) bool { return strings.Contains(written, "*") }
	return !s.equal(Selection{}) || slices.ContainsFunc(writtenTables(settings, rule), hasStar)
}

// IsNamed reports whether the rule has the table by its name, and not only by a wildcard.
func IsNamed(bound *plan.Plan, rule string, table change.TableName) bool {
	return slices.ContainsFunc(writtenTables(bound.Config, rule), func(written string) bool { return bound.Schema.Find(written) == table })
}

// KeyOrder returns the columns by which a backfill orders a table: the configured key, then the table's own, which
// alone is sure to be unique.
func KeyOrder(shape *change.Table, settings txnassembler.TableSettings) []string {
	order := slices.Clone(settings.Key)
	for _, column := range ownKey(shape) {
		if !slices.Contains(order, column) {
			order = append(order, column)
		}
	}
	return order
}

func ownKey(shape *change.Table) (names []string) {
	for _, index := range shape.Key {
		names = append(names, shape.Columns[index].Name)
	}
	return names
}
