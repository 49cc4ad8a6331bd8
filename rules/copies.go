package rules

import (
	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/foreignkey"
	"ecad/internal/state"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/tablecopy"
	"ecad/txnassembler"
)

// The types through which query and get lookups call the Host.
type (
	Asker   = eval.Asker
	Query   = eval.Query
	Request = eval.Request
	Param   = eval.Param
	Header  = eval.Header
)

// Copy describes a table of which the rules keep a copy.
type Copy struct {
	Table change.TableName
	At    config.Place // where the config first asks for it
	Rows  int64        // at the last Flush of a started Engine
	Stale bool         // it needs a new snapshot
	// OnlyForOldRows means that no rule or channel looks rows up in it.
	OnlyForOldRows bool
}

// Copies lists the copies, in the order in which to take their snapshots. Any goroutine may call it.
func (e *Engine) Copies() (copies []Copy) {
	for _, c := range e.copies.Copies {
		copies = append(copies, Copy{c.Name, c.At, c.Rows(), c.Stale(), c.OnlyForOldRows()})
	}
	return copies
}

// FollowForeignKeys makes the copies repeat the cascades of the catalog's foreign keys. It is for a caller that must
// compile first to learn which tables' keys to fetch; other callers set Schema.ForeignKeys. It fails if ecad is not
// allowed to read a parent table.
func (e *Engine) FollowForeignKeys(catalog *foreignkey.Catalog) error {
	return e.copies.FollowForeignKeys(e.compiler, catalog)
}

// IsNamed reports whether the config mentions a table. A table that is watched only for its cascades is not named, and
// its rows must not be shown: the config has no redactions for it.
func (e *Engine) IsNamed(table change.TableName) bool { return e.compiler.Named[table] }

// Cascaded reports whether the last transaction set off a foreign key that a copy follows.
func (e *Engine) Cascaded() bool { return e.copies.Cascaded() }

// Search says how a lookup finds its rows.
type Search = tablecopy.Search

// Searches says which index serves each lookup.
func (e *Engine) Searches() []Search { return e.copies.Searches }

// MissingCopies lists the tables that need a snapshot before Start.
func (e *Engine) MissingCopies(store state.Store) []change.TableName {
	return e.copies.Missing(store)
}

// A CopyLoader stores a snapshot. StagedCopies then keeps it up to date until the rules start.
type (
	CopyLoader   = tablecopy.Loader
	StagedCopies = tablecopy.Staged
)

// NeedsRows is false for a missing copy of which the rules need only the position: that of the log's end will do.
func (e *Engine) NeedsRows(table change.TableName) bool { return e.copies.NeedsRows(table) }

// OldRows gives the writes to tables with old_rows: copy or none the images that rules are to see.
type OldRows struct{ filler *tablecopy.Filler }

// NewOldRows returns one that keeps about limit bytes of a transaction in memory.
func NewOldRows(store state.Store, limit int) OldRows {
	return OldRows{tablecopy.NewFiller(store, limit)}
}

// Fill rewrites a transaction before its net effect is taken. running is the started Engine, and staged has the
// snapshots of one that waits; either may be nil.
func (o OldRows) Fill(txn *txnassembler.Transaction, running *Engine, staged *StagedCopies) error {
	if running == nil {
		return o.filler.Fill(txn, nil, staged)
	}
	return o.filler.Fill(txn, running.copies, staged)
}

// LoadCopy begins the snapshot of a missing copy. Other rules may be running on the store.
func (e *Engine) LoadCopy(store state.Store, table change.TableName) *CopyLoader {
	return e.copies.Load(store, table)
}

// StagedCopies opens the finished snapshots. Pass every transaction to the result until AdoptCopies.
func (e *Engine) StagedCopies(store state.Store, parse func(token string) (change.Position, error)) *StagedCopies {
	return e.copies.Staged(store, parse)
}

// AdoptCopies puts the finished snapshots to use. Call it just before Start; no other Engine may use the store then.
// With await, the rules skip the transactions that a snapshot holds already.
func (e *Engine) AdoptCopies(store state.Store, await bool) {
	e.copies.Adopt(store, await)
}

// DropStagedCopies drops the snapshots that are not in use.
func DropStagedCopies(store state.Store) { tablecopy.DropStaged(store) }

// HasCopies reports whether every copy that the rules need is in use in the store. Stale copies count.
func (e *Engine) HasCopies(store state.Store) bool { return e.copies.Usable(store) }

// HasStaleCopies reports whether a started Engine has a copy that needs a new snapshot, as after its table is altered.
func (e *Engine) HasStaleCopies() bool { return e.copies.Stale() }

// AlteredIn marks as stale the copies that depend on a table that the transaction has altered. Call it before
// Transaction, even for a transaction without writes.
func (e *Engine) AlteredIn(txn *txnassembler.Transaction) { e.copies.AlteredIn(txn) }

// Altered marks as stale the copies that depend on these columns of a table. It is for a change that the log does not
// show. With no columns, anything about the table may have changed.
func (e *Engine) Altered(table change.TableName, columns []string) {
	e.copies.Altered(table, columns)
}

// VoidCopies makes every copy of a started Engine need a new snapshot. Call it after skipping a part of the log.
func (e *Engine) VoidCopies() { e.copies.Void() }

// StoredCopies returns the number of rows in each copy.
func StoredCopies(store state.Store) map[change.TableName]int64 { return tablecopy.StoredRows(store) }

// HasStagedCopies reports whether the store has a snapshot that is not in use.
func HasStagedCopies(store state.Store) bool { return tablecopy.HasStaged(store) }

// ResumeCopy goes on from a CopyLoader's last Flush. It returns nil if the table has no unfinished snapshot.
func (e *Engine) ResumeCopy(store state.Store, table change.TableName) *CopyLoader {
	return e.copies.Resume(store, table)
}
