package sql

import (
	"encoding/json"
	"time"

	"ecad/internal/sqlaction"
)

// cursor says how far into the source's log a sink has been applied, in terms that outlive a data_dir.
type cursor struct {
	position string
	ordinal  int64
	// clock is the latest time of any group so far, in Unix microseconds. It tells a position that is read again
	// from one that a restored source has reached anew, and it orders timers.
	clock int64
	// store and sequence name the data_dir and the group that moved the cursor last.
	store    string
	sequence uint64
}

// storedCursor is a cursor in a row's history.
type storedCursor struct {
	Position string `json:"position"`
	Ordinal  int64  `json:"ordinal"`
	Clock    int64  `json:"clock"`
	Store    string `json:"store"`
	Sequence uint64 `json:"sequence"`
}

func (c cursor) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedCursor{c.position, c.ordinal, c.clock, c.store, c.sequence})
}

func (c *cursor) UnmarshalJSON(text []byte) error {
	var s storedCursor
	err := json.Unmarshal(text, &s)
	*c = cursor{s.Position, s.Ordinal, s.Clock, s.Store, s.Sequence}
	return err
}

// Reached reports whether everything logged before the position of the token mark is also before that of token.
// It is false if either cannot be read.
type Reached func(token, mark string) bool

// follows reports whether the group is the store's own, and later than the one that moved the cursor. Such a group
// is new, whatever became of the source's positions.
func (c cursor) follows(g *group, store string) bool { return c.store == store && g.ID > c.sequence }

// covers reports whether the group's place in the log is at or before the cursor.
func (c cursor) covers(g *group, reached Reached) bool {
	switch isTimer := g.Origin == sqlaction.Timer; {
	case g.Origin == sqlaction.Request, g.Time > c.clock:
		return false
	case isTimer && g.Time < c.clock:
		return true
	case isTimer && g.Position == "":
		return g.Ordinal <= c.ordinal
	}
	return reached(c.position, g.Position) && (g.Ordinal <= c.ordinal || !reached(g.Position, c.position))
}

// mostClockLead is how far the cursor's clock can be ahead of a later commit's time without being wrong.
const mostClockLead = time.Hour

// isBehind reports whether a new group leaves nothing at or before the cursor to come, timers included.
func (c cursor) isBehind(g *group, reached Reached) bool {
	return g.Origin == sqlaction.Transaction && reached(g.Position, c.position) &&
		(g.Time >= c.clock || c.clock-g.Time > mostClockLead.Microseconds())
}

// after returns the cursor once the group is applied.
func (c cursor) after(g *group, store string, reached Reached) cursor {
	switch {
	case g.Origin == sqlaction.Request:
		return c
	case g.again && (g.Time < c.clock || c.covers(g, reached)):
		return c
	}
	if g.Position != "" {
		c.position = g.Position
	}
	c.ordinal, c.clock, c.store, c.sequence = g.Ordinal, max(c.clock, g.Time), store, g.ID
	return c
}
