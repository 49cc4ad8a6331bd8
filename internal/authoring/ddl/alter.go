package ddl

import (
	"slices"

	"ecad/change"
)

// alterTable passes over a name that is no table's, since pg_dump alters views and sequences with it too.
func (r *reader) alterTable(words tokens) error {
	words.accept("if", "exists")
	isOnly := words.accept("only")
	t := r.tables[r.takeName(&words)]
	if t == nil {
		return nil
	}
	for _, action := range words.split() {
		if err := r.alter(t, action); err != nil {
			return inTable(t, err)
		}
		if !isOnly && action.at(0).Is("add", "alter", "drop", "rename") && !action.at(1).Is("to") {
			r.alterHeirs(t, action)
		}
	}
	return nil
}

// alterHeirs repeats an action where it applies: a partition takes keys too, and any other heir only columns.
func (r *reader) alterHeirs(parent *draft, action tokens) {
	altered := map[*draft]bool{parent: true}
	for _, heir := range r.order { // parents come first
		if slices.ContainsFunc(heir.parents, func(t *draft) bool { return altered[t] }) && (heir.isPartition || len(action) > 1 && !r.isConstraint(action[1:])) {
			_ = r.alter(heir, action) // it may have its own column or key of that name
			altered[heir] = true
		}
	}
}

func (r *reader) alter(t *draft, words tokens) error {
	switch {
	case words.accept("attach", "partition"):
		if partition := r.tables[r.takeName(&words)]; partition != nil {
			partition.isPartition = true
		}
	case words.accept("add"):
		words.accept("column")
		if mayExist := words.accept("if", "not", "exists"); len(words) == 0 || words[0].Is("partition") || words.startsWith("system", "versioning") ||
			mayExist && t.find(r.name(words[0])) >= 0 {
			return nil
		}
		return t.add(words)
	case words.accept("alter") && !words.at(0).Is("constraint", "index", "check"):
		words.accept("column")
		return t.alterColumn(r.name(words.at(0)), words.from(1))
	case r.isMySQL && words.accept("modify"):
		words.accept("column")
		return t.redefine(words.at(0).Text, words)
	case r.isMySQL && words.accept("change"):
		words.accept("column")
		return t.redefine(words.at(0).Text, words.from(1))
	case words.accept("drop"):
		t.drop(words)
	case words.accept("rename", "to"), words.accept("rename", "as"):
		isQualified, name := words.at(1).Is("."), r.takeName(&words)
		if !isQualified && !r.isMySQL {
			name.Schema = t.name.Schema
		}
		r.rename(t, name)
	case words.accept("set", "schema"):
		r.rename(t, change.TableName{Schema: r.name(words.at(0)), Name: t.name.Name})
	case words.accept("rename") && !words.at(0).Is("constraint", "index", "key"):
		words.accept("column")
		return t.renameColumn(r.name(words.at(0)), r.name(words.at(2)))
	}
	return nil
}

func (t *draft) alterColumn(name string, words tokens) error {
	if words.accept("type") || words.accept("set", "data", "type") {
		written, _ := cutOptions(words)
		now, err := t.parseType(written)
		if err != nil {
			return err
		}
		return t.edit(name, func(c *column) {
			c.Kind, c.Element, c.Scale, c.declared = now.Kind, now.Element, now.Scale, now.declared
		})
	}
	return t.edit(name, func(c *column) {
		switch {
		case words.accept("set", "default"):
			t.setDefault(&c.columnType, words)
		case words.startsWith("drop", "default"):
			c.Detail = Detail{Scale: c.Scale, NotNull: c.NotNull}
		case words.has("not", "null"):
			c.NotNull = words.startsWith("set")
		case words.startsWith("add", "generated"):
			c.Computed = true
		}
	})
}

func (t *draft) redefine(name string, definition tokens) error {
	if len(definition) == 0 {
		return t.unknown(name)
	}
	now, err := t.parseColumn(definition)
	if err == nil {
		err = t.renameColumn(name, now.Name)
	}
	if err != nil {
		return err
	}
	t.columns[t.find(now.Name)] = now
	return t.addColumnKey(now.Name, definition[1:])
}

func (t *draft) renameColumn(from, to string) error {
	for i := range t.keys {
		if at := slices.Index(t.keys[i].columns, from); at >= 0 {
			t.keys[i].columns = slices.Replace(slices.Clone(t.keys[i].columns), at, at+1, to)
		}
	}
	return t.edit(from, func(c *column) { c.Name = to })
}

func (t *draft) drop(words tokens) {
	isPrimary, isKey := words.startsWith("primary", "key"), t.isMySQL && words.at(0).Is("index", "key") || words.at(0).Is("constraint")
	if words.at(0).Is("foreign", "check", "partition") {
		return
	}
	if isKey {
		words = words.from(1)
	}
	words.skipAll("column", "if", "exists")
	name := t.dialect.name(words.at(0))
	t.keys = slices.DeleteFunc(t.keys, func(key uniqueKey) bool {
		return isPrimary && key.isPrimary || isKey && key.name == name || !isKey && slices.Contains(key.columns, name)
	})
	if at := t.find(name); at >= 0 && !isKey && !isPrimary {
		t.columns = slices.Delete(t.columns, at, at+1)
	}
}
