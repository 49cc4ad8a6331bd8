package index

import (
	"slices"
	"strings"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// findings are the parts of a condition that an index can serve.
type findings struct {
	question Question
	guards   []*expr.Program
	equals   []*equality
	ranges   []*bounds
	nears    []*near
}

// side says which names an expression reads: only the indexed row, only names that are bound when the question is asked, or both.
type side uint8

const (
	boundSide side = iota // also a constant
	rowSide
	mixedSides
)

func (f *findings) sideOf(program *expr.Program) side {
	var row, bound bool
	for _, use := range program.Uses() {
		switch {
		case use.Slot == f.question.Row:
			row = true
		case f.question.Bound == nil || f.question.Bound(use.Slot):
			bound = true
		default:
			return mixedSides
		}
	}
	switch {
	case row && bound:
		return mixedSides
	case row:
		return rowSide
	}
	return boundSide
}

func isConstant(program *expr.Program) bool { return len(program.Uses()) == 0 }

var mirrored = map[string]string{"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func analyse(q Question) *findings {
	f := &findings{question: q}
	for _, where := range q.Where {
		for _, part := range where.Conjuncts() {
			op, left, right, compares := part.Comparison()
			switch {
			case f.sideOf(part) == boundSide:
				f.guards = append(f.guards, part)
			case compares && op == "in":
				f.membership(left, right)
			case compares && op != "!=":
				f.comparison(op, left, right)
				f.comparison(mirrored[op], right, left)
			}
		}
	}
	// One order, so that conditions that are written differently share an index.
	slices.SortStableFunc(f.equals, func(a, b *equality) int { return strings.Compare(signatureOf(a.row), signatureOf(b.row)) })
	return f
}

func (f *findings) membership(item, list *expr.Program) {
	switch left, right := f.sideOf(item), f.sideOf(list); {
	case left == rowSide && right == boundSide:
		f.addEquality(&equality{form: oneOf, row: item, bound: list, typ: item.Type()}, list.Type().Element())
	case left == boundSide && right == rowSide && !slices.ContainsFunc(f.equals, func(e *equality) bool { return e.form == contains }):
		f.addEquality(&equality{form: contains, row: list, bound: item, typ: list.Type().Element()}, item.Type())
	}
}

func (f *findings) addEquality(e *equality, boundType expr.Type) {
	if spelledAsText(e.typ, boundType) {
		return
	}
	e.kinds = kindsOf(e.typ)
	at := slices.IndexFunc(f.equals, func(known *equality) bool { return known.row.String() == e.row.String() })
	if at < 0 {
		f.equals = append(f.equals, e)
	} else if isConstant(f.equals[at].bound) {
		f.equals[at] = e
	}
}

// spelledAsText reports that the row holds text which is compared as a time or a duration. Such text does not sort as
// its values do.
func spelledAsText(row, bound expr.Type) bool {
	rowKind, rowKnown := row.Kind()
	boundKind, boundKnown := bound.Kind()
	return rowKnown && boundKnown && rowKind == change.TextKind && inSeconds(boundKind)
}

func (f *findings) comparison(op string, left, right *expr.Program) {
	if op[0] == '<' && f.distance(left, right) {
		return
	}
	switch {
	case f.sideOf(left) != rowSide || f.sideOf(right) != boundSide:
	case op == "==":
		f.addEquality(&equality{form: same, row: left, bound: right, typ: left.Type()}, right.Type())
	case !spelledAsText(left.Type(), right.Type()):
		at := slices.IndexFunc(f.ranges, func(r *bounds) bool { return r.row.String() == left.String() })
		if at < 0 {
			at, f.ranges = len(f.ranges), append(f.ranges, &bounds{row: left, kinds: kindsOf(left.Type())})
		}
		end := &f.ranges[at].low
		if op[0] == '<' {
			end = &f.ranges[at].high
		}
		if end.program == nil || isConstant(end.program) {
			*end = limit{program: right, strict: len(op) == 1}
		}
	}
}

func (f *findings) distance(call, radius *expr.Program) bool {
	name, points, _ := call.Call()
	if name != "distance" && name != "geoDistance" || len(points) != 2 || f.sideOf(radius) == mixedSides {
		return false
	}
	if f.sideOf(points[0]) == boundSide {
		points[0], points[1] = points[1], points[0]
	}
	if f.sideOf(points[0]) != rowSide || f.sideOf(points[1]) != boundSide {
		return false
	}
	f.nears = append(f.nears, &near{
		row: points[0], centre: points[1], radius: radius, rowRadius: f.sideOf(radius) == rowSide, sphere: name == "geoDistance",
	})
	return true
}

// bestTail prefers a distance, then a range with two ends, then an interval in the row, then a range with one end.
func (f *findings) bestTail() tail {
	if len(f.nears) > 0 {
		return f.nears[0]
	}
	var best *bounds
	for _, r := range f.ranges {
		if best == nil || r.score() > best.score() {
			best = r
		}
	}
	if best == nil {
		return nil
	}
	if best.low.varies() && best.high.varies() {
		return best
	}
	for _, start := range f.ranges {
		for _, end := range f.ranges {
			if s := newSpan(start, end); s != nil {
				return s
			}
		}
	}
	return best
}
