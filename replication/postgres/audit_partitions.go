package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
)

// partitionRecord is a partition that holds rows.
type partitionRecord struct {
	Name string `json:"name"`
	// Attached is the transaction that attached it, and Xmin the last to alter its row in pg_class.
	Attached uint32 `json:"attached"`
	Xmin     uint32 `json:"xmin"`
	// File is new after a TRUNCATE or any rewrite, and Toast only after a rewrite by ALTER TABLE.
	File         uint32 `json:"file"`
	Toast        uint32 `json:"toast,omitempty"`
	Tablespace   uint32 `json:"tablespace,omitempty"`
	AccessMethod string `json:"access_method,omitempty"`
	HadRows      bool   `json:"had_rows,omitempty"`
	Unlogged     bool   `json:"unlogged,omitempty"`
}

// emptiedPartitions got new files, and not from VACUUM FULL. If all of a table's partitions did so in one transaction,
// the cause may be a TRUNCATE of the whole table, which is logged. So they are not reported until the log has been
// read.
type emptiedPartitions struct {
	Truncated []string `json:"truncated,omitempty"`
	Rewritten []string `json:"rewritten,omitempty"`
	// That TRUNCATE would have a transaction id above After, and be in the log before Before.
	After  uint32        `json:"after"`
	Before pglogrepl.LSN `json:"before"`
}

// isLater compares transaction ids, which wrap around.
func isLater(a, b uint32) bool { return int32(a-b) > 0 }

func (p *part) holdsRows() bool { return !p.isRoot() && p.kind == "r" }

func (t *tableAudit) recordPartitions() {
	t.now.Partitions = map[uint32]partitionRecord{}
	for _, p := range t.parts {
		if p.holdsRows() {
			t.now.NextXID = t.nextXID
			t.now.Partitions[p.oid] = partitionRecord{
				Name: p.name.String(), Attached: p.attached.xid, Xmin: p.altered.xid, File: p.file, Toast: p.toast,
				Tablespace: p.tablespace, AccessMethod: p.accessMethod, HadRows: p.counted > 0 || p.live > 0, Unlogged: p.persistence != "p",
			}
		}
	}
}

func (t *tableAudit) comparePartitions(ctx context.Context) error {
	t.reportGone()
	var attached []string
	var renewed []*part
	allRenewed := true
	for _, p := range t.parts {
		before, known := t.before.Partitions[p.oid]
		if !p.holdsRows() || p.persistence != "p" || before.Unlogged { // check has already reported it as a gap
			continue
		}
		if !known || before.Attached != p.attached.xid {
			rows, err := t.sample(ctx, p, p.attached)
			if err != nil {
				return err
			}
			// Only a partition that was created and attached in one go, and got no row in between, surely came empty.
			mayHaveBroughtRows := !p.createdAttached || rows.earlier || rows.justBefore
			if known || !rows.emptyFile && (rows.unread || mayHaveBroughtRows) {
				attached = append(attached, p.name.String())
			}
			if known || mayHaveBroughtRows {
				continue
			}
			// Compare it with how it was created: a table's first file is named after its OID.
			before = partitionRecord{Xmin: p.attached.xid, File: p.oid, Tablespace: p.tablespace, AccessMethod: p.accessMethod}
		}
		if before.File != p.file {
			if t.before.Partitions == nil {
				t.before.Partitions = map[uint32]partitionRecord{}
			}
			t.before.Partitions[p.oid], renewed = before, append(renewed, p)
		} else if known {
			allRenewed = false
		}
	}
	if attached != nil {
		t.report("attach partitions while they are empty; ecad backfill RULE shows a rule the table's rows",
			"%s was attached to %s, and no action reported the rows that it may have brought", somePartitions(attached), t.root.name)
	}
	t.now.Emptied = t.before.Emptied
	err := t.explainNewFiles(ctx, renewed, allRenewed)
	t.settleEmptied()
	return err
}

// reportGone reports the partitions that were detached or dropped. One that came and went between two audits is known
// from the stream's writes to it.
func (t *tableAudit) reportGone() {
	gone := map[uint32]string{}
	for oid, before := range t.before.Partitions {
		gone[oid] = before.Name
	}
	for partition, name := range t.written {
		isReported := func(past incident) bool { return slices.Contains(past.Gone, partition.oid) }
		if partition.table == t.root.oid && !slices.ContainsFunc(t.now.Incidents, isReported) {
			gone[partition.oid] = name.String()
		}
	}
	maps.DeleteFunc(gone, func(oid uint32, _ string) bool { return t.now.Partitions[oid].File != 0 })
	if len(gone) > 0 {
		t.report("if rules must see such rows go, DELETE them first", "%s was detached or dropped from %s, and no action reported the rows that went with it",
			somePartitions(slices.Collect(maps.Values(gone))), t.root.name).Gone = slices.Sorted(maps.Keys(gone))
	}
}

