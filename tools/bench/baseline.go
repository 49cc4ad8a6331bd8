package main

import (
	"fmt"
	"net/url"
	"os/exec"
	"strings"
)

// baseline is the database's own log reader, from the place at which it was made to the log's end.
type baseline struct {
	site  *site
	name  string
	slot  string // with its publication
	files string // the first binlog
}

// baseline must be made before the backlog is written. On Postgres it reads what an instance of that config would.
func (s *site) baseline(body string) *baseline {
	if s.isPostgres() {
		return &baseline{site: s, name: "`pg_recvlogical`", slot: s.instance(body).Config.Name}
	}
	must(s.server.RotateLog())
	b := &baseline{site: s, name: "`mysqlbinlog -v`"}
	var size, encrypted string
	logs := get(s.db.Query("show binary logs"))
	defer logs.Close()
	for logs.Next() {
		must(logs.Scan(&b.files, &size, &encrypted))
	}
	must(logs.Err())
	return b
}

func (b *baseline) read(int) cost {
	s := b.site
	if !s.isPostgres() {
		address := get(url.Parse(s.url()))
		return timeProgram(s.server.Program("mysqlbinlog"), "--no-defaults", "--read-from-remote-server", "--to-last-log", "-v",
			"--ssl-mode=DISABLED", "-uroot", "-h"+address.Hostname(), "-P"+address.Port(), b.files)
	}
	var end string
	must(s.db.QueryRow("select pg_current_wal_flush_lsn()::text").Scan(&end))
	s.instances++
	copied := fmt.Sprintf("copy%d", s.instances)
	s.exec(fmt.Sprintf("select pg_copy_logical_replication_slot('%s', '%s')", b.slot, copied))
	return timeProgram(s.server.Program("pg_recvlogical"), "-d", s.url(), "-S", copied, "--start", "-E", end, "--no-loop",
		"-o", "proto_version=1", "-o", "publication_names="+b.slot, "-f", "/dev/null", "-F", "0")
}

// decodeInServer is the limit on Postgres: its decoding, with no network and no reader.
func (b *baseline) decodeInServer(int) cost {
	return timed(func() {
		b.site.exec(fmt.Sprintf(`begin; set local work_mem = '2GB';
			select count(*) from pg_logical_slot_peek_binary_changes('%s', null, null, 'proto_version', '1', 'publication_names', '%[1]s'); commit`, b.slot))
	})
}

func timeProgram(path string, args ...string) cost {
	var complaints strings.Builder
	program := exec.Command(path, args...) // its output goes to the null device
	program.Stderr = &complaints
	return timed(func() {
		if err := program.Run(); err != nil {
			must(fmt.Errorf("%s: %w: %s", path, err, complaints.String()))
		}
	})
}
