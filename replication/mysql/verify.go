package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication"
)

// jumpGap is a gap that a stream can get past only by reconnecting at another position.
type jumpGap struct {
	gap    *replication.Gap
	resume *position // the nearest point that can be read
}

func (j *jumpGap) Error() string { return j.gap.Error() }

func (j *jumpGap) Unwrap() error { return j.gap }

func purged(from, resume *position) *jumpGap {
	return &jumpGap{resume: resume, gap: &replication.Gap{
		Cause:  fmt.Sprintf("the server has purged the binlog that follows ecad's position %s", from),
		Remedy: "point source.url at a replica that still has it; raise binlog_expire_logs_seconds (on RDS, " + rdsRetention + ") above the longest time that ecad may be down"}}
}

func foreignHistory(from, resume *position, detail string) *jumpGap {
	return &jumpGap{resume: resume, gap: &replication.Gap{
		Cause: fmt.Sprintf("the server's history lacks ecad's position %s (%s): it is another server, a replica that is behind, "+
			"or its binlog was reset or restored", from, detail),
		Remedy: "point source.url at a server that has these transactions, or let this one catch up"}}
}

func (s *source) Verify(ctx context.Context, from change.Position) error {
	start, err := ownPosition(from)
	if err != nil {
		return err
	}
	d, err := s.openDump(ctx, start)
	if err == nil {
		d.close()
	}
	return err
}

// verify finds the gaps that the server would not report, or would report without their cause.
func (c *connection) verify(ctx context.Context, from *position) error {
	_, end, err := c.head(ctx)
	switch {
	case err != nil:
		return err
	case !from.byGTID:
		return c.verifyFile(ctx, from, end)
	case from.gtids.mariaDB != c.mariaDB:
		return foreignHistory(from, end, "MySQL and MariaDB have different GTIDs")
	case !end.byGTID:
		return &jumpGap{resume: end, gap: &replication.Gap{Cause: "ecad's position is a set of GTIDs, but gtid_mode is no longer ON",
			Remedy: "turn gtid_mode ON again; what was written without GTIDs meanwhile cannot be found"}}
	case c.mariaDB:
		return c.verifyMariaDB(ctx, from, end)
	}
	return c.verifyMySQL(ctx, from)
}

func (c *connection) verifyFile(ctx context.Context, from, end *position) error {
	files, err := c.keptFiles(ctx)
	if err != nil {
		return err
	}
	switch index := indexOfFile(files, from.file); {
	case from.file.server != c.server:
		return foreignHistory(from, end, "without gtid_mode=ON a position holds only on the server "+from.file.server)
	case from.file.number < files[0].number:
		return purged(from, &position{file: files[0].logFile, offset: firstOffset})
	case index < 0 || from.offset > files[index].size:
		return foreignHistory(from, end, "its binlog ends at "+end.coordinates())
	}
	return nil
}

// ownerThread matches the thread id that follows each entry of gtid_owned.
var ownerThread = regexp.MustCompile(`#\d+`)

func (c *connection) gtidVariable(ctx context.Context, name string) (gtidSet, error) {
	row, err := c.queryRow(ctx, "SELECT @@GLOBAL."+name)
	if err != nil {
		return gtidSet{}, err
	}
	set, err := parseGTIDs(ownerThread.ReplaceAllString(row[0], ""), false)
	if err != nil {
		return gtidSet{}, fmt.Errorf("read %s: %w", name, err)
	}
	return set, nil
}

func (c *connection) verifyMySQL(ctx context.Context, from *position) (err error) {
	// A transaction is sent to readers while it is still owned, before it counts as executed.
	var sets [3]gtidSet
	for i, name := range []string{"gtid_owned", "gtid_executed", "gtid_purged"} {
		if sets[i], err = c.gtidVariable(ctx, name); err != nil {
			return err
		}
	}
	unknown, gone := from.gtids.minus(sets[0].union(sets[1])), sets[2]
	resume := position{byGTID: true, gtids: from.gtids.minus(unknown).union(gone), file: &logFile{}}
	switch {
	case len(unknown.spans) > 0:
		return foreignHistory(from, &resume, "gtid_executed lacks "+unknown.String())
	case !from.gtids.contains(&gone):
		return purged(from, &resume)
	}
	return nil
}

func (c *connection) verifyMariaDB(ctx context.Context, from, end *position) error {
	files, err := c.keptFiles(ctx)
	if err != nil {
		return err
	}
	row, err := c.queryRow(ctx, fmt.Sprintf("SELECT BINLOG_GTID_POS(%s, %d), @@GLOBAL.gtid_binlog_state, @@GLOBAL.gtid_slave_pos",
		quoteText(files[0].name), firstOffset))
	if err != nil {
		return c.explainMonitorDenial(err)
	}
	gone, err := parseGTIDs(row[0], true)
	if err != nil {
		return err
	}
	known, err := parseGTIDs(row[1]+","+row[2], true)
	switch {
	case err != nil:
		return err
	case !known.contains(&from.gtids): // the server would pass over a domain that it does not know
		return foreignHistory(from, end, "its binlog ends at "+end.String())
	case !from.gtids.contains(&gone):
		return purged(from, &position{byGTID: true, gtids: from.gtids.union(gone), file: files[0].logFile, offset: firstOffset})
	}
	return nil
}

// explainDumpError turns the server's refusal to send the log from a position into a jumpGap.
func (s *source) explainDumpError(ctx context.Context, at *position, refusal error) error {
	if errorCode(refusal) != gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return refusal
	}
	end, err := withConn(ctx, s, func(c *connection) (*position, error) {
		if err := c.verify(ctx, at); err != nil {
			return nil, err
		}
		_, end, err := c.head(ctx)
		return end, err
	})
	if err != nil {
		return err
	}
	remedy := "point source.url at a server whose history holds that position and whose binlog is whole"
	if !at.byGTID && strings.Contains(refusal.Error(), "GTID_MODE") {
		remedy = "keep gtid_mode at ON_PERMISSIVE until ecad has caught up"
	}
	return &jumpGap{resume: end, gap: &replication.Gap{
		Cause: fmt.Sprintf("the server cannot send its binlog from ecad's position %s: %v", at, refusal), Remedy: remedy}}
}
