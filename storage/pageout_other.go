//go:build !linux

package storage

// pageOut leaves it to the system to take mapped files out of memory.
func pageOut(string, map[string]bool) {}

func residentInFiles() int64 { return 0 }

func mapSmallPages([]byte) {}
