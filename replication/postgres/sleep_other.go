//go:build !linux

package postgres

import "time"

func preciseSleep(length time.Duration) { time.Sleep(length) }
