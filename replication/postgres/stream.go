package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"

	"ecad/change"
	"ecad/replication"
)

// streamStart is where a stream begins.
type streamStart struct {
	slot      string
	temporary bool
	from      position
	confirmed pglogrepl.LSN // the slot's confirmed position
	moved     bool          // from has been moved past a gap
	watch     *publicationWatch
}

// detour is how to get past a gap that showed only once the server tried to read the log.
type detour uint8

const (
	noDetour detour = iota
	skipBacklog
	newSlot
)

func (s *source) Stream(ctx context.Context, request replication.StreamRequest) error {
	if request.AcceptGap == nil {
		request.AcceptGap = func(*replication.Gap) bool { return false }
	}
	if request.Confirmed == nil {
		request.Confirmed = func() change.Position { return nil }
	}
	for way := noDetour; ; {
		reached, err := s.streamOnce(ctx, &request, way)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		unreadable, ok := errors.AsType[*unreadableLog](err)
		if !ok || request.From == nil {
			return err
		}
		if !request.AcceptGap(unreadable.gap) {
			return unreadable.gap
		}
		if unreadable.cutShort {
			if err := request.Emit(ctx, &replication.Event{Kind: replication.Rollback, End: reached}); err != nil {
				return err
			}
		}
		request.From, way = reached, unreadable.detour
	}
}

// unreadableLog is a gap that the server found.
type unreadableLog struct {
	cutShort bool // a part of a transaction has been emitted
	gap      *replication.Gap
	detour   detour
}

func (u *unreadableLog) Error() string { return u.gap.Cause }

func (s *source) streamOnce(ctx context.Context, request *replication.StreamRequest, way detour) (reached position, err error) {
	conn, err := s.connectSender(ctx)
	if err != nil {
		return reached, err
	}
	defer disconnect(conn.PgConn)
	start := &streamStart{slot: s.name, watch: s.newPublicationWatch(request)}
	notes, err := start.watch.check(ctx)
	if err != nil {
		return reached, err
	}
	text, err := s.useServerEncoding(ctx, conn.PgConn)
	if err != nil {
		return reached, err
	}
	if request.From == nil {
		start.slot, start.temporary = temporarySlotName(), true
		start.from, _, err = s.createSlot(ctx, conn, start.slot, pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
		start.confirmed = start.from.lsn
	} else {
		s.hasStreamed.Store(true)
		err = s.resume(ctx, conn, request, way, notes, start)
	}
	if err == nil {
		err = s.startReplication(ctx, conn, start)
	}
	if err != nil {
		return reached, err
	}
	if request.Started != nil {
		request.Started()
		request.Started = nil
	}
	if request.From == nil { // a watcher has no other way to learn where an idle log stands
		if err := request.Emit(ctx, &replication.Event{Kind: replication.Progress, End: start.from}); err != nil {
			return reached, err
		}
	}
	running := &streamSession{source: s, conn: conn, request: request, start: start, decoder: newDecoder(request, start.from, s.loggedShape)}
	running.decoder.nameNow, running.decoder.text, running.decoder.partitions = s.nameNow, text, &s.partitions
	running.decoder.addOrigins, running.decoder.returnPrefix = s.loggedOrigins, s.returnPrefix()
	err = running.run(ctx)
	return running.decoder.at, err
}

// resume finds where to go on in our own slot, asking at each gap.
func (s *source) resume(ctx context.Context, conn *replicationConn, request *replication.StreamRequest, way detour, notes *publicationNotes, start *streamStart) error {
	from, err := ownPosition(request.From)
	if err != nil {
		return err
	}
	found, err := s.idleSlot(ctx)
	if err != nil {
		return err
	}
	server, err := s.identifyFor(ctx, conn, from)
	if err != nil {
		return err
	}
	gap := s.slotGap(server, found, from)
	if gap != nil && !request.AcceptGap(gap) {
		return gap
	}
	start.moved = gap != nil || way != noDetour
	switch {
	case found == nil || found.lost || way == newSlot:
		if from, err = s.replaceSlot(ctx, conn); err != nil {
			return err
		}
		found = &slot{confirmed: from.lsn}
	case way == skipBacklog:
		from = server.at(max(server.flushed, found.confirmed))
	case gap != nil:
		from = server.at(found.confirmed)
	}
	if found.lacksFailover {
		if _, err := s.enableFailover(ctx, conn); err != nil {
			return err
		}
	}
	if gap, lapseEnd := s.lapseGap(notes, from, request.Tables); gap != nil {
		if !request.AcceptGap(gap) {
			return gap
		}
		from.lapsesKnownTo, start.moved = lapseEnd, true
	}
	from.history = server.history
	start.from, start.confirmed = from, found.confirmed
	return nil
}

func (s *source) startReplication(ctx context.Context, conn *replicationConn, start *streamStart) error {
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	err := pglogrepl.StartReplication(ctx, conn.PgConn, quoteName(start.slot), start.from.lsn, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names " + quoteText(quoteName(s.name)), "messages 'true'"},
	})
	if err != nil {
		return fmt.Errorf("reading the replication slot %q: %w", start.slot, err)
	}
	if start.temporary {
		return nil
	}
	// Only now do we hold the slot. If it has moved since we looked, the server would silently skip ahead.
	found, err := s.ownSlot(ctx)
	if err == nil && (found == nil || found.confirmed > start.from.lsn) {
		return fmt.Errorf("the replication slot %q moved while ecad was connecting", s.name)
	}
	return err
}
