// Package badgerfile reads badger's files without opening the database.
//
// Badger trusts its files. It deletes the tables that its manifest does not list, cuts a log off at
// the first bad byte, takes a bad block for the end of a table, and panics on a bad index.
// The readers here accept any bytes, return only what a checksum vouches for, and go on past damage.
// They know the layouts of badger 4, without compression or encryption.
package badgerfile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
)

// The bits of an entry's first byte.
const (
	isDelete      = 1 << 0
	isPointer     = 1 << 1
	inTransaction = 1 << 6
	isCommit      = 1 << 7
)

// versionSize is the length of the version that ends each key.
const versionSize = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An Entry is one version of a key. Its slices are good only until the next entry is read.
type Entry struct {
	Key, Value []byte
	Version    uint64
	// Offset is where Value lies in its file.
	Offset int64

	bits byte
}

func newEntry(bits byte, versionedKey, value []byte, offset int) Entry {
	split := len(versionedKey) - versionSize
	return Entry{
		Key: versionedKey[:split], Version: ^binary.BigEndian.Uint64(versionedKey[split:]), Value: value, Offset: int64(offset), bits: bits,
	}
}

// Deleted reports whether the entry deletes its key.
func (e Entry) Deleted() bool { return e.bits&isDelete != 0 }

// A Pointer is the place of an entry in the value log. Files are numbered from 1.
type Pointer struct {
	File, Size, Offset uint32
}

// End is where the next entry starts.
func (p Pointer) End() int64 { return int64(p.Offset) + int64(p.Size) }

// Pointer says where the entry's value is, if that is in the value log.
func (e Entry) Pointer() (p Pointer, ok bool) {
	if e.bits&isPointer == 0 || len(e.Value) < 12 {
		return p, false
	}
	order := binary.NativeEndian
	return Pointer{order.Uint32(e.Value), order.Uint32(e.Value[4:]), order.Uint32(e.Value[8:])}, true
}

// ReadFile reads a whole file, into buffer if that has room.
func ReadFile(path string, buffer []byte) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := slices.Grow(buffer[:0], int(info.Size()))[:info.Size()]
	readAround(file, data, 0)
	return data, nil
}

// readAround fills data. Sectors that cannot be read become zeros, which no checksum accepts.
func readAround(file io.ReaderAt, data []byte, offset int64) {
	const sector = 4096
	for done := 0; done < len(data); {
		n, err := file.ReadAt(data[done:], offset+int64(done))
		done += n
		next := min(done+sector-int((offset+int64(done))%sector), len(data))
		if errors.Is(err, io.EOF) {
			next = len(data)
		}
		clear(data[done:next])
		done = next
	}
}
