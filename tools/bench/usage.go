package bench

import (
	"fmt"

	"github.com/prometheus/procfs"
)

// usage is what a process has consumed.
type usage struct {
	cpuSeconds float64
	resident   int64 // bytes
}

// readUsage needs Linux's /proc. For pid 0 it returns no usage.
func readUsage(pid int) (usage, error) {
	if pid == 0 {
		return usage{}, nil
	}
	var stat procfs.ProcStat
	process, err := procfs.NewProc(pid)
	if err == nil {
		stat, err = process.Stat()
	}
	if err != nil {
		return usage{}, fmt.Errorf("inspect process %d: %w", pid, err)
	}
	return usage{cpuSeconds: stat.CPUTime(), resident: int64(stat.ResidentMemory())}, nil
}
