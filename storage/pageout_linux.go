package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// pageOut takes the named files of a folder out of memory. Badger maps every file, so
// whatever it has written or read would otherwise stay resident, and grow with a backlog.
//
// The advice loses no data whatever is mapped at an address, so it is harmless if badger
// unmaps a file meanwhile. A kernel that lacks it just keeps the pages.
func pageOut(dir string, names map[string]bool) {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir)
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		_, name, ours := strings.Cut(strings.TrimSuffix(line, "\n"), " "+dir+"/")
		var start, end uintptr
		if ours && names[name] {
			if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err == nil {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_PAGEOUT)
			}
		}
	}
}

// residentInFiles is how much of this process's memory is mapped files, or 0 if that cannot be read.
func residentInFiles() int64 {
	var size, resident, shared int64
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &resident, &shared)
	return shared * int64(os.Getpagesize())
}

// mapSmallPages is for a mapped file that is synced after each small write. Reading ahead would
// make large pages, of which each sync writes the whole. A kernel that refuses only writes more.
func mapSmallPages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_RANDOM) }
