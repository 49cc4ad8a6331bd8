package ddl

import (
	"errors"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
)

func (r *reader) execute(words tokens, at config.Place) error {
	switch {
	case words.accept("use"):
		if r.schema = words.at(0).Text; r.defaultSchema == "" && len(r.order) == 0 {
			r.defaultSchema = r.schema
		}
	case words.accept("set", "search_path"):
		if first := words.at(1); first.Text != "" && !first.Is("default") {
			r.schema = r.name(first)
		}
	case words.accept("create"):
		words.skipAll("or", "replace", "unlogged")
		return r.create(words, at)
	case words.accept("alter", "table"):
		return r.alterTable(words)
	case words.accept("alter", "type"):
		r.alterType(words)
	case words.accept("drop", "table"):
		words.skipAll("if", "exists")
		for _, name := range words.split() {
			delete(r.tables, r.takeName(&name))
		}
	case words.accept("rename", "table"):
		for _, pair := range words.split() {
			if t := r.tables[r.takeName(&pair)]; t != nil && pair.accept("to") {
				r.rename(t, r.takeName(&pair))
			}
		}
	}
	return nil
}

func (r *reader) create(words tokens, at config.Place) error {
	switch {
	case words.accept("table"):
		mayExist := words.accept("if", "not", "exists")
		t := &draft{dialect: r.dialect, name: r.takeName(&words)}
		if mayExist && r.tables[t.name] != nil {
			return nil
		}
		err := r.createTable(t, words) // before its name is known, so that no table is made from itself
		r.tables[t.name], r.order, r.places[t] = t, append(r.order, t), at
		return inTable(t, err)
	case words.accept("unique", "index"):
		words.skipAll("concurrently", "if", "not", "exists")
		key := uniqueKey{}
		if !words.at(0).Is("on") {
			key.name = r.name(words.at(0))
		}
		words, _ = words.after("on")
		words.accept("only")
		if t := r.tables[r.takeName(&words)]; t != nil { // else it is a materialized view's
			return inTable(t, t.addIndex(key, words))
		}
	case words.accept("type"):
		r.createType(words)
	case words.accept("domain"):
		name := r.takeName(&words)
		words.accept("as")
		written, options := cutOptions(words)
		base, err := r.parseType(written)
		domain := column{columnType: base}
		r.applyOptions(&domain, options)
		domain.declared.Domain = true
		r.types[name] = domain.columnType
		return err
	}
	return nil
}

func inTable(t *draft, err error) error {
	if err != nil {
		return fmt.Errorf("in the table %s, %w", t.name, err)
	}
	return nil
}

func (r *reader) createType(words tokens) {
	name, t := r.takeName(&words), columnType{Detail: Detail{Scale: -1}}
	switch {
	case words.accept("as", "enum"):
		t.declared = change.Declaration{Type: "enum", Labels: words.labels()}
	case words.accept("as", "range"):
		t.declared.Type = "range"
	case words.accept("as"):
		t.declared.Type = "composite"
		fields, _ := words.bracketed()
		r.composites[name] = fields
	default: // a base type, such as an extension's
		return
	}
	r.types[name] = t
}

// alterType takes in the new label of ADD VALUE or RENAME VALUE, so that no label is taken for a misspelt one. The order of labels has no bearing.
func (r *reader) alterType(words tokens) {
	name := r.takeName(&words)
	t, found := r.types[name]
	if found && words.accept("rename", "value") {
		words = words.from(2)
	} else if !found || !words.accept("add", "value") {
		return
	}
	words.skipAll("if", "not", "exists")
	before := t.declared.Labels
	t.declared.Labels = append(slices.Clone(before), words.at(0).Value())
	r.types[name] = t
	for _, table := range r.order {
		for i := range table.columns {
			if declared := &table.columns[i].declared; len(before) > 0 && len(declared.Labels) > 0 && &declared.Labels[0] == &before[0] {
				declared.Labels = t.declared.Labels
			}
		}
	}
}

// takeTable is takeName for a table that must have been made.
func (r *reader) takeTable(words *tokens) (*draft, error) {
	name := r.takeName(words)
	if r.tables[name] == nil {
		return nil, fmt.Errorf("it is made from %s, which no statement before it makes; add that table to the dump", name)
	}
	return r.tables[name], nil
}

func (r *reader) createTable(t *draft, words tokens) error {
	if !words.isBalanced() {
		return errors.New("its brackets do not match; was the dump cut short?")
	}
	switch {
	case words.accept("partition", "of"):
		parent, err := r.takeTable(&words)
		if err == nil {
			t.isPartition, t.parents, t.columns, t.keys = true, []*draft{parent}, slices.Clone(parent.columns), slices.Clone(parent.keys)
		}
		return err
	case words.at(0).Is("like"):
		return r.addLike(t, words[1:])
	case words.accept("of"):
		return r.addTyped(t, words)
	case !words.at(0).Is("("):
		return errors.New("the columns are not written out; use a dump of the database")
	}
	definitions, rest := words.bracketed()
	if inherits, found := rest.after("inherits"); found {
		names, _ := inherits.bracketed()
		for _, name := range names {
			parent, err := r.takeTable(&name)
			if err != nil {
				return err
			}
			t.parents = append(t.parents, parent)
			t.columns = append(t.columns, slices.DeleteFunc(slices.Clone(parent.columns), func(c column) bool { return t.find(c.Name) >= 0 })...)
		}
	}
	for _, definition := range definitions {
		var err error
		if definition.accept("like") {
			err = r.addLike(t, definition)
		} else {
			err = t.add(definition)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addLike(t *draft, words tokens) error {
	model, err := r.takeTable(&words)
	if err != nil {
		return err
	}
	t.columns = append(t.columns, model.columns...)
	if r.isMySQL || words.has("including", "all") || words.has("including", "indexes") {
		t.keys = append(t.keys, model.keys...)
	}
	return nil
}

// addTyped is for CREATE TABLE … OF a composite type, whose brackets can only add to that type's fields.
func (r *reader) addTyped(t *draft, words tokens) (err error) {
	for _, field := range r.composites[r.takeName(&words)] {
		err = errors.Join(err, t.add(field))
	}
	additions, _ := words.bracketed()
	for _, addition := range additions {
		if name := r.name(addition[0]); r.isConstraint(addition) {
			err = errors.Join(err, t.addConstraint(addition))
		} else {
			err = errors.Join(err, t.edit(name, func(c *column) { r.applyOptions(c, addition[1:]) }), t.addColumnKey(name, addition[1:]))
		}
	}
	return err
}

func (r *reader) rename(t *draft, name change.TableName) {
	delete(r.tables, t.name)
	t.name, r.tables[name] = name, t
}
