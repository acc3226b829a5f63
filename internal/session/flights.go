package session

import (
	"cmp"
	"math"
	"slices"

	"github.com/vtmq/vtmq/storage"
)

// flights are the deliveries that have a packet ID and are not finished, oldest first.
// Clients acknowledge in order, so a search almost always ends at the first.
type flights struct {
	list     []flight
	occupied int    // how many count against this connection's window
	issued   uint64 // how many packet IDs have been tried
}

type flight struct {
	storage.Flight
	issue     uint64 // the value of issued that gave its packet ID
	occupying bool
}

func (fs *flights) restore(stored []storage.Flight) {
	for _, f := range stored {
		fs.list = append(fs.list, flight{Flight: f})
	}
	fs.issued = math.MaxUint16 // so that freeID looks before it issues
}

func (fs *flights) stored() []storage.Flight {
	stored := make([]storage.Flight, len(fs.list))
	for i, f := range fs.list {
		stored[i] = f.Flight
	}
	return stored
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

func (fs *flights) add(seq uint64, packetID uint16) {
	fs.list = append(fs.list, flight{storage.Flight{Seq: seq, PacketID: packetID}, fs.issued, true})
	fs.occupied++
}

func (fs *flights) occupy(f *flight) {
	if !f.occupying {
		f.occupying = true
		fs.occupied++
	}
}

// vacate empties the window, and returns the first entry to send again, or else next.
func (fs *flights) vacate(next uint64) uint64 {
	fs.occupied = 0
	for i := range fs.list {
		f := &fs.list[i]
		if f.occupying = false; !f.Released {
			next = min(next, f.Seq)
		}
	}
	return next
}

func (fs *flights) find(packetID uint16) int {
	for i := range fs.list {
		if fs.list[i].PacketID == packetID {
			return i
		}
	}
	return -1
}

// bySeq is for persistent sessions, whose flights are in the order of their entries.
func (fs *flights) bySeq(seq uint64) *flight {
	at, found := slices.BinarySearchFunc(fs.list, seq, func(f flight, seq uint64) int { return cmp.Compare(f.Seq, seq) })
	if !found {
		return nil
	}
	return &fs.list[at]
}

func (fs *flights) remove(at int) {
	if fs.list[at].occupying {
		fs.occupied--
	}
	if len(fs.list) == 1 {
		fs.list = fs.list[:0]
		return
	}
	copy(fs.list[1:], fs.list[:at])
	fs.list = fs.list[1:]
}
