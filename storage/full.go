package storage

import (
	"errors"
	"fmt"
)

// minFreeToOpen is what badger may write while it opens. It maps its files into memory,
// so on a full disk it does not get an error: the process dies of SIGBUS.
const minFreeToOpen = 16 << 20

// The errors of Full. Only ErrDiskFull bears on what is not a message.
var (
	ErrMaxSize  = errors.New("the store is full: it holds storage.max_size")
	ErrDiskFull = errors.New("the store is full: the disk has less than storage.min_free left")
)

// Size implements Backend.
func (s *Store) Size() int64 { return s.size.Load() }

// Full implements Backend.
func (s *Store) Full() error {
	// Read in the order that bytes move, so that none is missed on its way.
	waiting := s.waiting.Load() + s.writing.Load()
	switch {
	case s.options.MinFree > 0 && s.free.Load()-waiting < s.options.MinFree:
		return ErrDiskFull
	case s.options.MaxSize > 0 && s.size.Load()+waiting >= s.options.MaxSize:
		return ErrMaxSize
	}
	return nil
}

// NearlyFull implements Backend.
func (s *Store) NearlyFull() error {
	switch {
	case s.options.MinFree > 0 && s.free.Load()/2 < s.options.MinFree:
		return errors.New("the disk has less than twice storage.min_free left")
	case s.options.MaxSize > 0 && s.Size() >= s.options.MaxSize-s.options.MaxSize/5:
		return errors.New("the store holds 80% of storage.max_size or more")
	}
	return nil
}

func (s *Store) measureFree() error {
	free, err := freeSpace(s.options.Dir)
	if err != nil {
		return fmt.Errorf("measure free space: %w", err)
	}
	s.free.Store(int64(free))
	return nil
}
