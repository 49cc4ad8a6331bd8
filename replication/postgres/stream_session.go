package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"ecad/internal/sqlconn"
	"ecad/replication"
)

const (
	// We look for a new confirmed position this often while it keeps moving, and less often when it does not.
	confirmInterval     = 100 * time.Millisecond
	idleConfirmInterval = 500 * time.Millisecond
	// shutdownDemands is how many demands for a reply in quick succession show that the server is shutting down.
	shutdownDemands = 5
)

var errShuttingDown = errors.New("the Postgres server is shutting down")

// streamSession is a running stream, with three goroutines. One reads and emits. One writes status updates, so that the
// server hears from us while Emit blocks. One watches the publication.
type streamSession struct {
	source  *source
	conn    *replicationConn
	request *replication.StreamRequest
	start   *streamStart
	decoder *decoder

	replyDue   chan struct{}
	demands    int
	lastDemand pgTime
}

func (s *streamSession) run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	s.replyDue = make(chan struct{}, 1)
	s.conn.socket.readTimeout.Store(int64(s.source.timing.silence))
	// Do not wait long for a server that keeps the connection open after our Terminate.
	context.AfterFunc(ctx, func() { time.AfterFunc(closeTimeout, func() { s.conn.socket.Close() }) })

	var helpers sync.WaitGroup
	helpers.Go(func() { stop(s.report(ctx)) })
	helpers.Go(func() { stop(s.start.watch.run(ctx, s.start.from)) })
	stop(s.read(ctx))
	// Once the server closes the connection, it has taken the last confirmation and freed the slot.
	for {
		if _, err := s.conn.Frontend().Receive(); err != nil {
			break
		}
	}
	helpers.Wait()
	s.conn.socket.Close()
	return context.Cause(ctx)
}

func (s *streamSession) read(ctx context.Context) error {
	if s.start.moved {
		if err := s.request.Emit(ctx, &replication.Event{Kind: replication.Progress, End: s.start.from}); err != nil {
			return err
		}
	}
	frontend, done := s.conn.Frontend(), ctx.Done()
	for {
		select {
		case <-done:
			return ctx.Err()
		default:
		}
		// Progress is reported only when there is nothing left to read, since the next message usually supersedes it.
		if frontend.ReadBufferLen() == 0 && !s.conn.socket.hasUnread.Load() {
			if err := s.decoder.reportProgress(ctx); err != nil {
				return err
			}
		}
		message, err := frontend.Receive()
		if err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				return fmt.Errorf("the replication connection ended: %w", err)
			}
			if !s.serverIsBusy(ctx) {
				return fmt.Errorf("the replication connection has been silent for %v", s.source.timing.silence)
			}
			continue
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			err = s.handle(ctx, message.Data)
		case *pgproto3.ErrorResponse:
			err = s.explain(pgconn.ErrorResponseToPgError(message))
		case *pgproto3.NoticeResponse:
			s.source.log.Debug("notice from Postgres", "severity", message.Severity, "message", message.Message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errShuttingDown
		}
		if err != nil {
			return err
		}
	}
}

func (s *streamSession) handle(ctx context.Context, data []byte) error {
	in := wireReader{rest: data}
	switch in.byte() {
	case pglogrepl.XLogDataByteID:
		_, _, sent := in.lsn(), in.lsn(), in.time()
		if err := s.decoder.decode(ctx, in.rest); err != nil {
			return err
		}
		s.conn.socket.pace(sent - s.decoder.committed)
	case pglogrepl.PrimaryKeepaliveMessageByteID:
		read, sent, demandsReply := in.lsn(), in.time(), in.byte() != 0
		if in.short {
			return errMalformed
		}
		s.decoder.skipTo(read)
		s.conn.socket.pace(0)
		if demandsReply {
			return s.answer(sent)
		}
	}
	return nil
}

// answer asks the writing goroutine to reply. A server that is shutting down demands another reply after each, until we
// confirm all that it has sent. We cannot do that while actions are undelivered, so we disconnect.
func (s *streamSession) answer(sent pgTime) error {
	if sent.time().Sub(s.lastDemand.time()) > min(time.Second, s.source.timing.sender/4) {
		s.demands = 0
	}
	s.lastDemand = sent
	s.demands++
	if s.demands >= shutdownDemands {
		return errShuttingDown
	}
	select {
	case s.replyDue <- struct{}{}:
	default:
	}
	return nil
}

