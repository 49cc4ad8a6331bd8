package main

import (
	"errors"
	"os/signal"
	"syscall"
)

// exitClosedPipe is what a shell reports for a process that SIGPIPE has ended.
const exitClosedPipe = 128 + 13

// endingAtClosedPipe is for a command that keeps rows in a temporary folder. When its reader leaves, as head does,
// SIGPIPE would kill it before it removes that. The returned function ends it as quietly, but by an error.
func endingAtClosedPipe[T any](write func(T) error) func(T) error {
	signal.Ignore(syscall.SIGPIPE)
	return func(item T) error { return quietIfClosedPipe(write(item)) }
}

func quietIfClosedPipe(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return reported(exitClosedPipe)
	}
	return err
}
