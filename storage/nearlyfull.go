package storage

import "errors"

// AutoMinFree as Options.MinFree is a quarter of the disk, within autoMinFreeRange.
const AutoMinFree = -1

// NearlyFull returns why the store will soon be Full, or nil.
func (s *Store) NearlyFull() error {
	switch o := s.options; {
	case o.MinFree > 0 && s.free.Load()/2 < o.MinFree:
		return errors.New("the disk has less than twice storage.min_free left")
	case o.MaxSize > 0 && s.size.Load() >= o.MaxSize/5*4:
		return errors.New("it holds 80% of storage.max_size")
	}
	return nil
}
