package mysql

import (
	"context"
	"time"

	"ecad/replication"
)

const auditPeriod, auditPatience = 10 * time.Second, 2 * time.Second

// audit finds transactions that MySQL counts as executed but never logged, as when a dump is restored and adds to
// gtid_purged. A stream would not learn of them, and so never reach the Head.
type audit struct {
	ctx    context.Context
	source *source
	due    time.Time
	purged gtidSet
	end    *position // of the log, read after purged; nil between audits
}

// step judges only once the stream has passed the end, since a purged file may still be on its way to us.
func (a *audit) step(at *position) error {
	if a == nil {
		return nil
	}
	if a.end == nil && time.Now().After(a.due) {
		a.due = time.Now().Add(auditPeriod)
		ctx, cancel := context.WithTimeout(a.ctx, auditPatience)
		defer cancel()
		// After a failure the next audit will do.
		a.end, _ = ask(ctx, a.source, func(c *connection) (end *position, err error) {
			if a.purged, err = c.gtidVariable(ctx, "gtid_purged"); err == nil {
				_, end, err = c.head(ctx)
			}
			return end, err
		})
	}
	if a.end == nil || !at.passed(a.end.file, a.end.offset) {
		return nil
	}
	if a.end = nil; at.gtids.contains(&a.purged) {
		return nil
	}
	resume := *at
	resume.gtids = at.gtids.union(a.purged)
	return &breach{resume: &resume, gap: &replication.Gap{
		Cause:  "gtid_purged has gained " + a.purged.minus(at.gtids).String() + ", which was never in the binlog: a dump was restored",
		Remedy: "backfill the rules on the tables that were restored; dump with --set-gtid-purged=OFF to have the rows logged"}}
}
