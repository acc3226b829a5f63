package session

import (
	"math"
	"testing"

	"github.com/vtmq/vtmq/storage"
)

func TestPacketIDsSkipThoseInUse(t *testing.T) {
	var fresh, restored flights
	fresh.add(1, fresh.freeID())
	restored.restore([]storage.Flight{{Seq: 1, PacketID: 1}})
	for name, fs := range map[string]*flights{"fresh": &fresh, "restored": &restored} {
		for seq := range uint64(3 * math.MaxUint16) {
			packetID := fs.freeID()
			if packetID <= 1 {
				t.Fatalf("%s: issued %d, which is invalid or in use", name, packetID)
			}
			fs.add(seq+2, packetID)
			fs.remove(fs.find(packetID))
		}
	}
}

func TestVacateFindsTheFirstFlightToSendAgain(t *testing.T) {
	var fs flights
	for seq := range uint64(4) {
		fs.add(seq+1, fs.freeID())
	}
	fs.list[0].Released = true
	fs.remove(1)
	if first := fs.vacate(5); first != 3 || fs.occupied != 0 || fs.bySeq(2) != nil || fs.bySeq(4).PacketID != 4 {
		t.Errorf("got %d with %+v", first, fs)
	}
}
