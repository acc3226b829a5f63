package client

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// chunkReader returns at most size bytes from each read.
type chunkReader struct {
	io.Reader
	size int
}

func (r chunkReader) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), r.size)])
}

// plainFrames is the obvious parser, for a stream that is all in memory.
func plainFrames(stream []byte, maxSize int) (frames []Packet) {
	for len(stream) > 0 {
		length, n := binary.Uvarint(stream[1:])
		if n <= 0 || n > 4 || 1+n+int(length) > min(len(stream), maxSize) {
			break
		}
		size := 1 + n + int(length)
		frames = append(frames, Packet{First: stream[0], Body: stream[1+n : size]})
		stream = stream[size:]
	}
	return frames
}

func FuzzReader(f *testing.F) {
	const headerPublish = byte(wire.Publish) << 4
	for _, m := range []message.Message{{Payload: make([]byte, 64)}, {Payload: make([]byte, 300), QoS: 1}, {Payload: make([]byte, smallBuffer)}} {
		f.Add(bytes.Repeat(AppendPublish(nil, "a/b", 7, m), 9), uint8(len(m.Payload)))
	}
	f.Add([]byte{headerPublish, 0x80, 0x80, 0x80, 0x80, 0}, uint8(1))
	f.Add([]byte{headerPublish | 2, 3, 0, 1, 'a', headerPublish, 2, 0xff, 0xff}, uint8(9))

	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		reader := NewReader(chunkReader{bytes.NewReader(stream), int(chunk) + 1}, smallBuffer)
		for i, want := range plainFrames(stream, smallBuffer) {
			got, err := reader.Next()
			if err != nil || got.First != want.First || !slices.Equal(got.Body, want.Body) {
				t.Fatalf("frame %d is %v, %v; want %v", i, got, err, want)
			}
			if _, payload, err := got.SplitPublish(); err == nil && !bytes.HasSuffix(got.Body, payload) {
				t.Fatalf("payload %v is not the end of %v", payload, got.Body)
			}
		}
		if extra, err := reader.Next(); err == nil {
			t.Fatalf("read %v after the last frame", extra)
		}
	})
}
