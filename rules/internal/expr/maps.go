package expr

import (
	"fmt"
	"slices"

	"ecad/change"
)

// mapBuilder keeps names in the order in which they were first set.
type mapBuilder struct {
	names  []string
	values []change.Value
	places map[string]int
}

func (b *mapBuilder) set(name string, value change.Value) {
	if at, found := b.places[name]; found {
		b.values[at] = value
		return
	}
	if b.places == nil {
		b.places = map[string]int{}
	}
	b.places[name] = len(b.names)
	b.names, b.values = append(b.names, name), append(b.values, value)
}

// setAll takes a map's entries in key order, but for those left out.
func (b *mapBuilder) setAll(f *Frame, from change.Value, leftOut map[string]bool) {
	for _, entry := range f.entries(from) {
		f.spent.effort += unitsPerDecoded + entry.Key.Size(maxValueBytes)/bytesPerStep
		if name := entry.Key.String(); !leftOut[name] {
			b.set(name, entry.Value)
		}
	}
}

func (b *mapBuilder) value(f *Frame) (change.Value, error) {
	return f.chargeCollection(2*len(b.names), change.MapValue(b.names, b.values))
}

func merge(f *Frame, args []change.Value) (change.Value, error) {
	if !slices.ContainsFunc(args, func(arg change.Value) bool { return !arg.IsNull() }) {
		return change.Value{}, nil
	}
	var merged mapBuilder
	for _, arg := range args {
		merged.setAll(f, arg, nil)
	}
	return merged.value(f)
}

// namesIn returns the items of a list of names.
func (f *Frame) namesIn(list change.Value) (names []string, err error) {
	for _, item := range f.items(list) {
		if item.Kind() != change.TextKind {
			return nil, fmt.Errorf("a name must be text, not %s", item.Kind())
		}
		f.spent.effort += unitsPerDecoded + len(item.Text())/bytesPerStep
		names = append(names, item.Text())
	}
	return names, nil
}

func omit(f *Frame, args []change.Value) (change.Value, error) {
	names, err := f.namesIn(args[1])
	if err != nil {
		return change.Value{}, err
	}
	leftOut := make(map[string]bool, len(names))
	for _, name := range names {
		leftOut[name] = true
	}
	var rest mapBuilder
	rest.setAll(f, args[0], leftOut)
	return rest.value(f)
}

func pick(f *Frame, args []change.Value) (change.Value, error) {
	names, err := f.namesIn(args[1])
	if err != nil {
		return change.Value{}, err
	}
	var all, picked mapBuilder
	all.setAll(f, args[0], nil)
	for _, name := range names {
		if at, found := all.places[name]; found {
			picked.set(name, all.values[at])
		} else if err := checkAbsent(args[0], change.Value{}, name); err != nil {
			return change.Value{}, err
		}
	}
	return picked.value(f)
}

// constantNames returns the names in the second argument of omit or pick, if that is a constant list of text.
func constantNames(list *node) ([]string, bool) {
	if !list.constant {
		return nil, false
	}
	names, err := NewFrame(nil).namesIn(list.value)
	return names, err == nil
}

// checkNames refuses a name that a row or a record lacks: a misspelt one would send the field that omit was to leave out.
func checkNames(c *compiler, n *node) {
	from, list := n.args[0].typ, n.args[1]
	if !list.typ.Fits(ListOf(Text)) {
		c.errorf(list.at, "%s needs a list of names in quotes, but this is %s", n.name, list.typ)
		return
	}
	names, _ := constantNames(list)
	for _, name := range names {
		isUnread := slices.ContainsFunc(from.tables(), func(table *change.Table) bool {
			return table.ColumnIndex(name) >= 0 || slices.Contains(table.Unsent, name)
		})
		if n.name == "pick" || !isUnread { // omit may name a column that rules cannot read
			c.fieldType(from, name, list.at, false)
		}
	}
}

func pickType(args []*node) Type {
	names, isConstant := constantNames(args[1])
	if !isConstant || len(names) == 0 {
		return mapOf(Dynamic)
	}
	var fields []Field
	for _, name := range names {
		fields = withField(fields, Field{name, new(compiler).fieldType(args[0].typ, name, 0, false)})
	}
	return RecordOf(fields...)
}

// omitType is open for a row, which keeps the columns that its table gains later.
func omitType(args []*node) Type {
	names, isConstant := constantNames(args[1])
	if !isConstant || args[0].typ.shape != recordShape {
		return mapOf(Dynamic)
	}
	return RecordOf(slices.DeleteFunc(slices.Clone(args[0].typ.fields()), func(f Field) bool { return slices.Contains(names, f.Name) })...)
}

func mergeType(args []*node) Type {
	var fields []Field
	for _, arg := range args {
		if arg.typ.shape != recordShape {
			return mapOf(Dynamic)
		}
		for _, field := range arg.typ.fields() {
			fields = withField(fields, field)
		}
	}
	return RecordOf(fields...)
}

// withField adds a field. One that is there already gets a type that holds both, since either map may be null.
func withField(fields []Field, field Field) []Field {
	if at := slices.IndexFunc(fields, func(f Field) bool { return f.Name == field.Name }); at >= 0 {
		fields[at].Type = unify(fields[at].Type, field.Type)
		return fields
	}
	return append(fields, field)
}
