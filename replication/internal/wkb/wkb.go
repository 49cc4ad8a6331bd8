// Package wkb turns well-known binary geometry, in the ISO form or PostGIS's extended one, into GeoJSON.
package wkb

import (
	"encoding/binary"
	"math"
	"strconv"
)

const (
	point = iota + 1
	lineString
	polygon
	multiPoint
	multiLineString
	multiPolygon
	collection
)

var names = [...]string{"", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"}

// How the two forms mark what a geometry has.
const (
	extendedZ    = 0x80000000
	extendedSRID = 0x20000000
	isoZ         = 1000
)

const maxDepth = 64

// AppendGeoJSON adds the geometry as compact GeoJSON, without its SRID. It returns dst and false for bytes that are
// not a geometry, and for what GeoJSON cannot hold: curves, measures and coordinates that are not finite.
func AppendGeoJSON(dst, data []byte) ([]byte, bool) {
	r := reader{rest: data, out: dst}
	r.geometry(0)
	if r.failed || len(r.rest) > 0 {
		return dst, false
	}
	return r.out, true
}

type reader struct {
	rest, out []byte
	failed    bool

	// Of the geometry being read.
	bigEndian  bool
	dimensions int
}

func (r *reader) number(size int) (value uint64) {
	if len(r.rest) < size {
		r.failed = true
		return 0
	}
	var field [8]byte
	if r.bigEndian {
		copy(field[8-size:], r.rest)
		value = binary.BigEndian.Uint64(field[:])
	} else {
		copy(field[:size], r.rest)
		value = binary.LittleEndian.Uint64(field[:])
	}
	r.rest = r.rest[size:]
	return value
}

func (r *reader) header() (kind uint64) {
	order := r.number(1)
	r.bigEndian, r.dimensions = order == 0, 2
	kind = r.number(4)
	if kind&extendedSRID != 0 {
		r.number(4)
	}
	if kind&extendedZ != 0 {
		r.dimensions = 3
	}
	kind &^= extendedSRID | extendedZ
	if kind/isoZ == 1 {
		kind, r.dimensions = kind-isoZ, 3
	}
	if order > 1 || kind < point || kind > collection {
		r.failed = true
		return 0
	}
	return kind
}

func (r *reader) geometry(depth int) {
	kind := r.header()
	r.failed = r.failed || depth > maxDepth
	if r.failed {
		return
	}
	r.out = append(append(r.out, `{"type":"`...), names[kind]...)
	if kind == collection {
		r.out = append(r.out, `","geometries":`...)
		r.list(func() { r.geometry(depth + 1) })
	} else {
		r.out = append(r.out, `","coordinates":`...)
		r.coordinates(kind)
	}
	r.out = append(r.out, '}')
}

func (r *reader) coordinates(kind uint64) {
	switch kind {
	case point:
		r.position(true)
	case lineString:
		r.list(func() { r.position(false) })
	case polygon:
		r.list(func() { r.coordinates(lineString) })
	default:
		r.list(func() {
			member := kind - multiPoint + point
			r.failed = r.header() != member || r.failed
			r.coordinates(member)
		})
	}
}

func (r *reader) list(item func()) {
	r.out = append(r.out, '[')
	for i, count := uint64(0), r.number(4); i < count && !r.failed; i++ {
		if i > 0 {
			r.out = append(r.out, ',')
		}
		item()
	}
	r.out = append(r.out, ']')
}

// position reads an empty point from coordinates that are all NaN.
func (r *reader) position(mayBeEmpty bool) {
	r.out = append(r.out, '[')
	missing := 0
	for i := range r.dimensions {
		value := math.Float64frombits(r.number(8))
		if math.IsNaN(value) {
			missing++
			continue
		}
		if i > 0 {
			r.out = append(r.out, ',')
		}
		format := byte('f')
		if size := math.Abs(value); size != 0 && (size < 1e-6 || size >= 1e21) {
			format = 'e'
		}
		r.out = strconv.AppendFloat(r.out, value, format, -1, 64)
		r.failed = r.failed || math.IsInf(value, 0)
	}
	r.failed = r.failed || missing > 0 && (missing < r.dimensions || !mayBeEmpty)
	r.out = append(r.out, ']')
}
