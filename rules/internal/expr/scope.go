package expr

import (
	"slices"
	"strings"
)

// Slot is the place in a Frame of a declared name's value.
type Slot int

// Scope is the names that an expression may use. A root scope and its descendants number their slots together.
type Scope struct {
	parent       *Scope
	slots        *int // how many slots the root and its descendants have handed out
	declarations []declaration
	cache        *Cache
	// OnUnknownTable, if set, gets the table of a call such as inserted("orders") that is not declared, and may declare it.
	OnUnknownTable func(table string)
}

// declaration is a variable or, if function is set, a call such as inserted("orders"), where name is the table.
type declaration struct {
	function, name string
	slot           Slot
	typ            Type
	shadowable     bool
}

// usualNames is about how many a rule declares.
const usualNames = 14

// NewScope returns an empty root scope.
func NewScope() *Scope { return NewCache().NewScope() }

// Child returns a scope that sees the names of s and may shadow them. One Frame serves a root and all its descendants.
func (s *Scope) Child() *Scope {
	return &Scope{parent: s, slots: s.slots, cache: s.cache, OnUnknownTable: s.OnUnknownTable}
}

// Declare adds a variable. It may be named like a function.
func (s *Scope) Declare(name string, t Type) Slot { return s.DeclareTableFunc("", name, t) }

// DeclareShadowable adds a variable that Has does not report. It is for a name that is newer than users' configs, which
// may have given it to something of their own.
func (s *Scope) DeclareShadowable(name string, t Type) Slot {
	slot := s.Declare(name, t)
	s.declarations[len(s.declarations)-1].shadowable = true
	return slot
}

// DeclareMember makes variable.field read a slot of its own. The variable's value, as a whole, does not have the field.
func (s *Scope) DeclareMember(variable, field string, t Type) Slot {
	return s.DeclareTableFunc(memberOf+variable, field, t)
}

// memberOf begins the function of a declaration by DeclareMember. No call can name such a function.
const memberOf = "."

// findMember returns what DeclareMember has added to a variable, unless another variable has taken the name since.
func (s *Scope) findMember(variable, field string) (declaration, bool) {
	for d := range s.visible {
		if d.function == "" && d.name == variable {
			break
		}
		if d.name == field && d.function == memberOf+variable {
			return d, true
		}
	}
	return declaration{}, false
}

// DeclareTableFunc makes the call function("table") read a slot.
func (s *Scope) DeclareTableFunc(function, table string, t Type) Slot {
	slot := s.newSlot()
	if s.declarations == nil && s.parent == nil {
		s.declarations = make([]declaration, 0, usualNames)
	}
	s.declarations = append(s.declarations, declaration{function: function, name: table, slot: slot, typ: t})
	return slot
}

func (s *Scope) newSlot() Slot {
	*s.slots++
	return Slot(*s.slots - 1)
}

// visible yields the declarations, innermost and latest first.
func (s *Scope) visible(yield func(declaration) bool) {
	for ; s != nil; s = s.parent {
		for _, d := range slices.Backward(s.declarations) {
			if !yield(d) {
				return
			}
		}
	}
}

func (s *Scope) find(function, name string) (declaration, bool) {
	for d := range s.visible {
		if d.function == function && d.name == name {
			return d, true
		}
	}
	return declaration{}, false
}

// Has reports whether a variable is declared.
func (s *Scope) Has(name string) bool {
	d, found := s.find("", name)
	return found && !d.shadowable
}

// names returns the tables that a function takes, or the variables if function is "".
func (s *Scope) names(function string) (names []string) {
	for d := range s.visible {
		if d.function == function {
			names = append(names, d.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Scope) functions() (names []string) {
	for d := range s.visible {
		if d.function != "" && !strings.HasPrefix(d.function, memberOf) && !slices.Contains(names, d.function) {
			names = append(names, d.function)
		}
	}
	return names
}

// UnknownNames returns the variables that an expression reads and that Has does not report.
func (s *Scope) UnknownNames(source string) (names []string) {
	var visit func(part *syntax, locals []string)
	visit = func(part *syntax, locals []string) {
		if part.form == nameForm && !slices.Contains(locals, part.name) && !s.Has(part.name) {
			names = append(names, part.name)
		}
		for i, inner := range part.parts {
			if part.form == letForm && i == 1 {
				locals = append(locals, part.name)
			}
			visit(inner, locals)
		}
	}
	if tree := s.cache.tree(source); tree != nil {
		visit(tree, nil)
	}
	return names
}
