package testserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
)

const postgresTimeout = 2 * time.Minute

// PostgresOptions choose a server. The zero value is a good one.
type PostgresOptions struct {
	// Version is a major version such as "18". The default is $ECAD_TEST_POSTGRES, else whichever is installed.
	Version string
	// Settings, each "name=value", override the defaults. Among those is fsync=off, which a benchmark should undo.
	Settings []string
}

// Postgres is a running Postgres server that trusts every connection from loopback.
type Postgres struct {
	bin, dir string
	port     int
	settings []string
	owner    *syscall.Credential // set for root, as whom Postgres will not run

	server   *exec.Cmd
	exited   chan struct{}
	janitor  *exec.Cmd
	lifeline io.Closer
}

var _ Database = (*Postgres)(nil)

// StartPostgres starts a new, empty server. It and its files go away when this process does.
func StartPostgres(options PostgresOptions) (*Postgres, error) {
	bin, err := postgresFolder(options.Version)
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: bin, settings: append([]string{
		"wal_level=logical", "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off",
		"max_replication_slots=200", "max_wal_senders=50", "max_connections=200", "max_prepared_transactions=10",
		"max_wal_size=4GB",
	}, options.Settings...)}
	if err := p.initialise(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func postgresFolder(version string) (string, error) {
	if version == "" {
		version = os.Getenv("ECAD_TEST_POSTGRES")
	}
	pattern := version
	if version == "" {
		pattern = "*"
	}
	var found []string
	for _, folder := range []string{"/usr/lib/postgresql/" + pattern, filepath.Join(ToolsDir(), "postgres-"+pattern)} {
		matches, _ := filepath.Glob(filepath.Join(folder, "bin", "initdb"))
		slices.Reverse(matches)
		found = append(found, matches...)
	}
	if len(found) > 0 {
		return filepath.Dir(found[0]), nil
	}
	if version != "" {
		return "", fmt.Errorf("postgres %s is not installed: run scripts/install-tools postgres-%[1]s", version)
	}
	initdb, err := FindProgram("initdb", "postgres")
	return filepath.Dir(initdb), err
}

func postgresOwner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		if account, err = user.Lookup("nobody"); err != nil {
			return nil, fmt.Errorf("postgres will not run as root, and there is no user postgres or nobody: %w", err)
		}
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// postgresJanitor waits for its input to close, which even kill -9 of the parent does, and then clears up.
const postgresJanitor = `read -r _
lock=$1/data/postmaster.pid
if read -r pid <"$lock" && kill -QUIT "$pid"; then
  tries=0
  while [ -e "$lock" ] && [ $((tries += 1)) -lt 200 ]; do sleep 0.05; done
fi
rm -rf "$1"`

func (p *Postgres) initialise() (err error) {
	if p.owner, err = postgresOwner(); err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp("", "ecad-postgres-"); err != nil {
		return err
	}
	janitor := exec.Command("sh", "-c", postgresJanitor, "ecad-janitor", p.dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.lifeline, err = janitor.StdinPipe(); err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	p.janitor = janitor
	if err := p.own(p.dir); err != nil {
		return err
	}
	if err := p.createDataDir(); err != nil {
		return err
	}
	for range 3 { // another process may take the port first
		if p.port, err = FreePort(); err != nil {
			return err
		}
		if err = p.Start(); err == nil {
			break
		}
	}
	return err
}

func (p *Postgres) own(path string) error {
	if p.owner == nil {
		return nil
	}
	return os.Chown(path, int(p.owner.Uid), int(p.owner.Gid))
}

// Command prepares one of the server's tools to run as the owner of its files.
func (p *Postgres) Command(program string, arguments ...string) *exec.Cmd {
	command := exec.Command(p.Program(program), arguments...)
	command.Dir = p.dir
	command.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner, Setpgid: true}
	return command
}

// DataDir is the server's data directory.
func (p *Postgres) DataDir() string { return filepath.Join(p.dir, "data") }

// WriteFile puts a file, such as pg_hba.conf, in the data directory.
func (p *Postgres) WriteFile(name string, content []byte) error {
	path := filepath.Join(p.DataDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	return p.own(path)
}

// Address is the server's host and port.
func (p *Postgres) Address() string { return "127.0.0.1:" + strconv.Itoa(p.port) }

// Dialect implements Database.
func (p *Postgres) Dialect() Dialect { return PostgresDialect }

// Program implements Database.
func (p *Postgres) Program(name string) string { return filepath.Join(p.bin, name) }

// URL implements Database.
func (p *Postgres) URL(name string) string {
	return "postgres://postgres@" + p.Address() + "/" + url.PathEscape(name) + "?sslmode=disable"
}

// Open implements Database. Only an Exec without arguments may hold several statements.
func (p *Postgres) Open(name string) (*sql.DB, error) {
	return sql.Open("pgx", p.URL(name)+"&client_encoding=UTF8")
}

// Create implements Database.
func (p *Postgres) Create() (string, error) {
	name := newDatabaseName()
	// The default strategy would log every page of the template, and every slot would have to read through that.
	return name, p.administer("create database " + name + " template template0 strategy file_copy")
}

// RotateLog implements Database.
func (p *Postgres) RotateLog() error { return p.administer("select pg_switch_wal()") }

func (p *Postgres) administer(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), postgresTimeout)
	defer cancel()
	conn, err := pgconn.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statement).Close()
}

// Start implements Database.
func (p *Postgres) Start() error {
	if p.server != nil {
		return errors.New("postgres is already running")
	}
	logPath := filepath.Join(p.dir, "log")
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	arguments := []string{"-D", p.DataDir(), "-p", strconv.Itoa(p.port)}
	for _, setting := range p.settings {
		arguments = append(arguments, "-c", setting)
	}
	server, exited := p.Command("postgres", arguments...), make(chan struct{})
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	p.server, p.exited = server, exited
	go func() {
		_ = server.Wait() // its log says why
		close(exited)
	}()
	for deadline := time.After(postgresTimeout); ; {
		if err = p.administer("select 1"); err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(logPath)
		return fmt.Errorf("postgres did not start: %w\n%s", errors.Join(err, p.Crash()), output[max(0, len(output)-2000):])
	}
}

// Stop implements Database with a fast shutdown, which waits for the readers of the log.
func (p *Postgres) Stop() error { return p.signal(syscall.SIGINT) }

// Crash implements Database with an immediate shutdown, which saves nothing and makes the next start recover.
func (p *Postgres) Crash() error { return p.signal(syscall.SIGQUIT) }

func (p *Postgres) signal(signal os.Signal) error {
	if p.server == nil {
		return nil
	}
	if err := p.server.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		p.server = nil
		return nil
	case <-time.After(postgresTimeout):
		return fmt.Errorf("postgres did not stop within %v", postgresTimeout)
	}
}

// Close implements Database.
func (p *Postgres) Close() {
	_ = p.Crash() // the janitor tries again
	if p.janitor != nil {
		p.lifeline.Close()
		_ = p.janitor.Wait()
		p.janitor = nil
	}
}
