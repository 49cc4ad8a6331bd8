package mysql

import (
	"context"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// gtidSwitch switches a position from file and offset to GTIDs once the server has them, so that it survives a failover.
// That happens at the start of a file, where the server lists the GTIDs of all earlier files.
type gtidSwitch struct {
	firstFile uint64  // from this file on, every transaction has a GTID
	purged    gtidSet // may hold GTIDs that were never logged here
}

// planGTIDSwitch returns nil while gtid_mode is not ON. Changing that mode starts a new file.
func (c *connection) planGTIDSwitch(ctx context.Context) (*gtidSwitch, error) {
	_, end, err := c.head(ctx)
	if err != nil || !end.byGTID {
		return nil, err
	}
	gone, err := c.gtidVariable(ctx, "gtid_purged")
	return &gtidSwitch{end.file.number, gone}, err
}

func (a *gtidSwitch) apply(at *position, previousGTIDs []byte) {
	if a == nil || at.byGTID || at.file.number < a.firstFile {
		return
	}
	if previous, err := gomysql.DecodeMysqlGTIDSet(previousGTIDs); err == nil {
		at.byGTID, at.gtids = true, fromLibrary(*previous).union(a.purged)
	}
}
