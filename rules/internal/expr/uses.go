package expr

import (
	"cmp"
	"slices"

	"ecad/change"
)

// Use is something that a program reads: a slot's value, or all that is under a path of fields in it. A path passes
// through lists, so sum(items, .price) reads ["price"] of items.
type Use struct {
	Slot Slot
	Path []string
}

// Uses returns what the program may read, sorted and without repeats. It errs on the side of too much. Merely counting
// a list or testing for null shows as the whole value only if nothing inside that value is read.
func (p *Program) Uses() []Use { return p.uses(true) }

// Reads is Uses without the slots that are merely counted or tested for null, since that needs none of their fields.
// A field that is counted or tested must be there, so it is read.
func (p *Program) Reads() []Use { return p.uses(false) }

// FieldsRead returns the fields of a slot that the programs read, sorted, and whether any reads the whole value.
func FieldsRead(slot Slot, programs []*Program) (names []string, whole bool) {
	for _, program := range programs {
		if !program.Mentions(slot) {
			continue
		}
		for _, use := range program.Reads() {
			if use.Slot == slot && len(use.Path) == 0 {
				whole = true
			} else if use.Slot == slot {
				names = append(names, use.Path[0])
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), whole
}

// Mentions reports whether the program has the slot's name in it. A nil program has none.
func (p *Program) Mentions(slot Slot) bool { return p != nil && p.root.mentions(slot) }

// mentions is far cheaper than tracing.
func (n *node) mentions(slot Slot) bool {
	return n.isSlot && n.slot == slot || slices.ContainsFunc(n.args, func(arg *node) bool { return arg.mentions(slot) })
}

func (p *Program) uses(withBareSlots bool) []Use {
	var t tracer
	t.markRead(t.trace(p.root))
	all := sortUses(append(slices.Clone(t.read), t.touched...))
	for i, use := range all {
		innermost := i+1 == len(all) || !use.covers(all[i+1])
		if innermost && (withBareSlots || len(use.Path) > 0) {
			t.read = append(t.read, use)
		}
	}
	return sortUses(t.read)
}

func (u Use) covers(other Use) bool {
	return u.Slot == other.Slot && len(u.Path) <= len(other.Path) && slices.Equal(u.Path, other.Path[:len(u.Path)])
}

func sortUses(uses []Use) []Use {
	compare := func(a, b Use) int { return cmp.Or(cmp.Compare(a.Slot, b.Slot), slices.Compare(a.Path, b.Path)) }
	slices.SortFunc(uses, compare)
	return slices.CompactFunc(uses, func(a, b Use) bool { return compare(a, b) == 0 })
}

// Past these limits, tracing stops and counts the values that it was following as read whole.
const (
	maxOrigins    = 16
	maxPathLength = 32
)

// origin says that a value may come from a Use. In groupBy(items, .sku), the origin is items, at a depth of 2.
type origin struct {
	Use
	depth int // how many lists or groups, made by the expression, are around it
}

// tracer follows values from slots to where they are consumed.
type tracer struct {
	locals  [][]origin
	read    []Use // whose content matters
	touched []Use // which must at least be there
}

func (t *tracer) markRead(origins []origin) {
	for _, o := range origins {
		t.read = append(t.read, o.Use)
	}
}

func (t *tracer) trace(n *node) []origin {
	origins := t.originsOf(n)
	if len(origins) > maxOrigins {
		t.markRead(origins)
		return nil
	}
	for _, o := range origins {
		t.touched = append(t.touched, o.Use)
	}
	return origins
}

func (t *tracer) originsOf(n *node) []origin {
	switch {
	case n.constant:
	case n.isSlot:
		return []origin{{Use: Use{Slot: n.slot}}}
	case n.form == nameForm, n.form == pointerForm:
		return t.locals[n.outermost]
	case n.form == letForm:
		return t.with(n.args[1], t.trace(n.args[0]))
	case n.form == memberForm:
		return t.member(n)
	case n.form == conditionalForm:
		t.markRead(t.trace(n.args[0]))
		return slices.Concat(t.trace(n.args[1]), t.trace(n.args[2]))
	case n.isOperator("??"):
		return slices.Concat(t.trace(n.args[0]), t.trace(n.args[1]))
	case (n.isOperator("==") || n.isOperator("!=")) && slices.ContainsFunc(n.args, (*node).isNull):
		t.trace(n.args[0])
		t.trace(n.args[1])
	case n.form == sliceForm:
		t.markAllRead(n.args[1:])
		return nested(t.items(n.args[0]), 1)
	case n.form == callForm:
		return t.call(n)
	default:
		t.markAllRead(n.args)
	}
	return nil
}

func (n *node) isNull() bool { return n.constant && n.value.IsNull() }

func (t *tracer) markAllRead(nodes []*node) {
	for _, n := range nodes {
		t.markRead(t.trace(n))
	}
}

func (t *tracer) with(body *node, locals ...[]origin) []origin {
	t.locals = append(t.locals, locals...)
	defer func() { t.locals = t.locals[:len(t.locals)-len(locals)] }()
	return t.trace(body)
}

func nested(origins []origin, levels int) []origin {
	origins = slices.Clone(origins)
	for i := range origins {
		origins[i].depth += levels
	}
	return origins
}

// items returns the origins of a collection's items. A collection from a slot counts as read whole, unless it is
// a list of rows or records.
func (t *tracer) items(n *node) (origins []origin) {
	for _, o := range t.trace(n) {
		switch {
		case o.depth > 0:
			origins = append(origins, origin{o.Use, o.depth - 1})
		case n.typ.is(change.ListKind) && n.typ.Element().shape != openShape:
			origins = append(origins, o)
		default:
			t.read = append(t.read, o.Use)
		}
	}
	return origins
}

func (t *tracer) member(n *node) (origins []origin) {
	name, named := n.args[1].constantText()
	if !named {
		t.markAllRead(n.args[1:])
		return t.items(n.args[0])
	}
	for _, o := range t.trace(n.args[0]) {
		switch {
		case o.depth > 0:
			origins = append(origins, origin{o.Use, o.depth - 1})
		case len(o.Path) < maxPathLength:
			origins = append(origins, origin{Use: Use{o.Slot, append(slices.Clip(o.Path), name)}})
		default:
			t.read = append(t.read, o.Use)
		}
	}
	return origins
}

func (t *tracer) call(n *node) []origin {
	if n.hasPredicate() {
		items := t.items(n.args[0])
		results := t.with(n.args[1], nil, items)
		if n.name == "map" {
			return nested(results, 1)
		}
		t.markRead(results)
		t.markAllRead(n.args[2:])
		switch n.name {
		case "filter", "sortBy":
			return nested(items, 1)
		case "groupBy":
			return nested(items, 2)
		}
		return nil
	}
	switch {
	case n.name == "first", n.name == "last":
		return t.items(n.args[0])
	case n.name == "values":
		return nested(t.items(n.args[0]), 1)
	case n.name == "len", n.name == "count" && n.args[0].typ.Element().shape == rowShape:
		t.items(n.args[0])
	case n.name == "concat" && hasList(n.args):
		var origins []origin
		for _, arg := range n.args {
			origins = append(origins, nested(t.items(arg), 1)...)
		}
		return origins
	default:
		t.markAllRead(n.args)
	}
	return nil
}
