//go:build unix

package access

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// lockDir makes edits take turns until dir is closed, so that none is lost. The file
// itself cannot hold the lock, since it is replaced. Where directories cannot be locked,
// as on NFS, the edit goes ahead without.
func lockDir(dir *os.File) {
	for errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX), syscall.EINTR) {
	}
}

func syncDir(dir *os.File) error { return dir.Sync() }

func copyOwner(file *os.File, from fs.FileInfo) error {
	stat, ok := from.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	return file.Chown(int(stat.Uid), int(stat.Gid))
}
