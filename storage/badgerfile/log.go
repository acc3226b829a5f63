package badgerfile

import (
	"encoding/binary"
	"hash/crc32"
)

// A memtable's file and a file of the value log are both a header and then entries:
//
//	header  the ID of an encryption key, which is 8 zeros here, and 12 bytes that are then unused
//	entry   bits, a zero, varints for the key's and the value's length and the expiry, key, value, CRC-32C

const (
	// LogHeaderSize is the size of a log that has no entries.
	LogHeaderSize = 20
	// KeyIDSize is how many zeros start a log.
	KeyIDSize = 8

	longestEntryHeader = 2 + 3 + 5 + 1
	longestKey         = 1 << 16
)

// entryHeader returns where the key and the value of an entry start, and the size of it all.
func entryHeader(data []byte) (key, value, size int, ok bool) {
	if len(data) < longestEntryHeader || data[1] != 0 {
		return 0, 0, 0, false
	}
	keySize, n := binary.Uvarint(data[2:5])
	if n <= 0 || keySize <= versionSize || keySize > longestKey {
		return 0, 0, 0, false
	}
	valueSize, m := binary.Uvarint(data[2+n : 7+n])
	if m <= 0 || valueSize >= 1<<30 || data[2+n+m] != 0 {
		return 0, 0, 0, false
	}
	key = 3 + n + m
	value = key + int(keySize)
	return key, value, value + int(valueSize) + crc32.Size, true
}

// entryAt returns the sound entry at an offset and where it ends, or else an end of 0.
func entryAt(data []byte, at int) (e Entry, end int) {
	key, value, size, ok := entryHeader(data[at:])
	if !ok || size > len(data)-at {
		return e, 0
	}
	summed := data[at : at+size-crc32.Size]
	if sumOf(summed) != uint64(binary.BigEndian.Uint32(data[at+len(summed):])) {
		return e, 0
	}
	return newEntry(summed[0], summed[key:value], summed[value:], at+value), at + size
}

// readLog visits each sound entry, with where it starts and ends.
func readLog(data []byte, visit func(e Entry, start, end int)) {
	for at := LogHeaderSize; at < len(data); {
		if e, end := entryAt(data, at); end > 0 {
			visit(e, at, end)
			at = end
		} else {
			at = pastDamage(data, at)
		}
	}
}

// pastDamage is where the next sound entry starts. It first believes the damaged entry's own
// length, so that it does not take something inside a value for an entry.
func pastDamage(data []byte, at int) int {
	if _, _, size, ok := entryHeader(data[at:]); ok && size < len(data)-at {
		if _, end := entryAt(data, at+size); end > 0 {
			return at + size
		}
	}
	for at++; at+2 < len(data); at++ {
		// No key is empty. This test is all that the zeros at the end of a log cost.
		if data[at+2] == 0 {
			continue
		}
		if _, end := entryAt(data, at); end > 0 {
			return at
		}
	}
	return len(data)
}

// ReadMemtable visits the sound entries of a memtable's file, apart from those of a last transaction
// that was never finished. replayed is set for those that badger would take, which end at the first bad byte.
//
// It returns the offset of that byte if a later transaction follows, or else 0. A crash can tear only the last.
func ReadMemtable(data []byte, visit func(e Entry, replayed bool)) (damagedAt int) {
	var pending []Entry
	var unreplayed uint64 // the version of a transaction that the first bad byte cuts off
	soundEnd := LogHeaderSize
	readLog(data, func(e Entry, start, end int) {
		replayed := start == soundEnd
		if replayed {
			soundEnd = end
		}
		if e.bits&(inTransaction|isCommit) != 0 {
			if !replayed && unreplayed != 0 && unreplayed != e.Version {
				damagedAt = soundEnd
			}
			if unreplayed = e.Version; replayed && e.bits&isCommit != 0 {
				unreplayed = 0
			}
		}
		if e.bits&isCommit == 0 {
			pending = append(pending, e)
		}
		if e.bits&inTransaction == 0 {
			for _, e := range pending {
				visit(e, replayed)
			}
			pending = pending[:0]
		}
	})
	return damagedAt
}
