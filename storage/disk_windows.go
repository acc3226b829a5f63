package storage

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func diskSpace(dir string) (free, size uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, &size, nil)
	}
	return free, size, err
}

func allocated(info fs.FileInfo) int64 { return info.Size() }

// SyncFolder does nothing, since Windows cannot sync a folder.
func SyncFolder(string) error { return nil }

// lockFolder takes the lock that badger takes, and leaves nothing behind.
func lockFolder(dir string) (unlock func(), err error) {
	path, err := windows.UTF16PtrFromString(filepath.Join(dir, lockFile))
	if err != nil {
		return nil, err
	}
	lock, err := windows.CreateFile(path, 0, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		err = ErrInUse
	}
	return func() { _ = windows.CloseHandle(lock) }, err
}
