package session

import (
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

func TestReadingSkipsWhatLiesBetweenFlights(t *testing.T) {
	s := New(nil, 1, "member", true)
	q := &s.main
	q.next, q.tail = 9000, 9001
	s.inflight.restore(q, []storage.Inflight{{Seq: 5, PacketID: 1}, {Seq: 2000, PacketID: 2, Released: true}, {Seq: 4000, PacketID: 3}})
	q.rewind()
	for _, want := range []uint64{5, 4000, 9000} {
		if q.cursor != want {
			t.Fatalf("it would read at %d, want %d", q.cursor, want)
		}
		q.loaded([]storage.Entry{{Body: storage.NewBody(&message.Message{})}})
	}
}
