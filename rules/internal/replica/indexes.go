package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"ecad/change"
	"ecad/rules/internal/replica/index"
)

// mostMirrored is the size up to which an index is also kept in memory, where a search costs far less.
const mostMirrored = 8192

// storedIndex keeps a plan's entries, each followed by its row's id. The value is the entry's length.
type storedIndex struct {
	*indexRecord
	table  *table
	plan   *index.Plan
	prefix []byte
	// mirror holds the entries in order, if mirrored.
	mirror   []entry
	mirrored bool

	gone, come [][]byte
	key        []byte
}

type entry struct {
	key  []byte
	idAt int
}

// digestOf keeps the text of expressions, in which variables are expanded, out of the store.
func digestOf(plan *index.Plan) string {
	sum := sha256.Sum256([]byte(plan.Signature()))
	return hex.EncodeToString(sum[:digestBytes])
}

// openIndexes drops the indexes that no plan needs, and builds the new ones from the rows.
func (t *table) openIndexes(plans map[string]*index.Plan, mirror bool) map[string]*storedIndex {
	kept, opened := t.Indexes, map[string]*storedIndex{}
	t.Indexes, t.dirty = map[string]*indexRecord{}, true
	var fresh []*storedIndex
	for digest, plan := range plans {
		x := &storedIndex{indexRecord: kept[digest], table: t, plan: plan, mirrored: mirror}
		if delete(kept, digest); x.indexRecord == nil {
			x.indexRecord, fresh = &indexRecord{}, append(fresh, x)
			x.renumber()
		} else {
			x.prefix = prefixOf(x.Number)
			x.loadMirror()
		}
		t.indexes, t.Indexes[digest], opened[digest] = append(t.indexes, x), x.indexRecord, x
	}
	for _, unused := range kept {
		t.store.Discard(prefixOf(unused.Number))
	}
	if len(fresh) > 0 {
		t.scan(nil, nil, func(id []byte, h held) bool {
			for _, x := range fresh {
				x.update(id, change.Row{}, h.row)
			}
			return t.store.Err() == nil
		})
	}
	return opened
}

// renumber begins an empty index.
func (x *storedIndex) renumber() {
	*x.indexRecord = indexRecord{Number: nextNumber(x.table.store)}
	x.prefix, x.mirror = prefixOf(x.Number), nil
}

func (x *storedIndex) loadMirror() {
	mirrored := x.mirrored
	x.mirrored = false
	x.scan(nil, nil, func(key []byte, idAt int) bool {
		x.mirror = append(x.mirror, entry{slices.Clone(key), idAt})
		return len(x.mirror) <= mostMirrored
	})
	if x.mirrored = mirrored && len(x.mirror) <= mostMirrored; !x.mirrored {
		x.mirror = nil
	}
}

func (x *storedIndex) entriesOf(dst [][]byte, row change.Row) [][]byte {
	if row.Exists() {
		x.plan.Entries(change.RowValue(row), func(entry []byte) { dst = append(dst, slices.Clone(entry)) })
	}
	return dst
}

func (x *storedIndex) update(id []byte, old, row change.Row) {
	x.gone, x.come = x.entriesOf(x.gone[:0], old), x.entriesOf(x.come[:0], row)
	if slices.EqualFunc(x.gone, x.come, slices.Equal) {
		return
	}
	for _, gone := range x.gone {
		x.key = append(append(append(x.key[:0], x.prefix...), gone...), id...)
		x.table.store.Delete(x.key)
		if at, found := x.search(x.key[len(x.prefix):]); found {
			x.mirror = slices.Delete(x.mirror, at, at+1)
		}
	}
	for _, come := range x.come {
		var length [binary.MaxVarintLen64]byte
		x.key = append(append(append(x.key[:0], x.prefix...), come...), id...)
		x.table.store.Set(x.key, binary.AppendUvarint(length[:0], uint64(len(come))))
		x.Classes.Add(come)
		if at, found := x.search(x.key[len(x.prefix):]); x.mirrored && !found {
			x.mirror = slices.Insert(x.mirror, at, entry{slices.Clone(x.key[len(x.prefix):]), len(come)})
		}
		if len(x.mirror) > mostMirrored {
			x.mirror, x.mirrored = nil, false
		}
	}
}

func (x *storedIndex) search(key []byte) (at int, found bool) {
	return slices.BinarySearchFunc(x.mirror, key, func(e entry, key []byte) int { return bytes.Compare(e.key, key) })
}

// scan visits the entries in [from, to). The visit must not change the copy.
func (x *storedIndex) scan(from, to []byte, visit func(key []byte, idAt int) bool) {
	if x.mirrored {
		at, _ := x.search(from)
		for _, e := range x.mirror[at:] {
			if to != nil && bytes.Compare(e.key, to) >= 0 || !visit(e.key, e.idAt) {
				return
			}
		}
		return
	}
	scanUnder(x.table.store, x.prefix, from, to, func(key, value []byte) bool {
		idAt, width := binary.Uvarint(value)
		if width <= 0 || idAt > uint64(len(key)) {
			x.table.damaged()
			return false
		}
		return visit(key, int(idAt))
	})
}
