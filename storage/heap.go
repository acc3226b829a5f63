package storage

import (
	"runtime"
	"runtime/metrics"
)

// leastGarbage is how far the heap can always grow before it is collected early.
const leastGarbage = 32 << 20

// A heap has the sizes of Go's, in bytes.
type heap struct {
	used         int64
	live         int64 // at the last collection
	withPointers int64 // what a collection has to look through, stacks included
}

func readHeap() heap {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	return heap{int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()), int64(samples[2].Value.Uint64())}
}

// collectEarly keeps the buffers of badger's compactions from counting twice. Go lets the heap
// grow by as much as is live, although such buffers add nothing to the work of a collection.
// What does add to it, such as a fleet's sessions, may leave garbage of half its size.
func collectEarly() {
	if h := readHeap(); h.used > h.live+max(leastGarbage, h.withPointers/2) {
		runtime.GC()
	}
}
