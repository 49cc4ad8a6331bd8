package sql

import (
	"bytes"
	"fmt"
	"slices"

	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/sinks"
)

const readBytes = 256 << 10

// group is consecutive actions that commit together. The store publishes a group whole, so the end of the queue is also
// the end of a group.
type group struct {
	sqlaction.Group
	first, last uint64 // in the queue
	lastID      string
	count       int
	requeued    bool     // an operator queued it again, by a replay or a retry of dead letters
	replaces    []string // tables
	unreadable  error
	// actions is nil if the group goes beyond one read. It is then read again as it is sent.
	actions []sinks.Action
	latest  uint64 // the sequence that the last action had when it was first queued
}

// queueError is a failure of ecad's own store. It ends Run.
type queueError struct{ error }

func (e queueError) Unwrap() error { return e.error }

func read(queue sinks.Queue, from uint64) ([]sinks.Action, error) {
	actions, err := queue.Read(from, readBytes)
	if err != nil {
		return nil, queueError{fmt.Errorf("reading the queue: %w", err)}
	}
	return actions, nil
}

func beginGroup(action *sinks.Action) *group {
	stamp, write, err := sqlaction.StampOf(action)
	g := &group{Group: stamp.Group, first: action.Sequence, requeued: stamp.Sequence != action.Sequence, unreadable: err}
	g.add(action, stamp, write)
	return g
}

// take adds the action if it belongs to the group. A group that was queued twice in a row counts as two groups.
func (g *group) take(action *sinks.Action) bool {
	stamp, write, err := sqlaction.StampOf(action)
	if err != nil || g.unreadable != nil || stamp.ID != g.ID || stamp.Sequence <= g.latest || g.requeued != (stamp.Sequence != action.Sequence) {
		return false
	}
	g.add(action, stamp, write)
	return true
}

func (g *group) add(action *sinks.Action, stamp sqlaction.Stamp, write []byte) {
	g.last, g.latest, g.lastID = action.Sequence, stamp.Sequence, idOf(action)
	g.count++
	if table, mode := sqlaction.TableOf(write); string(mode) == config.Replace && !slices.Contains(g.replaces, string(table)) {
		g.replaces = append(g.replaces, string(table))
	}
}

func idOf(action *sinks.Action) string { return attributeOf(action, "id") }

// attributeOf reads one of the CloudEvent's attributes that never need an escape.
func attributeOf(action *sinks.Action, name string) string {
	_, rest, _ := bytes.Cut(action.Body, []byte(`"`+name+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

// readGroups returns the groups that begin within one read.
func readGroups(queue sinks.Queue, from uint64) (groups []*group, err error) {
	actions, err := read(queue, from)
	if len(actions) == 0 {
		return nil, err
	}
	var g *group
	for i := range actions {
		if g == nil || !g.take(&actions[i]) {
			g = beginGroup(&actions[i])
			groups = append(groups, g)
		}
		g.actions = actions[i+1-g.count : i+1]
	}
	for len(actions) > 0 && err == nil {
		actions, err = read(queue, g.last+1)
		for i := range actions {
			if !g.take(&actions[i]) {
				return groups, nil
			}
			g.actions = nil
		}
	}
	return groups, err
}

// each visits the group's actions, a read at a time.
func (g *group) each(queue sinks.Queue, visit func([]sinks.Action) error) error {
	if g.actions != nil {
		return visit(g.actions)
	}
	for from := g.first; from <= g.last; {
		actions, err := read(queue, from)
		if end := slices.IndexFunc(actions, func(a sinks.Action) bool { return a.Sequence > g.last }); end >= 0 {
			actions = actions[:end]
		}
		if err != nil {
			return err
		} else if len(actions) == 0 {
			return queueError{fmt.Errorf("the queue has lost its action %d", g.last)}
		}
		if err := visit(actions); err != nil {
			return err
		}
		from = actions[len(actions)-1].Sequence + 1
	}
	return nil
}
