package session

import (
	"math"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// flights are the deliveries that have a packet ID and are not finished, oldest first.
// Clients acknowledge in order, so a search almost always ends at the first.
type flights struct {
	list     []flight
	room     []flight // the memory that list slides along
	occupied int      // how many count against this connection's window
	issued   uint64   // how many packet IDs have been tried
}

type flight struct {
	storage.Flight
	lane      *lane
	kept      *keptEntry // if the lane lends
	issue     uint64     // the value of issued that gave its packet ID
	occupying bool
}

func (fs *flights) restore(l *lane, stored []storage.Flight) {
	for _, f := range stored {
		fs.list = append(fs.list, flight{Flight: f, lane: l})
	}
	fs.issued = math.MaxUint16 // so that freeID looks before it issues
}

func (fs *flights) stored(l *lane) []storage.Flight {
	stored := make([]storage.Flight, 0, len(fs.list))
	for i := range fs.list {
		if f := &fs.list[i]; f.lane == l {
			stored = append(stored, f.Flight)
		}
	}
	return stored
}

// first is the oldest flight of a lane, or nil.
func (fs *flights) first(l *lane) *flight {
	for i := range fs.list {
		if fs.list[i].lane == l {
			return &fs.list[i]
		}
	}
	return nil
}

// freeID returns a packet ID that is not in use. IDs go round, so one can only be in use
// if the oldest flight is a whole round old.
func (fs *flights) freeID() uint16 {
	for {
		packetID := uint16(fs.issued%math.MaxUint16) + 1
		fs.issued++
		if len(fs.list) == 0 || fs.issued-fs.list[0].issue < math.MaxUint16 || fs.find(packetID) < 0 {
			return packetID
		}
	}
}

func (fs *flights) add(l *lane, seq uint64, packetID uint16, qos message.QoS) *flight {
	stored := storage.Flight{Seq: seq, PacketID: packetID, ExactlyOnce: qos == message.ExactlyOnce}
	if len(fs.list) == cap(fs.list) {
		fs.makeRoom()
	}
	fs.list = append(fs.list, flight{Flight: stored, lane: l, issue: fs.issued})
	f := &fs.list[len(fs.list)-1]
	fs.occupy(f)
	return f
}

// makeRoom moves the list back to the start of its memory, which it keeps at two to eight times the need.
func (fs *flights) makeRoom() {
	if need := len(fs.list) + 1; len(fs.room) < 2*need || len(fs.room) > 8*need {
		fs.room = make([]flight, 3*need)
	}
	count := copy(fs.room, fs.list)
	clear(fs.room[count:])
	fs.list = fs.room[:count]
}

func (fs *flights) occupy(f *flight) {
	if !f.occupying {
		f.occupying = true
		if fs.occupied++; f.lane.load != nil {
			*f.lane.load++
		}
	}
}

func (fs *flights) leave(f *flight) {
	if f.occupying {
		f.occupying = false
		if fs.occupied--; f.lane.load != nil {
			*f.lane.load--
		}
	}
}

// vacate takes a lane out of the window, and returns its first entry to send again, or else its next.
func (fs *flights) vacate(l *lane) uint64 {
	for i := range fs.list {
		if f := &fs.list[i]; f.lane == l {
			fs.leave(f)
		}
	}
	return fs.owed(l, 0)
}

// owed is the first entry of a durable lane, from seq on, that has yet to be sent or sent again.
func (fs *flights) owed(l *lane, seq uint64) uint64 {
	for i := range fs.list {
		if f := &fs.list[i]; f.lane == l && f.Seq >= seq && !f.Released {
			return f.Seq
		}
	}
	return max(seq, l.next)
}

func (fs *flights) find(packetID uint16) int {
	for i := range fs.list {
		if fs.list[i].PacketID == packetID {
			return i
		}
	}
	return -1
}

// bySeq finds the flight of an entry in a durable lane, or returns -1.
func (fs *flights) bySeq(l *lane, seq uint64) int {
	for i := range fs.list {
		if f := &fs.list[i]; f.lane == l && f.Seq >= seq {
			if f.Seq == seq {
				return i
			}
			break
		}
	}
	return -1
}

func everyFlight(storage.Flight) bool { return true }

// unconfirmed reports whether the client has yet to say that it has the message.
func unconfirmed(f storage.Flight) bool { return !f.Released }

// bound reports whether no other client may be given the message [MQTT-4.8.2-4] [MQTT-4.8.2-5].
func bound(f storage.Flight) bool { return f.ExactlyOnce }

func (fs *flights) count(l *lane, chosen func(storage.Flight) bool) (count int) {
	for i := range fs.list {
		if f := &fs.list[i]; f.lane == l && chosen(f.Flight) {
			count++
		}
	}
	return count
}

func (fs *flights) removeAll(l *lane, chosen func(storage.Flight) bool) (removed []flight) {
	fs.list = slices.DeleteFunc(fs.list, func(f flight) bool {
		if f.lane != l || !chosen(f.Flight) {
			return false
		}
		fs.leave(&f)
		removed = append(removed, f)
		return true
	})
	return removed
}

func (fs *flights) remove(at int) {
	fs.leave(&fs.list[at])
	fs.list[at].kept.recycle()
	fs.list[at].kept = nil
	if len(fs.list) == 1 {
		fs.list = fs.list[:0]
		return
	}
	copy(fs.list[1:], fs.list[:at])
	fs.list[0].kept = nil
	fs.list = fs.list[1:]
}
