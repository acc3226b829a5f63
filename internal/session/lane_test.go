package session

import (
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

func TestReadingSkipsWhatLiesBetweenFlights(t *testing.T) {
	s := New(nil, 1, "member", true)
	l := &s.main
	l.next, l.tail = 9000, 9001
	s.flights.restore(l, []storage.Flight{{Seq: 5, PacketID: 1}, {Seq: 2000, PacketID: 2, Released: true}, {Seq: 4000, PacketID: 3}})
	l.rewind()
	for _, want := range []uint64{5, 4000, 9000} {
		if l.cursor != want {
			t.Fatalf("it would read at %d, want %d", l.cursor, want)
		}
		l.loaded([]storage.Entry{{Body: storage.NewBody(&message.Message{})}})
	}
}
