package cache

import (
	"bytes"
	"math"
	"slices"

	"ecad/internal/codec"
)

const (
	// minJournalBytes is a length up to which a journal is not worth compacting.
	minJournalBytes = 16 << 10
	// maxJournalBytes, with one more flush, is less than the 4 GiB that an index can tell apart. Past it, records are retired.
	maxJournalBytes = 2 << 30
	// retireBytes is how much is retired together, in the order of its keys, which the store takes several times as fast.
	retireBytes = 128 << 10
)

func (t *Table[T]) flush() {
	began := t.end
	for _, record := range t.dirty {
		record.dirty = false
		switch {
		case !record.nonEmpty:
			t.writeDeletion(record)
			t.evict(record)
		case !t.writePatch(record):
			t.writeWhole(record)
		}
	}
	clear(t.dirty)
	t.dirty = t.dirty[:0]
	t.seal()
	if t.count != nil && t.count.Value() == 0 {
		t.hasOwnKeys = false
	}
	t.compact(2 * int(t.end-began))
	t.retireWhile(func() bool { return t.bytes() > maxJournalBytes })
}

func (t *Table[T]) writePatch(record *Record[T]) (written bool) {
	if t.format.AppendPatch == nil || record.whole.position == 0 {
		return false
	}
	p := t.pool
	p.encoded = t.format.AppendPatch(p.encoded[:0], &record.Value)
	if len(p.encoded) == 0 {
		return false
	}
	t.append(asPatch, record.keyBytes(), p.encoded)
	record.patched = true
	return true
}

// encode returns bytes that are valid until the next call.
func (t *Table[T]) encode(record *Record[T]) []byte {
	t.pool.encoded = t.format.Append(t.pool.encoded[:0], &record.Value)
	return t.pool.encoded
}

func (t *Table[T]) writeWhole(record *Record[T]) {
	t.moveRecord(record, t.append(asWhole, record.keyBytes(), t.encode(record)))
}

func (t *Table[T]) writeDeletion(record *Record[T]) {
	inJournal := record.whole.position != 0
	if inJournal {
		t.append(asWhole, record.keyBytes(), nil)
	}
	if record.retired || inJournal && t.hasOwnKeys {
		t.space.Delete(t.ownKey(record.keyBytes()))
	}
	t.moveRecord(record, location{})
}

func (t *Table[T]) moveRecord(record *Record[T], to location) {
	t.move(record.keyBytes(), record.whole, to)
	if record.retired {
		t.retiredCount--
	}
	record.whole, record.patched, record.retired = to, false, false
}

// compact removes the oldest batches while most of the journal is outdated. It stops once it has copied so many bytes,
// so that no commit has to wait for a copy of the whole table. No record may be dirty.
func (t *Table[T]) compact(copyBytes int) {
	// Records that are decoded may change often, and a longer journal copies them less.
	limit := max(2*t.current, t.decoded, minJournalBytes)
	for copyBytes >= 0 && (t.bytes() > limit || t.index.Len() == 0 && len(t.batches) > 0) {
		t.removeOldest(func(e entry) {
			copyBytes -= e.size
			switch record := t.records[string(e.key)]; {
			case record == nil:
				t.move(e.key, e.location, t.append(asWhole, e.key, e.value))
			case record.patched:
				t.writeWhole(record)
			default:
				t.moveRecord(record, t.append(asWhole, e.key, e.value))
			}
		})
	}
	t.seal()
}

func (t *Table[T]) retire(keep float64) {
	if t.opening {
		return
	}
	count, batches := int(float64(t.index.Len())*keep), int(float64(len(t.batches))*keep)
	t.retireWhile(func() bool { return t.index.Len() > count || len(t.batches) > batches })
	t.index.Fit()
	t.seal()
}

// retireWhile removes the oldest batches, and writes their records to their own keys. No record may be dirty.
func (t *Table[T]) retireWhile(more func() bool) {
	for len(t.batches) > 0 && more() {
		var leaving []entry
		for rest := t.bytes() - retireBytes; len(t.batches) > 0 && t.bytes() > rest && more(); {
			t.removeOldest(func(e entry) {
				if record := t.records[string(e.key)]; record != nil {
					e.value = bytes.Clone(t.encode(record))
					record.whole, record.patched, record.retired = location{}, false, true
				}
				t.move(e.key, e.location, location{})
				leaving = append(leaving, e)
			})
		}
		slices.SortFunc(leaving, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
		for _, e := range leaving {
			t.space.Set(t.ownKey(e.key), e.value)
			t.retiredCount, t.hasOwnKeys = t.retiredCount+1, true
		}
		t.seal()
	}
}

// open indexes the journal, and applies its patches.
func (t *Table[T]) open() {
	t.space.ScanPrefix([]byte{t.prefix, ownKeys}, func(_, _ []byte) bool {
		t.hasOwnKeys = true
		return false
	})
	t.opening = true
	hasPatches := false
	t.load(func(e entry) {
		hasPatches = hasPatches || e.form == asPatch
		if len(e.value) == 0 && t.hasOwnKeys {
			t.space.Delete(t.ownKey(e.key)) // earlier releases left this until they removed the batch
		}
	})
	if hasPatches {
		t.applyPatches()
	}
	t.opening = false
	if t.count != nil {
		t.retiredCount = t.count.Value() - int64(t.index.Len())
	} else if t.hasOwnKeys {
		t.retiredCount = math.MaxInt64 / 2 // not known
	}
}

// applyPatches skips a patch that no current whole version precedes: a later one, or the record's own key, includes it.
func (t *Table[T]) applyPatches() {
	end := t.end
	t.each(func(e entry) {
		if e.form != asPatch {
			return
		}
		switch at := t.find(e.key).position; {
		case at >= end: // Trim wrote this version between two of the record's patches, and it hides the rest from the next start
			t.writeWhole(t.applyPatch(e))
			t.seal()
		case at != 0 && at < e.position:
			t.applyPatch(e)
		}
		t.pool.Trim()
	})
}

func (t *Table[T]) applyPatch(e entry) *Record[T] {
	record, r := t.Edit(e.key), codec.NewReader(bytes.Clone(e.value))
	if t.format.ReadPatch != nil {
		t.format.ReadPatch(r, &record.Value)
	} else {
		r.Fail()
	}
	t.damaged(r.Err())
	record.patched = true
	t.remeasure(record)
	return record
}
