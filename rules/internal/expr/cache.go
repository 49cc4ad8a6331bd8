package expr

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser/lexer"

	"ecad/change"
	"ecad/internal/suggest"
)

// Cache lets the expressions of one config share their equal parts. Thousands of rules are mostly alike, and a
// compiled part takes a hundred times the memory of its source. It is used by one goroutine.
type Cache struct {
	// Hints is how many more mistakes of one expression get the nearest valid name, which may take long to find.
	Hints int
	// Secrets are texts that no message may show. None is empty.
	Secrets []string

	// An entry of trees or outlines is nil until its key is seen again, since most are seen once.
	trees    map[string]*syntax  // by source
	outlines map[string]ast.Node // by masked source, which leaves out what sets rules apart: their numbers and text
	nodes    map[nodeKey]*node
	// last has the latest compilation of each source that has been seen again, as aliases repeat one thousands of times.
	last map[string]compilation
	seed maphash.Seed

	// These are reused, to spare the collector.
	tokens []lexer.Token
	spare  *node
}

type compilation struct {
	root  *node
	names []declaration // all that were visible
}

type nodeKey struct {
	hash   uint64
	locals int // how many are declared around the node
}

// NewCache returns an empty one.
func NewCache() *Cache {
	c := &Cache{Hints: 100, seed: maphash.MakeSeed()}
	c.Clear()
	return c
}

// NewScope returns an empty root scope, whose expressions use the cache.
func (c *Cache) NewScope() *Scope { return &Scope{slots: new(int), cache: c} }

// Clear frees the cache's memory. The programs stay valid.
func (c *Cache) Clear() {
	c.trees, c.outlines, c.nodes, c.tokens = map[string]*syntax{}, map[string]ast.Node{}, map[nodeKey]*node{}, nil
	c.last = map[string]compilation{}
}

func (c *Cache) holdsSecret(text string) bool {
	return slices.ContainsFunc(c.Secrets, func(secret string) bool { return strings.Contains(text, secret) })
}

// keep enters a key the first time, and its value the second.
func keep[T comparable](entries map[string]T, key string, value T) {
	if _, seen := entries[key]; !seen {
		var none T
		value = none
	}
	entries[key] = value
}

// tree is parse for a tree that may be shared. It returns nil for a syntax error.
func (c *Cache) tree(source string) *syntax {
	if tree := c.trees[source]; tree != nil {
		return tree
	}
	tree, problems := c.parse(source)
	if len(problems) > 0 {
		return nil
	}
	keep(c.trees, source, tree)
	return tree
}

// compiledBefore returns nil unless the source was last compiled in a scope with the same names.
func (c *Cache) compiledBefore(source string, scope *Scope) *node {
	last := c.last[source]
	names := last.names
	for d := range scope.visible {
		steps := maxTypeSteps
		if len(names) == 0 || d.function != names[0].function || d.name != names[0].name || d.slot != names[0].slot || !d.typ.same(names[0].typ, &steps) {
			return nil
		}
		names = names[1:]
	}
	if len(names) > 0 {
		return nil
	}
	return last.root
}

func (c *Cache) noteCompiled(source string, scope *Scope, root *node) {
	if c.trees[source] != nil {
		c.last[source] = compilation{root, slices.AppendSeq(c.last[source].names[:0], scope.visible)}
	}
}

// Identity is equal for programs that a Cache has found to be the same.
type Identity struct{ root *node }

// Identity returns the program's.
func (p *Program) Identity() Identity { return Identity{p.root} }

func (c *Cache) newNode(s *syntax) *node {
	n := c.spare
	if n == nil {
		n = new(node)
	}
	*n, c.spare = node{syntax: s, outermost: readsNothing, args: make([]*node, 0, len(s.parts))}, nil
	return n
}

// share returns an earlier node that does the same as n, or else n. The arguments of n have been through it.
// A shared node has the offsets of its first source, so it is of no use for placing a mistake.
func (c *Cache) share(n *node, locals int) *node {
	if len(n.args) != len(n.parts) { // a call that reads a slot, so its arguments are not nodes
		return n
	}
	key := nodeKey{c.hash(n), locals}
	if known := c.nodes[key]; known != nil && known.same(n) {
		c.spare = n
		return known
	}
	for i, arg := range n.args {
		n.parts[i] = arg.syntax // equal to it, and frees the copy
	}
	c.nodes[key] = n
	return n
}

func (c *Cache) hash(n *node) uint64 {
	var h maphash.Hash
	h.SetSeed(c.seed)
	h.WriteString(n.name)
	maphash.WriteComparable(&h, n.isOptional)
	maphash.WriteComparable(&h, [...]int{int(n.form), int(n.slot), int(n.literal.Kind())})
	for _, arg := range n.args {
		maphash.WriteComparable(&h, arg)
	}
	if n.form == literalForm {
		h.WriteString(spelling(n.literal))
	} else if len(n.args) == 0 {
		maphash.WriteComparable(&h, n.typ.firstTable())
	}
	return h.Sum64()
}

func spelling(literal change.Value) string {
	if kind := literal.Kind(); kind == change.TextKind || kind == change.BytesKind {
		return literal.Text()
	}
	return literal.String()
}

func (n *node) same(other *node) bool {
	if n.form != other.form || n.isOptional != other.isOptional || n.name != other.name || n.slot != other.slot || n.outermost != other.outermost || !slices.Equal(n.args, other.args) {
		return false
	}
	if n.form == literalForm {
		return n.literal.Kind() == other.literal.Kind() && spelling(n.literal) == spelling(other.literal)
	}
	steps := maxTypeSteps
	return len(n.args) > 0 || n.typ.same(other.typ, &steps) // equal arguments give equal types
}

// maxTypeSteps bounds a comparison of types, which can share parts and so be far larger than their source.
const maxTypeSteps = 200

// same is false if it runs out of steps.
func (t Type) same(other Type, steps *int) bool {
	*steps--
	if t == other {
		return true
	}
	withoutParts := other
	withoutParts.parts = t.parts
	return *steps > 0 && t == withoutParts && t.refusal() == other.refusal() && slices.Equal(t.tables(), other.tables()) && t.element().same(other.element(), steps) &&
		slices.EqualFunc(t.fields(), other.fields(), func(a, b Field) bool { return a.Name == b.Name && a.Type.same(b.Type, steps) })
}

// firstTable tells apart most of the types that one name has in the rules of different tables.
func (t Type) firstTable() *change.Table {
	switch {
	case len(t.tables()) > 0:
		return t.tables()[0]
	case t.element() != Dynamic:
		return t.element().firstTable()
	case len(t.fields()) > 0:
		return t.fields()[len(t.fields())-1].Type.firstTable()
	}
	return nil
}

// hint is suggest.Hint, for the first mistakes of a config.
func (c *compiler) hint(name string, valid func() []string) string {
	if !c.wantsHint() {
		return ""
	}
	return suggest.Hint(name, valid())
}

func (c *compiler) wantsHint() bool {
	return !c.sharing && len(c.errors) < c.scope.cache.Hints
}
