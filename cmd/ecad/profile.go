//go:build profile

package main

import (
	"fmt"
	"os"
	"runtime/pprof"
)

// Built with -tags profile, ecad writes $ECAD_PROFILE.PID.cpu and .heap for go tool pprof.
func init() {
	prefix := os.Getenv("ECAD_PROFILE")
	if prefix == "" || len(os.Args) < 2 || os.Args[1] != "run" {
		return
	}
	create := func(kind string) *os.File {
		file, err := os.Create(fmt.Sprintf("%s.%d.%s", prefix, os.Getpid(), kind))
		if err != nil {
			fmt.Fprintln(os.Stderr, "ecad:", err)
			os.Exit(exitFailure)
		}
		return file
	}
	_ = pprof.StartCPUProfile(create("cpu")) // it fails only if one is running
	beforeExit = func() {
		pprof.StopCPUProfile()
		_ = pprof.WriteHeapProfile(create("heap"))
	}
}
