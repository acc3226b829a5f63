package main

import (
	"runtime"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// It is not parallel, since the process must be quiet.
func TestMemoryIsReturnedAfterABurst(t *testing.T) {
	held := func() uint64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapSys - stats.HeapReleased
	}
	burst := make([]byte, 64<<20)
	peak := held()
	runtime.KeepAlive(burst)
	go returnMemory(t.Context().Done())
	h.Eventually(t, "the memory to be returned", func() bool { return held() < peak-32<<20 })
}
