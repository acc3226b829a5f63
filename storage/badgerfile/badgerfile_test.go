package badgerfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

func FuzzRead(f *testing.F) {
	builder := table.NewTableBuilder(table.Options{BlockSize: 64, TableSize: 1 << 10})
	defer builder.Close()
	for _, key := range []string{"a", "ab", "b", "c"} {
		builder.Add(y.KeyWithTs([]byte(key), 1), y.ValueStruct{Value: []byte("a value")}, 0)
	}
	f.Add(builder.Finish())
	log := make([]byte, LogHeaderSize+64)
	cover(log[LogHeaderSize:])
	f.Add(log)
	f.Fuzz(func(t *testing.T, data []byte) {
		check := func(e Entry) {
			if !bytes.HasPrefix(data[e.Offset:], e.Value) || len(e.Key) == 0 {
				t.Errorf("the entry %+v is not in the file", e)
			}
		}
		ReadTable(data, check)
		ReadMemtable(data, func(e Entry, _ bool) { check(e) })
		SoundDiscard(data)
	})
}

func TestCoverFitsAnyLength(t *testing.T) {
	t.Parallel()
	for size := 32; size < 17_000; size++ {
		data := make([]byte, size)
		cover(data)
		if e, end := entryAt(data, 0); end != size || !e.Deleted() {
			t.Fatalf("the entry that covers %d bytes ends at %d", size, end)
		}
	}
}

func TestCoverDamageLeavesTheValueUnreadable(t *testing.T) {
	t.Parallel()
	const size = 5000
	data, path := make([]byte, LogHeaderSize+2*size), filepath.Join(t.TempDir(), "log")
	cover(data[LogHeaderSize+size:])
	if err := errors.Join(os.WriteFile(path, data, 0o600), CoverDamage(path)); err != nil {
		t.Fatal(err)
	}
	length, err := SoundLength(path)
	data, readErr := ReadFile(path, nil)
	if err != nil || readErr != nil || length != int64(len(data)) {
		t.Errorf("badger can read %d of %d bytes: %v, %v", length, len(data), err, readErr)
	}
	if _, end := entryAt(data, LogHeaderSize); end == LogHeaderSize+size {
		t.Error("a pointer to the damaged value finds a sound entry")
	}
}

// badSector is a file of ones whose second sector cannot be read.
type badSector struct{}

func (badSector) ReadAt(data []byte, offset int64) (int, error) {
	for i := range data {
		if (offset+int64(i))/4096 == 1 {
			return i, errors.New("input/output error")
		}
		data[i] = 1
	}
	return len(data), nil
}

func TestReadingGoesOnAfterABadSector(t *testing.T) {
	t.Parallel()
	data := bytes.Repeat([]byte{9}, 10_000)
	readAround(badSector{}, data, 4000)
	want := bytes.Join([][]byte{bytes.Repeat([]byte{1}, 96), make([]byte, 4096), bytes.Repeat([]byte{1}, 10_000-96-4096)}, nil)
	if !bytes.Equal(data, want) {
		t.Error("got other bytes than ones around a sector of zeros")
	}
}
