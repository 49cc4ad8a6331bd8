package index

import (
	"encoding/binary"
	"fmt"
	"math"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// span is an interval in the row that must overlap a range: start <= latest && end >= earliest. Rows are classed by
// their length and ordered by their start, so a search looks back no further than each class's maximum length.
type span struct {
	start, end       *expr.Program
	latest, earliest *expr.Program
	typ              expr.Type // Number or Time

	from, to float64
	narrows  bool
}

func newSpan(start, end *bounds) *span {
	if start == end || !start.high.varies() || !end.low.varies() {
		return nil
	}
	s := &span{start: start.row, end: end.row, latest: start.high.program, earliest: end.low.program}
	for _, s.typ = range []expr.Type{expr.Number, expr.Time} {
		want, _ := s.typ.Kind()
		is := func(program *expr.Program) bool {
			kind, known := program.Type().Kind()
			return known && kind == want
		}
		if (is(s.start) || is(s.latest)) && (is(s.end) || is(s.earliest)) {
			return s
		}
	}
	return nil
}

func (s *span) signature() string {
	return fmt.Sprintf("span %s %s %s", s.typ, signatureOf(s.start), signatureOf(s.end))
}

func (s *span) String() string { return fmt.Sprintf("the interval from %s to %s", s.start, s.end) }

// coordinate evaluates an end of the interval as a float. It returns NaN for a value that is not a finite number or a time.
func (s *span) coordinate(program *expr.Program, frame *expr.Frame) (coordinate float64, isNull bool) {
	value, err := program.Eval(frame)
	if kind, _ := s.typ.Kind(); kind == change.TimeKind && !value.IsNull() {
		value = s.typ.Coerce(value)
		if value.Kind() != kind {
			return math.NaN(), false
		}
		value = value.Seconds()
	}
	coordinate = value.Float()
	if err != nil || !finite(coordinate) {
		return math.NaN(), err == nil && value.IsNull()
	}
	return coordinate, false
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func (s *span) appendEntry(p *Plan, dst []byte) ([]byte, byte) {
	start, noStart := s.coordinate(s.start, p.frame)
	end, noEnd := s.coordinate(s.end, p.frame)
	if noStart || noEnd {
		return dst, noClass
	}
	key := floatKey(start)
	return append(dst, key[:]...), sizeClass(end - start)
}

func (s *span) evalBound(frame *expr.Frame) bool {
	var noFrom, noTo bool
	s.from, noFrom = s.coordinate(s.earliest, frame)
	s.to, noTo = s.coordinate(s.latest, frame)
	s.narrows = finite(s.from) && finite(s.to)
	return !noFrom && !noTo
}

func (s *span) cover(probe *Probe, prefix []byte, class byte) {
	if !s.narrows {
		probe.addPrefix(prefix)
		return
	}
	from, to := floatKey(s.from-padded(classSize(class), s.from)), floatKey(s.to)
	probe.add(probe.join(prefix, from[:]), probe.after(prefix, to[:]))
}

func floatKey(f float64) (key [8]byte) {
	bits := math.Float64bits(f)
	if f < 0 {
		bits = ^bits
	} else {
		bits |= 1 << 63 // which also makes the two zeros one
	}
	binary.BigEndian.PutUint64(key[:], bits)
	return key
}

// minExponent gives the size of the first sized class.
const minExponent = -20

// sizeClass returns the class of the least power of two that is above size.
func sizeClass(size float64) byte {
	_, exponent := math.Frexp(max(size, math.Ldexp(1, minExponent-1)))
	if class := firstSized + exponent - minExponent; finite(size) && class <= lastSized {
		return byte(class)
	}
	return oddClass
}

func classSize(class byte) float64 { return math.Ldexp(1, int(class)-firstSized+minExponent) }

// padded widens a distance around a coordinate by more than float rounding can have lost.
func padded(reach, place float64) float64 { return reach + reach*1e-7 + math.Abs(place)*1e-12 }
