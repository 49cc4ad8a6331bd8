package tablecopy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/foreignkey"
	"ecad/rules/internal/compile"
)

// foreignKey is a key whose unlogged actions a copy repeats.
type foreignKey struct {
	foreignkey.Key
	// Chained means that other cascades can set it off. The log does not show the parent's rows then, so the parent
	// has a copy too.
	Chained bool `json:"chained,omitempty"`
}

func childColumns(key *foreignkey.Key) (names []string) {
	for _, column := range key.Columns {
		names = append(names, column.Name)
	}
	return names
}

func parentColumns(key *foreignkey.Key) (names []string) {
	for _, column := range key.Columns {
		names = append(names, column.Parent)
	}
	return names
}

// overlap ignores case, as MySQL does in the names of columns.
func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return strings.EqualFold(x, y) })
	})
}

// updates reports whether the key can change one of these columns of its child.
func updates(key *foreignkey.Key, columns []string) bool {
	return (key.OnUpdate != foreignkey.NoAction || key.OnDelete == foreignkey.SetNull) &&
		(overlap(childColumns(key), columns) || overlap(key.Generated, columns))
}

// setsOff reports whether what a key does to its child can make next, which refers to that child, act.
func setsOff(key, next *foreignkey.Key) bool {
	return key.OnDelete == foreignkey.Cascade && next.OnDelete != foreignkey.NoAction ||
		next.OnUpdate != foreignkey.NoAction && updates(key, parentColumns(next))
}

// FollowForeignKeys gives each copy the keys that can change it, and adds the copies that chains of keys pass
// through. Call it once all is compiled. It fails for a parent that may not be read.
func (s *Set) FollowForeignKeys(compiler *compile.Compiler, catalog *foreignkey.Catalog) error {
	s.catalog = catalog
	var denied error
	// Following a key adds columns to the copies at both its ends. Other keys may change those columns, so repeat until
	// nothing is added.
	for grown := true; grown; {
		grown = false
		for _, c := range s.Copies {
			for _, key := range c.keysToFollow(catalog.Tables[c.Name]) {
				grown, denied = true, errors.Join(denied, s.follow(compiler, c, key))
			}
		}
	}
	s.Copies = parentsFirst(s.Copies)
	return denied
}

func (c *Copy) keysToFollow(table *foreignkey.Table) (keys []foreignkey.Key) {
	if table == nil {
		return nil
	}
	kept := slices.Clone(c.keyColumns)
	for _, column := range c.need().Columns {
		kept = append(kept, column.Name)
	}
	for _, key := range table.Keys {
		followed := slices.ContainsFunc(c.foreignKeys, func(known foreignKey) bool { return known.Name == key.Name })
		if !followed && (key.OnDelete == foreignkey.Cascade || updates(&key, kept)) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *Set) follow(compiler *compile.Compiler, c *Copy, key foreignkey.Key) error {
	parent := s.catalog.Tables[key.Parent]
	s.runtime.Watch(key.Parent)
	_, parentRedact := compiler.TableSettings(key.Parent)
	if overlap(childColumns(&key), c.redact) || overlap(parentColumns(&key), parentRedact) {
		key.Unmatchable = "one of its columns is redacted"
	}
	if key.Unmatchable != "" {
		compiler.Warnings.Add(c.At, "ecad cannot tell which rows the foreign key %s changes, since %s; each cascade from %s has the copy of %s taken anew, and until then it is out of date",
			key.Name, key.Unmatchable, key.Parent, c.Name)
	}
	chained := parent != nil && slices.ContainsFunc(parent.Keys, func(above foreignkey.Key) bool { return setsOff(&above, &key) })
	c.foreignKeys, c.keyColumns = append(c.foreignKeys, foreignKey{key, chained}), append(c.keyColumns, childColumns(&key)...)
	if parent != nil && parent.Denied != nil {
		return fmt.Errorf("the copy of %s must follow its foreign key %s to %s: %w", c.Name, key.Name, key.Parent, parent.Denied)
	}
	if chained {
		above := s.parentCopy(compiler, key.Parent, c.At)
		above.keyColumns = append(above.keyColumns, parentColumns(&key)...)
	}
	return nil
}

func (s *Set) parentCopy(compiler *compile.Compiler, name change.TableName, at config.Place) *Copy {
	if known := s.find(name); known != nil {
		return known
	}
	shape := compiler.Schema.Tables[name] // with the config's redactions
	if shape == nil {
		shape = s.catalog.Tables[name].Shape
	}
	c := s.add(compiler, name, shape, at)
	c.implied = true
	return c
}

func (c *Copy) isChainedTo(parent *Copy) bool {
	return slices.ContainsFunc(c.foreignKeys, func(key foreignKey) bool { return key.Chained && key.Parent == parent.Name })
}

// parentsFirst gives the order in which to take snapshots. A cascade cannot be followed through a parent whose snapshot
// is later than its child's.
func parentsFirst(copies []*Copy) (ordered []*Copy) {
	visited := map[*Copy]bool{}
	var visit func(*Copy)
	visit = func(c *Copy) {
		if visited[c] {
			return
		}
		visited[c] = true
		for _, parent := range copies {
			if c.isChainedTo(parent) {
				visit(parent)
			}
		}
		ordered = append(ordered, c)
	}
	for _, c := range copies {
		visit(c)
	}
	return ordered
}

// withChains adds to some copies all those that chained keys connect them to, since a chain's snapshots must be taken together.
func (s *Set) withChains(copies []*Copy) (names []change.TableName) {
	for i := 0; i < len(copies); i++ {
		for _, other := range s.Copies {
			if (copies[i].isChainedTo(other) || other.isChainedTo(copies[i])) && !slices.Contains(copies, other) {
				copies = append(copies, other)
			}
		}
	}
	for _, c := range s.Copies {
		if slices.Contains(copies, c) {
			names = append(names, c.Name)
		}
	}
	return names
}
