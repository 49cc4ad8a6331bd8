package sql

import (
	"time"

	"ecad/internal/sqlaction"
)

// cursor says how far into the source's log a sink has been applied, in terms that outlive a data_dir.
type cursor struct {
	Position string `json:"position"`
	Ordinal  int64  `json:"ordinal"`
	// Clock is the latest time of any group so far, in Unix microseconds. It tells a position that is read again
	// from one that a restored source has reached anew, and it orders timers.
	Clock int64 `json:"clock"`
	// Store and Sequence name the data_dir and the group that moved the cursor last.
	Store    string `json:"store"`
	Sequence uint64 `json:"sequence"`
}

// Reached reports whether everything logged before the position of the token mark is also before that of token.
// It is false if either cannot be read.
type Reached func(token, mark string) bool

// follows reports whether the group is the store's own, and later than the one that moved the cursor. Such a group
// is new, whatever became of the source's positions.
func (c cursor) follows(g *group, store string) bool { return c.Store == store && g.ID > c.Sequence }

// covers reports whether the group's place in the log is at or before the cursor.
func (c cursor) covers(g *group, reached Reached) bool {
	switch isTimer := g.Origin == sqlaction.Timer; {
	case g.Origin == sqlaction.Request, g.Time > c.Clock:
		return false
	case isTimer && g.Time < c.Clock:
		return true
	case isTimer && g.Position == "":
		return g.Ordinal <= c.Ordinal
	}
	return reached(c.Position, g.Position) && (g.Ordinal <= c.Ordinal || !reached(g.Position, c.Position))
}

// mostClockLead is how far the cursor's clock can be ahead of a later commit's time without being wrong.
const mostClockLead = time.Hour

// isBehind reports whether a new group leaves nothing at or before the cursor to come, timers included.
func (c cursor) isBehind(g *group, reached Reached) bool {
	return g.Origin == sqlaction.Transaction && reached(g.Position, c.Position) &&
		(g.Time >= c.Clock || c.Clock-g.Time > mostClockLead.Microseconds())
}

// after returns the cursor once the group is applied.
func (c cursor) after(g *group, store string, reached Reached) cursor {
	switch {
	case g.Origin == sqlaction.Request:
		return c
	case g.again && (g.Time < c.Clock || c.covers(g, reached)):
		return c
	}
	if g.Position != "" {
		c.Position = g.Position
	}
	c.Ordinal, c.Clock, c.Store, c.Sequence = g.Ordinal, max(c.Clock, g.Time), store, g.ID
	return c
}
