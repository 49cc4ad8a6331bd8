package mysql

import (
	"context"
	"log/slog"
	"time"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/change"
	"ecad/replication"
)

// PositionAt returns the place before the first transaction that was committed at or after a time. If the binlog does
// not reach back to it, that is the binlog's beginning, and begins is later than since.
func (s *source) PositionAt(ctx context.Context, since time.Time) (_ change.Position, begins time.Time, err error) {
	head, err := s.Head(ctx)
	if err != nil {
		return nil, begins, err
	}
	files, err := withConn(ctx, s, func(c *connection) ([]keptFile, error) { return c.keptFiles(ctx) })
	if err != nil {
		return nil, begins, err
	}
	// This finds the last file that was certainly begun by then, or else the oldest. Its time is in whole seconds.
	first, last := 0, len(files)-1
	for first < last {
		middle := (first + last + 1) / 2
		if begun, err := s.fileTime(ctx, files[middle].logFile); err != nil {
			return nil, begins, err
		} else if begun.Add(time.Second).After(since) {
			last = middle - 1
		} else {
			first = middle
		}
	}
	if begins, err = s.fileTime(ctx, files[first].logFile); err != nil {
		return nil, begins, err
	} else if begins.After(since) {
		return &position{file: files[first].logFile, offset: firstOffset}, begins, nil
	}
	at, err := s.scanTo(ctx, files[first].logFile, since, head)
	return at, since, err
}

// fileTime returns when the server began a file.
func (s *source) fileTime(ctx context.Context, file *logFile) (time.Time, error) {
	start := &position{file: file, offset: firstOffset}
	d, err := s.openDump(ctx, start)
	if err != nil {
		return time.Time{}, err
	}
	defer d.close()
	for {
		event, err := d.next()
		if err != nil {
			return time.Time{}, s.explainDumpError(ctx, start, err)
		} else if len(event) < headerSize {
			return time.Time{}, errMalformed
		}
		if header := parseHeader(event); header.EventType == binlog.FORMAT_DESCRIPTION_EVENT {
			return time.Unix(int64(header.Timestamp), 0).UTC(), nil
		}
	}
}

// scanTo reads from the beginning of a file, since the binlog has no index by time.
func (s *source) scanTo(ctx context.Context, file *logFile, since time.Time, head replication.Head) (*position, error) {
	end, err := ownPosition(head.Position)
	if err != nil {
		return nil, err
	}
	out := &emitter{ctx: ctx, at: position{file: file, offset: firstOffset}, request: replication.StreamRequest{
		Emit: func(context.Context, *replication.Event) error { return nil }, AcceptGap: func(*replication.Gap) bool { return true }}}
	d, err := s.openDump(ctx, new(out.at))
	if err != nil {
		return nil, err
	}
	defer d.close()
	if d.connection.mariaDB { // it logs whole seconds
		since = since.Truncate(time.Second)
	}
	events := d.decoder(out, &liveCatalog{ctx: ctx, source: s}, slog.New(slog.DiscardHandler))
	defer events.close()
	for events.until = new(position); !out.at.passed(end.file, end.offset); {
		isBetween := !events.txn.begun
		events.until.file, events.until.offset = events.file, events.offset+1 // one event
		if err := events.follow(d.packetReader); err != nil {
			return nil, s.explainDumpError(ctx, &out.at, err)
		}
		// A time that a session has set in the future says nothing of the transaction's place.
		if at := time.UnixMicro(events.txn.micros); isBetween && events.txn.begun && !at.Before(since) && !at.After(head.Time.Add(time.Minute)) {
			break
		}
	}
	return &out.at, nil
}
