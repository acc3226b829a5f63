package hooks

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
)

// take reads one packet of a known size, as the read loop does.
func take(t *testing.T, in *inbox, from io.Reader, size int) []byte {
	t.Helper()
	for len(in.data()) < size {
		in.need = size
		if _, err := in.fill(from); err != nil {
			t.Fatal(err)
		}
	}
	in.start += size
	return in.buffer[in.start-size : in.start]
}

func TestInboxKeepsEveryByteAsItGrowsAndShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	stream := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(stream)
	var in inbox
	from := iotest.HalfReader(bytes.NewReader(stream))
	for rest := stream; len(rest) > 0; {
		size := min(len(rest), 1+random.IntN(1<<random.IntN(19)))
		if !bytes.Equal(take(t, &in, from, size), rest[:size]) {
			t.Fatalf("a packet of %d bytes changed", size)
		}
		rest = rest[size:]
	}
}

func TestInboxFollowsTheBytesThatArrive(t *testing.T) {
	in := inbox{need: 100 << 20}
	if _, err := in.fill(bytes.NewReader(make([]byte, 5))); err != nil || len(in.buffer) != minReadBuffer {
		t.Fatalf("five bytes of a huge packet: buffer of %d, %v", len(in.buffer), err)
	}
	take(t, &in, bytes.NewReader(make([]byte, 1<<20-5)), 1<<20)
	for range 200 {
		take(t, &in, bytes.NewReader(make([]byte, 2)), 2)
	}
	if len(in.buffer) != minReadBuffer {
		t.Errorf("after a large packet and many small ones the buffer is %d bytes", len(in.buffer))
	}
}

func TestInboxKeepsEveryByteBetweenSharedBuffersAndNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	stream := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(stream)
	var in, other inbox
	from := bytes.NewReader(stream)
	for rest := stream; len(rest) > 0; {
		in.need = min(len(rest), 1+random.IntN(1<<random.IntN(19)))
		for len(in.data()) < in.need {
			in.release()
			other.borrow()
			clear(other.buffer)
			other.release()
			in.borrow()
			if _, err := in.read(io.LimitReader(from, 1+random.Int64N(1<<random.IntN(18)))); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(in.data()[:in.need], rest[:in.need]) {
			t.Fatalf("a packet of %d bytes changed", in.need)
		}
		in.start, rest = in.start+in.need, rest[in.need:]
	}
	if in.release(); in.buffer != nil {
		t.Errorf("an empty inbox keeps %d bytes", len(in.buffer))
	}
}
