package index

import (
	"fmt"
	"math"

	"ecad/rules/internal/expr"
)

// near is a point in the row that must be within a radius of a centre. Points are ordered along a Z curve. If the
// radius comes from the row too, rows are classed by it, and each class is searched with its largest radius.
type near struct {
	row, centre, radius *expr.Program
	rowRadius, sphere   bool

	x, y, reach float64
	narrows     bool
}

func (n *near) signature() string {
	signature := fmt.Sprintf("near %t %s", n.sphere, signatureOf(n.row))
	if n.rowRadius {
		signature += " " + signatureOf(n.radius)
	}
	return signature
}

func (n *near) String() string {
	if n.rowRadius {
		return fmt.Sprintf("the circle of %s around %s", n.radius, n.row)
	}
	return "the position " + n.row.String()
}

func (n *near) point(program *expr.Program, frame *expr.Frame) (x, y float64, isNull, ok bool) {
	value, err := program.Eval(frame)
	x, y, ok = expr.Coordinates(value)
	ok = ok && err == nil && finite(x) && finite(y)
	if ok && n.sphere {
		ok = math.Abs(y) <= 90 && math.Abs(x) <= 1e6
		x = math.Remainder(x, 360)
	}
	return x, y, err == nil && value.IsNull(), ok
}

func (n *near) appendEntry(p *Plan, dst []byte) ([]byte, byte) {
	x, y, isNull, ok := n.point(n.row, p.frame)
	class := byte(plainClass)
	if n.rowRadius {
		radius, err := n.radius.Eval(p.frame)
		isNull, ok, class = isNull || err == nil && radius.IsNull(), ok && err == nil, sizeClass(radius.Float())
	}
	switch {
	case isNull:
		return dst, noClass
	case !ok:
		return dst, oddClass
	}
	position := curve(cellOf(x), cellOf(y))
	return append(dst, position[:]...), class
}

func (n *near) evalBound(frame *expr.Frame) bool {
	var isNull bool
	n.x, n.y, isNull, n.narrows = n.point(n.centre, frame)
	if !n.rowRadius && !isNull {
		radius, err := n.radius.Eval(frame)
		n.reach, isNull = max(radius.Float(), 0), err == nil && radius.IsNull()
		n.narrows = n.narrows && err == nil && finite(n.reach)
	}
	return !isNull
}

func (n *near) cover(probe *Probe, prefix []byte, class byte) {
	reach := n.reach
	if n.rowRadius {
		reach = classSize(class)
	}
	switch {
	case !n.narrows:
		probe.addPrefix(prefix)
	case n.sphere:
		n.coverCap(probe, prefix, padded(reach, 0)/expr.EarthRadius)
	default:
		width, height := padded(reach, n.x), padded(reach, n.y)
		probe.addBox(prefix, n.x-width, n.y-height, n.x+width, n.y+height)
	}
}

// coverCap covers the part of a sphere that is within an angle of the centre.
func (n *near) coverCap(probe *Probe, prefix []byte, angle float64) {
	const degrees = 180 / math.Pi
	south, north := n.y-angle*degrees, n.y+angle*degrees
	sine := math.Sin(angle) / math.Cos(n.y/degrees)
	if south <= -90 || north >= 90 || sine > 0.999 {
		probe.addBox(prefix, -180, max(south, -90), 180, min(north, 90))
		return
	}
	width := math.Asin(sine) * degrees
	west, east := n.x-width, n.x+width
	probe.addBox(prefix, west, south, east, north)
	if west <= -180+cellSize {
		probe.addBox(prefix, west+360, south, 180, north)
	}
	if east >= 180-cellSize {
		probe.addBox(prefix, -180, south, east-360, north)
	}
}
