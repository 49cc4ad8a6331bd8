package exactlyonce

import (
	"context"
	"slices"

	"ecad/internal/shard"
	"ecad/internal/stamp"
)

// Each shard has a Progress of its own, named by its index alone. A raise leaves nothing queued, so a shard that keeps its
// index simply goes on, and a new one needs no past. The rest of this file matters when the log is read again, after a
// loss or a restore of the state: what was applied then may have been divided in another way.

func severalOrZero(count int) int {
	if count > 1 {
		return count
	}
	return 0
}

func (s *spanStart) shards() int {
	if s == nil {
		return 0
	}
	return s.Shards
}

// hadKeysOf reports whether the shard that applied a span has had all of a group that lies in it.
func (s span) hadKeysOf(g *Group, r reader) bool {
	then := s.Start.shards()
	switch {
	case then == r.shards:
		return true
	case max(r.shards, 1)%max(then, 1) != 0:
		return false
	case g.Origin == stamp.Timer:
		return g.Time < s.End.Clock // within one instant only ordinals tell, and they count one shard's groups
	}
	return g.Ordinal == 0 || !r.reached(g.Position, s.End.Position)
}

// inherit gives a shard's first Progress the spans in which shards of other indexes have applied its keys.
func (s *session) inherit(ctx context.Context, own *Progress) error {
	id := s.options.Shard
	for count := 1; count <= id.Index; count++ {
		if id.Count%count != 0 {
			continue
		}
		ancestor := id.Parent(count)
		theirs, err := s.backend.ProgressOf(ctx, ancestor.Index)
		if err != nil {
			return err
		}
		own.inherit(&theirs, ancestor)
	}
	return nil
}

func (p *Progress) inherit(theirs *Progress, ancestor shard.ID) {
	for _, s := range append(slices.Clone(theirs.History.Spans), span{Start: theirs.History.Start, End: theirs.Cursor}) {
		if s.End.Store != "" && s.Start.shards() == severalOrZero(ancestor.Count) {
			// A raise can fall between two timers of one instant, and the child's ordinals then begin anew.
			s.End.Ordinal = min(s.End.Ordinal, stamp.FirstTimerOrdinal-1)
			p.History.Spans = remember(p.History.Spans, s)
		}
	}
}