// explainNewFiles tells apart VACUUM FULL, which changes no row, TRUNCATE, and the rewrites of ALTER TABLE.
func (t *tableAudit) explainNewFiles(ctx context.Context, renewed []*part, allRenewed bool) error {
	if renewed == nil {
		return nil
	}
	if allRenewed && !slices.Equal(t.before.Columns, t.now.Columns) { // ALTER TABLE rewrote a column
		t.alterAll()
		return nil
	}
	found := emptiedPartitions{After: t.before.Partitions[renewed[0].oid].Xmin, Before: t.end.inserted}
	oldest := renewed[0].altered.xid
	for _, p := range renewed {
		if isLater(oldest, p.altered.xid) {
			oldest = p.altered.xid
		}
	}
	var apart emptiedPartitions // those that a TRUNCATE of the whole table cannot account for
	for _, p := range renewed {
		before, group := t.before.Partitions[p.oid], &found
		if !allRenewed || p.altered.xid != oldest {
			group = &apart
		}
		rows, err := t.sample(ctx, p, p.altered)
		if err != nil {
			return err
		}
		hasToast := before.Toast != 0 && p.toast != 0
		isCopy := hasToast && before.Toast != p.toast // made by ALTER TABLE; without a TOAST table, only the rows' ages show that
		// TRUNCATE forgets how many rows there were, and VACUUM FULL counts them.
		mayBeIntact := p.counted >= 0 || before.Tablespace != p.tablespace
		switch {
		case rows.emptyFile && !before.HadRows && p.inserted == 0 && (mayBeIntact || isCopy): // it never had a row to lose
		case !isCopy && mayBeIntact && (rows.outlived || rows.earlier && !before.HadRows): // its old rows are still there
		case before.AccessMethod != p.accessMethod: // SET ACCESS METHOD keeps the rows
		case isCopy:
			apart.Rewritten = append(apart.Rewritten, p.name.String())
		case !hasToast && rows.justBefore:
			group.Rewritten = append(group.Rewritten, p.name.String())
		default:
			group.Truncated = append(group.Truncated, p.name.String())
		}
	}
	t.reportEmptied(apart)
	if found.Truncated != nil || found.Rewritten != nil {
		t.now.Emptied = cmp.Or(t.now.Emptied, &found)
	}
	return nil
}

// settleEmptied clears Emptied if the log has a TRUNCATE of the whole table, and reports it once the log has been read
// far enough without one.
func (t *tableAudit) settleEmptied() {
	waiting := t.now.Emptied
	read, _ := t.request.Read.(position)
	switch {
	case waiting == nil:
	case t.source.partitions.truncatedAfter(t.root.oid, waiting.After):
		t.now.Emptied = nil
	case read.lsn >= waiting.Before:
		t.reportEmptied(*waiting)
		t.now.Emptied = nil
	}
}

func (t *tableAudit) reportEmptied(found emptiedPartitions) {
	if found.Truncated != nil {
		t.report("truncate the whole table, which is logged, or DELETE the rows", "%s of %s was truncated, and no action reported the rows that went; or it was rewritten in a way that ecad cannot tell from that",
			somePartitions(found.Truncated), t.root.name)
	}
	switch {
	case found.Rewritten == nil:
	case t.extensions.repacks:
		t.report("if it was unlogged, ecad backfill RULE shows a rule the table's rows",
			"%s of %s was repacked, or else unlogged for a while, in which case its changes of that time are missing", somePartitions(found.Rewritten), t.root.name)
	default:
		t.recordGap("%s of %s was rewritten as by SET UNLOGGED and SET LOGGED, and what was written to it while it was unlogged is not in the log",
			somePartitions(found.Rewritten), t.root.name)
	}
}

func somePartitions(names []string) string {
	const maxNamed = 3
	slices.Sort(names)
	switch {
	case len(names) == 1:
		return "the partition " + names[0]
	case len(names) > maxNamed:
		return fmt.Sprintf("each of the partitions %s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return "each of the partitions " + strings.Join(names, ", ")
}
