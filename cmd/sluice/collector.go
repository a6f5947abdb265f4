package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// garbageAllowance is how much garbage a proxy lets pile up, within the bounds below.
const (
	garbageAllowance           = 48 << 20
	minGCPercent, maxGCPercent = 15, 400
)

func userTunesCollector() bool { return os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" }

// paceCollector keeps the garbage collector's headroom steady for the rest of
// the process's life, unless the user has set it. By default it equals the memory
// in use, which collects a quiet proxy too often and doubles a crowded one.
func paceCollector() {
	if userTunesCollector() {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	current := 0
	for range time.Tick(250 * time.Millisecond) {
		metrics.Read(inUse)
		percent := 100 * garbageAllowance / max(1, inUse[0].Value.Uint64()+inUse[1].Value.Uint64())
		if next := int(min(max(percent, minGCPercent), maxGCPercent)); next != current {
			current = next
			debug.SetGCPercent(next)
		}
	}
}

// tuneCollector lets the heap grow by 24 MiB plus a quarter between
// collections. By default a job's small heap would be collected all the time,
// and the index of a large input would take twice its size. The block that it
// returns counts as heap but is never touched, so it takes no memory.
func tuneCollector() []byte {
	if userTunesCollector() {
		return nil
	}
	debug.SetGCPercent(25)
	return make([]byte, 96<<20)
}
