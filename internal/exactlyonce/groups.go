package exactlyonce

import (
	"bytes"
	"fmt"
	"slices"

	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/internal/stamp"
	"ecad/internal/writelog"
	"ecad/sinks"
)

const readBytes = 256 << 10

// Group is consecutive actions that commit together. The store publishes a group whole, so the end of the queue is also
// the end of a group.
type Group struct {
	stamp.Group
	First, Last uint64   // in the queue
	Requeued    bool     // an operator queued it again, by a replay or a retry of dead letters
	Retried     bool     // of a sql sink: it has an action that comes from a dead letter
	Replaces    []string // tables, of a sql sink

	lastBody   []byte
	count      int
	unreadable error
	// actions is nil if the group goes beyond one read. It is then read again as it is sent.
	actions []sinks.Action
	latest  uint64 // the sequence that the last action had when it was first queued
}

func read(queue sinks.Queue, from uint64, size int) ([]sinks.Action, error) {
	actions, err := queue.Read(from, size)
	if err != nil {
		return nil, stopError{fmt.Errorf("reading the queue: %w", err)}
	}
	return actions, nil
}

// beginGroup takes the kind of stamp that the sink expects.
func beginGroup(action *sinks.Action, kind stamp.Kind) *Group {
	stamped, rest, err := stamp.Of(action)
	switch {
	case kind == stamp.SQL && stamp.KindOf(action) != kind:
		stamped, rest, err = stamp.Stamp{}, nil, sqlaction.ErrNoWrite
	case kind == stamp.Kafka && (err != nil || stamp.KindOf(action) != kind):
		// It was queued before exactly_once was set, and has no place in the log. It is a group of its own.
		stamped, err = stamp.Stamp{Sequence: action.Sequence}, nil
	}
	g := &Group{Group: stamped.Group, First: action.Sequence, Requeued: stamped.Sequence != action.Sequence, unreadable: err}
	g.add(action, stamped.Sequence, rest)
	return g
}

// take adds the action if it belongs to the group. A group that was queued twice in a row counts as two groups.
func (g *Group) take(action *sinks.Action) bool {
	stamped, rest, err := stamp.Peek(action)
	if err != nil || g.unreadable != nil || stamped.ID != g.ID || stamped.Sequence <= g.latest || g.Requeued != (stamped.Sequence != action.Sequence) {
		return false
	}
	g.add(action, stamped.Sequence, rest)
	return true
}

func (g *Group) add(action *sinks.Action, firstSequence uint64, afterStamp []byte) {
	g.Last, g.latest, g.lastBody = action.Sequence, firstSequence, action.Body
	g.count++
	if stamp.KindOf(action) != stamp.SQL {
		return
	}
	if _, retried := writelog.AgeOf(action); retried {
		g.Retried = true
	}
	if table, mode := sqlaction.TableOf(afterStamp); string(mode) == config.Replace && !slices.Contains(g.Replaces, string(table)) {
		g.Replaces = append(g.Replaces, string(table))
	}
}

// IDOf returns an action's id.
func IDOf(action *sinks.Action) string { return attributeOf(action.Body, "id") }

// attributeOf reads one of the CloudEvent's attributes that never need an escape.
func attributeOf(body []byte, name string) string {
	_, rest, _ := bytes.Cut(body, []byte(`"`+name+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

// readGroups returns the groups that begin within one read of about that size. isFull says that more may follow.
func readGroups(queue sinks.Queue, kind stamp.Kind, from uint64, size int) (groups []*Group, isFull bool, err error) {
	actions, err := read(queue, from, size)
	if len(actions) == 0 {
		return nil, false, err
	}
	var g *Group
	for i := range actions {
		if g == nil || !g.take(&actions[i]) {
			g = beginGroup(&actions[i], kind)
			groups = append(groups, g)
		}
		g.actions = actions[i+1-g.count : i+1]
		size -= actions[i].Size()
	}
	isFull = size <= 0
	if isFull && g.count <= len(actions)/2 {
		return groups[:len(groups)-1], true, nil // the last may go on, and is short enough to be read again
	}
	for len(actions) > 0 && err == nil {
		actions, err = read(queue, g.Last+1, readBytes)
		for i := range actions {
			if !g.take(&actions[i]) {
				return groups, isFull, nil
			}
			g.actions = nil
		}
	}
	return groups, isFull, err
}

// each visits the group's actions, a read at a time.
func (g *Group) each(queue sinks.Queue, visit func([]sinks.Action) error) error {
	if g.actions != nil {
		return visit(g.actions)
	}
	for from := g.First; from <= g.Last; {
		actions, err := read(queue, from, readBytes)
		if end := slices.IndexFunc(actions, func(a sinks.Action) bool { return a.Sequence > g.Last }); end >= 0 {
			actions = actions[:end]
		}
		if err != nil {
			return err
		} else if len(actions) == 0 {
			return stopError{fmt.Errorf("the queue has lost its action %d", g.Last)}
		}
		if err := visit(actions); err != nil {
			return err
		}
		from = actions[len(actions)-1].Sequence + 1
	}
	return nil
}
