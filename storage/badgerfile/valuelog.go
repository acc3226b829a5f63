package badgerfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
)

// ReadValue returns the value that a pointer refers to, if that is sound and belongs to the key.
func ReadValue(file io.ReaderAt, p Pointer, key string) (value []byte, ok bool) {
	data := make([]byte, p.Size)
	readAround(file, data, int64(p.Offset))
	e, end := entryAt(data, 0)
	return e.Value, end == len(data) && string(e.Key) == key
}

// SoundLength is how far badger can read a file of the value log.
func SoundLength(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	in, length := bufio.NewReaderSize(file, 256<<10), int64(LogHeaderSize)
	_, _ = in.Discard(LogHeaderSize) // what cannot be read ends the sound part, here and below
	for {
		head, _ := in.Peek(longestEntryHeader)
		_, _, size, ok := entryHeader(head)
		var sum uint32
		for left := size - crc32.Size; ok && left > 0; {
			part, _ := in.Peek(min(left, in.Size()))
			sum, left, ok = crc32.Update(sum, castagnoli, part), left-len(part), len(part) > 0
			_, _ = in.Discard(len(part))
		}
		var stored uint32
		if !ok || binary.Read(in, binary.BigEndian, &stored) != nil || stored != sum {
			return length, nil
		}
		length += int64(size)
	}
}

// CoverDamage turns each damaged stretch of a value log file into entries that badger passes over.
// Badger would otherwise discard all the sound entries after the first. The damaged values stay unreadable.
func CoverDamage(path string) error {
	data, err := ReadFile(path, nil)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	soundEnd := LogHeaderSize
	readLog(data, func(_ Entry, start, end int) {
		// There are two entries, since one would pass for the value that was there. A stretch too short
		// for them lies inside a damaged value, which holds what looks like an entry.
		const first = 32
		if stretch := data[soundEnd:start]; len(stretch) >= 2*first && err == nil {
			cover(stretch[:first])
			cover(stretch[first:])
			_, err = file.WriteAt(stretch, int64(soundEnd))
		} else if len(stretch) > 0 {
			return
		}
		soundEnd = end
	})
	return errors.Join(err, file.Sync(), file.Close())
}

// cover makes one deleted entry of data.
func cover(data []byte) {
	summed := data[:len(data)-crc32.Size]
	// A longer key takes up the byte that is left over where the value's length needs one less.
	for keySize := versionSize + 1; ; keySize++ {
		for lengthSize := 1; lengthSize <= binary.MaxVarintLen32; lengthSize++ {
			length := binary.AppendUvarint(nil, uint64(len(summed)-4-lengthSize-keySize))
			if len(length) == lengthSize {
				copy(summed, bytes.Join([][]byte{{isDelete, 0, byte(keySize)}, length, {0}}, nil))
				binary.BigEndian.PutUint32(data[len(summed):], uint32(sumOf(summed)))
				return
			}
		}
	}
}
