package storage

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/storage/badgerfile"
)

// A source is the keys and values of a closed store, read from its files without badger.
type source struct {
	dir       string
	locations map[string]location
	redone    map[string][]byte // what an unfinished commit puts
	keys      []string          // sorted
	files     map[string]*os.File
	// unreadable has the keys whose values were found damaged, by file.
	unreadable map[string]map[string]bool
	err        error // the first fault that is not damage
}

func newSource(in *inspection) (*source, error) {
	locations, err := in.latest(func([]byte) bool { return true })
	if err != nil {
		return nil, err
	}
	// Where keys are lost, a live key may be lost too. Keeping a value that may have been resurrected is then
	// the lesser risk, unless it is a redo record.
	lostKeys := in.lostKeys()
	maps.DeleteFunc(locations, func(key string, l location) bool {
		_, live := locations[liveKey(key)]
		return l.pointer.File != 0 && !live && (!lostKeys || key[:1] == keyRedo)
	})
	s := &source{dir: in.dir, locations: locations, files: map[string]*os.File{}, unreadable: map[string]map[string]bool{}}
	s.keys = slices.Sorted(maps.Keys(locations))
	return s, nil
}

func (s *source) close() {
	for _, file := range s.files {
		_ = file.Close() // it was only read
	}
}

// withPrefix lists keys in order.
func (s *source) withPrefix(prefix string) []string {
	from, _ := slices.BinarySearch(s.keys, prefix)
	to := from
	for to < len(s.keys) && strings.HasPrefix(s.keys[to], prefix) {
		to++
	}
	return s.keys[from:to]
}

// value fails for a key that is missing or damaged.
func (s *source) value(key string) (value []byte, ok bool) {
	if value, ok = s.redone[key]; ok {
		return value, true
	}
	l, ok := s.locations[key]
	if !ok {
		return nil, false
	}
	name := l.file
	if l.pointer.File != 0 {
		name = numberedName(l.pointer.File, extValueLog)
	}
	switch file := s.open(name); {
	case file == nil:
		ok = false
	case l.pointer.File != 0:
		value, ok = badgerfile.ReadValue(file, l.pointer, key)
	default:
		value = make([]byte, l.size)
		_, err := file.ReadAt(value, l.offset)
		ok = err == nil
	}
	if ok {
		return value, true
	}
	if s.unreadable[name] == nil {
		s.unreadable[name] = map[string]bool{}
	}
	s.unreadable[name][key] = true
	return nil, false
}

func (s *source) open(name string) *os.File {
	if s.files[name] == nil {
		file, err := os.Open(filepath.Join(s.dir, name))
		if err == nil {
			s.files[name] = file
		} else if s.err == nil && !errors.Is(err, fs.ErrNotExist) {
			s.err = err
		}
	}
	return s.files[name]
}

// joined is the values of keys that are the parts of one record, if none is missing before the last.
func (s *source) joined(parts []string) (record []byte, ok bool) {
	for i, key := range parts {
		part, ok := s.value(key)
		if !ok || lastNumber([]byte(key)) != uint64(i) {
			return nil, false
		}
		record = append(record, part...)
	}
	return record, true
}

// finishRedo lays an unfinished commit over the keys. It fails if that commit cannot be read.
func (s *source) finishRedo() bool {
	record, ok := s.joined(s.withPrefix(keyRedo))
	d := decoder{data: record}
	ops := d.ops()
	if !ok || d.err != nil {
		return false
	}
	s.redone = map[string][]byte{}
	for _, o := range ops {
		if delete(s.locations, o.key); o.value != nil {
			s.redone[o.key] = o.value
		}
	}
	s.keys = slices.AppendSeq(slices.Collect(maps.Keys(s.locations)), maps.Keys(s.redone))
	slices.Sort(s.keys)
	return true
}
