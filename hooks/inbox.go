package hooks

import "io"

const (
	minReadBuffer = 512
	maxReadBuffer = 64 << 10
	// After this many reads in a row that used under a quarter of the buffer, it is halved.
	lightReadsToShrink = 16
)

// An inbox is a read buffer whose size adapts to the traffic. It grows only as bytes arrive,
// never because a packet says that they will.
type inbox struct {
	buffer     []byte
	start, end int
	filled     bool // the last read filled the buffer
	lightReads int
}

func (in *inbox) data() []byte { return in.buffer[in.start:in.end] }

// fill reads more. need is the size of the packet in hand, or 0 if that is not known yet.
func (in *inbox) fill(from io.Reader, need int) (int, error) {
	kept, size := in.data(), len(in.buffer)
	switch {
	case size == 0:
		size = minReadBuffer
	case len(kept) == size || in.filled && size < maxReadBuffer:
		size = min(size*2, max(need, maxReadBuffer))
	case size > maxReadBuffer && max(need, len(kept)) < maxReadBuffer:
		size = maxReadBuffer
	case in.lightReads >= lightReadsToShrink && size > minReadBuffer && need < size/2:
		size, in.lightReads = max(size/2, minReadBuffer), 0
	}
	if size != len(in.buffer) {
		in.buffer = make([]byte, size)
		copy(in.buffer, kept)
	} else if in.start > 0 {
		copy(in.buffer, kept)
	}
	in.start, in.end = 0, len(kept)

	n, err := from.Read(in.buffer[in.end:])
	in.end += n
	in.filled = in.end == size
	if in.lightReads++; in.end > size/4 {
		in.lightReads = 0
	}
	if n > 0 {
		return n, nil // an error comes again with the next read
	}
	return 0, err
}
