package mysql

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/statement"
)

// lookBackBytes bounds how much of the binlog before the present file is searched for a CREATE TEMPORARY TABLE.
const lookBackBytes = 1 << 30

// temporaryTables tracks the temporary tables of sessions whose binlog_format is not ROW. Such a table hides a real one
// of the same name from its session, and statements on it are logged as if they were on the real one.
type temporaryTables struct {
	open map[temporaryTable]bool
	// open is known to be complete only for sessions that began on this server after the stream did: those with a
	// thread id from firstThread on, in a binlog file from firstFile on. Both are 0 once the server's start was read.
	server, firstThread uint32
	firstFile           uint64
	// lookBack reads the log before the stream. It is nil once used.
	lookBack func(until *position) (*temporaryTables, error)
}

type temporaryTable struct {
	session sessionID
	name    change.TableName // folded
}

// restarted is called at the first file that a server wrote after its start.
func (t *temporaryTables) restarted() {
	t.open, t.firstThread, t.firstFile = nil, 0, 0
}

// missed is called when a CREATE TEMPORARY TABLE may have gone unnoted.
func (t *temporaryTables) missed() { t.firstThread = ^uint32(0) }

func (t *temporaryTables) add(table temporaryTable) {
	if t.open == nil {
		t.open = map[temporaryTable]bool{}
	}
	if len(t.open) >= maxRemembered {
		t.missed()
		return
	}
	t.open[table] = true
}

// knowsAll reports whether open has every temporary table of a session.
func (t *temporaryTables) knowsAll(session sessionID, file *logFile) bool {
	return session.server == t.server && session.thread >= t.firstThread && file.number >= t.firstFile
}

// withoutTemporary notes what a statement does to temporary tables, and returns what it does to real ones.
func (d *decoder) withoutTemporary(event *queryEvent, parsed statement.Statement) (_ statement.Statement, err error) {
	t := &d.temporary
	key := func(name change.TableName) temporaryTable { return temporaryTable{event.session, d.shapes.fold(name)} }
	switch {
	case parsed.Kind == statement.CreateTemporary:
		t.add(key(parsed.Tables[0]))
		return statement.Statement{}, nil
	case parsed.Kind == statement.DropTemporary:
		for _, name := range parsed.Tables {
			delete(t.open, key(name))
		}
		return statement.Statement{}, nil
	case !d.mayBeTemporary(event, parsed):
		return parsed, nil
	}
	if event.threadSpecific && len(d.shapes.watchedAmong(parsed.Tables)) > 0 && !t.open[key(parsed.Tables[0])] {
		if err := d.lookBack(event); err != nil {
			return parsed, err
		}
	}
	if len(parsed.Renames) == 0 {
		parsed.Tables = slices.DeleteFunc(parsed.Tables, func(name change.TableName) bool { return t.open[key(name)] })
		return parsed, nil
	}
	renames := parsed.Renames
	parsed.Tables, parsed.Renames = nil, nil
	for _, rename := range renames {
		if t.open[key(rename.From)] {
			delete(t.open, key(rename.From))
			t.add(key(rename.To))
		} else {
			parsed.Tables, parsed.Renames = append(parsed.Tables, rename.From, rename.To), append(parsed.Renames, rename)
		}
	}
	return parsed, nil
}

func (d *decoder) mayBeTemporary(event *queryEvent, parsed statement.Statement) bool {
	switch parsed.Verb {
	case "CREATE", "DROP": // these are logged with the word TEMPORARY, if it applies
		return false
	case "RENAME": // MySQL's takes only real tables, and MariaDB's is not marked
		return d.shapes.mariaDB
	case "TRUNCATE":
		return event.threadSpecific && (d.shapes.mariaDB || event.listsDatabases)
	}
	return event.threadSpecific
}

// lookBack learns of the tables that were created before the stream began, if the event's session is that old.
func (d *decoder) lookBack(event *queryEvent) error {
	t := &d.temporary
	if t.lookBack == nil || t.knowsAll(event.session, d.file) {
		return nil
	}
	earlier, err := t.lookBack(&position{file: d.file, offset: d.offset - min(d.offset, uint64(event.size))})
	t.lookBack = nil
	if earlier == nil {
		return err
	}
	if earlier.firstThread == 0 { // it reached back to the server's start
		t.firstThread, t.firstFile = 0, 0
	}
	for table := range earlier.open {
		t.add(table)
	}
	return nil
}

// readTemporaryTables returns those that are open at a place in the log, or nil if the server will not send it.
func (s *source) readTemporaryTables(ctx context.Context, until *position) (*temporaryTables, error) {
	files, err := withConn(ctx, s, func(c *connection) ([]keptFile, error) { return c.keptFiles(ctx) })
	first := indexOfFile(files, until.file)
	if first < 0 {
		return nil, err
	}
	for size := uint64(0); first > 0 && size < lookBackBytes; size += files[first].size {
		first--
	}
	out := &emitter{ctx: ctx, at: position{file: files[first].logFile, offset: firstOffset}, request: replication.StreamRequest{
		Emit: func(context.Context, *replication.Event) error { return nil }, AcceptGap: func(*replication.Gap) bool { return true }}}
	s.log.Info("reading earlier binlog, to learn whether a statement was on a temporary table", "from", out.at.String(), "to", until.String())
	d, err := s.openDump(ctx, &out.at)
	if err == nil {
		defer d.close()
		events := d.decoder(out, &liveCatalog{ctx: ctx, source: s}, slog.New(slog.DiscardHandler))
		defer events.close()
		events.until = until
		events.temporary.missed()
		if err = events.follow(d.packetReader); err == nil {
			return &events.temporary, nil
		}
	}
	if _, isGap := errors.AsType[*replication.Gap](err); isGap || errorCode(err) == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil, nil
	}
	return nil, err
}
