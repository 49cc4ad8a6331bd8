package exactlyonce

import (
	"slices"

	"ecad/internal/stamp"
)

// maxRemembered bounds the earlier spans and the other stores in a Progress, since each transaction writes them all. Groups
// in a span that was dropped are no longer known to be applied, so they would become dead letters.
const maxRemembered = 4

// Progress is what a sink keeps at its receiver, and commits together with each of its groups. Later releases must
// read it.
type Progress struct {
	// Version rises with each write.
	Version int64 `json:"version"`
	// Store names the data_dir that wrote last. Sequence and Action are the queue's number and the id of the last
	// action that was applied.
	Store    string  `json:"store"`
	Sequence uint64  `json:"sequence"`
	Action   string  `json:"action"`
	Cursor   Cursor  `json:"cursor"`
	History  History `json:"history"`
}

// History records which parts of the log before the cursor were applied. The cursor alone would imply all of it,
// although a store that took over may have begun anywhere.
//
// Say store A applies transactions 1 to 10 and stops, and B begins at 21 and applies up to 30. The spans are 1-10 and
// 21-30. When A returns, 11 to 20 are missed and become dead letters, 21 to 30 are passed over, and 31 is applied.
type History struct {
	// Start is where the span that ends at the cursor began. It is nil if it was written by a release that kept no history.
	Start *spanStart `json:"start,omitempty"`
	// Spans are the earlier ones, the oldest first.
	Spans []span `json:"spans,omitempty"`
	// Stores are the others that have written here.
	Stores []lastApplied `json:"stores,omitempty"`
}

// lastApplied names the last action that a store applied from its queue.
type lastApplied struct {
	Store    string `json:"store"`
	Sequence uint64 `json:"sequence"`
	Action   string `json:"action"`
}

// span is a stretch of the log that one store read without a gap, and whose groups it applied or made dead letters of.
type span struct {
	Start *spanStart `json:"start,omitempty"`
	End   Cursor     `json:"end"`
	// PassedBy names a store that has gone on beyond the span, so that none of its later groups can lie in it.
	PassedBy string `json:"passed_by,omitempty"`
}

// spanStart places a span's first group.
type spanStart struct {
	Position string `json:"position"` // empty until a group has one
	Ordinal  int64  `json:"ordinal"`
	Time     int64  `json:"time"`
	// StateSince is the position from which the store's rules had seen every transaction, or empty if that is not known.
	StateSince string `json:"state_since,omitempty"`
	// Shards is their number, if there were several. The span holds only the actions of one.
	Shards int `json:"shards,omitempty"`
}

// precedes reports whether the group is the span's first or a later one.
func (s *spanStart) precedes(g *Group, reached Reached) bool {
	switch {
	case s == nil:
		return true
	case g.Origin == stamp.Timer:
		return g.Time >= s.Time
	}
	return reached(g.Position, s.Position) && (g.Ordinal >= s.Ordinal || !reached(s.Position, g.Position))
}

// hadLessStateThan reports whether the span's store began to read later than r did, so that its rules may have lacked
// state that r's have.
func (s *spanStart) hadLessStateThan(r reader) bool {
	return s != nil && (s.Position == "" || s.StateSince != "" && !r.reached(r.First, s.StateSince))
}

// reader is the store that is consulting or advancing a Progress.
type reader struct {
	store   string
	reached Reached
	shards  int // 0 unless there are several
	Reading
}

// coverage says whether a group has been applied, as far as a Progress shows.
type coverage uint8

const (
	// ahead: it is new.
	ahead coverage = iota
	// missed: it lies before a span's end, and in no span.
	missed
	// inSpanOfOtherKeys: its span is from another number of shards, and may have lacked some of its actions.
	inSpanOfOtherKeys
	// inSpanOfLessState: its span's store began later than the reader, whose rules may remember more.
	inSpanOfLessState
	// inSpan: it was applied.
	inSpan
)

// coverageOf compares a group with every span. The highest result wins, so a group is ahead only if it is ahead of all.
func (p *Progress) coverageOf(g *Group, r reader) coverage {
	highest := span{Start: p.History.Start, End: p.Cursor}.coverageOf(g, r, false)
	for _, s := range p.History.Spans {
		highest = max(highest, s.coverageOf(g, r, p.Cursor.Store == r.store))
	}
	return highest
}

func (s span) coverageOf(g *Group, r reader, hasTakenOver bool) coverage {
	switch {
	case s.End.follows(g, r.store), s.PassedBy == r.store, !s.End.covers(g, r.reached):
		return ahead
	case !s.Start.precedes(g, r.reached):
		return missed
	case hasTakenOver && g.Origin == stamp.Timer && r.reached(g.Position, s.End.Position) && !r.reached(s.End.Position, g.Position):
		return missed // it may have been set by a transaction that the span's store never read
	case !s.hadKeysOf(g, r):
		return inSpanOfOtherKeys
	case s.Start.hadLessStateThan(r):
		return inSpanOfLessState
	}
	return inSpan
}

// advance moves the cursor over a group that is being applied, and begins a new span after a takeover, a gap or a raise of shards.
// It replaces slices and pointers, and never edits them: if the transaction fails, the session keeps the earlier Progress.
func (p *Progress) advance(g *Group, r reader) {
	before, h := p.Cursor, &p.History
	if g.Requeued && p.coverageOf(g, r) != ahead {
		return
	}
	p.Cursor = before.after(g, r.store, r.reached)
	if p.Cursor == before {
		return
	}
	afterGap := r.Gap != 0 && g.ID > r.Gap
	if before.Store != r.store || h.Start.shards() != r.shards || afterGap && before.Sequence <= r.Gap {
		if before.Store != "" {
			h.Spans = remember(h.Spans, span{Start: h.Start, End: before})
		}
		h.Start = &spanStart{Time: g.Time, Shards: r.shards}
	}
	if h.Start != nil && h.Start.Position == "" && g.Position != "" {
		h.Start = &spanStart{Position: g.Position, Ordinal: g.Ordinal, Time: h.Start.Time, StateSince: r.First, Shards: r.shards}
		if afterGap {
			h.Start.StateSince = g.Position
		}
	}
	for i, s := range h.Spans {
		if s.PassedBy != r.store && s.End.isBehind(g, r.reached) {
			h.Spans = slices.Clone(h.Spans)
			h.Spans[i].PassedBy = r.store
		}
	}
}

// handTo makes a store the owner, and restores from the history the last action that this store applied.
func (p *Progress) handTo(store string) {
	if p.Store == store {
		return
	}
	var own lastApplied
	others := slices.Clone(p.History.Stores)
	if at := slices.IndexFunc(others, func(other lastApplied) bool { return other.Store == store }); at >= 0 {
		own = others[at]
		others = slices.Delete(others, at, at+1)
	}
	if p.Sequence != 0 {
		others = remember(others, p.last())
	}
	p.History.Stores, p.Store, p.Sequence, p.Action = others, store, own.Sequence, own.Action
}

func (p *Progress) last() lastApplied { return lastApplied{p.Store, p.Sequence, p.Action} }

// remember returns a new list, without the oldest if it is full.
func remember[T any](list []T, newest T) []T {
	return append(slices.Clone(list[max(0, len(list)+1-maxRemembered):]), newest)
}
