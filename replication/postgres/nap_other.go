//go:build !linux

package postgres

import "time"

func nap(length time.Duration) { time.Sleep(length) }
