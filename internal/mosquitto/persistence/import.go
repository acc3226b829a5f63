// Package persistence reads mosquitto.db, as Mosquitto 1.6 to 2.1 write it, into a new store.
//
// The file is checked from end to end before anything is written, and is never changed. Whatever is in it is
// either carried over or counted in a note. Messages and queues are read from the file as they are needed, so
// memory holds only the sessions, 24 bytes for each message, and 40 for each retained value while they are sorted.
package persistence

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// Options say what to import, and describe the broker that will open the store.
type Options struct {
	// Path is that of mosquitto.db.
	Path string
	// StoreDir is the folder of the new store, and must not hold one. If it is empty, only the Report is made.
	StoreDir  string
	Limits    message.Limits
	Listeners []Listener
	// Bridges has one for each connection in mosquitto.conf, whether or not it is carried over.
	Bridges []Bridge
	// Progress, if set, is called as done rises to total, which is the size of the file.
	Progress func(done, total int64)
}

// A Report counts what was carried over.
type Report struct {
	// Version is that of the database.
	Version                           int
	Retained, Sessions, Subscriptions int
	// Queued counts the messages that wait for clients, and Inflight the exchanges that are open, in either direction.
	Queued, Inflight int
	// BridgeQueued counts the messages that wait for remotes.
	BridgeQueued int
	// Notes are full sentences on what was left out, and on what else the operator should know.
	Notes []string
}

// Import makes a store from a database. If it fails, it leaves no store behind.
func Import(ctx context.Context, o Options) (Report, error) {
	file, err := os.Open(o.Path)
	if err != nil {
		return Report{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Report{}, err
	}
	report, err := importFile(ctx, o, file, info.Size())
	if err != nil {
		return Report{}, fmt.Errorf("import %s: %w", o.Path, err)
	}
	return report, nil
}

// An importer carries one database over.
type importer struct {
	Options
	db       *database
	store    destination
	progress progress
	report   Report
	notes    notes
}

func importFile(ctx context.Context, o Options, file io.ReaderAt, size int64) (_ Report, err error) {
	im := &importer{Options: o, progress: progress{size: size, tell: o.Progress, stopped: ctx.Err}}
	if im.db, err = scan(file, size, im.progress.checked); err != nil {
		return Report{}, err
	}
	if o.StoreDir == "" {
		err = im.fill(dryRun{})
	} else {
		err = storage.Create(o.StoreDir, func(store *storage.Store) error { return im.fill(store) })
	}
	if err != nil {
		return Report{}, err
	}
	im.report.Version, im.report.Notes = im.db.version, slices.Concat(im.signsOfRunning(), im.notes.sentences())
	im.progress.finish()
	return im.report, nil
}

func (im *importer) fill(store destination) error {
	im.store = store
	im.progress.expect(im.db.retained * (readingWork + savingWork))
	for _, entry := range im.db.messages {
		if !entry.explained {
			im.notes.add(notPersistent, "", 1)
		}
	}
	queues, err := im.saveSessions()
	if err != nil {
		return err
	}
	retainedLast, err := im.routeIncoming(queues)
	if err != nil {
		return err
	}
	if err := im.saveRetained(retainedLast); err != nil {
		return err
	}
	return im.fillQueues(queues)
}
