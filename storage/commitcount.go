package storage

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
)

// Badger cannot tell that its latest writes are gone. So each transaction stores its own number under
// keyCommits, and once it is done that number also goes to a file of ours. A store that lacks a number,
// or ends before the one in the file, has lost commits. The file is not synced: if it lags, it only proves less.
//
// The file holds the number, whether commits up to it survive a power loss, and the CRC-32 of both.
const commitsFile = "COMMITS"

// keyCommits sorts among the keys that most commits write, so it seldom widens a compaction.
const keyCommits = "tc"

// A commitCount is the content of commitsFile.
type commitCount struct {
	Count  uint64
	Synced bool
}

func (c commitCount) encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, c) // its size is fixed
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func decodeCommitCount(data []byte) (c commitCount, ok bool) {
	_, err := binary.Decode(data, binary.BigEndian, &c)
	return c, err == nil && string(c.encode()) == string(data)
}

// A commitCounter numbers the transactions of an open database.
type commitCounter struct {
	mu   sync.Mutex
	file *os.File
	commitCount
}

func openCommitCounter(dir string, count commitCount) (*commitCounter, error) {
	file, err := os.OpenFile(filepath.Join(dir, commitsFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	c := &commitCounter{file: file, commitCount: count}
	// This one sync keeps an earlier run's Synced from outliving a power loss in this one.
	if err := errors.Join(c.save(), file.Truncate(int64(len(count.encode()))), file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return c, nil
}

func (c *commitCounter) save() error {
	_, err := c.file.WriteAt(c.encode(), 0)
	return err
}

// number runs a transaction, which must include the op that it is given.
func (c *commitCounter) number(transact func(op) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := transact(op{key: keyCommits, value: appendNumbers(nil, c.Count+1)}); err != nil {
		return err
	}
	c.Count++
	_ = c.save() // the commit is safe whether or not the file keeps up
	return nil
}

// close is told whether every commit has reached the disk.
func (c *commitCounter) close(synced bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Synced = c.Synced || synced
	return errors.Join(c.save(), c.file.Close())
}
