package testserver

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// MySQL accepts this flag only on a data directory that was initialised with it.
const mysqlFoldNames = "--lower-case-table-names=1"

// template returns an initialised data directory, made once for each build of the server: copying is far quicker.
func (m *MySQL) template() (string, error) {
	program, err := os.Stat(m.server)
	if err != nil {
		return "", err
	}
	build := sha256.Sum256(fmt.Append(nil, m.server, program.Size(), program.ModTime().Unix(), slices.Contains(m.options.Flags, mysqlFoldNames)))
	path := filepath.Join(ToolsDir(), "templates", fmt.Sprintf("%s-%x", m.dialect, build[:6]))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	draft := path + ".draft"
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	initialise := exec.Command(m.server, append(m.baseFlags(draft), "--initialize-insecure", "--skip-log-bin",
		"--innodb-redo-log-capacity=8M", "--innodb-flush-method=nosync")...)
	if m.dialect == MariaDBDialect {
		initialise = exec.Command(m.Program("mariadb-install-db"), append(m.baseFlags(draft),
			"--auth-root-authentication-method=normal", "--skip-test-db")...)
	}
	if output, err := initialise.CombinedOutput(); err != nil {
		return "", fmt.Errorf("initialising %s: %w\n%s", m.dialect, err, output)
	}
	// Without this file each copy picks a server_uuid of its own.
	if err := os.RemoveAll(filepath.Join(draft, "auto.cnf")); err != nil {
		return "", err
	}
	return path, os.Rename(draft, path)
}
