//go:build !linux

package testdaemon

import (
	"syscall"
	"time"
)

func dieWithParent() *syscall.SysProcAttr { return nil }
func peakMemory(int) int64                { return 0 }
func cpuTime(int) time.Duration           { return 0 }
