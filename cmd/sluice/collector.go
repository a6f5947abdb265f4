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

// paceCollector keeps the garbage collector's headroom steady for the rest of
// the process's life, unless the user has set it. By default it equals the memory
// in use, which collects a quiet proxy too often and doubles a crowded one.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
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
