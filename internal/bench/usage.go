package bench

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"
)

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	statAfterName  = 3
	statUserTime   = 14
	statSystemTime = 15
	statResident   = 24

	statTick = 10 * time.Millisecond // USER_HZ is 100 on every architecture Go supports
)

// usage is what a process has consumed.
type usage struct {
	cpu      time.Duration
	resident int64 // bytes
}

// readUsage needs Linux's /proc. For pid 0 it returns no usage.
func readUsage(pid int) (usage, error) {
	if pid == 0 {
		return usage{}, nil
	}
	path := fmt.Sprintf("/proc/%d/stat", pid)
	stat, err := os.ReadFile(path)
	if err != nil {
		return usage{}, fmt.Errorf("inspect process %d: %w", pid, err)
	}
	// The process's name, in parentheses, may itself hold spaces and parentheses.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statResident-statAfterName {
		return usage{}, fmt.Errorf("%s has too few fields", path)
	}
	var values [3]int64
	for i, field := range [...]int{statUserTime, statSystemTime, statResident} {
		if values[i], err = strconv.ParseInt(string(fields[field-statAfterName]), 10, 64); err != nil {
			return usage{}, fmt.Errorf("%s, field %d: %w", path, field, err)
		}
	}
	user, system, pages := values[0], values[1], values[2]
	return usage{cpu: time.Duration(user+system) * statTick, resident: pages * int64(os.Getpagesize())}, nil
}
