package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	allocationCheckEvery = 500 * time.Millisecond
	// The process is quiet once it allocates less than this between two checks.
	quietAllocation = 512 << 10
	// Less garbage than this is not worth a collection.
	minGarbage = 8 << 20
)

// returnMemory gives the system back what a burst of work has left, such as that of a fleet that connects, until
// done is closed. Go would keep up to twice the live heap, since it collects as it allocates, and most messages allocate nothing.
// Each collection here follows allocations of half the live heap or more, which bounds their cost.
func returnMemory(done <-chan struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atLastCheck, atLastReturn uint64
	for ticks := time.Tick(allocationCheckEvery); ; {
		select {
		case <-done:
			return
		case <-ticks:
		}
		metrics.Read(heap)
		allocated, live := heap[0].Value.Uint64(), heap[1].Value.Uint64()
		if allocated-atLastCheck < quietAllocation && allocated-atLastReturn >= max(minGarbage, live/2) {
			debug.FreeOSMemory()
			atLastReturn = allocated
		}
		atLastCheck = allocated
	}
}
