package postgres

import "golang.org/x/sys/unix"

// nap bypasses Go's timers, which would round it up to a millisecond.
func nap() {
	length := unix.NsecToTimespec(napLength.Nanoseconds())
	_ = unix.Nanosleep(&length, nil) // a signal only shortens it
}
