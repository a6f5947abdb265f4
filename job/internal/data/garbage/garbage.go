// Package garbage keeps one large value, such as a book in a cell or a Parquet
// page, from taking several times its size in memory.
//
// Go collects garbage once there is as much of it as there is live data. That
// suits many small values. But each step of reading a large one leaves a copy
// behind, and while it is held, as much garbage may gather again.
package garbage

import (
	"runtime"
	"runtime/debug"
)

const (
	// Large is the size in bytes from which a value is worth a collection, which takes a few milliseconds.
	Large = 16 << 20
	// collectEvery is how many bytes of rows are made between collections. A job copies each a few times.
	collectEvery = 4 << 20
)

// Free is called when a copy of a value of this size has become garbage.
func Free(size int) {
	if size > Large {
		debug.FreeOSMemory()
	}
}

// A Pacer collects garbage early while rows are made from a large value. The zero value is ready to use.
type Pacer struct{ uncollected int }

// Made takes note of so many bytes of rows, which were made from a value of the size held.
func (p *Pacer) Made(bytes, held int) {
	if held <= Large {
		return
	}
	p.uncollected += bytes
	if p.uncollected > collectEvery {
		p.uncollected = 0
		runtime.GC()
	}
}
