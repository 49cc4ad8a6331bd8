package evaluator

import (
	"cmp"
	"crypto/rand"

	"ecad/change"
	"ecad/internal/exactlyonce"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/rules"
)

// Lineage tells this data_dir from others that have written to an exactly-once sink's receiver.
type Lineage struct {
	// Identity is random, and is shared only with backups.
	Identity string `json:"-"`
	exactlyonce.Reading
	// Begun is true once the rules have seen a transaction. First stays empty if that was under an earlier release.
	Begun bool `json:"begun,omitempty"`
	// SkipTo is the token of the position that setup --from was given. It is dropped once the rules have Begun.
	SkipTo string `json:"skip_to,omitempty"`

	skipTo change.Position
}

// SkipsTo returns the position up to which the rules pass over the log, or nil.
func (l Lineage) SkipsTo() change.Position { return l.skipTo }

// SkipTo makes rules that have not started pass over the transactions up to a position, and over no later one.
func (e *Evaluator) SkipTo(position change.Position) {
	if l := &e.view.Lineage; !l.Begun {
		l.SkipTo, l.skipTo = position.Token(), position
		state.Save(e.writer, state.Reading.Key(), l)
		rules.StopAwaitingCopies(e.writer)
		e.instruct(shardlog.Instruction{Op: shardlog.SkipTo, Position: l.SkipTo})
	}
}

// passesOver reports whether another reader has handled a transaction.
func (l *Lineage) passesOver(end change.Position) bool {
	return l.skipTo != nil && l.skipTo.Reached(end)
}

// loadLineage gives a new store its identity, which its first commit keeps.
func (e *Evaluator) loadLineage() (l Lineage) {
	writer, hasPosition := e.writer, e.view.Position != nil
	if !state.Load(writer, state.Reading.Key(), &l) {
		l.Begun = hasPosition // under a release that kept no such record
		if !hasPosition {
			state.Save(writer, state.Reading.Key(), l)
		}
	}
	if l.SkipTo != "" {
		var err error
		l.skipTo, err = e.options.ParsePosition(l.SkipTo)
		e.fail(err)
	}
	l.Identity = string(writer.Get(state.Identity.Key()))
	if l.Identity == "" {
		l.Identity = cmp.Or(e.view.Lineage.Identity, rand.Text()) // after a TakeBack, the sinks may know the first one
		writer.Set(state.Identity.Key(), []byte(l.Identity))
	}
	return l
}

// noteTransaction remembers the end of the first one that the rules see.
func (l *Lineage) noteTransaction(writer *store.Writer, end change.Position) {
	if !l.Begun {
		l.First, l.Begun = end.Token(), true
		l.SkipTo, l.skipTo = "", nil
		state.Save(writer, state.Reading.Key(), l)
	}
}

func (l *Lineage) noteGap(writer *store.Writer) {
	l.Gap = writer.Sequence()
	l.SkipTo, l.skipTo = "", nil // what follows may be another history, whose positions say nothing about this one
	state.Save(writer, state.Reading.Key(), l)
}
