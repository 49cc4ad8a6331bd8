package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
)

// A wildcard that fits nothing is no mistake, since its tables may be still to come. So all here are warnings.

// matchedBy returns those of the tables that a name in the config stands for.
func (s *Schema) matchedBy(written string, tables []change.TableName) (matched []change.TableName) {
	wildcard := config.ParseWildcard(written, s.Default)
	for _, name := range tables {
		if wildcard.Matches(name) {
			matched = append(matched, name)
		}
	}
	return matched
}

var fromRegexp = strings.NewReplacer(`\.`, ".", ".*", "*", ".+", "*", `\d+`, "*", "[0-9]+", "*", "^", "", "$", "")

// respell returns the end of a message about a name that matches none of the tables: a common slip, and the spelling
// that would match. It is "" if no such slip explains it.
func (s *Schema) respell(written string, tables []change.TableName) string {
	for _, slip := range []struct{ mended, cause string }{
		{written, "a name without a schema is of the schema " + s.Default + " alone"},
		{fromRegexp.Replace(written), "a wildcard is no regular expression"},
		{strings.ToLower(written), "upper and lower case differ"},
	} {
		spellings := []string{slip.mended}
		if !strings.Contains(slip.mended, ".") {
			spellings = append(spellings, "*."+slip.mended, slip.mended+".*")
		}
		for _, spelling := range spellings {
			if s.matchedBy(spelling, tables) != nil {
				return fmt.Sprintf("; %s: did you mean %q?", slip.cause, spelling)
			}
		}
	}
	return ""
}

// checkSelection warns of a wildcard that matches no table, and of an except that leaves none out.
func (c *Compiler) checkSelection(source *config.Selector, selection config.Selection) {
	if c.Schema.Tables == nil {
		return
	}
	for _, written := range source.Table {
		if !c.Schema.IsWildcard(written.Value) {
			continue
		}
		if matched := c.Schema.matchedBy(written.Value, c.Schema.Names); matched == nil {
			hint := cmp.Or(c.Schema.respell(written.Value, c.Schema.Names), " yet; wildcards pass over views and partitions")
			c.Warnings.Add(written.At, "%q matches no table%s", written.Value, hint)
		} else if !slices.ContainsFunc(matched, selection.Matches) {
			c.Warnings.Add(written.At, "except leaves out every table that %q matches", written.Value)
		}
	}
	if source.Except == nil {
		return
	}
	beforeExcept := selection.WithoutExcept()
	matched := slices.DeleteFunc(slices.Clone(c.Schema.Names), func(name change.TableName) bool { return !beforeExcept.Matches(name) })
	for _, written := range source.Except {
		c.checkExcept(written, selection, matched)
	}
}

// checkExcept takes the tables that the wildcards match before any is left out.
func (c *Compiler) checkExcept(written config.Located[string], selection config.Selection, matched []change.TableName) {
	if !strings.Contains(written.Value, ".") { // it may be meant for every schema
		namesakes := c.Schema.matchedBy("*."+written.Value, matched)
		if at := slices.IndexFunc(namesakes, selection.Matches); at >= 0 {
			c.Warnings.Add(written.At, "%s is of the schema %s alone, so %s is still watched; to leave it out of every schema, write \"*.%[1]s\"",
				written.Value, c.Schema.Default, namesakes[at])
			return
		}
	}
	if len(matched) == 0 || c.Schema.matchedBy(written.Value, matched) != nil {
		return
	}
	hint := c.Schema.respell(written.Value, matched)
	if hint == "" {
		hint = " (a partition cannot be left out, only its root)" + c.Warnings.Hint(written.Value, func() []string { return c.Schema.spelledLike(written.Value, matched) })
	}
	c.Warnings.Add(written.At, "%q leaves out no table%s", written.Value, hint)
}

// spelledLike returns the tables' names for a suggestion, with the wildcard that written has for their schema, if any.
func (s *Schema) spelledLike(written string, tables []change.TableName) (names []string) {
	schema, _, hasSchema := strings.Cut(written, ".")
	for _, table := range tables {
		if hasSchema && strings.Contains(schema, "*") && config.ParseWildcard(schema+".*", s.Default).Matches(table) {
			names = append(names, schema+"."+table.Name)
		} else {
			names = append(names, config.WrittenName(table, s.Default))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckWildcardSettings warns of a wildcard under tables that misses the watched tables, or their columns.
func (c *Compiler) CheckWildcardSettings(watched []change.TableName) {
	watched = slices.DeleteFunc(slices.Clone(watched), func(name change.TableName) bool { return c.Schema.Tables[name] == nil })
	for _, entry := range c.Config.Tables {
		if len(watched) == 0 || !c.Schema.IsWildcard(entry.Name) {
			continue
		}
		matched := c.Schema.matchedBy(entry.Name, watched)
		if matched == nil {
			effect := "its settings do nothing"
			if len(entry.Value.Redact) > 0 {
				effect = "it redacts nothing"
			}
			c.Warnings.Add(entry.At, "%q matches no watched table, so %s%s", entry.Name, effect, c.Schema.respell(entry.Name, watched))
			continue
		}
		for _, column := range entry.Value.Redact {
			if !c.checkRedactedCase(column, matched) {
				c.checkRedactedExists(entry.Name, column, matched, watched)
			}
		}
	}
}

// checkRedactedCase warns of each column that is sent only since it is in another case, and reports whether there is one.
func (c *Compiler) checkRedactedCase(redacted config.Located[string], tables []change.TableName) bool {
	sentBy := map[string][]change.TableName{}
	for _, name := range tables {
		for _, column := range c.Schema.Tables[name].Columns {
			if !column.Redacted && strings.EqualFold(column.Name, redacted.Value) && !slices.Contains(config.Values(c.tableSettings[name].Reveal), column.Name) {
				sentBy[column.Name] = append(sentBy[column.Name], name)
			}
		}
	}
	for _, column := range slices.Sorted(maps.Keys(sentBy)) {
		where := sentBy[column][0].String()
		if more := len(sentBy[column]) - 1; more > 0 {
			where += fmt.Sprintf(" and %d more", more)
		}
		c.Warnings.Add(redacted.At, "the column %q of %s is not redacted, since it differs from %q in case; add it to redact", column, where, redacted.Value)
	}
	return len(sentBy) > 0
}

func (c *Compiler) checkRedactedExists(wildcard string, column config.Located[string], matched, watched []change.TableName) {
	has := func(name change.TableName) bool { return c.Schema.Tables[name].ColumnIndex(column.Value) >= 0 }
	if slices.ContainsFunc(matched, has) {
		return
	}
	if at := slices.IndexFunc(watched, has); at >= 0 {
		c.Warnings.Add(column.At, "%s matches no table with a column %q, and not %s, which has one; a name without a schema is of the schema %s alone",
			wildcard, column.Value, watched[at], c.Schema.Default)
	} else {
		c.Warnings.Add(column.At, "no watched table that %s matches has a column %q to redact", wildcard, column.Value)
	}
}
