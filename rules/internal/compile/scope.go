package compile

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// Scope holds the names that a group of expressions may use. Declare a name, then compile the expressions that read it.
// Only Names is used after the compilation.
type Scope struct {
	*Compiler
	Symbols *expr.Scope
	Names   *eval.Names
	// Prepare, if set, gets each expression before it is compiled, and may declare names for it.
	Prepare func(source string)
	// Reword, if set, edits an expression's mistakes, so that a trigger can give better advice.
	Reword func(source string, mistakes []expr.Error)
}

// EmptyScope returns a scope without names.
func (c *Compiler) EmptyScope() *Scope {
	return &Scope{Compiler: c, Symbols: c.expressions.NewScope(), Names: &eval.Names{BySlot: -1}}
}

// NewScope returns a scope with the name txn.
func (c *Compiler) NewScope() *Scope {
	s := c.EmptyScope()
	s.declareTxn()
	return s
}

// Child returns a scope that sees the names of s and may shadow them. It has the same Names, so one frame serves both.
func (s *Scope) Child() *Scope {
	child := *s
	child.Symbols = s.Symbols.Child()
	return &child
}

// Declare adds a name.
func (s *Scope) Declare(name string, t expr.Type, read eval.Reader) expr.Slot {
	return s.Provide(s.Symbols.Declare(name, t), read)
}

// Provide sets the function that computes a slot.
func (s *Scope) Provide(slot expr.Slot, read eval.Reader) expr.Slot {
	for int(slot) >= len(s.Names.Readers) {
		s.Names.Readers = append(s.Names.Readers, nil)
	}
	s.Names.Readers[slot] = read
	return slot
}

// DeclareField adds a name whose value is in the occurrence's Fields.
func (s *Scope) DeclareField(name string, t expr.Type) expr.Slot {
	return s.Declare(name, t, func(c *eval.Context) (change.Value, error) {
		value, _ := c.Occurrence.Fields.Field(name)
		return value, nil
	})
}

// DeclareSelected adds the names for a selector's events. A named event has event. A row event has op, schema, table, key,
// old, new, row and changed, which are null for an occurrence without a Change. A scope takes one selector.
func (s *Scope) DeclareSelected(selector *eval.Selector) {
	if selector.Event != "" {
		s.Names.EventSlot = new(s.DeclareField("event", expr.Dynamic))
		return
	}
	s.Names.Readers = slices.Grow(s.Names.Readers, 9) // with room for by
	s.Declare("op", expr.Text, readOp)
	s.Declare("table", expr.Text, readTable)
	s.Provide(s.Symbols.DeclareShadowable("schema", expr.Text), readSchema)
	s.Declare("changed", s.ChangedOf(selector), readChanged)
	key := s.Declare("key", expr.KeyOf(selector.Shapes...), readKey)
	if s.rowSlots[key] == nil {
		s.rowSlots[key] = &eval.Names{Images: map[expr.Slot]eval.Image{}, Keys: map[expr.Slot]bool{key: true}}
	}
	s.Names.Images, s.Names.Keys = s.rowSlots[key].Images, s.rowSlots[key].Keys
	s.Names.Images[s.Declare("old", s.OldRowOf(selector.Shapes), readImages[eval.OldImage])] = eval.OldImage
	s.Names.Images[s.Declare("new", expr.RowOf(selector.Shapes...), readImages[eval.NewImage])] = eval.NewImage
	row := s.Declare("row", s.EitherRowOf(selector), readImages[eval.EitherImage])
	s.Names.Images[row] = eval.EitherImage
	s.noteRowOfDeletes(selector, row)
}

// All rules share these readers.
var (
	readOp     = fromChange(func(c *change.Change) change.Value { return change.TextValue(c.Op.String()) })
	readTable  = fromChange(func(c *change.Change) change.Value { return change.TextValue(c.Table.Name) })
	readSchema = fromChange(func(c *change.Change) change.Value { return change.TextValue(c.Table.Schema) })
	readKey    = fromChange(func(c *change.Change) change.Value { return c.Row().KeyValue() })
	readImages = [...]eval.Reader{readImage(eval.OldImage), readImage(eval.NewImage), readImage(eval.EitherImage)}
)

