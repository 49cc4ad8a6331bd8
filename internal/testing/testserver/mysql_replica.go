package testserver

import (
	"database/sql"
	"fmt"
)

// StartReplica starts a server that replicates all that m has logged, by GTID.
func (m *MySQL) StartReplica() (*MySQL, error) {
	replica, err := (&MySQL{dialect: m.dialect, options: m.options, folders: m.folders, server: m.server}).launch()
	if err != nil {
		return nil, err
	}
	follow := "CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT=%d, SOURCE_USER='root', SOURCE_AUTO_POSITION=1"
	if m.dialect == MariaDBDialect {
		follow = "CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT=%d, MASTER_USER='root', MASTER_USE_GTID=slave_pos"
	}
	if err := replica.Exec(fmt.Sprintf(follow, m.port) + "; START REPLICA"); err != nil {
		replica.Close()
		return nil, err
	}
	return replica, nil
}

// CatchUp waits until this replica has applied all that the primary has logged so far.
func (m *MySQL) CatchUp(primary *MySQL) error {
	read, wait := "SELECT @@GLOBAL.gtid_executed", "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 120)"
	if m.dialect == MariaDBDialect {
		read, wait = "SELECT @@GLOBAL.gtid_binlog_pos", "SELECT MASTER_GTID_WAIT(?, 120)"
	}
	var position string
	if err := primary.withAdmin(func(db *sql.DB) error { return db.QueryRow(read).Scan(&position) }); err != nil {
		return err
	}
	var outcome int
	if err := m.withAdmin(func(db *sql.DB) error { return db.QueryRow(wait, position).Scan(&outcome) }); err != nil {
		return err
	}
	if outcome != 0 {
		return fmt.Errorf("the replica did not reach %s", position)
	}
	return nil
}

// Promote makes this replica a primary. What it has not applied is lost to it: call CatchUp first to lose nothing.
func (m *MySQL) Promote() error { return m.Exec("STOP REPLICA; RESET REPLICA ALL") }
