package storage

import (
	"errors"
	"fmt"
	"math"

	"github.com/vtmq/vtmq/internal/wait"
)

// minFreeToOpen is what badger may write while it opens. It maps its files into memory,
// so on a full disk it does not get an error: the process dies of SIGBUS.
const minFreeToOpen = 16 << 20

// maxCompaction is more than one compaction writes before it deletes its inputs. In a
// smaller store, one compaction can rewrite every table.
const maxCompaction = 1 << 30

// The errors of Full. Only ErrDiskFull bears on what is not a message.
var (
	ErrMaxSize  = errors.New("the store is full: it holds storage.max_size")
	ErrDiskFull = errors.New("the store is full: the disk is down to storage.min_free, or to the room that compacting needs")
)

// ErrLongQueue is what FullFor adds to the errors of Full.
var ErrLongQueue = errors.New("the store is full for long queues")

// AnyQueue is a size for FullFor that no queue exceeds.
const AnyQueue = math.MaxInt64

// Size implements Backend.
func (s *Store) Size() int64 { return s.size.Load() + s.recordings.size.Load() }

// Full implements Backend.
func (s *Store) Full() error { return s.FullFor(0) }

// FullFor implements Backend. A queue is long if it holds a hundredth of the room.
func (s *Store) FullFor(queueBytes int64) error {
	total, left, full := s.room()
	if full == nil && left < total/10 && queueBytes >= max(total/100, 1) {
		return ErrLongQueue
	}
	return full
}

// room returns the size of the store at the nearer of its limits, how far it is from that, and which limit it has reached.
func (s *Store) room() (total, left int64, full error) {
	// Read in the order that bytes move, so that none is missed on its way.
	waiting := s.waiting.Load() + s.writing.Load()
	used := s.size.Load() + waiting
	left = math.MaxInt64 - used
	if s.options.MaxSize > 0 {
		if left = s.options.MaxSize - used; left <= 0 {
			full = ErrMaxSize
		}
	}
	if s.options.MinFree > 0 {
		onDisk := s.free.Load() - waiting - s.reserve(waiting)
		if left = min(left, onDisk); onDisk < 0 {
			full = ErrDiskFull
		}
	}
	return used + max(left, 0), left, full
}

// Room implements Backend.
func (s *Store) Room() int64 {
	total, _, _ := s.room()
	return total
}

// DiskSize implements Backend. It is 0 if the folder cannot be read, which fails the store anyway.
func (s *Store) DiskSize() int64 {
	disk, _ := measureFootprint(s.options.Dir)
	return disk.tables + disk.valueLog
}

// NearlyFull implements Backend.
func (s *Store) NearlyFull() error {
	switch {
	case s.options.MinFree > 0 && s.free.Load()/2 < s.reserve(0):
		return errors.New("the disk has less than twice the space left that must stay free (storage.min_free)")
	case s.options.MaxSize > 0 && s.size.Load() >= s.options.MaxSize-s.options.MaxSize/5:
		return errors.New("the store holds 80% of storage.max_size or more")
	}
	return nil
}

// reserve is the disk space that must stay free. Badger compacts when it sees fit, so
// there must always be room for that.
func (s *Store) reserve(waiting int64) int64 {
	return max(s.options.MinFree, min(s.tables.Load()+waiting, maxCompaction)+minFreeToOpen)
}

// awaitRoom holds up commits while the next could hit the end of the disk, as it can when
// another program has filled it. Meanwhile the store is Full and nothing is acknowledged.
func (s *Store) awaitRoom() error {
	for logged := false; s.options.MinFree > 0; logged = true {
		waiting := s.waiting.Load() + s.recordings.waiting.Load()
		free, _, err := diskSpace(s.options.Dir)
		if err != nil || waiting == 0 || int64(free) >= memtableSize+waiting {
			return err
		}
		s.free.Store(int64(free))
		if !logged {
			s.options.Log.Error("the disk has no space left: nothing can be stored or removed until some is freed", "dir", s.options.Dir)
		}
		if wait.For(s.stopping, fullMaintainEvery) {
			return errors.New("the disk has no space for the last commit")
		}
	}
	return nil
}

func (s *Store) measureFree() error {
	free, _, freeErr := diskSpace(s.options.Dir)
	disk, diskErr := measureFootprint(s.options.Dir)
	if err := errors.Join(freeErr, diskErr); err != nil {
		return fmt.Errorf("measure free space: %w", err)
	}
	s.tables.Store(disk.tables)
	s.free.Store(int64(free))
	return nil
}