// serverIsBusy distinguishes a WAL sender that is working through a huge transaction from a connection that is lost.
// Reconnecting to the former would only make it begin again.
func (s *streamSession) serverIsBusy(ctx context.Context) (busy bool) {
	ctx, cancel := context.WithTimeout(ctx, s.source.timing.ping)
	defer cancel()
	err := s.source.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `
			select exists (select from pg_stat_activity where pid = $1 and backend_type = 'walsender'
				and coalesce(wait_event_type, '') not in ('Client', 'Activity'))`, int64(sqlconn.PostgresBackend(s.conn.PgConn))).Scan(&busy)
	})
	return err == nil && busy
}

func (s *streamSession) explain(refusal *pgconn.PgError) error {
	name, at, cutShort := s.source.name, s.decoder.at, s.decoder.inTransaction && s.decoder.hasEvents
	switch {
	case refusal.Code == codeNoObject && strings.Contains(refusal.Message, name):
		return &unreadableLog{detour: skipBacklog, cutShort: cutShort, gap: &replication.Gap{
			Cause:  fmt.Sprintf("the slot %q cannot be read after %s: its publication did not exist when those changes were made", name, at),
			Remedy: "leave the publication to ecad setup and ecad teardown",
		}}
	case refusal.Code == codeNoFile && strings.Contains(refusal.Routine, "Segment"):
		return &unreadableLog{detour: newSlot, cutShort: cutShort, gap: s.source.lostSlot(at)}
	}
	return fmt.Errorf("reading the replication slot %q: %w", s.start.slot, refusal)
}

// report sends status updates until ctx ends, and then Terminate.
func (s *streamSession) report(ctx context.Context) error {
	ticker := time.NewTicker(confirmInterval)
	defer ticker.Stop()
	// confirmed is never zero, which the library would replace with the position that we have merely received.
	confirmed, pinged := s.start.confirmed, time.Now()
	for {
		due := false
		select {
		case <-ticker.C:
		case <-s.replyDue:
			due = true
		case <-ctx.Done():
		}
		leaving, ping := ctx.Err() != nil, time.Since(pinged) >= s.source.timing.ping
		if news := s.confirmable(); news > confirmed {
			confirmed, due = news, true
			ticker.Reset(confirmInterval)
		} else if !due {
			ticker.Reset(min(idleConfirmInterval, s.source.timing.ping))
		}
		if ping {
			pinged = time.Now()
		}
		if due || ping {
			if err := s.sendStatus(ctx, confirmed, ping); err != nil {
				return fmt.Errorf("the replication connection ended: %w", err)
			}
		}
		if leaving {
			terminate, _ := (&pgproto3.Terminate{}).Encode(nil)
			_, err := s.conn.Conn().Write(terminate)
			return err
		}
	}
}

func (s *streamSession) confirmable() pglogrepl.LSN {
	emitted := pglogrepl.LSN(s.decoder.emitted.Load())
	if s.start.temporary {
		return emitted
	}
	// After a gap, the caller's position may for a while be one in a log that this server never had.
	if confirmed, ok := s.request.Confirmed().(position); ok && confirmed.system == s.start.from.system &&
		(confirmed.timeline == s.start.from.timeline || !s.start.moved) && confirmed.lsn <= emitted {
		return confirmed.lsn
	}
	return 0
}

func (s *streamSession) sendStatus(ctx context.Context, confirmed pglogrepl.LSN, ping bool) error {
	if err := s.conn.socket.SetWriteDeadline(time.Now().Add(s.source.timing.silence)); err != nil {
		return err
	}
	return pglogrepl.SendStandbyStatusUpdate(ctx, s.conn.PgConn, pglogrepl.StandbyStatusUpdate{
		WALWritePosition: max(pglogrepl.LSN(s.decoder.emitted.Load()), confirmed),
		WALFlushPosition: confirmed,
		WALApplyPosition: confirmed,
		ReplyRequested:   ping,
	})
}
