package session

import (
	"math"
	"testing"

	"github.com/vtmq/vtmq/storage"
)

func TestPacketIDsSkipThoseInUse(t *testing.T) {
	var fresh, restored inflightList
	q := new(subqueue)
	fresh.add(q, 1, fresh.freeID(), 1)
	restored.restore(q, []storage.Inflight{{Seq: 1, PacketID: 1}})
	for name, fs := range map[string]*inflightList{"fresh": &fresh, "restored": &restored} {
		for seq := range uint64(3 * math.MaxUint16) {
			packetID := fs.freeID()
			if packetID <= 1 {
				t.Fatalf("%s: issued %d, which is invalid or in use", name, packetID)
			}
			fs.add(q, seq+2, packetID, 1)
			fs.remove(fs.find(packetID))
		}
	}
}

func TestVacateFindsTheFirstFlightToSendAgain(t *testing.T) {
	var fs inflightList
	q := &subqueue{next: 5}
	for seq := range uint64(4) {
		fs.add(q, seq+1, fs.freeID(), 1)
	}
	fs.list[0].Released = true
	fs.remove(1)
	if first := fs.clearWindow(q); first != 3 || fs.inWindow != 0 || fs.bySeq(q, 2) >= 0 || fs.list[fs.bySeq(q, 4)].PacketID != 4 {
		t.Errorf("got %d with %+v", first, fs)
	}
}
