package session

import (
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// An inflightList has the deliveries that have a packet ID and are not finished, oldest first. Clients
// acknowledge in order, so a search almost always ends at the first.
type inflightList struct {
	list     []inflight
	backing  []inflight // the array that list is a window into
	inWindow int        // how many count against this connection's window
	issued   uint64     // how many packet IDs have been tried
}

type inflight struct {
	storage.Inflight
	subqueue   *subqueue
	redelivery *redeliveryCopy // set if the subqueue isVolatileGroup
	issue      uint64          // the value of issued that gave its packet ID
	inWindow   bool
}

func (fs *inflightList) restore(q *subqueue, stored []storage.Inflight) {
	for _, f := range stored {
		fs.list = append(fs.list, inflight{Inflight: f, subqueue: q})
	}
	fs.issued = math.MaxUint16 // this makes freeID check each ID against the list
}

func (fs *inflightList) stored(q *subqueue) []storage.Inflight {
	stored := make([]storage.Inflight, 0, len(fs.list))
	for i := range fs.list {
		if f := &fs.list[i]; f.subqueue == q {
			stored = append(stored, f.Inflight)
		}
	}
	return stored
}

// first returns a subqueue's oldest message in flight, or nil.
func (fs *inflightList) first(q *subqueue) *inflight {
	for i := range fs.list {
		if fs.list[i].subqueue == q {
			return &fs.list[i]
		}
	}
	return nil
}

// freeID returns a packet ID that is not in use. IDs are issued in a cycle, so the next one can be in use only
// if the oldest message in flight is a whole cycle old.
func (fs *inflightList) freeID() uint16 {
	for {
		packetID := uint16(fs.issued%math.MaxUint16) + 1
		fs.issued++
		if len(fs.list) == 0 || fs.issued-fs.list[0].issue < math.MaxUint16 || fs.find(packetID) < 0 {
			return packetID
		}
	}
}

func (fs *inflightList) add(q *subqueue, seq uint64, packetID uint16, qos message.QoS) *inflight {
	stored := storage.Inflight{Seq: seq, PacketID: packetID, ExactlyOnce: qos == message.ExactlyOnce}
	if len(fs.list) == cap(fs.list) {
		fs.makeRoom()
	}
	fs.list = append(fs.list, inflight{Inflight: stored, subqueue: q, issue: fs.issued})
	f := &fs.list[len(fs.list)-1]
	fs.enterWindow(f)
	return f
}

// makeRoom moves the list back to the start of its memory, which it keeps at two to eight times the need.
func (fs *inflightList) makeRoom() {
	if need := len(fs.list) + 1; len(fs.backing) < 2*need || len(fs.backing) > 8*need {
		fs.backing = make([]inflight, 3*need)
	}
	count := copy(fs.backing, fs.list)
	clear(fs.backing[count:])
	fs.list = fs.backing[:count]
}

func (fs *inflightList) enterWindow(f *inflight) {
	if !f.inWindow {
		f.inWindow = true
		if fs.inWindow++; f.subqueue.load != nil {
			*f.subqueue.load++
		}
	}
}

func (fs *inflightList) leaveWindow(f *inflight) {
	if f.inWindow {
		f.inWindow = false
		if fs.inWindow--; f.subqueue.load != nil {
			*f.subqueue.load--
		}
	}
}

// clearWindow stops counting a subqueue's messages against the window. It returns the first entry that has to
// be sent or sent again.
func (fs *inflightList) clearWindow(q *subqueue) uint64 {
	for i := range fs.list {
		if f := &fs.list[i]; f.subqueue == q {
			fs.leaveWindow(f)
		}
	}
	return fs.nextToSend(q, 0)
}

// nextToSend is the first entry of a durable subqueue, from seq on, that has yet to be sent or sent again.
func (fs *inflightList) nextToSend(q *subqueue, seq uint64) uint64 {
	for i := range fs.list {
		if f := &fs.list[i]; f.subqueue == q && f.Seq >= seq && !f.Released {
			return f.Seq
		}
	}
	return max(seq, q.next)
}

func (fs *inflightList) find(packetID uint16) int {
	for i := range fs.list {
		if fs.list[i].PacketID == packetID {
			return i
		}
	}
	return -1
}

// bySeq returns the index in list of a durable subqueue's entry, or -1 if that is not in flight.
func (fs *inflightList) bySeq(q *subqueue, seq uint64) int {
	for i := range fs.list {
		if f := &fs.list[i]; f.subqueue == q && f.Seq >= seq {
			if f.Seq == seq {
				return i
			}
			break
		}
	}
	return -1
}

func everyInflight(storage.Inflight) bool { return true }

// unconfirmed reports whether the client has yet to say that it has the message.
func unconfirmed(f storage.Inflight) bool { return !f.Released }

// exclusive reports whether no other client may be given the message, which holds for QoS 2 [MQTT-4.8.2-4]
// [MQTT-4.8.2-5].
func exclusive(f storage.Inflight) bool { return f.ExactlyOnce }

func (fs *inflightList) count(q *subqueue, chosen func(storage.Inflight) bool) (count int) {
	for i := range fs.list {
		if f := &fs.list[i]; f.subqueue == q && chosen(f.Inflight) {
			count++
		}
	}
	return count
}

func (fs *inflightList) removeAll(q *subqueue, chosen func(storage.Inflight) bool) (removed []inflight) {
	fs.list = slices.DeleteFunc(fs.list, func(f inflight) bool {
		if f.subqueue != q || !chosen(f.Inflight) {
			return false
		}
		fs.leaveWindow(&f)
		removed = append(removed, f)
		return true
	})
	return removed
}

func (fs *inflightList) remove(at int) {
	fs.leaveWindow(&fs.list[at])
	fs.list[at].redelivery.recycle()
	fs.list[at].redelivery = nil
	if len(fs.list) == 1 {
		fs.list = fs.list[:0]
		return
	}
	copy(fs.list[1:], fs.list[:at])
	fs.list[0].redelivery = nil
	fs.list = fs.list[1:]
}
