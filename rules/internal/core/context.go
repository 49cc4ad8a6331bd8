package core

import (
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// Context is a set of names, the expressions compiled against them, and the occurrence that gives them values.
// A name's value is computed when an expression first reads it.
type Context struct {
	Runtime    *Runtime
	Scope      *expr.Scope
	Frame      *expr.Frame
	Occurrence *Occurrence
	// Programs lists all that was compiled here, for those who need to know which columns are read.
	Programs []*expr.Program
	// Explain, if set, may reword an expression's mistakes with what the trigger knows.
	Explain func(source string, mistakes []expr.Error)
	// Failing, if set, is the outcome of every condition, key, lookup and action, none of which is then evaluated.
	Failing error

	readers []func() (change.Value, error) // by slot
	images  map[expr.Slot]image
	keys    map[expr.Slot]bool // those that hold a row's key
}

var (
	txnNames = []string{"id", "position", "time"}
	txnType  = expr.RecordOf(
		expr.Field{Name: "id", Type: expr.Text}, expr.Field{Name: "position", Type: expr.Text}, expr.Field{Name: "time", Type: expr.Time})
)

// NewContext returns a context that knows txn.
func (rt *Runtime) NewContext() *Context {
	c := &Context{Runtime: rt, Scope: expr.NewScope(), images: map[expr.Slot]image{}, keys: map[expr.Slot]bool{}}
	c.Frame = expr.NewFrame(func(_ *expr.Frame, slot expr.Slot) (change.Value, error) {
		if int(slot) >= len(c.readers) || c.readers[slot] == nil {
			return change.Value{}, nil
		}
		return c.readers[slot]()
	})
	c.Declare("txn", txnType, func() (change.Value, error) {
		commit := &rt.Moment.Commit
		values := []change.Value{{}, change.TextValue(commit.Position), change.TimeValue(commit.Time)}
		if commit.ID != "" {
			values[0] = change.TextValue(commit.ID)
		}
		return change.MapValue(txnNames, values), nil
	})
	return c
}

// Bind makes the names stand for an occurrence.
func (c *Context) Bind(o *Occurrence) {
	c.Occurrence = o
	c.Frame.Reset()
}

// Declare adds a name to the present Scope.
func (c *Context) Declare(name string, t expr.Type, read func() (change.Value, error)) expr.Slot {
	return c.Provide(c.Scope.Declare(name, t), read)
}

// Provide says how to compute a slot.
func (c *Context) Provide(slot expr.Slot, read func() (change.Value, error)) expr.Slot {
	for int(slot) >= len(c.readers) {
		c.readers = append(c.readers, nil)
	}
	c.readers[slot] = read
	return slot
}

// DeclareField adds a name whose value is in the occurrence's Fields.
func (c *Context) DeclareField(name string, t expr.Type) expr.Slot {
	return c.Declare(name, t, func() (change.Value, error) {
		value, _ := c.Occurrence.Fields.Field(name)
		return value, nil
	})
}

// image picks one of a change's rows.
type image uint8

const (
	oldImage image = iota
	newImage
	eitherImage
)

func (i image) of(c *change.Change) change.Row {
	switch i {
	case oldImage:
		return c.Old
	case newImage:
		return c.New
	}
	return c.Row()
}

// declareChange adds the names of a row event. They are null while the occurrence is something else.
func (c *Context) declareChange(shapes []*change.Table) {
	declare := func(name string, t expr.Type, read func(*change.Change) change.Value) expr.Slot {
		return c.Declare(name, t, func() (change.Value, error) {
			if c.Occurrence.Change == nil {
				return change.Value{}, nil
			}
			return read(c.Occurrence.Change), nil
		})
	}
	declare("op", expr.Text, func(c *change.Change) change.Value { return change.TextValue(c.Op.String()) })
	declare("table", expr.Text, func(c *change.Change) change.Value { return change.TextValue(c.Table.Name) })
	declare("changed", expr.ColumnNamesOf(shapes...), changedValue)
	c.keys[declare("key", expr.KeyOf(shapes...), func(c *change.Change) change.Value { return c.Row().KeyValue() })] = true
	for side, name := range [...]string{oldImage: "old", newImage: "new", eitherImage: "row"} {
		read := func(c *change.Change) change.Value { return change.RowValue(image(side).of(c)) }
		c.images[declare(name, expr.RowOf(shapes...), read)] = image(side)
	}
}

// Compile compiles in the present Scope. It returns nil for no expression, and after noting mistakes.
func (c *Context) Compile(source *config.Expr) *expr.Program {
	if source == nil || source.Source == "" {
		return nil
	}
	program, mistakes := expr.Compile(source.Source, c.Scope)
	if c.Explain != nil {
		c.Explain(source.Source, mistakes)
	}
	c.Runtime.NoteMistakes(source, mistakes)
	if program != nil {
		c.Programs = append(c.Programs, program)
	}
	return program
}

// NoteMistakes places an expression's mistakes in the file.
func (rt *Runtime) NoteMistakes(source *config.Expr, mistakes []expr.Error) {
	hint := ""
	if source.Commented {
		hint = " (YAML took the rest of the line for a comment; if # belongs to the expression, put it all in quotes)"
	}
	for _, mistake := range mistakes {
		rt.Mistakes.Add(source.PlaceOf(mistake.Offset), "%s%s", mistake.Message, hint)
	}
}

// Condition is Compile for what must be true or false. key is the config key, for the message.
func (c *Context) Condition(key string, source *config.Expr) *expr.Program {
	program := c.Compile(source)
	if program != nil && !program.IsCondition() {
		c.Runtime.Mistakes.Add(source.At, "%s must be true or false, but this is %s; compare it with something", key, program.Type())
	}
	return program
}

// Holds tests a condition. No condition holds always.
func (c *Context) Holds(key string, condition *expr.Program) (bool, error) {
	if condition == nil {
		return true, nil
	}
	if c.Failing != nil {
		return false, c.Failing
	}
	holds, err := condition.Test(c.Frame)
	if err != nil {
		return false, fmt.Errorf("%s: %w", key, err)
	}
	return holds, nil
}
