package storage

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

func freeSpace(dir string) (free uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err
}

func allocated(info fs.FileInfo) int64 { return info.Size() }

// SyncFolder does nothing, since Windows cannot sync a folder.
func SyncFolder(string) error { return nil }

func diskSize(dir string) (size uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, nil, &size, nil)
	}
	return size, err
}
