package storage

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// residentSize is how large a store can be before its finished files are taken out of memory.
const residentSize = 32 << 20

// page keeps a large store's files from staying resident, until the store stops.
func (s *Store) page() {
	tick := time.NewTicker(upkeepEvery)
	defer tick.Stop()
	var done map[string]bool
	for {
		select {
		case <-s.stopped:
			return
		case <-tick.C:
		}
		if s.Size() < residentSize {
			continue
		}
		files, _ := storeFiles(s.options.Dir) // upkeep reports a folder that cannot be read
		finished, fresh, newestLog := map[string]bool{}, map[string]bool{}, true
		for _, file := range slices.Backward(files) {
			switch name := file.Name(); {
			case filepath.Ext(name) == ".vlog" && newestLog:
				newestLog = false
			case filepath.Ext(name) == ".vlog", filepath.Ext(name) == ".sst" && isOlder(file, upkeepEvery):
				if finished[name] = true; !done[name] {
					fresh[name] = true
				}
			}
		}
		if done = finished; len(fresh) > 0 {
			pageOut(s.options.Dir, fresh)
		}
	}
}

// isOlder tells a finished table from one that is being written.
func isOlder(file fs.DirEntry, age time.Duration) bool {
	info, err := file.Info()
	return err == nil && time.Since(info.ModTime()) > age
}
