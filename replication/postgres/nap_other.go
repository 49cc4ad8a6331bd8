//go:build !linux

package postgres

import "time"

func nap() { time.Sleep(napLength) }
