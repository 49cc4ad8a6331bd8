package testserver

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// PgBouncer is a running PgBouncer with its default settings, in front of every database of one Postgres.
type PgBouncer struct {
	process
	dir, address string
}

const pgbouncerConfig = `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = %s
`

// StartPgBouncer takes a pool_mode: session, transaction or statement.
func StartPgBouncer(server *Postgres, mode string) (*PgBouncer, error) {
	program, err := FindProgram("pgbouncer", "pgbouncer", filepath.Join(ToolsDir(), "pgbouncer", "bin"), "/usr/sbin")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{address: "127.0.0.1:" + strconv.Itoa(port)}
	if b.dir, err = os.MkdirTemp("", "ecad-pgbouncer-"); err != nil {
		return nil, err
	}
	command := exec.Command(program, "pgbouncer.ini")
	command.Dir, command.SysProcAttr = b.dir, &syscall.SysProcAttr{Credential: server.owner} // it will not run as root either
	err = errors.Join(server.own(b.dir), b.write(server, "users", `"postgres" ""`),
		b.write(server, "pgbouncer.ini", fmt.Sprintf(pgbouncerConfig, server.port, port, mode)))
	if err == nil {
		err = b.start(command, b.dir, filepath.Join(b.dir, "log"))
	}
	if err == nil {
		err = b.awaitListener()
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *PgBouncer) write(server *Postgres, name, text string) error {
	path := filepath.Join(b.dir, name)
	return errors.Join(os.WriteFile(path, []byte(text+"\n"), 0o600), server.own(path))
}

func (b *PgBouncer) awaitListener() error {
	for deadline := time.Now().Add(postgresTimeout); b.running() && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", b.address); err == nil {
			return conn.Close()
		}
	}
	return fmt.Errorf("pgbouncer did not start:\n%s", b.logTail())
}

// URL leads to a database through the pool.
func (b *PgBouncer) URL(name string) string {
	return "postgres://postgres@" + b.address + "/" + url.PathEscape(name) + "?sslmode=disable"
}

// Close stops it and removes its files.
func (b *PgBouncer) Close() {
	_ = b.end(os.Kill) // the watchdog tries again
	os.RemoveAll(b.dir)
}
