package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// goOnline connects a device that keeps its state in a retained value.
func goOnline(b *h.Broker, id, state string) {
	b.Connect(h.Login{ID: id, Will: &h.Message{Topic: state, Payload: "offline", QoS: 1, Retain: true}}).Retain(state, "online")
}

// waitSessionsGone waits until the broker has dealt with the wills of these clean sessions.
func waitSessionsGone(t *testing.T, c *h.Client, ids ...string) {
	t.Helper()
	for _, id := range ids {
		h.Eventually(t, "the end of the session "+id, func() bool {
			c.WaitStat("clients/total", func(int) bool { return true })
			return !c.Control("kick", `{"client":"`+id+`","dry_run":true}`).OK
		})
	}
}

func TestLeftoverWillYieldsToANewerRetainedValue(t *testing.T) {
	eachRestart(t, func(t *testing.T, b *h.Broker, restart func()) {
		goOnline(b, "returns", "z/returns")
		goOnline(b, "returns-early", "z/early")
		goOnline(b, "dies", "z/dies")
		b.Connect(h.Login{}).Retain("z/dies", "online, says another")
		for _, id := range []string{"a", "b"} {
			b.Connect(h.Login{ID: id, Will: &h.Message{Topic: "lost", Payload: id, QoS: 1, Retain: true}})
		}
		b.Connect(h.Login{ID: "plain", Will: willOn("plain")})
		restart()
		b.Connect(h.Login{}).Retain("z/early", "online")
		restart()

		goOnline(b, "random-id", "z/returns")
		b.Connect(h.Login{}).Retain("plain", "v")
		watcher := b.Connect(h.Login{}).Subscribe(1|h.NoRetained, "#")
		waitSessionsGone(t, b.Connect(h.Login{}), "returns", "returns-early", "dies", "a", "b", "plain")
		watcher.WantUnordered("z/dies offline", "lost a", "lost b", "plain gone")
		watcher.Subscribe(1, "z/#").WantUnordered("z/returns online", "z/early online", "z/dies offline")
	})
}

func TestLeftoverWillYieldsAfterANodeIsLost(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			victim, survivor, other := prepareTestCluster(t, h.Options{}).startAll().roles()
			if role == "follower" {
				victim = other
			}
			goOnline(victim, "returns", "z/returns")
			goOnline(victim, "dies", "z/dies")
			victim.Kill()
			h.Eventually(t, "a node that stores", func() bool {
				c := survivor.Dial()
				defer c.Drop()
				if c.Connect(h.Login{ID: "random-id", Resume: true}).Code != 0 {
					return false
				}
				c.Send(h.Message{Topic: "z/returns", Payload: "online", QoS: 1, Retain: true}.Encode(h.V5, 1))
				ack, err := c.Read(h.PUBACK)
				return err == nil && ack.Code < 0x80
			})
			watcher := survivor.Connect(h.Login{})
			waitSessionsGone(t, watcher, "returns", "dies")
			watcher.Subscribe(1, "z/#").WantUnordered("z/returns online", "z/dies offline")
		})
	}
}
