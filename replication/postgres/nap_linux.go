package postgres

import (
	"time"

	"golang.org/x/sys/unix"
)

// nap bypasses Go's timers, which would round it up to a millisecond.
func nap(length time.Duration) {
	span := unix.NsecToTimespec(length.Nanoseconds())
	_ = unix.Nanosleep(&span, nil) // a signal only shortens it
}
