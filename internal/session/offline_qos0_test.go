package session_test

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// dormantAndAwake runs a test on an offline session that keeps QoS 0. A message in flight keeps a session from becoming dormant.
func dormantAndAwake(t *testing.T, test func(f *fixture, c *client, owed []string)) {
	t.Parallel()
	for name, owed := range map[string][]string{"dormant": nil, "awake": {"in-flight"}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(_ *testing.T, f *fixture) {
				f.shared.QueueQoS0 = true
				c := f.persistentClient("c").connect(10)
				c.give(qos1, owed...)
				c.want(owed...)
				c.leave()
				test(f, c, owed)
			})
		})
	}
}

func TestOfflineQoS0KeepsItsOrderAcrossARestart(t *testing.T) {
	dormantAndAwake(t, func(f *fixture, c *client, owed []string) {
		c.give(kind{padding: 10_000}, numbers(0, 50)...)
		c.give(qos1, "50")
		c.give(kind{expiry: time.Second}, "expires")
		c.give(qos0, "51")
		f.restart()
		time.Sleep(2 * time.Second)
		c.connect(10).give(qos0, "52")
		c.wantAll(append(owed, numbers(0, 53)...)...)
		f.wantDrops(drops{message.DropExpired: 1})
		f.wantEmptyStore()
		f.restart()
		c.connect(10).want()
	})
}

func TestOfflineQoS0CountsAgainstMaxQueue(t *testing.T) {
	dormantAndAwake(t, func(f *fixture, c *client, owed []string) {
		f.shared.MaxQueue = len(owed) + 2
		c.give(qos0, "a", "b", "c")
		c.connect(10).wantAll(append(owed, "a", "b")...)
		f.wantDrops(drops{message.DropQueueFull: 1})
	})
}

func TestOfflineQoS0StopsAtAFullStore(t *testing.T) {
	dormantAndAwake(t, func(f *fixture, c *client, owed []string) {
		f.options.MaxSize = 200_000
		f.restart()
		f.shared.QueueQoS0 = true
		labels := numbers(0, 40)
		for _, label := range labels {
			c.give(kind{padding: 10_000}, label)
			f.settle()
		}
		dropped := int(f.shared.Drops.Total(message.DropStoreFull))
		if dropped < 20 || dropped > 30 {
			f.t.Fatalf("%d of 40 were dropped, with room for about 20", dropped)
		}
		c.connect(10).wantAll(append(owed, labels[:40-dropped]...)...)
	})
}
