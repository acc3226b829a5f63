package hooks

import (
	"io"
	"sync"
)

const (
	minReadBuffer = 256
	maxReadBuffer = 64 << 10
	// After this many reads in a row that used under a quarter of the buffer, it is halved.
	lightReadsToShrink = 16
	// Input below smallInput is quick to handle, and cheap to copy to and from a shared buffer.
	smallInput = 4 << 10
)

// sharedBuffers are lent for one read and its packets, so a loop uses the same one over and over.
var sharedBuffers = sync.Pool{New: func() any { return new([maxReadBuffer]byte) }}

// An inbox is a read buffer. A connection that waits in a read calls fill, and has a buffer whose size
// adapts to its traffic. One that reads only what is ready calls borrow, read and release.
// Either way the buffer grows only as bytes arrive, never because a packet says that they will.
type inbox struct {
	buffer     []byte
	start, end int
	need       int  // the size of the packet in hand, or 0 if that is not known yet
	borrowed   bool // buffer is one of sharedBuffers
	filled     bool // the last read filled the buffer
	lightReads uint8
}

func (in *inbox) data() []byte { return in.buffer[in.start:in.end] }

// fill waits for more.
func (in *inbox) fill(from io.Reader) (int, error) {
	in.makeRoom()
	n, err := in.read(from)
	if in.lightReads = min(in.lightReads+1, lightReadsToShrink); in.end > len(in.buffer)/4 {
		in.lightReads = 0
	}
	return n, err
}

// makeRoom resizes the buffer if need be, and moves the data to its start.
func (in *inbox) makeRoom() {
	kept, size := len(in.data()), len(in.buffer)
	switch {
	case size == 0:
		size = minReadBuffer
	case kept == size || in.filled && size < maxReadBuffer:
		size = max(min(size*2, max(in.need, maxReadBuffer)), size)
	case size > maxReadBuffer && max(in.need, kept) < maxReadBuffer:
		size = maxReadBuffer
	case in.lightReads == lightReadsToShrink && size > minReadBuffer && max(in.need, kept) < size/2:
		size, in.lightReads = max(size/2, minReadBuffer), 0
	}
	if size != len(in.buffer) {
		in.moveTo(make([]byte, size))
	} else if in.start > 0 {
		in.moveTo(in.buffer)
	}
}

// moveTo puts the data at the start of a buffer, and gives back a shared one that it has left.
func (in *inbox) moveTo(buffer []byte) {
	in.start, in.end = 0, copy(buffer, in.data())
	if in.borrowed && len(buffer) != len(in.buffer) {
		sharedBuffers.Put((*[maxReadBuffer]byte)(in.buffer))
		in.borrowed = false
	}
	in.buffer = buffer
}

func (in *inbox) read(from io.Reader) (int, error) {
	n, err := from.Read(in.buffer[in.end:])
	if n == 0 {
		return 0, err
	}
	in.end += n
	in.filled = in.end == len(in.buffer)
	return n, nil // an error comes again with the next read
}

// borrow makes room for a read: in a shared buffer, unless much is left from the last.
func (in *inbox) borrow() {
	if in.borrowed || len(in.data()) >= smallInput {
		in.makeRoom()
		return
	}
	in.moveTo(sharedBuffers.Get().(*[maxReadBuffer]byte)[:])
	in.borrowed, in.lightReads = true, 0
}

// release keeps only what has not been handled, which is usually nothing.
func (in *inbox) release() {
	switch kept := in.data(); {
	case len(kept) == 0:
		in.moveTo(nil)
	case len(kept) == len(in.buffer): // nothing would be saved
	case in.borrowed || len(kept) < smallInput:
		in.moveTo(make([]byte, len(kept)))
	}
}
