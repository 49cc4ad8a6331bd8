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

// What query and get lookups ask of a Host.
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
	Stale bool         // it waits to be taken anew
}

// Copies lists them, in the order in which to take their snapshots. Any goroutine may call it.
func (e *Engine) Copies() (copies []Copy) {
	for _, c := range e.copies.Copies {
		copies = append(copies, Copy{c.Name, c.At, c.Rows(), c.Stale()})
	}
	return copies
}

// FollowForeignKeys has the copies repeat the cascades of the catalog's keys. It is for a caller that must compile
// first to learn which tables to ask about; any other sets Schema.ForeignKeys. It fails for a parent that may not be read.
func (e *Engine) FollowForeignKeys(catalog *foreignkey.Catalog) error {
	return e.copies.FollowForeignKeys(e.compiler, catalog)
}

// IsNamed reports whether the config mentions a table. The rows of one that is only watched for its cascades must not
// be shown, since nobody has thought of what to redact there.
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

// The steps from a snapshot to a copy that is in use.
type (
	CopyLoader   = tablecopy.Loader
	StagedCopies = tablecopy.Staged
)

// LoadCopy begins the snapshot of a missing copy. Other rules may be running on the store.
func (e *Engine) LoadCopy(store state.Store, table change.TableName) *CopyLoader {
	return e.copies.Load(store, table)
}

// StagedCopies opens the finished snapshots. They must be shown every transaction until AdoptCopies.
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

// HasCopies reports whether the rules can run on with the copies in use, if perhaps stale ones.
func (e *Engine) HasCopies(store state.Store) bool { return e.copies.Usable(store) }

// HasStaleCopies reports whether a started Engine has seen a copied table altered, so that its copy is missing now.
func (e *Engine) HasStaleCopies() bool { return e.copies.Stale() }

// AlteredIn makes the copies stale that depend on what a transaction has altered. Call it before Transaction, and
// for one without writes too.
func (e *Engine) AlteredIn(txn *txnassembler.Transaction) { e.copies.AlteredIn(txn) }

// Altered makes the copies stale that depend on these columns of a table, after a change that the log does not show.
// No columns means that anything about the table may have changed.
func (e *Engine) Altered(table change.TableName, columns []string) {
	e.copies.Altered(table, columns)
}

// VoidCopies makes every copy of a started Engine missing, for a part of the log was skipped.
func (e *Engine) VoidCopies() { e.copies.Void() }

// StoredCopies returns the number of rows in each copy.
func StoredCopies(store state.Store) map[change.TableName]int64 { return tablecopy.StoredRows(store) }
