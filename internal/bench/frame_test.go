package bench

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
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
func plainFrames(stream []byte, maxSize int) (frames []frame) {
	for len(stream) > 0 {
		length, n := binary.Uvarint(stream[1:])
		if n <= 0 || n > maxLengthBytes || 1+n+int(length) > min(len(stream), maxSize) {
			break
		}
		size := 1 + n + int(length)
		frames = append(frames, frame{header: stream[0], body: stream[1+n : size]})
		stream = stream[size:]
	}
	return frames
}

func FuzzFrameReader(f *testing.F) {
	f.Add(newBatch("a/b", 1, Shape{Batch: 9}).bytes, uint8(0))
	f.Add(newBatch("a/b", 1, Shape{Batch: 9, QoS: 1}).bytes, uint8(200))
	f.Add(appendPacket(appendPuback(nil, 7), headerPublish, make([]byte, 300)), uint8(2))
	f.Add(appendPacket(nil, headerPublish, make([]byte, smallBuffer)), uint8(255))
	f.Add([]byte{headerPublish, 0x80, 0x80, 0x80, 0x80, 0}, uint8(1))
	f.Add([]byte{headerPublish | 2, 3, 0, 1, 'a', headerPublish, 2, 0xff, 0xff}, uint8(9))

	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		reader := frameReader{source: chunkReader{bytes.NewReader(stream), int(chunk) + 1}, buffer: make([]byte, smallBuffer)}
		for i, want := range plainFrames(stream, smallBuffer) {
			got, err := reader.next()
			if err != nil || got.header != want.header || !slices.Equal(got.body, want.body) {
				t.Fatalf("frame %d is %v, %v; want %v", i, got, err, want)
			}
			if _, payload, err := got.splitPublish(); err == nil && !bytes.HasSuffix(got.body, payload) {
				t.Fatalf("payload %v is not the end of %v", payload, got.body)
			}
		}
		if extra, err := reader.next(); err == nil {
			t.Fatalf("read %v after the last frame", extra)
		}
	})
}
