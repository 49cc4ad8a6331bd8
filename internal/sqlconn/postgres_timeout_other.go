//go:build !linux

package sqlconn

import "syscall"

// userTimeout does nothing where the system has no TCP_USER_TIMEOUT, as in libpq.
func userTimeout(int) func(network, address string, socket syscall.RawConn) error { return nil }
