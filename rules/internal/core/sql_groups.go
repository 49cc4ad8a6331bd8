package core

import (
	"slices"
	"strconv"

	"ecad/change"
	"ecad/internal/sqlaction"
	"ecad/sinks"
	"ecad/txnassembler"
)

// cause says what began a moment, as far as database actions care.
type cause uint8

const (
	byRequest cause = iota
	byTransaction
	byTimer
	byRetry
)

// writing is the runtime's part in database actions.
type writing struct {
	groups  map[string]*groups // by sink
	applied []change.TableName // the watched tables that carry a depth
	depth   int                // of the last transaction
	record  []byte
}

// groups deals one sink's actions into those that commit together: a moment's, but for its closes, which follow
// its transaction's actions and stand alone.
type groups struct {
	open    sqlaction.Group
	moment  uint64
	isClose bool
	ended   bool
}

func (rt *Runtime) groupsOf(sink string) *groups {
	if rt.writing.groups == nil {
		rt.writing.groups = map[string]*groups{}
	}
	if rt.writing.groups[sink] == nil {
		rt.writing.groups[sink] = &groups{}
	}
	return rt.writing.groups[sink]
}

func (g *groups) endClose() { g.ended = g.ended || g.isClose }

// upcoming returns the ordinal of a close that begins now.
func (g *groups) upcoming(rt *Runtime) int64 {
	switch m := &rt.Moment; {
	case g.moment == m.Serial:
	case m.cause != byTimer:
		return 1
	case g.open.Origin != sqlaction.Timer || g.open.Time != rt.Clock.UnixMicro() || g.open.Position != m.endToken():
		return sqlaction.FirstTimerOrdinal
	}
	return g.open.Ordinal + 1
}

func (m *Moment) endToken() string {
	if m.End == nil {
		return ""
	}
	return m.End.Token()
}

// stamp puts an action into its group.
func (rt *Runtime) stamp(w *write, action *sinks.Action) {
	g, m := w.groups, &rt.Moment
	if g.moment != m.Serial || g.ended || w.inCloses && !g.isClose {
		next := sqlaction.Group{ID: action.Sequence, Ordinal: g.upcoming(rt), Depth: 1}
		switch m.cause {
		case byTransaction:
			// A sink skips the timers before the latest time that it has applied, so that must not be ahead of the clock.
			next.Origin, next.Position = sqlaction.Transaction, m.endToken()
			next.Time = min(m.Commit.Time.UnixMicro(), rt.Clock.UnixMicro())
			next.Depth += rt.writing.depth
			if g.moment != m.Serial && !w.inCloses {
				next.Ordinal = 0
			}
		case byTimer:
			next.Origin, next.Position, next.Time = sqlaction.Timer, m.endToken(), rt.Clock.UnixMicro()
		}
		*g = groups{open: next, moment: m.Serial, isClose: w.inCloses}
	}
	w.filled = true
	stamp := sqlaction.Stamp{Group: g.open, Sequence: action.Sequence}
	action.Topic = append(stamp.Append(rt.writing.record[:0]), action.Topic...)
	if cap(action.Topic) <= keptBuffer {
		rt.writing.record = action.Topic
	}
}

// watchApplied watches each sql sink's ecad_applied, if the source has such a table. That holds under whatever
// address the sink reaches the database.
func (rt *Runtime) watchApplied() {
	for _, sink := range rt.Config.SQLSinks() {
		name := change.TableName{Schema: rt.Schema.Default, Name: sqlaction.AppliedTable}
		isPostgres := sink.Value.URL.Value.IsPostgres()
		if isPostgres != rt.Config.Source.URL.Value.IsPostgres() {
			continue
		}
		if !isPostgres {
			name.Schema = sink.Value.URL.Value.Database()
		}
		rt.named[name] = true
		if rt.Schema.Tables[name] != nil {
			rt.Watch(name)
			rt.writing.applied = append(rt.writing.applied, name)
		}
	}
}

// readDepth finds how deep in a cascade a transaction is. A sink's first write is to its row in ecad_applied.
func (rt *Runtime) readDepth(txn *txnassembler.Transaction) error {
	w := &rt.writing
	w.depth = 0
	if w.applied == nil || txn.Len() == 0 {
		return nil
	}
	first, err := txn.At(0)
	if err != nil || first.Op != change.Update || !slices.Contains(w.applied, first.Table.TableName) {
		return err
	}
	if column := first.Table.ColumnIndex(sqlaction.DepthColumn); column >= 0 {
		w.depth, _ = strconv.Atoi(string(first.New.Cell(column))) // an integer column
	}
	return nil
}
