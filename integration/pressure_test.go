package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// bulky makes QoS 1 messages of 16 KiB. A thousand are more than the sockets between a broker
// and a stalled client can hold.
func bulky(topic string, n int) []h.Message {
	return h.Numbered(h.Message{Topic: topic, QoS: 1, Payload: strings.Repeat("x", 16<<10)}, 0, n)
}

func TestStalledSubscribersDelayNobodyAndLoseNothing(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	stalled := []*h.Client{
		b.Connect(h.Login{Version: h.V311, ID: "clean"}).Subscribe(1, "t"),
		b.Connect(h.Login{ID: "persistent", Resume: true}).Subscribe(1, "t"),
	}
	healthy, pub := b.Connect(h.Login{}).Subscribe(1, "t"), b.Connect(h.Login{})
	messages := bulky("t", 1000)
	for n := 0; n < len(messages); n += 50 {
		pub.PublishAll(messages[n : n+50])
		healthy.WantNumbers(n, n+50)
	}
	for _, c := range stalled {
		c.WantNumbers(0, len(messages))
		c.Want()
	}
}

func TestQoS0ForAStalledSubscriberIsDroppedAndCounted(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	stalled, pub := b.Connect(h.Login{}).Subscribe(0, "t"), b.Connect(h.Login{})
	const sent = 600
	pub.PublishAll(h.Numbered(h.Message{Topic: "t", Payload: strings.Repeat("x", 64<<10)}, 0, sent))
	pub.Ping()
	got, last := stalled.Drain(), -1
	for _, p := range got {
		if p.Number() <= last {
			t.Fatalf("number %d came after %d", p.Number(), last)
		}
		last = p.Number()
	}
	if len(got) == sent {
		t.Fatal("nothing was dropped")
	}
	pub.WaitStat("drops/slow_consumer", func(n int) bool { return n == sent-len(got) })
}

func TestConcurrentPublishersEachKeepTheirOrder(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	subs := []*h.Client{
		b.Connect(h.Login{Props: h.Props{h.ReceiveMaximum.Int(65535)}}).Subscribe(2, "+"),
		b.Connect(h.Login{Version: h.V311, ID: "persistent", Resume: true}).Subscribe(2, "+"),
	}
	const publishers, each = 4, 1000
	var running sync.WaitGroup
	defer running.Wait()
	for i := range publishers {
		c := b.Connect(h.Login{})
		p := &steadyPublisher{message: h.Message{Topic: fmt.Sprint(i), QoS: byte(1 + i%2)}, open: map[int]bool{}}
		running.Go(func() {
			if err := p.run(c, each, func() {}); err != nil {
				t.Error(err)
			}
		})
	}
	for _, sub := range subs {
		next := map[string]int{}
		for range publishers * each {
			p := sub.Receive()
			if p.Number() != next[p.Topic] {
				t.Fatalf("got %v, want number %d", p, next[p.Topic])
			}
			next[p.Topic]++
		}
		sub.Want()
	}
}

func TestDeviceTakesOverItsStalledConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login := h.Login{Version: h.V311, ID: "device", Resume: true}
	dead := b.Connect(login).Subscribe(1, "t")
	b.Connect(h.Login{}).PublishAll(bulky("t", 1000))
	c := b.Connect(login)
	c.WantNumbers(0, 1000)
	c.Want()
	dead.WaitClosed()
}

func TestOneOfSeveralRacingConnectionsKeepsTheSession(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	login, pub := park(b, h.V5, "contested", 1, "t"), b.Connect(h.Login{})
	for round := range 10 {
		racers := make([]*h.Client, 6)
		for i := range racers {
			racers[i] = b.Dial()
		}
		for _, c := range racers {
			c.Send(login.Encode())
		}
		pub.Pub("t", fmt.Sprint(round))
		for _, c := range racers {
			// A loser may be closed before its CONNACK.
			if _, err := c.Read(h.CONNACK); errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, h.ErrMalformed) {
				t.Fatal(err)
			}
		}
		var alive []*h.Client
		for _, c := range racers {
			if c.Write(h.Frame(h.PINGREQ, 0)) != nil {
				continue
			}
			if _, err := c.Read(h.PINGRESP); err == nil {
				alive = append(alive, c)
			}
		}
		if len(alive) != 1 {
			t.Fatalf("%d connections hold one session", len(alive))
		}
		alive[0].Want(fmt.Sprint("t ", round))
	}
}

func TestAnnouncedPacketsCostNoMemoryUntilTheyCome(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	const connections, announced = 50, 15_000_000
	for range connections {
		b.Connect(h.Login{}).Send([]byte{0x30}, h.Varint(announced), h.Text("t"), make([]byte, 10_000))
	}
	c := b.Connect(h.Login{})
	c.WaitStat("bytes/received", func(n int) bool { return n > connections*10_000 })
	if heap := c.WaitStat("heap/maximum", func(int) bool { return true }); heap > connections*announced/2 {
		t.Errorf("the heap reached %d bytes", heap)
	}
}
