package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// MySQL accepts this flag only on a data directory that was initialised with it.
const mysqlFoldNames = "--lower-case-table-names=1"

func (m *MySQL) template() (string, error) {
	return template(m.dialect, m.server, slices.Contains(m.options.Flags, mysqlFoldNames), func(draft string) error {
		initialise := exec.Command(m.server, append(m.baseFlags(draft), "--initialize-insecure", "--skip-log-bin",
			"--innodb-redo-log-capacity=8M", "--innodb-flush-method=nosync")...)
		if m.dialect == MariaDBDialect {
			initialise = exec.Command(m.Program("mariadb-install-db"), append(m.baseFlags(draft),
				"--auth-root-authentication-method=normal", "--skip-test-db")...)
		}
		if output, err := initialise.CombinedOutput(); err != nil {
			return fmt.Errorf("initialising %s: %w\n%s", m.dialect, err, output)
		}
		// Without this file each copy picks a server_uuid of its own.
		return os.RemoveAll(filepath.Join(draft, "auto.cnf"))
	})
}
