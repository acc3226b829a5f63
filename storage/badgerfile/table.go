package badgerfile

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/dgraph-io/badger/v4/fb"
)

// A table is its blocks and then its index. Lengths are 4 bytes, big-endian.
//
//	block     entries, the offset of each, their number, the checksum of all that, the checksum's length
//	entry     how much of its key is that of the block's first, the length of the rest, the rest, bits, a byte, expiry, value
//	index     a flatbuffer, its length, its checksum, the checksum's length
//	checksum  a protobuf with the CRC-32C as field 2

// TableDamage is what is wrong with a table. It is zero for a sound one.
type TableDamage struct {
	// Index is set if the table's end is cut off or changed. Its blocks are then not counted.
	Index bool
	// Blocks is how many blocks are damaged.
	Blocks int
}

// ReadTable visits the entries of each sound block, in order. visit may be nil.
func ReadTable(data []byte, visit func(Entry)) (damage TableDamage) {
	index, ok := tableIndex(data)
	if !ok {
		findBlocks(data, visit)
		return TableDamage{Index: true}
	}
	var block fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&block, i)
		start := int(block.Offset())
		if end := start + int(block.Len()); end > len(data) || !readBlock(data[start:end], start, visit) {
			damage.Blocks++
		}
	}
	return damage
}

// cutCounted splits off a length at the end of data, and as many units before that.
func cutCounted(data []byte, unit int) (rest, counted []byte, ok bool) {
	end := len(data) - 4
	if end < 0 {
		return nil, nil, false
	}
	start := int64(end) - int64(binary.BigEndian.Uint32(data[end:]))*int64(unit)
	if start < 0 {
		return nil, nil, false
	}
	return data[:start], data[start:end], true
}

// cutChecksum splits off the checksum that ends data.
func cutChecksum(data []byte) (rest []byte, sum uint64, ok bool) {
	const sumField = 2 << 3
	rest, message, ok := cutCounted(data, 1)
	if len(message) == 0 {
		return rest, 0, ok // protobuf leaves out a zero
	}
	sum, size := binary.Uvarint(message[1:])
	return rest, sum, message[0] == sumField && size > 0 && size == len(message)-1
}

func sumOf(data []byte) uint64 { return uint64(crc32.Checksum(data, castagnoli)) }

func tableIndex(data []byte) (*fb.TableIndex, bool) {
	rest, sum, hasSum := cutChecksum(data)
	_, index, _ := cutCounted(rest, 1)
	if !hasSum || len(index) == 0 || sumOf(index) != sum {
		return nil, false
	}
	return fb.GetRootAsTableIndex(index, 0), true
}

// findBlocks does without the index. A block starts where something that looks like a checksum ends.
func findBlocks(data []byte, visit func(Entry)) {
	const longestChecksum = 6
	var afterBlock, afterChecksum int
	for end := 4; end <= len(data); end++ {
		if size := data[end-1]; size == 0 || size > longestChecksum {
			continue
		} else if _, _, ok := cutChecksum(data[:end]); !ok {
			continue
		}
		// A value can hold what looks like a checksum, so the end of the last sound block is tried too.
		const longestBlock = 64 << 10
		if readBlock(data[afterChecksum:end], afterChecksum, visit) ||
			afterBlock < afterChecksum && end-afterBlock < longestBlock && readBlock(data[afterBlock:end], afterBlock, visit) {
			afterBlock = end
		}
		afterChecksum = end
	}
}

// readBlock reports whether the block, which lies at offset in its file, is sound.
func readBlock(block []byte, offset int, visit func(Entry)) bool {
	summed, sum, hasSum := cutChecksum(block)
	entries, starts, _ := cutCounted(summed, 4)
	if !hasSum || len(starts) == 0 || sumOf(summed) != sum {
		return false
	}
	var first, key []byte
	for order := binary.NativeEndian; len(starts) > 0 && visit != nil; starts = starts[4:] {
		start, end := int(order.Uint32(starts)), len(entries)
		if len(starts) > 4 {
			end = min(int(order.Uint32(starts[4:])), end)
		}
		if start+4 > end {
			return false
		}
		shared, keyEnd := int(order.Uint16(entries[start:])), start+4+int(order.Uint16(entries[start+2:]))
		// The store gives no entry an expiry, so that takes one byte.
		value := keyEnd + 3
		if shared > len(first) || value > end {
			return false
		}
		if key = append(append(key[:0], first[:shared]...), entries[start+4:keyEnd]...); len(key) <= versionSize {
			return false
		}
		if first == nil {
			first = entries[start+4 : keyEnd]
		}
		visit(newEntry(entries[keyEnd], key, entries[value:end], offset+value))
	}
	return true
}
