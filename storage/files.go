package storage

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/storage/badgerfile"
)

// The kinds of numbered file.
const (
	extTable    = ".sst"
	extMemtable = ".mem"
	extValueLog = ".vlog"
	// extKeptTable is a copy of a table that was found damaged while the store was open. See tablecheck.go.
	extKeptTable = ".damaged"
	// extKnownLoss is an empty file. It says that the value log file of its number has lost values, and
	// that this was reported. Badger may delete that file while keys still point to what it lost.
	extKnownLoss = ".lost"
)

func isStoreFile(name string) bool {
	return slices.Contains([]string{extTable, extMemtable, extValueLog, extKeptTable, extKnownLoss}, filepath.Ext(name)) ||
		slices.Contains([]string{badgerfile.Manifest, badgerfile.KeyRegistry, badgerfile.Discard, lockFile, commitsFile}, name)
}

// lockFile is badger's.
const lockFile = "LOCK"

func numberedName[N uint32 | uint64](number N, ext string) string {
	return fmt.Sprintf("%06d%s", number, ext)
}

// A numberedFile is one of a kind of which a store has many.
type numberedFile struct {
	name   string
	number uint64
	size   int64
}

// numberedFiles lists a store's files by kind, oldest first.
func numberedFiles(dir string) (map[string][]numberedFile, error) {
	entries, err := storeFiles(dir)
	if err != nil {
		return nil, err
	}
	byKind := map[string][]numberedFile{}
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		number, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), ext), 10, 64)
		if err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		byKind[ext] = append(byKind[ext], numberedFile{entry.Name(), number, info.Size()})
	}
	for _, files := range byKind {
		slices.SortFunc(files, func(a, b numberedFile) int { return cmp.Compare(a.number, b.number) })
	}
	return byKind, nil
}

// searchNumber is the index of a file in a list from numberedFiles, or -1.
func searchNumber(files []numberedFile, number uint64) int {
	at, found := slices.BinarySearchFunc(files, number, func(f numberedFile, n uint64) int { return cmp.Compare(f.number, n) })
	if !found {
		return -1
	}
	return at
}

func hasNumber(files []numberedFile, number uint64) bool { return searchNumber(files, number) >= 0 }
