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
	for name, il := range map[string]*inflightList{"fresh": &fresh, "restored": &restored} {
		for seq := range uint64(3 * math.MaxUint16) {
			packetID := il.freeID()
			if packetID <= 1 {
				t.Fatalf("%s: issued %d, which is invalid or in use", name, packetID)
			}
			il.add(q, seq+2, packetID, 1)
			il.remove(il.find(packetID))
		}
	}
}

func TestVacateFindsTheFirstFlightToSendAgain(t *testing.T) {
	var il inflightList
	q := &subqueue{next: 5}
	for seq := range uint64(4) {
		il.add(q, seq+1, il.freeID(), 1)
	}
	il.list[0].Released = true
	il.remove(1)
	if first := il.clearWindow(q); first != 3 || il.inWindow != 0 || il.bySeq(q, 2) >= 0 || il.list[il.bySeq(q, 4)].PacketID != 4 {
		t.Errorf("got %d with %+v", first, il)
	}
}
