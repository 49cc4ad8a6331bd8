package main

import (
	"os"
	"runtime/debug"
)

// gcPercent trades a little CPU for much memory. Most of ecad's heap is caches and buffers without pointers, which
// cost a collection almost nothing, and Go's default would let as much garbage again gather beside them.
const gcPercent = 40

func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
