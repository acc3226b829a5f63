package session_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestManyOfflineSessionsShareAMessageAndKeepTheirOwnInOrder(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		const size = 500
		var fleet []*client
		for n := range size {
			fleet = append(fleet, f.persistentClient(fmt.Sprint(n)))
		}
		giveAll := func(k kind, label string) {
			before := f.store.Size()
			e, p := k.begin(label)
			f.store.BeginAtomic()
			for _, c := range fleet {
				c.Deliver(e, p)
			}
			f.store.EndAtomic()
			if f.settle(); f.store.Size()-before > 3*size {
				t.Errorf("%q takes %d bytes", label, f.store.Size()-before)
			}
		}
		giveAll(qos1, "first")
		fleet[0].give(qos1, "own")
		f.settle()
		giveAll(qos2, "second")
		giveAll(qos1.brief(), "expired")
		giveAll(kind{qos: 1, expiry: time.Hour}, "third")
		f.restart()
		f.sweep()
		f.wantDrops(drops{message.DropExpired: size})
		f.settle()
		giveAll(qos1, "fourth")
		fleet[0].connect(2).wantAll("first", "own", "second", "third", "fourth")
		for _, c := range fleet[1:] {
			st.Equal(t, "queued", c.Queued(), 4)
			c.End()
		}
		f.wantEmptyStore()
	})
}

func TestADormantSessionKeepsToItsLimitAndDropsQoS0(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(1).give(qos1, "sent")
		c.wantAll("sent")
		interrupt()
		f.shared.MaxQueue = 2
		c.give(qos0, "offline")
		c.give(qos1, "a", "b", "too many")
		st.Equal(t, "whether it has stored bytes", c.StoredBytes() > 0, true)
		f.wantDrops(drops{message.DropOffline: 1, message.DropQueueFull: 1})
		c.connect(1).give(qos0, "behind")
		c.wantAll("a", "b", "behind")
	})
}

func TestAConnectedSessionThatIsDormantStillTakesEveryMessage(t *testing.T) {
	bothKinds(t, func(t *testing.T, _ *fixture, c *client) {
		c.connect(10).give(qos0, "a")
		c.want("a")
		st.Equal(t, "queued", c.Queued(), 0)
		st.Equal(t, "would store", c.WouldStore(), c.Persistent())
		st.Equal(t, "has room for a group's messages", c.HasRoomFor(nil), true)
		c.give(qos1, "b")
		c.give(qos0, "c")
		c.wantAll("b", "c")
	})
}
