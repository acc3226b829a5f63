package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// restoreMarker is a file that lies in the folder for as long as a restore or an import is incomplete.
const restoreMarker = "RESTORING"

// makePrivate makes the folder if need be. Messages and wills are for its owner alone.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	// A folder such as /tmp. An empty one is a new mount, which nobody uses yet.
	if entries, _ := os.ReadDir(dir); info.Mode()&fs.ModeSticky != 0 && len(entries) > 0 {
		return errors.New("other users share this folder, so it cannot be made private; use a folder inside it")
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return fmt.Errorf("make the folder private to its owner: %w", err)
	}
	return nil
}

func checkNotRestoring(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, restoreMarker)); err == nil {
		return errors.New("a restore or import into this folder has not finished; if it was cut off, empty the folder and run it again")
	}
	return nil
}

// storeFiles lists the store's files in a folder, which may hold others too.
func storeFiles(dir string) (files []fs.DirEntry, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if isStoreFile(entry.Name()) {
			files = append(files, entry)
		}
	}
	return files, err
}

// A footprint is the disk space that badger's files take.
type footprint struct {
	tables, valueLog int64 // tables includes the memtables' files
	newestLog        int64 // the part of valueLog that is being written
}

func measureFootprint(dir string) (f footprint, err error) {
	files, err := storeFiles(dir)
	for _, file := range files {
		info, err := file.Info()
		switch {
		case err != nil: // a compaction has just deleted it
		case filepath.Ext(file.Name()) == extValueLog:
			f.newestLog = allocated(info) // the names sort by age
			f.valueLog += f.newestLog
		default:
			f.tables += allocated(info)
		}
	}
	return f, err
}
