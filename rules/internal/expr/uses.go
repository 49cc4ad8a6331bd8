package expr

import (
	"cmp"
	"slices"

	"ecad/change"
)

// Use is something that a program reads: all that is under a path of fields in a slot. A path passes through lists,
// so sum(items, .price) reads ["price"] of items. An empty path is the whole value.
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

func (p *Program) uses(withBareSlots bool) []Use {
	var t tracer
	t.escape(t.trace(p.root))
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

// Beyond these, tracing gives up and reports the whole of what it has.
const (
	mostOrigins = 16
	longestPath = 32
)

// origin says that a value may be what Use names, inside so many lists or groups that the expression made.
type origin struct {
	Use
	boxes int
}

// tracer follows values from slots to where they are consumed.
type tracer struct {
	locals  [][]origin
	read    []Use // whose content matters
	touched []Use // which must at least be there
}

func (t *tracer) escape(origins []origin) {
	for _, o := range origins {
		t.read = append(t.read, o.Use)
	}
}

func (t *tracer) trace(n *node) []origin {
	origins := t.originsOf(n)
	if len(origins) > mostOrigins {
		t.escape(origins)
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
		return t.locals[n.needs]
	case n.form == letForm:
		return t.with(n.args[1], t.trace(n.args[0]))
	case n.form == memberForm:
		return t.member(n)
	case n.form == conditionalForm:
		t.escape(t.trace(n.args[0]))
		return slices.Concat(t.trace(n.args[1]), t.trace(n.args[2]))
	case n.isOperator("??"):
		return slices.Concat(t.trace(n.args[0]), t.trace(n.args[1]))
	case (n.isOperator("==") || n.isOperator("!=")) && slices.ContainsFunc(n.args, (*node).isNull):
		t.trace(n.args[0])
		t.trace(n.args[1])
	case n.form == sliceForm:
		t.escapeAll(n.args[1:])
		return boxed(t.items(n.args[0]), 1)
	case n.form == callForm:
		return t.call(n)
	default:
		t.escapeAll(n.args)
	}
	return nil
}

func (n *node) isNull() bool { return n.constant && n.value.IsNull() }

func (t *tracer) escapeAll(nodes []*node) {
	for _, n := range nodes {
		t.escape(t.trace(n))
	}
}

func (t *tracer) with(body *node, locals ...[]origin) []origin {
	t.locals = append(t.locals, locals...)
	defer func() { t.locals = t.locals[:len(t.locals)-len(locals)] }()
	return t.trace(body)
}

func boxed(origins []origin, boxes int) []origin {
	origins = slices.Clone(origins)
	for i := range origins {
		origins[i].boxes += boxes
	}
	return origins
}

// items returns the origins of what a collection holds. Only a declared list is seen through.
func (t *tracer) items(n *node) (origins []origin) {
	for _, o := range t.trace(n) {
		switch {
		case o.boxes > 0:
			origins = append(origins, origin{o.Use, o.boxes - 1})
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
		t.escapeAll(n.args[1:])
		return t.items(n.args[0])
	}
	for _, o := range t.trace(n.args[0]) {
		switch {
		case o.boxes > 0:
			origins = append(origins, origin{o.Use, o.boxes - 1})
		case len(o.Path) < longestPath:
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
			return boxed(results, 1)
		}
		t.escape(results)
		t.escapeAll(n.args[2:])
		switch n.name {
		case "filter", "sortBy":
			return boxed(items, 1)
		case "groupBy":
			return boxed(items, 2)
		}
		return nil
	}
	switch {
	case n.name == "first", n.name == "last":
		return t.items(n.args[0])
	case n.name == "values":
		return boxed(t.items(n.args[0]), 1)
	case n.name == "len", n.name == "count" && n.args[0].typ.Element().shape == rowShape:
		t.items(n.args[0])
	case n.name == "concat" && hasList(n.args):
		var origins []origin
		for _, arg := range n.args {
			origins = append(origins, boxed(t.items(arg), 1)...)
		}
		return origins
	default:
		t.escapeAll(n.args)
	}
	return nil
}
