package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// garbageAllowance is how much garbage may pile up between two collections.
	garbageAllowance = 40 << 20
	// minGCPercent keeps a large heap from being collected all the time.
	minGCPercent = 15
	// smallestHeap is the least that the runtime applies the percentage to.
	smallestHeap = 4 << 20
)

// paceCollector keeps the garbage collector's headroom steady, unless the user
// has set it. By default it equals the memory in use, which collects a small
// job or a quiet proxy all the time, and doubles a large or a crowded one.
func paceCollector() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		setHeadroom(0)
	}
}

// setHeadroom runs again after each collection. Current is the percentage in force.
func setHeadroom(current int) {
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(inUse)
	size := max(inUse[0].Value.Uint64()+inUse[1].Value.Uint64(), smallestHeap)
	percent := max(int(100*garbageAllowance/size), minGCPercent)
	if percent != current {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*int), setHeadroom, percent)
}
