package sqlconn

import (
	"errors"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// userTimeout limits how long sent data may go unacknowledged. With 0, the system's default stands.
func userTimeout(milliseconds int) func(network, address string, socket syscall.RawConn) error {
	return func(network, _ string, socket syscall.RawConn) error {
		if milliseconds == 0 || !strings.HasPrefix(network, "tcp") {
			return nil
		}
		var refusal error
		err := socket.Control(func(fd uintptr) {
			refusal = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
		})
		return errors.Join(err, refusal)
	}
}
