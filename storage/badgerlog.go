package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/vtmq/vtmq/internal/wait"
)

// badgerLog passes on badger's warnings and errors. It also acts on some lines, since
// they are all that badger tells of what it is doing.
type badgerLog struct {
	log *slog.Logger
	// fail is for what stops the store, and damaged for damage that it can go on after.
	fail, damaged func(error)
	// stuck, if not nil, is woken each time that badger cannot write a table. It tries again for ever.
	stuck  chan struct{}
	tables *tableCheck
}

func (l badgerLog) Errorf(format string, args ...any) {
	if strings.HasPrefix(format, "Unable to read: Key") || strings.HasPrefix(format, "Key: %v, Version") {
		return // readValue returns it
	}
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.Contains(text, foundEmptyFile) {
		return // openDatabase mends it, or else returns it
	}
	if strings.Contains(text, "curlf sync") {
		l.fail(errors.New(text)) // badger only logs a failed sync of its value log
	}
	if strings.Contains(text, "error flushing memtable") {
		wait.Wake(l.stuck)
	}
	l.log.Error("store", "detail", text)
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.log.Warn("store", "detail", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// Infof learns which file of the value log badger is about to collect.
func (l badgerLog) Infof(format string, args ...any) {
	if format != "Rewriting fid: %d" {
		return
	}
	number, _ := args[0].(uint32)
	if err := protectCollectedLog(l.tables.dir, number, l); err != nil {
		l.log.Warn("cannot check a file of the value log", "error", err)
	}
}

// Debugf learns that a compaction has read tables, which it has not yet deleted.
func (l badgerLog) Debugf(format string, _ ...any) {
	if strings.Contains(format, "LOG Compact. Added") {
		_ = l.tables.ifDue() // it fails the store
	}
}
