package session_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// bothInterruptions runs a test in which a persistent client loses its connection, and again with a restart instead.
func bothInterruptions(t *testing.T, test func(t *testing.T, f *fixture, c *client, interrupt func())) {
	t.Parallel()
	t.Run("detach", func(t *testing.T) {
		run(t, func(t *testing.T, f *fixture) {
			c := f.persistentClient("c")
			test(t, f, c, func() { c.Detach() })
		})
	})
	t.Run("restart", func(t *testing.T) {
		run(t, func(t *testing.T, f *fixture) { test(t, f, f.persistentClient("c"), f.restart) })
	})
}

func TestUnacknowledgedMessagesComeFirstWithTheirPacketIDs(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(3).give(qos1, "a", "b", "c")
		c.want("a", "b", "c")
		before := []uint16{c.packetIDs["a"], c.packetIDs["c"]}
		c.ack("b")
		interrupt()
		c.give(qos1, "d")
		c.connect(3).want("a again", "c again", "d")
		st.Equal(t, "packet IDs", []uint16{c.packetIDs["a"], c.packetIDs["c"]}, before)
		c.ack("d", "c", "a")
		interrupt()
		c.connect(3).want()
		f.wantEmptyStore()
	})
}

func TestASmallerReceiveMaximumAlsoBoundsWhatIsSentAgain(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, _ *fixture, c *client, interrupt func()) {
		c.connect(3).give(qos1, "a", "b", "c")
		c.want("a", "b", "c")
		interrupt()
		c.connect(1).want("a again")
		c.ack("b", "a") // the client answers the first copy of b
		c.want("c again")
	})
}

func TestOutgoingQoS2ResumesAtEachStep(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(3).give(qos2, "completed", "released", "sent")
		c.want("completed", "released", "sent")
		c.pubrec("completed")
		c.pubrec("released")
		c.ack("completed")
		interrupt()
		c.connect(3).want("PUBREL released", "sent again")
		c.pubrec("sent")
		c.want("PUBREL sent")
		c.ack("released", "sent")
		f.wantEmptyStore()
	})
}

func TestEachStepOfOutgoingQoS2WaitsForItsCommit(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		c := f.persistentClient("c").connect(10)
		f.store.BeginAtomic() // nothing is committed until it ends
		c.give(qos1, "a")
		c.give(qos2, "b")
		early := c.link.take()
		f.store.EndAtomic()
		st.Equal(t, "packets before the commit", early, []packet{{label: "a", topic: "t", id: 1, qos: 1}})
		c.want("b")

		f.store.BeginAtomic()
		c.pubrec("b")
		waits := !f.store.Committed(c.link.take()[0].after)
		f.store.EndAtomic()
		st.Equal(t, "PUBREL waits", waits, true)
	})
}

func TestAMessageThatNeverLeftIsNotMarkedAsARepeat(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		c := f.persistentClient("c").connect(10)
		c.link.setBusy(true)
		c.give(qos2, "a", "b")
		c.want()
		c.Detach()
		c.connect(10).want("a", "b")
	})
}

func TestAnswersFromAnEarlierConnectionAreIgnored(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		c := f.persistentClient("c").connect(10)
		c.give(qos1, "a")
		c.give(qos2, "b")
		c.want("a", "b")
		earlier := c.link
		c.Detach()
		c.connect(10).want("a again", "b again")
		c.HandleAck(earlier, c.packetIDs["a"], new(session.Flusher))
		c.HandlePubrec(earlier, c.packetIDs["b"], new(session.Flusher))
		c.want()
		st.Equal(t, "unacknowledged", c.Unacknowledged(), 2)
	})
}

// The client may hold the packet ID, and would take the next message under it for a repeat.
func TestQoS2ThatCannotBeSentAgainIsReleased(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(1).give(qos2, "a")
		c.want("a")
		interrupt()
		c.denied = "t"
		c.connect(1).want("PUBREL a")
		f.wantDrops(drops{message.DropNotAuthorized: 1})
	})
}

func TestIncomingPacketIDsAreKeptUntilPubrel(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, _ *fixture, c *client, interrupt func()) {
		c.connect(1)
		st.Equal(t, "PUBREC waits", c.SavePacketID(7) != 0, true)
		c.SavePacketID(8)
		ticket, known := c.HandlePubrel(8)
		st.Equal(t, "8 was known, and its PUBCOMP waits", known && ticket != 0, true)
		interrupt()
		c.connect(1)
		taken, count := c.AwaitingPubrel(7)
		st.Equal(t, "only 7 is taken", taken && count == 1, true)
		_, known = c.HandlePubrel(8)
		st.Equal(t, "8 is known", known, false)
	})
}
