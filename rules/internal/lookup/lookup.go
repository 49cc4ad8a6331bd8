// Package lookup compiles the names under a rule's with key. Each is computed when an expression first reads it, at
// most once for each occurrence.
package lookup

import (
	"cmp"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy"
)

// Lookup is one compiled name.
type Lookup struct {
	Name string
	Slot expr.Slot
	// Copy is set for row and rows. Where, which may be nil, reads each candidate row from the slot It.
	Copy  *tablecopy.Copy
	Where *expr.Program
	It    expr.Slot
	// External is set for query and get, whose answers do not come from the log.
	External bool
	// Programs holds all of the lookup's expressions.
	Programs []*expr.Program
	from     string // the table or the query; a get's URL is left out, since a secret in it may be rotated
}

// Owner is the rule or channel that has the lookups.
type Owner struct{ Kind, Name string }

// Set is the entries of a with key that one scope has.
type Set struct {
	// Lookups is in the order of their declaration, so each follows those that it reads.
	Lookups []*Lookup

	scope    *compile.Scope
	copies   *tablecopy.Set
	owner    Owner
	with     config.Map[config.Lookup]
	declared []bool // by entry
	visible  int    // how many entries are above the one that is being declared
	// outside returns the context whose Asker and Failing count.
	outside func(*eval.Context) *eval.Context
}

func newSet(scope *compile.Scope, copies *tablecopy.Set, owner Owner, with config.Map[config.Lookup]) *Set {
	return &Set{
		scope: scope, copies: copies, owner: owner, with: with, declared: make([]bool, len(with)), visible: len(with),
		outside: func(c *eval.Context) *eval.Context { return c },
	}
}

// Compile declares all the lookups in the scope. The copies keep the columns that any of the scope's expressions reads.
func Compile(scope *compile.Scope, copies *tablecopy.Set, owner Owner, with config.Map[config.Lookup]) []*Lookup {
	s := newSet(scope, copies, owner, with)
	for i := range with {
		s.declare(i)
	}
	return s.Lookups
}

// DeclareReadBy declares the entries that an expression names, unless the scope has those names already.
func (s *Set) DeclareReadBy(source string) {
	if !slices.Contains(s.declared[:s.visible], false) {
		return
	}
	names := s.scope.Symbols.UnknownNames(source)
	for i := range s.visible {
		if !s.declared[i] && slices.Contains(names, s.with[i].Name) {
			s.declare(i)
		}
	}
}

func (s *Set) declare(index int) {
	scope, entry := s.scope, &s.with[index]
	if scope.Symbols.Has(entry.Name) {
		scope.Mistakes.Add(entry.At, "%s already means something here; give the lookup another name", entry.Name)
	}
	defer func(visible int) { s.visible = visible }(s.visible)
	s.declared[index], s.visible = true, index

	l, source, before := &Lookup{Name: entry.Name}, &entry.Value, len(scope.Names.Programs)
	typ, read := expr.Dynamic, eval.Reader(func(*eval.Context) (change.Value, error) { return change.Value{}, nil })
	switch {
	case source.Row.Value != "" || source.Rows.Value != "":
		typ, read = l.compileRows(s, source)
	case source.Query.Value != "":
		typ, read = expr.ListOf(expr.Dynamic), l.compileQuery(scope, s.owner, source)
	case source.Get.Value != "":
		read = l.compileGet(scope, s.owner, source)
	default:
		if program := scope.Compile(source.Value); program != nil {
			typ, read = program.Type(), l.valueReader(program)
		}
	}
	outside := s.outside // the reader must not keep the scope alive
	l.Slot = scope.Declare(entry.Name, typ, func(c *eval.Context) (change.Value, error) {
		if cause := outside(c).Failing; cause != nil {
			return change.Value{}, cause
		}
		c.Asker = outside(c).Asker
		return read(c)
	})
	if l.Copy != nil {
		l.Copy.ReadsIn(scope.Names, l.Slot)
	}
	l.Programs = slices.Clone(scope.Names.Programs[before:])
	l.from = cmp.Or(source.Row.Value, source.Rows.Value, source.Query.Value)
	s.Lookups = append(s.Lookups, l)
}

// Reading returns a test of whether a program reads one of the slots, or a lookup that is picked, directly or through
// other lookups. picked may be nil.
func (s *Set) Reading(picked func(*Lookup) bool, slots ...expr.Slot) func(*expr.Program) bool {
	slots = slices.Clone(slots)
	reads := func(program *expr.Program) bool { return slices.ContainsFunc(slots, program.Mentions) }
	for _, l := range s.Lookups {
		if picked != nil && picked(l) || slices.ContainsFunc(l.Programs, reads) {
			slots = append(slots, l.Slot)
		}
	}
	return reads
}

// Detached returns a set that serves Reading and Fingerprint alone, and so lets the scope be freed.
func (s *Set) Detached() *Set { return &Set{Lookups: s.Lookups} }

// IsExternal is a pick for Reading.
func IsExternal(l *Lookup) bool { return l.External }

// Fingerprint covers the lookups that the programs read, directly or through others. It is empty without any.
func (s *Set) Fingerprint(programs ...*expr.Program) (text string) {
	programs = slices.Clone(programs)
	for _, l := range slices.Backward(s.Lookups) {
		if slices.ContainsFunc(programs, func(program *expr.Program) bool { return program.Mentions(l.Slot) }) {
			programs = append(programs, l.Programs...)
			text += l.Fingerprint()
		}
	}
	return text
}

// Fingerprint covers what the lookup asks, for state that is built from its answers.
func (l *Lookup) Fingerprint() string { return fmt.Sprintf(" %q %q %q", l.Name, l.from, l.Programs) }

func (l *Lookup) valueReader(program *expr.Program) eval.Reader {
	return func(c *eval.Context) (change.Value, error) {
		value, err := program.Eval(c.Frame)
		if err == nil {
			c.Frame.Share(l.Slot, program.Memo(c.Frame))
		}
		return value, err
	}
}
