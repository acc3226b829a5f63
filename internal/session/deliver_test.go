package session_test

import (
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestReceiveMaximumBoundsWhatIsUnacknowledged(t *testing.T) {
	bothKinds(t, func(t *testing.T, _ *fixture, c *client) {
		c.connect(2)
		c.give(qos1, "a")
		c.give(qos2, "b")
		c.give(qos1, "c", "d")
		c.want("a", "b")
		st.Equal(t, "queued and unacknowledged", []int{c.Queued(), c.Unacknowledged()}, []int{4, 2})
		c.pubrec("b")
		c.want("PUBREL b") // it takes its place in the window until PUBCOMP
		c.ack("b")
		c.want("c")
		c.ack("b")
		c.want()
		c.ack("a")
		c.want("d")
	})
}

func TestTheWindowIsBoundedWhateverTheClientAsksFor(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.connect(65535).give(qos1, numbers(0, session.MaxWindow+10)...)
		c.want(numbers(0, session.MaxWindow)...)
	})
}

func TestADeliveryHasTheLowerQoSOfMessageAndSubscription(t *testing.T) {
	bothKinds(t, func(t *testing.T, _ *fixture, c *client) {
		c.connect(10)
		for published := range message.ExactlyOnce + 1 {
			for subscribed := range message.ExactlyOnce + 1 {
				e, p := kind{qos: published}.begin("m")
				e.QoS = subscribed
				c.Deliver(e, p)
				st.Equal(t, "QoS", c.read()[0].qos, min(published, subscribed))
			}
		}
	})
}

func TestABacklogGoesToDiskAndComesBackInOrder(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, c *client) {
		c.connect(5).give(bulky, numbers(0, 200)...)
		c.want(numbers(0, 5)...)
		if stored := c.StoredBytes(); stored < 1_500_000 {
			t.Errorf("only %d bytes of 2 MB are on disk", stored)
		}
		// A new message must not overtake the backlog, even when there is room in memory for it.
		for n := 5; n < 100; n += 5 {
			c.ack(numbers(n-5, n)...)
			c.give(bulky, numbers(195+n, 200+n)...)
			c.want(numbers(n, n+5)...)
		}
		c.ack(numbers(95, 100)...)
		c.wantAll(numbers(100, 295)...)
		st.Equal(t, "queued", c.Queued(), 0)
		f.wantDrops(drops{})
		f.wantEmptyStore()
	})
}

func TestPublishersWaitOnlyForPersistentSessions(t *testing.T) {
	bothKinds(t, func(t *testing.T, _ *fixture, c *client) {
		c.connect(1)
		st.Equal(t, "QoS 0 waits", c.give(qos0, "a") != 0, false)
		st.Equal(t, "a message that is sent at once waits", c.give(qos1, "b") != 0, c.Persistent())
		st.Equal(t, "WouldStore with a short backlog", c.WouldStore(), c.Persistent())
		st.Equal(t, "a message that overflows waits", c.give(bulky, numbers(0, 50)...) != 0, c.Persistent())
		st.Equal(t, "WouldStore with a long backlog", c.WouldStore(), true)
	})
}

func TestABusyLinkDelaysQoS1AndLosesQoS0(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		c.connect(10).link.setBusy(true)
		c.give(qos0, "lost")
		c.give(qos1, "a", "b")
		c.want()
		c.link.setBusy(false)
		c.Resume()
		c.want("a", "b")
		f.wantDrops(drops{message.DropSlowConsumer: 1})
	})
}

func TestQoS0StaysBehindWhatWaitsOnItsTopic(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.connect(1).give(qos1, "a", "b")
		c.give(qos0, "c")
		// After a rename, a message has the old name among its others.
		e, p := kind{topic: "new"}.begin("d")
		p.Begin([]string{"new", "t"}, p.Message())
		c.Deliver(e, p)
		c.wantAll("a", "b", "c", "d")
	})
}

func TestALongBacklogOfOneTopicKeepsItsOrderAcrossQoS(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.connect(3)
		for i, label := range numbers(0, 100) {
			c.give(kind{qos: []message.QoS{2, 0, 1, 0, 0, 1, 1}[i%7], padding: 10_000}, label)
		}
		c.wantAll(numbers(0, 100)...)
	})
}

func TestAMessageThatIsTooLargeIsSkippedAndFreesItsPlace(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		c.connect(1).link.maxSize = 100
		c.give(kind{padding: 200}, "unreliable")
		c.give(bulky, "direct")
		c.give(qos1, "a")
		c.give(bulky, "waited")
		c.give(qos1, "b")
		c.wantAll("a", "b")
		f.wantDrops(drops{message.DropTooLarge: 3})
		f.wantEmptyStore()
	})
}

func TestMaxQueueRefusesTheNewest(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		f.shared.MaxQueue = 3
		c.connect(1).give(qos1, numbers(0, 5)...)
		c.wantAll("0", "1", "2")
		c.give(qos1, "later")
		c.wantAll("later")
		f.wantDrops(drops{message.DropQueueFull: 2})
	})
}

func TestAnOfflineSessionKeepsAllButQoS0(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		c := f.persistentClient("c")
		c.give(qos1, "a")
		c.give(qos0, "lost")
		c.give(qos2, "b")
		c.give(bulky, numbers(0, 100)...)
		f.wantDrops(drops{message.DropOffline: 1})
		f.restart()
		st.Equal(t, "queued", c.Queued(), 102)
		c.connect(10).give(qos0, "last")
		c.wantAll(slices.Concat([]string{"a", "b"}, numbers(0, 100), []string{"last"})...)
		f.wantEmptyStore()
	})
}

func TestWhatHasWaitedIsCheckedAgainstTheClientsRights(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		c := f.persistentClient("c")
		c.give(kind{topic: "secret", qos: 1}, "a")
		c.give(qos1, "b")
		c.denied = "secret"
		c.connect(1).wantAll("b")
		f.wantDrops(drops{message.DropNotAuthorized: 1})
	})
}

func TestEndDeletesAndCountsWhatTheClientNeverConfirmed(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, c *client) {
		c.connect(2).give(qos2, "confirmed", "unconfirmed")
		c.give(bulky, numbers(0, 50)...)
		c.want("confirmed", "unconfirmed")
		c.pubrec("confirmed")
		c.Detach()
		c.End()
		c.give(qos1, "late")
		st.Equal(t, "queued", c.Queued(), 0)
		f.wantDrops(drops{message.DropSessionEnded: 52})
		f.wantEmptyStore()
	})
}

func TestOneReplayOfRetainedValuesMayPassMaxQueueAndTheNextMayNot(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		f.shared.MaxQueue = 3
		c.connect(1).giveRetained(qos1, numbers(0, 5)...)
		c.giveRetained(qos1, numbers(0, 5)...)
		c.wantAll(numbers(0, 5)...)
		f.wantDrops(drops{message.DropQueueFull: 5})
	})
}

func TestRetainedValuesOutwaitABusyLinkWhateverTheirQoS(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		c.connect(1).link.setBusy(true)
		c.giveRetained(kind{padding: 10_000}, numbers(0, 50)...)
		c.give(qos0, "50")
		c.link.setBusy(false)
		c.Resume()
		c.wantAll(numbers(0, 51)...)
		f.wantDrops(drops{})
	})
}
