package state

import (
	"cmp"
	"slices"
	"strings"
)

// Overlay reads a Store, and keeps its own writes in memory. It suits a few writes only.
type Overlay struct {
	base    Store
	written map[string][]byte // nil for a deleted key
	err     error
}

// NewOverlay returns a view through which the store never changes.
func NewOverlay(base Store) *Overlay { return &Overlay{base: base, written: map[string][]byte{}} }

// Get implements Store.
func (o *Overlay) Get(key []byte) []byte {
	if value, found := o.written[string(key)]; found {
		return slices.Clone(value)
	}
	return o.base.Get(key)
}

// Set implements Store.
func (o *Overlay) Set(key, value []byte) { o.written[string(key)] = append([]byte{}, value...) }

// Delete implements Store.
func (o *Overlay) Delete(key []byte) { o.written[string(key)] = nil }

// Scan implements Store.
func (o *Overlay) Scan(from, to []byte, visit func(key, value []byte) bool) {
	o.merge(o.base.Scan, +1, from, to, visit)
}

// ScanBack implements Store.
func (o *Overlay) ScanBack(from, to []byte, visit func(key, value []byte) bool) {
	o.merge(o.base.ScanBack, -1, from, to, visit)
}

func (o *Overlay) merge(scan func(from, to []byte, visit func(key, value []byte) bool), direction int, from, to []byte, visit func(key, value []byte) bool) {
	type write struct {
		key   string
		value []byte
	}
	var own []write
	for key, value := range o.written {
		if key >= string(from) && (to == nil || key < string(to)) {
			own = append(own, write{key, value})
		}
	}
	slices.SortFunc(own, func(a, b write) int { return direction * strings.Compare(a.key, b.key) })
	more := true
	takeOwn := func() {
		more = own[0].value == nil || visit([]byte(own[0].key), own[0].value)
		own = own[1:]
	}
	scan(from, to, func(key, value []byte) bool {
		for more && len(own) > 0 && direction*strings.Compare(own[0].key, string(key)) < 0 {
			takeOwn()
		}
		if more && len(own) > 0 && own[0].key == string(key) {
			takeOwn()
		} else if more {
			more = visit(key, value)
		}
		return more
	})
	for more && len(own) > 0 {
		takeOwn()
	}
}

// Discard does nothing, since no commit comes.
func (o *Overlay) Discard([]byte) {}

// Fail implements Store.
func (o *Overlay) Fail(err error) { o.err = cmp.Or(o.err, err) }

// Err implements Store.
func (o *Overlay) Err() error { return cmp.Or(o.err, o.base.Err()) }
