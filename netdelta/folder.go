// Package netdelta computes a transaction's net effect: the difference between each table before and after
// it, by key. It does no I/O but through Options.Scratch.
//
// Most keys are written once, and their net change is the write. A first pass finds the others, the contested
// keys, with a filter of bounded size that may name too many. A second pass sorts digests of their images,
// cancels what was both added and removed, and pairs what is left. The result does not depend on the memory limit.
package netdelta

import (
	"ecad/change"
	"ecad/internal/spill"
	"ecad/txnassembler"
)

// Options configure a Folder.
type Options struct {
	Scratch     txnassembler.Scratch // with nil, nothing spills
	MemoryLimit int                  // bytes held before spilling; 0 for 16 MiB
}

// Folder folds one transaction at a time. It is for one goroutine.
type Folder struct {
	effect   Effect
	tables   tables
	filter   repeatFilter
	resolver resolver
	oldKey   []byte
	newKey   []byte
}

// New returns a Folder.
func New(options Options) *Folder {
	limit := spill.Limit(options.MemoryLimit)
	f := &Folder{filter: newRepeatFilter(limit)}
	f.effect = Effect{
		tables:    &f.tables,
		contested: spill.NewSorter(&contestFormat, options.Scratch, limit/16),
		outcomes:  spill.NewSorter(&outcomeFormat, options.Scratch, limit/8),
	}
	f.resolver = newResolver(options.Scratch, limit, &f.effect)
	return f
}

// Fold returns the transaction's net effect, which is valid until the next Fold or Close, and no longer than txn.
func (f *Folder) Fold(txn *txnassembler.Transaction) (*Effect, error) {
	f.reset(txn)
	if txn.Len() > 1 {
		if err := f.foldMany(txn); err != nil {
			f.Close()
			return nil, err
		}
	}
	return &f.effect, nil
}

// Close removes the temporary files of the last Effect. The Folder can be used again.
func (f *Folder) Close() { f.reset(nil) }

func (f *Folder) reset(txn *txnassembler.Transaction) {
	f.effect.txn = txn
	f.effect.contested.Reset()
	f.effect.outcomes.Reset()
	f.tables.reset()
}

func (f *Folder) foldMany(txn *txnassembler.Transaction) error {
	f.filter.start(txn.Len())
	defer f.filter.release()
	if err := eachIndexed(txn, f.survey); err != nil {
		return err
	}
	f.filter.flush()
	if reshaped := f.tables.unifyShapes(); !reshaped && !f.filter.anyRepeated {
		return nil
	}
	defer f.resolver.reset()
	if err := eachIndexed(txn, f.collect); err != nil {
		return err
	}
	f.filter.release()
	if err := f.resolver.resolve(); err != nil {
		return err
	}
	if err := f.effect.contested.Sort(); err != nil {
		return err
	}
	return f.effect.outcomes.Sort()
}

func eachIndexed(txn *txnassembler.Transaction, visit func(index int, write *change.Change)) error {
	index := 0
	return txn.Each(func(write *change.Change) error {
		visit(index, write)
		index++
		return nil
	})
}

// survey learns the tables' shapes and truncates, and which keys may be written more than once.
func (f *Folder) survey(index int, write *change.Change) {
	table := f.tables.named(write.Table.TableName)
	if write.Op == change.Truncate {
		f.tables.truncate(table, index)
		return
	}
	var oldKey []byte
	if write.Old.Exists() {
		oldKey = table.identify(write.Old, &f.oldKey)
		f.filter.add(f.filter.hash(table.number, oldKey))
	}
	if write.New.Exists() {
		newKey := table.identify(write.New, &f.newKey)
		if write.Op != change.Update || string(oldKey) != string(newKey) {
			f.filter.add(f.filter.hash(table.number, newKey))
		}
	}
}

// collect hands the images of contested keys to the resolver.
func (f *Folder) collect(index int, write *change.Change) {
	table := f.tables.named(write.Table.TableName)
	if index <= table.lastTruncate {
		return
	}
	contest := contest{write: index}
	contest.old = f.collectImage(table, write.Old, oldSlot(index))
	contest.new = f.collectImage(table, write.New, newSlot(index))
	if contest.old || contest.new {
		f.effect.contested.Add(contest)
	}
}

func (f *Folder) collectImage(table *table, row change.Row, at slot) (contested bool) {
	if !row.Exists() {
		return false
	}
	key := table.identify(row, &f.newKey)
	// During the survey it was not yet known what identifies a row of a table whose shape changed, so all its keys
	// count as contested.
	if !table.reshaped() && !f.filter.repeated(f.filter.hash(table.number, key)) {
		return false
	}
	f.resolver.add(newImage(table, row, key, at))
	return true
}
