package mysql

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ecad/replication"
)

// asUser connects the source with the grants that it needs on every server, and these.
func (f *fixture) asUser(grants ...string) {
	user := f.Name + "@'127.0.0.1'"
	f.Exec("create user if not exists " + user)
	for _, grant := range append(grants, "replication slave, replication client on *.*", "select, lock tables on "+f.Name+".*") {
		f.Exec("grant " + grant + " to " + user)
	}
	f.Source = f.Connect("mysql://"+f.Name+"@"+f.server.Address()+"/"+f.Name, "ecad")
}

func TestAReplicaThatLogsNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range []*flavour{mySQL, mariaDB} {
		t.Run(kind.name, func(t *testing.T) {
			primary, f := kind.ownServer(t), newFixture(t, kind.ownServer(t, "--log-slave-updates=OFF"))
			_, port, _ := net.SplitHostPort(primary.Address())
			f.asUser()
			if f.mariaDB {
				f.wantAmong(f.check("t"), replication.Warning, "cannot check", "log_slave_updates", "GRANT SLAVE MONITOR")
			}
			for _, name := range []string{"", "east"} {
				channel := f.pick(" for channel '"+name+"'", " '"+name+"'")
				f.Exec(fmt.Sprintf(f.pick("change replication source to source_host = '127.0.0.1', source_port = %s, source_user = 'root'%s",
					"change master%[2]s to master_host = '127.0.0.1', master_port = %[1]s, master_user = 'root'"), port, channel), "start replica"+channel)
				f.WantProblem(f.Stream(f.Head(), "t").Failure(), "replica", "_updates")
				f.wantAmong(f.check("t"), replication.Blocking, "replica", "_updates")
				f.Exec("stop replica" + channel)
				if name != "" && f.mariaDB {
					f.asUser("slave monitor on *.*")
					f.wantAmong(f.check("t"), replication.Blocking, "replica", "_updates")
				}
				f.Exec(f.pick("reset replica all"+channel, "reset replica"+channel+" all"))
			}
			f.fix(nil, "t")
		})
	}
}

func TestAReplicaThatIsStoppedOrFiltered(t *testing.T) {
	t.Parallel()
	for _, kind := range []*flavour{mySQL, mariaDB} {
		t.Run(kind.name, func(t *testing.T) {
			primary := newFixture(t, kind.ownServer(t))
			replica, err := primary.server.StartReplica()
			primary.Must(err)
			defer replica.Close()
			primary.Must(replica.CatchUp(primary.server))
			f := primary
			f.Source = f.Connect(replica.URL(f.Name), "ecad")
			f.fix(nil, "t")
			f.Must(replica.Exec("stop replica"))
			f.wantAmong(f.check("t"), replication.Warning, "not replicating", primary.server.Address())

			set := func(option, value string) string {
				if value != "" && strings.Contains(option, "wild") && !f.mariaDB {
					value = sqlText(value)
				}
				return f.pick("change replication filter "+option+" = ("+value+")", "set global "+option+" = "+sqlText(value))
			}
			for i, filter := range [][2]string{{"replicate_do_db", "mysql"}, {"replicate_ignore_db", f.Name}, {"replicate_do_table", f.Name + ".other"},
				{"replicate_ignore_table", f.Name + ".t"}, {"replicate_wild_do_table", "d%.o%"}, {"replicate_wild_ignore_table", "d%._"}} {
				f.Must(replica.Exec(set(filter[0], filter[1]) + "; start replica"))
				f.Exec(insert(i), fmt.Sprintf("insert into other (id) values (%d)", i))
				f.Must(replica.CatchUp(primary.server))
				problems := fmt.Sprint(f.check("t", "other"))
				for _, table := range f.Tables("t", "other") {
					_, rows := f.Snapshot(replication.SnapshotRequest{Table: table, Key: []string{"id"}, After: [][]byte{fmt.Append(nil, i-1)}})
					if warned := strings.Contains(problems, filter[0]+" keeps this replica from applying the changes to "+table.String()); warned != (len(rows) == 0) {
						t.Errorf("%s: %s has %d new rows, and check says %s", filter, table, len(rows), problems)
					}
				}
				f.Must(replica.Exec("stop replica; " + set(filter[0], "")))
			}
		})
	}
}

// The procedures stand in for those of RDS, which is recognized by the folder that its servers are installed in.
func TestRetentionOnRDS(t *testing.T) {
	t.Parallel()
	basedir := filepath.Join(t.TempDir(), "rdsdbbin")
	if err := os.Mkdir(basedir, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []*flavour{mySQL, mariaDB} {
		t.Run(kind.name, func(t *testing.T) {
			f := newFixture(t, kind.ownServer(t, "--basedir="+basedir, "--binlog-expire-logs-seconds=60"))
			f.wantAmong(f.check("t"), replication.Warning, "cannot check", "does not exist")
			f.Exec("create table mysql.rds_configuration (name text, value text, description text)",
				"insert into mysql.rds_configuration values ('target delay', '0', ''), ('binlog retention hours', null, '')",
				"create procedure mysql.rds_show_configuration() select * from mysql.rds_configuration",
				"create procedure mysql.rds_set_configuration(n text, v int) update mysql.rds_configuration set value = v where name = binary n")
			f.asUser()
			f.wantAmong(f.check("t"), replication.Warning, "cannot check", "GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration")
			f.asUser("execute on procedure mysql.rds_show_configuration")
			f.wantAmong(f.check("t"), replication.Warning, "binlog retention hours is not set")
			f.Exec("call mysql.rds_set_configuration('binlog retention hours', 2)")
			problems := f.check("t")
			f.wantAmong(problems, replication.Warning, "binlog retention hours", "2h")
			f.fix(problems, "t")
		})
	}
}

func TestChangesThatBypassTheBinlog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mariaDB.ownServer(t, "--binlog-ignore-db=mysql"))
	r := f.Stream(f.Setup("t"), "t")
	f.alone("use mysql", "truncate "+f.Name+".t")
	r.Expect()
	f.wantAmong(f.check("t"), replication.Warning, "binlog_ignore_db", "TRUNCATE")
	f.Exec("create table part (id int) engine = MyISAM", "create table whole (id int) engine = MERGE union = (part)")
	f.wantAmong(f.check("whole"), replication.Warning, "kept elsewhere")
}
