package control

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// BackupCommand streams a backup in parts, so that it needs no port or login of its own.
const BackupCommand = "backup"

const (
	backupPart = 1 << 20
	maxBackups = 4
	// An open backup pins the store as it was, so one that is not read is given up.
	backupIdleTimeout = 30 * time.Second
)

type backups struct {
	write   func(io.Writer) error
	writers sync.WaitGroup

	mu      sync.Mutex
	open    map[string]*openBackup // by the cursor of its next part
	running int
	closed  bool
}

type openBackup struct {
	*io.PipeReader
	idle *time.Timer
}

func (s *Service) backup(c call) (Reply, error) {
	b, err := s.backups.take(c.Cursor)
	if err != nil {
		return Reply{}, err
	}
	data, err := io.ReadAll(io.LimitReader(b, backupPart))
	if err != nil || len(data) < backupPart {
		last := Reply{Data: data}
		if damage := s.broker.Inspect.StoreDamage(); damage != "" {
			last.Note = "the store is damaged, and the backup lacks what cannot be read (" + damage + ")"
		}
		return last, err
	}
	return Reply{Data: data, Cursor: s.backups.keep(b)}, nil
}

// take begins a backup or continues one. A cursor works once, so no part is skipped unnoticed.
func (bs *backups) take(cursor string) (*openBackup, error) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if b := bs.open[cursor]; b != nil {
		delete(bs.open, cursor)
		b.idle.Stop()
		return b, nil
	}
	switch {
	case cursor != "":
		return nil, fmt.Errorf("no backup is at this cursor; one that is not read for %s is given up", backupIdleTimeout)
	case bs.closed:
		return nil, errors.New("the broker is stopping")
	case bs.running >= maxBackups:
		return nil, fmt.Errorf("%d backups are running already", maxBackups)
	}
	bs.running++
	reader, writer := io.Pipe()
	bs.writers.Go(func() {
		writer.CloseWithError(bs.write(writer))
		bs.mu.Lock()
		defer bs.mu.Unlock()
		bs.running--
	})
	return &openBackup{PipeReader: reader}, nil
}

func (bs *backups) keep(b *openBackup) (cursor string) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	cursor = rand.Text()
	b.idle = time.AfterFunc(backupIdleTimeout, func() {
		if b, err := bs.take(cursor); err == nil {
			b.Close()
		}
	})
	if bs.open[cursor] = b; bs.closed {
		b.Close()
	}
	return cursor
}

// Close gives up the open backups, and waits until none is reading the store.
func (s *Service) Close() {
	bs := &s.backups
	bs.mu.Lock()
	bs.closed = true
	for _, b := range bs.open {
		b.idle.Stop()
		b.Close()
	}
	bs.mu.Unlock()
	bs.writers.Wait()
}
