package storage

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// residentSize is how large a store can be before its use of memory is watched.
	residentSize = 32 << 20
	// Its files are paged out whenever this much more is mapped in, by writing, draining or compacting.
	residentGrowth = 8 << 20
	// mostUnpaged covers what stays: the program, and the files that commits write to.
	// Any more was mapped in while the rest went, and goes next.
	mostUnpaged = 80 << 20
	// Once nothing has been committed for this long, what the work before had mapped in goes too.
	restAfter = time.Second
	// A compaction can map in several megabytes in this time.
	watchEvery = 20 * time.Millisecond
)

// whileLarge does work often for as long as the store is large, until it stops.
func (s *Store) whileLarge(work func()) {
	for {
		pause := maintainEvery
		if max(s.Size(), s.tables.Load()) >= residentSize {
			pause = watchEvery
			work()
		}
		if wait.For(s.stopped, pause) {
			return
		}
	}
}

// page keeps a backlog's files from staying resident.
func (s *Store) page() {
	var least int64
	var latest, pagedAfter Ticket
	var committedAt time.Time
	s.whileLarge(func() {
		now := residentInFiles()
		if ticket := Ticket(s.committed.Load()); ticket != latest {
			latest, committedAt = ticket, time.Now()
		}
		// The queues of a fleet that comes back are looked up at random, and should not have to come from
		// the disk again and again. Its sessions are on the heap, so the size of that is room enough for them.
		room := readHeap().withPointers
		if pagedAfter != latest && time.Since(committedAt) >= restAfter {
			room = 0
		}
		if least = min(least, now); now-least >= residentGrowth+room {
			pageOut(s.options.Dir, s.finishedFiles())
			if least = min(residentInFiles(), mostUnpaged); room == 0 {
				pagedAfter = latest
			}
		}
	})
}

// finishedFiles leaves out those that commits write to.
func (s *Store) finishedFiles() map[string]bool {
	names, newest := map[string]bool{}, true
	files, _ := storeFiles(s.options.Dir) // maintenance reports a folder that cannot be read
	for _, file := range slices.Backward(files) {
		switch filepath.Ext(file.Name()) {
		case ".vlog":
			names[file.Name()], newest = !newest, false
		case ".sst":
			names[file.Name()] = true
		}
	}
	return names
}
