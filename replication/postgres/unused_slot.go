package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"ecad/change"
	"ecad/internal/firststart"
	"ecad/replication"
)

var _ firststart.SlotMarker = (*source)(nil)

// unusedNote records in the publication's notes where a new slot stood. The slot is unused for as long as it stands there.
//
// So a daemon marks it as used by advancing it, which a role that may not write the notes can do. A slot from a release
// that wrote no such note counts as used. Both halves reach a standby that copies the slot.
type unusedNote struct {
	Confirmed pglogrepl.LSN `json:"confirmed"`
	SkipTo    pglogrepl.LSN `json:"skip_to,omitempty"`
}

// start is one byte on, so that the slot can be advanced without passing the reader. That leaves out a commit whose
// record begins exactly at Confirmed, which is older than the note, and so than the end of setup.
func (n *unusedNote) start() pglogrepl.LSN { return n.Confirmed + 1 }

// createSlotSQL is for an administrator to run. It is one statement, so that a repeat, which fails on the existing slot,
// cannot mark a used slot as unused.
func (s *source) createSlotSQL(version int) string {
	name, failover := quoteText(s.name), ""
	if version >= version17 {
		failover = ", failover => true"
	}
	return `DO $$ DECLARE ` +
		`made pg_lsn := (pg_create_logical_replication_slot(` + name + `, '` + plugin + `'` + failover + `)).lsn; ` +
		`notes jsonb := (SELECT substring(obj_description(oid, 'pg_publication') FROM '^[{]"ecad_.*') FROM pg_publication WHERE pubname = ` + name + `); ` +
		`BEGIN EXECUTE format('COMMENT ON PUBLICATION %I IS %L', ` + name + `, ` +
		`coalesce(notes, '{}') || jsonb_build_object('ecad_unused', jsonb_build_object('confirmed', made - '0/0'))); END $$`
}

// RefuseForeign goes by the publication, which ecad makes before the slot, and drops after it.
func (s *source) RefuseForeign(ctx context.Context) error {
	return s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		found, err := s.readSlot(ctx, conn)
		if err != nil || found == nil || s.foreignSlot(found) != nil { // Check reports that one
			return err
		}
		if p, err := s.readPublication(ctx, conn); err != nil || p.exists {
			return err
		}
		return problem(replication.Blocking,
			"if the slot is another reader's, such as Debezium's, choose another source.name;\n  if it is ecad's, run ecad setup with the daemon's data_dir;\n  if nothing uses it: "+s.dropSlotSQL()+";",
			"the replication slot %q has no publication of its name, so it belongs to another reader, or the publication was dropped", s.name)
	})
}

func (s *source) MarkUnused(ctx context.Context) (change.Position, error) {
	var start pglogrepl.LSN
	marked, err := s.editNotes(ctx, func(notes *publicationNotes, found *slot) bool {
		notes.Unused = &unusedNote{Confirmed: found.confirmed}
		start = notes.Unused.start()
		return found.holder == 0
	})
	if err != nil {
		return nil, err
	} else if !marked {
		return s.Kept(ctx)
	}
	head, err := s.Head(ctx) // it flushes the log, which must reach the start
	if err != nil {
		return nil, err
	}
	return head.Position.(position).at(start), nil
}

func (s *source) NoteSkip(ctx context.Context, to change.Position) (bool, error) {
	target, err := ownPosition(to)
	if err != nil {
		return false, err
	}
	return s.editNotes(ctx, func(notes *publicationNotes, found *slot) bool {
		if !notes.showUnused(found) {
			return false
		}
		notes.Unused.SkipTo = target.lsn
		return true
	})
}

// editNotes saves what edit has changed, if that returns true. It does nothing without a slot, or if the role may not.
func (s *source) editNotes(ctx context.Context, edit func(*publicationNotes, *slot) bool) (saved bool, err error) {
	run, err := s.openScript(ctx, false)
	if err != nil {
		return false, err
	}
	defer run.close()
	p, err := s.readPublication(ctx, run.conn)
	if err != nil || !p.exists || !p.owned {
		return false, err
	}
	found, err := s.readSlot(ctx, run.conn)
	if err != nil || found == nil || !edit(&p.notes, found) {
		return false, err
	}
	run.run(ctx, s.notesSQL(&p.notes))
	return run.err == nil, run.err
}

func (n *publicationNotes) showUnused(found *slot) bool {
	return n.Unused != nil && found != nil && found.confirmed == n.Unused.Confirmed
}

func (s *source) Unused(ctx context.Context) (unused *firststart.UnusedSlot, err error) {
	err = s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		p, err := s.readPublication(ctx, conn)
		if err != nil || p.notes.Unused == nil {
			return err
		}
		found, err := s.readSlot(ctx, conn)
		if err != nil || found != nil && !p.notes.showUnused(found) {
			return err
		}
		end, err := readLogEnd(ctx, conn)
		unused = &firststart.UnusedSlot{Start: end.at(p.notes.Unused.start()), IsGone: found == nil || found.lost}
		if skipTo := p.notes.Unused.SkipTo; skipTo != 0 {
			unused.SkipTo = end.at(skipTo)
		}
		return err
	})
	return unused, err
}

func (s *source) MarkUsed(ctx context.Context, unused *firststart.UnusedSlot) error {
	start, err := ownPosition(unused.Start)
	if err != nil {
		return err
	}
	if _, err := s.Head(ctx); err != nil { // a slot advances only over flushed log
		return err
	}
	if _, err := s.idleSlot(ctx); err != nil {
		return err
	}
	if err := s.advanceSlot(ctx, start.lsn); err != nil {
		return err
	}
	// The server saves a slot only at a checkpoint, and standbys copy it late. Without the note, neither matters.
	_, err = s.editNotes(ctx, func(notes *publicationNotes, _ *slot) bool {
		notes.Unused = nil
		return true
	})
	return err
}

func (s *source) advanceSlot(ctx context.Context, to pglogrepl.LSN) error {
	return s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		// A failover slot's advance waits for these standbys, and would only time out.
		waits, err := s.standbyWaits(ctx, conn)
		if err != nil {
			return err
		} else if len(waits) > 0 {
			return fmt.Errorf("marking the replication slot %q as used: %s; %s", s.name, waits[0].Cause, waits[0].Remedy)
		}
		if _, err := conn.Exec(ctx, `select pg_replication_slot_advance($1, $2::text::pg_lsn)`, s.name, to.String()); err != nil {
			return fmt.Errorf("marking the replication slot %q as used: %w", s.name, err)
		}
		return nil
	})
}
