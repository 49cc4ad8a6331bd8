package mysql

import (
	"context"
	"time"

	"ecad/change"
	"ecad/replication"
)

const auditPeriod, auditTimeout = 10 * time.Second, 2 * time.Second

// audit looks for changes that the server has made and not logged, which a stream would never see. Either the server
// has become a replica that does not log what it applies, or MySQL's gtid_purged has grown, as when a dump is restored.
type audit struct {
	ctx    context.Context
	source *source
	due    time.Time

	logsUpdates bool // log_replica_updates was seen to be on; it changes only with a restart
	byGTID      bool // on MySQL
	purged      gtidSet
	end         *position // the end of the log, read after purged; nil between audits
}

// read returns only the problems that it finds. If the server cannot be queried, the next audit tries again.
func (a *audit) read() error {
	ctx, cancel := context.WithTimeout(a.ctx, auditTimeout)
	defer cancel()
	unlogged, err := withConn(ctx, a.source, func(c *connection) (*replication.Problem, error) {
		if !a.logsUpdates {
			state, err := c.replicaState(ctx)
			if err != nil {
				return nil, err
			}
			if problem := state.unlogged(); problem != nil {
				return problem, nil
			}
			a.logsUpdates = state.logsUpdates
		}
		return nil, a.readPurged(ctx, c)
	})
	if unlogged != nil {
		return unlogged
	}
	if errorCode(err) != 0 || needsPerson(err) {
		a.source.warnOnce("ecad cannot check that the server logs all its changes", change.TableName{}, "error", err)
	}
	return nil
}

func (a *audit) readPurged(ctx context.Context, c *connection) (err error) {
	if !a.byGTID {
		return nil
	}
	if a.purged, err = c.gtidVariable(ctx, "gtid_purged"); err != nil {
		return err
	}
	_, end, err := c.head(ctx)
	if err == nil {
		a.end = end
	}
	return err
}

// poll runs an audit if one is due. It compares gtid_purged with the position only once the stream has passed a.end,
// since a file that was purged may still be on its way to us.
func (a *audit) poll(at *position) error {
	if a == nil || a.logsUpdates && !a.byGTID {
		return nil
	}
	if a.end == nil && time.Now().After(a.due) {
		a.due = time.Now().Add(auditPeriod)
		if err := a.read(); err != nil {
			return err
		}
	}
	if a.end == nil || !at.passed(a.end.file, a.end.offset) {
		return nil
	}
	a.end = nil
	if at.gtids.contains(&a.purged) {
		return nil
	}
	resume := *at
	resume.gtids = at.gtids.union(a.purged)
	return &jumpGap{resume: &resume, gap: &replication.Gap{
		Cause:  "gtid_purged has gained " + a.purged.minus(at.gtids).String() + ", which was never in the binlog: a dump was restored",
		Remedy: "backfill the rules on the tables that were restored; dump with --set-gtid-purged=OFF to have the rows logged"}}
}
