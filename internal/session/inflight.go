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
	backing  []inflight      // the array that list is a window into
	longest  int             // that list has been since makeRoom
	inWindow int             // how many count against this connection's window
	issued   uint64          // how many packet IDs have been tried
	ring     *redeliveryRing // nil until a group's message needs it
}

type inflight struct {
	storage.Inflight
	subqueue   *subqueue
	redelivery *redeliveryCopy // set if the subqueue isVolatileGroup
	issue      uint64          // the value of issued that gave its packet ID
	inWindow   bool
}

func (il *inflightList) restore(q *subqueue, stored []storage.Inflight) {
	for _, f := range stored {
		il.list = append(il.list, inflight{Inflight: f, subqueue: q})
	}
	il.issued = math.MaxUint16 // this makes freeID check each ID against the list
}

func (il *inflightList) stored(q *subqueue) []storage.Inflight {
	stored := make([]storage.Inflight, 0, len(il.list))
	for i := range il.list {
		if f := &il.list[i]; f.subqueue == q {
			stored = append(stored, f.Inflight)
		}
	}
	return stored
}

// first returns a subqueue's oldest message in flight, or nil.
func (il *inflightList) first(q *subqueue) *inflight {
	for i := range il.list {
		if il.list[i].subqueue == q {
			return &il.list[i]
		}
	}
	return nil
}

// freeID returns a packet ID that is not in use. IDs are issued in a cycle, so the next one can be in use only
// if the oldest message in flight is a whole cycle old.
func (il *inflightList) freeID() uint16 {
	for {
		packetID := uint16(il.issued%math.MaxUint16) + 1
		il.issued++
		if len(il.list) == 0 || il.issued-il.list[0].issue < math.MaxUint16 || il.find(packetID) < 0 {
			return packetID
		}
	}
}

func (il *inflightList) add(q *subqueue, seq uint64, packetID uint16, qos message.QoS) *inflight {
	stored := storage.Inflight{Seq: seq, PacketID: packetID, ExactlyOnce: qos == message.ExactlyOnce}
	if len(il.list) == cap(il.list) {
		il.makeRoom()
	}
	il.list = append(il.list, inflight{Inflight: stored, subqueue: q, issue: il.issued})
	il.longest = max(il.longest, len(il.list))
	f := &il.list[len(il.list)-1]
	il.enterWindow(f)
	return f
}

// makeRoom moves the list back to the start of its memory, which it keeps at two to eight times the recent need.
// Going by the length of the moment would allocate anew for each burst.
func (il *inflightList) makeRoom() {
	if need := max(il.longest, len(il.list)+1); len(il.backing) < 2*need || len(il.backing) > 8*need {
		il.backing = make([]inflight, 3*need)
	}
	count := copy(il.backing, il.list)
	clear(il.backing[count:])
	il.list, il.longest = il.backing[:count], 0
}

func (il *inflightList) enterWindow(f *inflight) {
	if !f.inWindow {
		f.inWindow = true
		if il.inWindow++; f.subqueue.load != nil {
			*f.subqueue.load++
		}
	}
}

func (il *inflightList) leaveWindow(f *inflight) {
	if f.inWindow {
		f.inWindow = false
		if il.inWindow--; f.subqueue.load != nil {
			*f.subqueue.load--
		}
	}
}

// clearWindow stops counting a subqueue's messages against the window. It returns the first entry that has to
// be sent or sent again.
func (il *inflightList) clearWindow(q *subqueue) uint64 {
	for i := range il.list {
		if f := &il.list[i]; f.subqueue == q {
			il.leaveWindow(f)
		}
	}
	return il.nextToSend(q, 0)
}

// nextToSend is the first entry of a durable subqueue, from seq on, that has yet to be sent or sent again.
func (il *inflightList) nextToSend(q *subqueue, seq uint64) uint64 {
	for i := range il.list {
		if f := &il.list[i]; f.subqueue == q && f.Seq >= seq && !f.Released {
			return f.Seq
		}
	}
	return max(seq, q.next)
}

func (il *inflightList) find(packetID uint16) int {
	for i := range il.list {
		if il.list[i].PacketID == packetID {
			return i
		}
	}
	return -1
}

// bySeq returns the index in list of a durable subqueue's entry, or -1 if that is not in flight.
func (il *inflightList) bySeq(q *subqueue, seq uint64) int {
	for i := range il.list {
		if f := &il.list[i]; f.subqueue == q && f.Seq >= seq {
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

func (il *inflightList) count(q *subqueue, chosen func(storage.Inflight) bool) (count int) {
	for i := range il.list {
		if f := &il.list[i]; f.subqueue == q && chosen(f.Inflight) {
			count++
		}
	}
	return count
}

func (il *inflightList) removeAll(q *subqueue, chosen func(storage.Inflight) bool) (removed []inflight) {
	il.list = slices.DeleteFunc(il.list, func(f inflight) bool {
		if f.subqueue != q || !chosen(f.Inflight) {
			return false
		}
		il.leaveWindow(&f)
		removed = append(removed, f)
		return true
	})
	return removed
}

func (il *inflightList) remove(at int) {
	il.leaveWindow(&il.list[at])
	il.list[at].redelivery.recycle()
	il.list[at].redelivery = nil
	if len(il.list) == 1 {
		il.list = il.list[:0]
		return
	}
	copy(il.list[1:], il.list[:at])
	il.list[0].redelivery = nil
	il.list = il.list[1:]
}
