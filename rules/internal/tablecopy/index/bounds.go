package index

import (
	"ecad/change"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy/ordered"
)

// bounds is an expression of the row that must lie above one value, below another, or both.
type bounds struct {
	row       *expr.Program
	kinds     kindSet
	low, high limit
	tag       byte // of the limits' kind; 0 if they narrow nothing
	key       []byte
}

type limit struct {
	program *expr.Program // nil for none
	strict  bool
	value   change.Value // null if it narrows nothing
}

func (l *limit) varies() bool { return l.program != nil && !isConstant(l.program) }

func (b *bounds) score() (score int) {
	for _, end := range []*limit{&b.low, &b.high} {
		if end.varies() {
			score += 3
		} else if end.program != nil {
			score++
		}
	}
	return score
}

func (b *bounds) signature() string { return "range " + signatureOf(b.row) }

func (b *bounds) String() string { return "a range of " + b.row.String() }

func (b *bounds) appendEntry(p *Plan, dst []byte) ([]byte, byte) {
	value, err := b.row.Eval(p.frame)
	switch {
	case err != nil || !b.kinds.has(value.Kind()):
		return dst, oddClass
	case value.IsNull():
		return dst, noClass
	}
	dst, _ = appendPart(dst, value, false)
	return dst, plainClass
}

func (b *bounds) evalBound(frame *expr.Frame) bool {
	b.tag = 0
	for _, end := range [...]*limit{&b.low, &b.high} {
		end.value = (change.Value{})
		if end.program == nil {
			continue
		}
		value, err := end.program.Eval(frame)
		if err != nil {
			continue
		}
		if value.IsNull() {
			return false
		}
		value = b.row.Type().Coerce(value)
		if tag := ordered.Tag(value.Kind()); b.kinds.has(value.Kind()) && value.Kind() != change.MapKind && (b.tag == 0 || b.tag == tag) {
			end.value, b.tag = value, tag
		}
	}
	return true
}

func (b *bounds) cover(probe *Probe, prefix []byte, _ byte) {
	if b.tag == 0 {
		probe.addPrefix(prefix)
		return
	}
	first, beyond := probe.join(prefix, []byte{b.tag}), probe.join(prefix, []byte{b.tag + 1})
	from, to := first, beyond
	var cut bool
	if !b.low.value.IsNull() {
		b.key, cut = appendPart(b.key[:0], b.low.value, probe.keyed)
		if b.low.strict && !cut {
			from = probe.after(prefix, b.key)
		} else {
			from = probe.join(prefix, b.key)
		}
	}
	if !b.high.value.IsNull() {
		b.key, cut = appendPart(b.key[:0], b.high.value, probe.keyed)
		if b.high.strict && !cut {
			to = probe.join(prefix, b.key)
		} else {
			to = probe.after(prefix, b.key)
		}
	}
	probe.add(from, to)
	// Values of other kinds may be converted before they are compared, so all of them are candidates.
	var below, above bool
	for kind := change.BoolKind; kind <= change.MapKind; kind++ {
		below = below || b.kinds.has(kind) && ordered.Tag(kind) < b.tag
		above = above || b.kinds.has(kind) && ordered.Tag(kind) > b.tag
	}
	if below {
		probe.add(probe.join(prefix, []byte{ordered.Tag(change.NullKind) + 1}), first)
	}
	if above {
		probe.add(beyond, probe.after(prefix, nil))
	}
}
