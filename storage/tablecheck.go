package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/vtmq/vtmq/storage/badgerfile"
)

// checkPause is how many times as long as a check of the tables took, the next one waits.
const checkPause = 20

// A tableCheck looks for damage that tables have taken since the store was opened.
//
// Badger verifies each block that it reads, but tells nobody of a bad one. A lookup just finds nothing,
// and a compaction leaves out the rest of that table. So the tables are read again when a lookup
// fails, when a backup ends, and before a compaction replaces any.
type tableCheck struct {
	dir  string
	fail func(error)

	mu     sync.Mutex
	due    time.Time
	damage error
}

// ifDue is now, unless that would take more than a small share of the time.
func (c *tableCheck) ifDue() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().After(c.due) {
		c.run()
	}
	return c.damage
}

// now returns the damage that any table has. That also fails the store.
func (c *tableCheck) now() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run()
	return c.damage
}

func (c *tableCheck) run() {
	if c.damage != nil {
		return
	}
	start := time.Now()
	listed, _ := badgerfile.ListedTables(c.dir) // badger is done with reading it, and the next Open checks it
	var data []byte
	for number := range listed {
		name := numberedName(number, extTable)
		var err error
		if data, err = badgerfile.ReadFile(filepath.Join(c.dir, name), data); err != nil && !errors.Is(err, fs.ErrNotExist) {
			continue // such as too many open files, which says nothing of the table
		}
		problem := tableProblem(badgerfile.ReadTable(data, nil))
		if problem == "" {
			continue
		}
		if still, _ := badgerfile.ListedTables(c.dir); !still[number] {
			continue // a compaction has just deleted it
		}
		// A compaction may be about to delete it. The copy keeps the store from opening as if it were whole.
		err = cmp.Or(os.WriteFile(filepath.Join(c.dir, numberedName(number, extKeptTable)), data, 0o600), SyncFolder(c.dir))
		c.damage = errors.Join(fmt.Errorf("%w: %s %s; %s", ErrDamaged, name, problem, verifyHint(c.dir)), err)
		c.fail(c.damage)
		return
	}
	c.due = time.Now().Add(checkPause * time.Since(start))
}
