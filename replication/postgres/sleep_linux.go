package postgres

import (
	"time"

	"golang.org/x/sys/unix"
)

// preciseSleep sleeps without Go's timers, which would round the time up to a millisecond.
func preciseSleep(length time.Duration) {
	span := unix.NsecToTimespec(length.Nanoseconds())
	_ = unix.Nanosleep(&span, nil) // a signal only shortens it
}
