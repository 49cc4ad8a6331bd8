package exactlyonce

import (
	"context"
	"log/slog"

	"ecad/sinks"
)

// Recorder is a Backend that keeps its own record of what was applied, to compare retried groups with.
type Recorder interface {
	// Record gets groups that were applied, before they leave the queue. After a failure it may get them again.
	Record(ctx context.Context, work *Work) error
}

// record is for groups that were applied, here or by another store.
func (s *session) record(ctx context.Context, groups []*Group) error {
	recorder, records := s.backend.(Recorder)
	if !records {
		return nil
	}
	err := recorder.Record(ctx, &Work{Groups: groups, session: s})
	if err != nil {
		s.disconnect()
		s.settled = max(s.settled, groups[len(groups)-1].Last) // so that they are not applied again
	}
	return err
}

// maxNamedSuperseded is how many of one Apply's superseded actions are each logged.
const maxNamedSuperseded = 100

// superseded is the retried actions of one Apply that gave way to newer writes.
type superseded struct {
	count int
	named [][]slog.Attr
}

// Superseded notes that a retried action was left out, wholly or in part, since a newer one has written its row. That
// is reported if the Apply succeeds.
func (w *Work) Superseded(action *sinks.Action, table string, wholly bool) {
	if w.superseded.count++; w.superseded.count <= maxNamedSuperseded {
		w.superseded.named = append(w.superseded.named, []slog.Attr{
			slog.String("rule", attributeOf(action.Body, "type")), slog.String("action", IDOf(action)), slog.String("table", table), slog.Bool("wholly", wholly),
		})
	}
}
