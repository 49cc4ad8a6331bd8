package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// This file takes matched tables out of the publication. A daemon may not notice before another setup has put one
// back, so the notes remember the withdrawal, and the table's return leaves a message in the log.

// returnPrefix lacks messagePrefix, so that no rule takes the message for an event.
func (s *source) returnPrefix() string { return "ecad_returned." + s.name }

// publishOrReturnSQL is publishSQL, followed by that message if the table has been withdrawn.
func (s *source) publishOrReturnSQL(notes *publicationNotes, root *part) string {
	if !slices.Contains(notes.Withdrawn, root.oid) {
		return s.publishSQL(root.name)
	}
	return fmt.Sprintf("%s; SELECT pg_logical_emit_message(true, %s, '%d')", s.publishSQL(root.name), quoteText(s.returnPrefix()), root.oid)
}

// WithdrawRejecting implements replication.TableWatcher.
func (s *source) WithdrawRejecting(ctx context.Context, keep []change.TableName) ([]change.TableName, error) {
	run, err := s.openScript(ctx, false)
	if err != nil {
		return nil, err
	}
	defer run.close()
	p := &preparation{script: run, survey: newSurvey(keep, replication.Needs{}), source: s}
	if p.publication, err = s.readPublication(ctx, run.conn); err != nil || !p.publication.owned {
		return nil, err
	}
	notes := &p.publication.notes
	var others, rejecting []change.TableName
	for _, published := range p.publication.members {
		if !p.watched[published.TableName] && !notes.wasNamed(published.TableName) {
			others = append(others, published.TableName)
		}
	}
	if others == nil {
		return nil, nil
	}
	parts, err := readParts(ctx, run.conn, others)
	for _, part := range parts {
		if part.rejectsUpdates() && !slices.Contains(rejecting, part.root) {
			rejecting = append(rejecting, part.root)
		}
	}
	if rejecting == nil {
		return nil, err
	}
	p.noteWithdrawals(rejecting)
	var statements []string
	for _, table := range rejecting {
		statements = append(statements, s.unpublishSQL(table))
	}
	// One transaction: a table that was unpublished and still had its note would count as a gap.
	p.run(ctx, strings.Join(append(statements, s.notesSQL(notes)), "; "))
	return rejecting, p.err
}

// wasNamed reports whether a table was published for a config that has its exact name.
func (n *publicationNotes) wasNamed(table change.TableName) bool {
	entry := n.published(table)
	return entry != nil && entry.OID == 0
}

// noteWithdrawals drops the notes of tables that are about to be unpublished, so that this is no lapse.
func (p *preparation) noteWithdrawals(tables []change.TableName) {
	notes, isLeaving := &p.publication.notes, setOf(tables)
	leavingOIDs := map[uint32]bool{}
	for _, table := range tables {
		published := p.publication.member(table)
		if published == nil {
			continue
		}
		leavingOIDs[published.OID] = true
		if !notes.wasNamed(table) && !slices.Contains(notes.Withdrawn, published.OID) {
			notes.Withdrawn = append(notes.Withdrawn, published.OID)
		}
	}
	notes.setPublished(slices.DeleteFunc(notes.Published, func(entry publishedTable) bool { // a note may have a table's earlier name
		return isLeaving[entry.table()] || leavingOIDs[entry.OID]
	}))
}

// unwatchable returns those of Unwatchable that may be unpublished. Beside a daemon, which may be watching them under
// another config and would miss their writes unawares, that is only those whose updates Postgres would reject.
func (p *preparation) unwatchable(ctx context.Context) (tables []change.TableName, err error) {
	if !p.BesideDaemon || len(p.Unwatchable) == 0 {
		return p.Unwatchable, nil
	}
	parts, err := readParts(ctx, p.conn, p.Unwatchable)
	for _, part := range parts {
		if part.rejectsUpdates() || part.kind == "p" && part.isRoot() && !part.key.identifies() && !p.hasIdentityTrigger() {
			tables = append(tables, part.root)
		}
	}
	return tables, err
}

// rejectsUpdates reports whether Postgres does, while the part is published.
func (p *part) rejectsUpdates() bool {
	if p.kind != "r" {
		return false
	}
	switch p.identity {
	case string(identityFull):
		return len(p.virtual) > 0
	case string(identityIndex):
		return p.identityIndex == ""
	}
	return !p.key.identifies() || p.identity == string(identityNothing)
}
