package channel

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/suggest"
	"ecad/rules/internal/expr"
)

// parameters describes the values that a subscription gives. Packed parameters are the encoded values, one after
// another. Subscriptions with the same packed parameters are evaluated once.
type parameters struct {
	names  []string
	wants  []expr.Expectation
	slot   expr.Slot
	values []change.Value
}

// infer finds the parameters' types. It compiles the conditions with untyped parameters, and sees how each is used.
func (p *parameters) infer(c compiler) {
	p.names = config.Values(c.source.Params)
	p.wants = make([]expr.Expectation, len(p.names))
	scope, found := c.scope.Symbols.Child(), map[string]expr.Expectation{}
	slot := scope.Declare("params", p.recordType())
	try := func(source *config.Expr, scope *expr.Scope) *expr.Program {
		if source == nil {
			return nil
		}
		program, _ := expr.Compile(source.Source, scope) // the real compilation reports the mistakes
		return program
	}
	var conditions []*expr.Program
	for _, entry := range c.source.With {
		l, typ := &entry.Value, expr.Dynamic
		if l.Row.Value != "" || l.Rows.Value != "" {
			typ = c.copies.Copy(c.scope.Compiler, cmp.Or(l.Row, l.Rows)).Type()
			inner := scope.Child()
			inner.Declare("it", typ)
			conditions = append(conditions, try(l.Where, inner))
			if l.Row.Value == "" {
				typ = expr.ListOf(typ)
			}
		} else if value := try(l.Value, scope); value != nil {
			typ = value.Type()
		}
		scope.Declare(entry.Name, typ)
	}
	for _, condition := range slices.Insert(conditions, 0, try(c.source.Where, scope)) {
		if condition != nil {
			condition.Expect(slot, found)
		}
	}
	for i, name := range p.names {
		p.wants[i] = found[name]
	}
}

func (p *parameters) recordType() expr.Type {
	fields := make([]expr.Field, len(p.names))
	for i, name := range p.names {
		fields[i] = expr.Field{Name: name, Type: p.wants[i].Type}
	}
	return expr.RecordOf(fields...)
}

// String describes the types, for the fingerprint. It changes whenever the accepted values do.
func (p *parameters) String() string {
	var text strings.Builder
	for i, name := range p.names {
		fmt.Fprintf(&text, "%s: %s %t; ", name, describe(p.wants[i]), p.wants[i].Type.Fits(expr.Bool))
	}
	return text.String()
}

func describe(want expr.Expectation) string {
	kind, _ := want.Type.Kind()
	switch {
	case want.Point:
		return "a point, as [x, y] or GeoJSON"
	case kind == change.TimeKind:
		return `a time, such as "2026-03-01T09:30:00Z"`
	case kind == change.TimeOfDayKind:
		return `a time of day, such as "09:30"`
	case kind == change.DurationKind:
		return `a duration, such as "30m"`
	case kind == change.BytesKind:
		return "bytes, in base64"
	}
	return want.Type.String()
}

var errNoObject = errors.New("params must be an object of names and values")

// pack checks a map of parameters, and adds them to dst. It ignores names that are not the channel's. Any goroutine
// may call it.
func (p *parameters) pack(dst []byte, given change.Value) ([]byte, error) {
	if given.Kind() != change.MapKind && !given.IsNull() {
		return dst, errNoObject
	}
	for i, name := range p.names {
		value, found := given.Field(name)
		if !found {
			return dst, fmt.Errorf("the parameter %s is missing; it must be %s", name, describe(p.wants[i]))
		}
		fitted, fits := fit(value, p.wants[i].Type)
		if _, _, isPoint := expr.Coordinates(value); !fits || p.wants[i].Point && !isPoint && !value.IsNull() {
			return dst, fmt.Errorf("the parameter %s must be %s, not %.80s", name, describe(p.wants[i]), value.AppendJSON(nil))
		}
		dst = fitted.AppendStored(dst, nil)
	}
	return dst, nil
}

func (p *parameters) refuseUnknown(given change.Value) error {
	for _, entry := range given.Entries() {
		if name := entry.Key.Text(); !slices.Contains(p.names, name) {
			return fmt.Errorf("unknown parameter %.200q%s", name, suggest.Hint(name, p.names))
		}
	}
	return nil
}

// fit converts a value from JSON to a type, such as text to a time. It reports whether that is possible.
func fit(value change.Value, t expr.Type) (_ change.Value, fits bool) {
	want, known := t.Kind()
	switch kind := value.Kind(); {
	case !known, kind == change.NullKind, want == change.NullKind:
		return value, true
	case kind == change.ListKind && want == kind:
		items := slices.Clone(value.Items())
		for i := range items {
			if items[i], fits = fit(items[i], t.Element()); !fits {
				return value, false
			}
		}
		return change.ListValue(items), true
	case kind == change.TextKind && want == change.BytesKind:
		raw, err := base64.StdEncoding.DecodeString(value.Text())
		return change.BytesValue(raw), err == nil
	case want == change.NumberKind:
		return value, value.IsNumber() || kind == change.BoolKind && t.Fits(expr.Bool)
	case want == change.BoolKind && kind == change.NumberKind: // MySQL's BOOLEAN
		whole, isWhole := value.Int()
		return change.BoolValue(whole == 1), isWhole && (whole == 0 || whole == 1)
	}
	value = t.Coerce(value)
	return value, value.Kind() == want
}

// unpack returns a map that is valid until the next call.
func (p *parameters) unpack(packed []byte) change.Value {
	p.values = p.values[:0]
	for range p.names {
		var value change.Value
		value, packed, _ = change.ReadStored(packed, nil) // pack wrote it in this process
		p.values = append(p.values, value)
	}
	return change.MapValue(p.names, p.values)
}
