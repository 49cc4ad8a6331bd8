package mysql

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// replicaState is what a server reports about the changes that it replicates from other servers.
type replicaState struct {
	setting     string // log_replica_updates, as this server calls it
	logsUpdates bool
	galera      bool
	channels    []namedRow // of SHOW REPLICA STATUS, with Replica and Source for Slave and Master
	// denied is why channels is not known. MariaDB still tells every user whether it is applying another server's
	// changes, and whether it ever has.
	denied               *replication.Problem
	applying, hasApplied bool
}

var olderWords = strings.NewReplacer("Slave", "Replica", "Master", "Source")

func (c *connection) replicaState(ctx context.Context) (*replicaState, error) {
	values, err := c.namedValues(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_slave_updates', 'log_replica_updates', 'gtid_slave_pos', 'wsrep_on')")
	if err != nil {
		return nil, err
	}
	state := &replicaState{setting: "log_slave_updates", galera: values["wsrep_on"] == "ON", hasApplied: values["gtid_slave_pos"] != ""}
	if values["log_replica_updates"] != "" {
		state.setting = "log_replica_updates"
	}
	state.logsUpdates = values[state.setting] == "ON"

	sql := "SHOW REPLICA STATUS"
	if c.mariaDB {
		sql = "SHOW ALL SLAVES STATUS" // the short form leaves out named connections
	} else if values["log_replica_updates"] == "" { // before 8.0.26
		sql = "SHOW SLAVE STATUS"
	}
	rows, err := c.namedRows(ctx, sql)
	for _, row := range rows {
		channel := namedRow{}
		for name, value := range row {
			channel[olderWords.Replace(name)] = value
		}
		state.channels = append(state.channels, channel)
	}
	if !isDenial(err) {
		return state, err
	}
	state.denied = c.missingGrant(c.pick("REPLICATION CLIENT", "SLAVE MONITOR"), "*.*")
	values, err = c.namedValues(ctx, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
	state.applying = cmp.Or(values["Slaves_running"], "0") != "0"
	return state, err
}

// unlogged returns nil unless the server is known to take changes that its binlog lacks.
func (r *replicaState) unlogged() *replication.Problem {
	restart := "put " + r.setting + "=ON under [mysqld] in its option file and restart it"
	switch {
	case r.logsUpdates:
	case r.galera:
		return &replication.Problem{Cause: "the server is a Galera node with " + r.setting + " OFF, so its binlog lacks what is written on other nodes", Remedy: restart}
	case r.applying || len(r.channels) > 0:
		return &replication.Problem{Cause: "the server is a replica with " + r.setting + " OFF, so its binlog lacks what it replicates",
			Remedy: restart + ", or point source.url at the primary; on a replica that was promoted, run RESET REPLICA ALL"}
	}
	return nil
}

func (in *inspection) replica(ctx context.Context, tables []change.TableName) error {
	state, err := in.replicaState(ctx)
	if err != nil {
		return err
	}
	if problem := state.unlogged(); problem != nil {
		return problem
	}
	switch {
	case state.denied == nil:
	case !state.logsUpdates:
		in.add(replication.Warning, fmt.Sprintf("ecad cannot check that the server is no replica, whose binlog would lack what it replicates since %s is OFF: %s",
			state.setting, state.denied.Cause), state.denied.Remedy)
	case state.applying || state.hasApplied:
		in.add(replication.Warning, "ecad cannot check that this replica is running and replicates the watched tables: "+state.denied.Cause, state.denied.Remedy)
	}
	for _, channel := range state.channels {
		from := channel["Source_Host"] + ":" + channel["Source_Port"]
		// Group Replication's channels are idle in normal operation.
		if !strings.HasPrefix(channel["Channel_Name"], "group_replication_") && (channel["Replica_IO_Running"] != "Yes" || channel["Replica_SQL_Running"] != "Yes") {
			in.add(replication.Warning, "the server is a replica of "+from+" and is not replicating, so no changes come from there",
				"see SHOW REPLICA STATUS for the cause and run START REPLICA; on a replica that was promoted, run RESET REPLICA ALL")
		}
		for _, table := range tables {
			if option := in.replicaFilter(channel, table); option != "" {
				in.add(replication.Warning, fmt.Sprintf("%s keeps this replica from applying the changes to %s that come from %s", option, table, from),
					"point source.url at the primary, or change "+option+" and copy the table to the replica again")
			}
		}
	}
	return nil
}

// replicaFilter names the option by which a channel passes over a table's rows, if any. The order is the server's.
func (c *connection) replicaFilter(channel namedRow, table change.TableName) string {
	if option := c.databaseFilter("replicate", channel["Replicate_Do_DB"], channel["Replicate_Ignore_DB"], table.Schema); option != "" {
		return option
	}
	name := table.Schema + "." + table.Name
	switch {
	case c.lists(channel["Replicate_Do_Table"], name):
	case c.lists(channel["Replicate_Ignore_Table"], name):
		return "replicate_ignore_table"
	case matchesAny(channel["Replicate_Wild_Do_Table"], name):
	case matchesAny(channel["Replicate_Wild_Ignore_Table"], name):
		return "replicate_wild_ignore_table"
	case channel["Replicate_Do_Table"] != "":
		return "replicate_do_table"
	case channel["Replicate_Wild_Do_Table"] != "":
		return "replicate_wild_do_table"
	}
	return ""
}

var likeToRegexp = strings.NewReplacer(`\\%`, "%", `\\_`, "_", "%", ".*", "_", ".")

// matchesAny takes LIKE patterns with commas between them.
func matchesAny(patterns, name string) bool {
	return slices.ContainsFunc(strings.Split(patterns, ","), func(pattern string) bool {
		matches, _ := regexp.MatchString("(?is)^"+likeToRegexp.Replace(regexp.QuoteMeta(pattern))+"$", name)
		return matches
	})
}