func readChanged(c *eval.Context) (change.Value, error) {
	switch changed := c.Occurrence.Change; {
	case changed == nil:
		return change.Value{}, nil
	case !changed.KnowsChanged():
		return change.Value{}, expr.ErrChangedUnknown
	default:
		return eval.ChangedColumns(changed), nil
	}
}

func readImage(image eval.Image) eval.Reader {
	return fromChange(func(c *change.Change) change.Value { return change.RowValue(image.Of(c)) })
}

func fromChange(read func(*change.Change) change.Value) eval.Reader {
	return func(c *eval.Context) (change.Value, error) {
		if c.Occurrence.Change == nil {
			return change.Value{}, nil
		}
		return read(c.Occurrence.Change), nil
	}
}

// DeclareBy adds the name by, from its expression if the rule has one.
func (s *Scope) DeclareBy(source *config.Expr) {
	t := expr.Dynamic
	s.Names.ByProgram = s.Compile(source)
	if s.Names.ByProgram != nil {
		t = s.Names.ByProgram.Type()
	}
	s.Names.BySlot = s.Declare("by", t, readBy)
}

func readBy(c *eval.Context) (change.Value, error) {
	switch o := c.Occurrence; {
	case c.ByProgram != nil && !o.ByIsFixed:
		if c.Failing != nil {
			return change.Value{}, c.Failing
		}
		value, err := c.ByProgram.Eval(c.Frame)
		if err != nil {
			err = fmt.Errorf("by: %w", err)
		}
		return value, err
	case o.HasBy:
		return o.By, nil
	case o.Change != nil:
		return o.Change.Row().KeyValue(), nil
	}
	return change.Value{}, nil
}

// Compile compiles an expression. It returns nil if there is none, or if it has mistakes, which it adds to Mistakes.
func (s *Scope) Compile(source *config.Expr) *expr.Program {
	if source == nil || source.Source == "" {
		return nil
	}
	if len(s.Mistakes) >= config.MaxHints && s.failed[source.At] { // aliases may repeat it thousands of times
		return nil
	}
	if s.Prepare != nil {
		s.Prepare(source.Source)
	}
	program, mistakes := expr.Compile(source.Source, s.Symbols)
	s.NoteMistakes(source, mistakes)
	if program != nil {
		s.Names.Programs = append(s.Names.Programs, program)
	}
	if s.lacksMeta(program) {
		s.Warnings.Add(source.At, "txn.meta is always null here, since MySQL logs no messages; set source.meta_table, and have each transaction insert a row into it")
	}
	s.NoteDoubts(source, program)
	return program
}

// NoteDoubts adds what a part of an expression probably does not mean to Warnings. The program may be nil.
func (s *Scope) NoteDoubts(source *config.Expr, program *expr.Program) {
	if program == nil || s.Schema.Tables == nil || s.Config.HasStandIn(source.At) {
		return
	}
	doubts, known := s.doubts[program.Identity()]
	if !known {
		doubts = program.Doubts()
		s.doubts[program.Identity()] = doubts
	}
	for _, doubt := range doubts {
		before, _, _ := strings.Cut(source.Source, doubt.Subject)
		if warning := (config.Error{At: source.PlaceOf(utf8.RuneCountInString(before)), Message: doubt.Message}); !s.warned[warning] {
			s.Warnings, s.warned[warning] = append(s.Warnings, warning), true
		}
	}
}

// NoteMistakes adds an expression's mistakes to Mistakes, with their places in the config file.
func (s *Scope) NoteMistakes(source *config.Expr, mistakes []expr.Error) {
	if s.Reword != nil {
		s.Reword(source.Source, mistakes)
	}
	hint := ""
	if source.Commented {
		hint = " (YAML took the rest of the line for a comment; if # belongs to the expression, put it all in quotes)"
	}
	for _, mistake := range mistakes {
		s.Mistakes.Add(source.PlaceOf(mistake.Offset), "%s%s", mistake.Message, hint)
		s.failed[source.At] = true
	}
	s.expressions.Hints = config.MaxHints - len(s.Mistakes)
}

// Condition is Compile for an expression that must be true or false. key is its config key, for the message.
func (s *Scope) Condition(key string, source *config.Expr) *expr.Program {
	program := s.Compile(source)
	if program != nil && !program.IsCondition() {
		s.Mistakes.Add(source.At, "%s must be true or false, but this is %s; compare it with something", key, program.Type())
	}
	return program
}
