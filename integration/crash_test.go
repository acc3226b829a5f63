package integration

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	h "github.com/vtmq/vtmq/integration/harness"
)

var crashSeed = flag.Uint64("crash-seed", 1, "the seed of TestKillsUnderLoadLoseNothing")

// A steadyPublisher numbers its messages, and keeps its side of a session as MQTT requires.
// The packet ID of a message is its number plus one.
type steadyPublisher struct {
	login    h.Login
	message  h.Message
	next     int
	open     map[int]bool // unfinished messages; true once PUBREL was sent
	finished int
}

// run publishes up to the limit, and calls progress for each message that is finished.
func (p *steadyPublisher) run(c *h.Client, limit int, progress func()) error {
	send := func(n int, dup bool) error {
		if p.open[n] {
			return c.Write(h.Ack(h.PUBREL, uint16(n+1)))
		}
		m := p.message
		m.Payload, m.Dup = fmt.Sprint(n), dup
		return c.Write(m.Encode(c.Version, uint16(n+1)))
	}
	for _, n := range slices.Sorted(maps.Keys(p.open)) {
		if err := send(n, true); err != nil {
			return err
		}
	}
	for p.next < limit || len(p.open) > 0 {
		if p.next < limit && len(p.open) < 32 {
			p.open[p.next] = false
			p.next++
			if err := send(p.next-1, false); err != nil {
				return err
			}
			continue
		}
		ack, err := c.Read(h.PUBACK, h.PUBREC, h.PUBCOMP)
		if err != nil {
			return err
		}
		if n := int(ack.ID) - 1; ack.Kind == h.PUBREC {
			p.open[n] = true
			if err := send(n, false); err != nil {
				return err
			}
		} else {
			delete(p.open, n)
			p.finished++
			progress()
		}
	}
	return nil
}

// A steadySubscriber keeps the receiver's side of a session, and checks each topic's numbers.
type steadySubscriber struct {
	t          *testing.T
	login      h.Login
	unreleased map[uint16]bool
	next       map[string]int
}

func (s *steadySubscriber) run(c *h.Client, done func(h.Packet) bool) error {
	for {
		p, err := c.Read(h.PUBLISH, h.PUBREL)
		if err != nil {
			return err
		}
		answer := h.PUBACK
		switch {
		case p.Kind == h.PUBREL:
			answer = h.PUBCOMP
			delete(s.unreleased, p.ID)
		case p.QoS == 2:
			if answer = h.PUBREC; !s.unreleased[p.ID] {
				s.take(p)
			}
			s.unreleased[p.ID] = true
		default:
			s.take(p)
		}
		if done(p) {
			return nil
		}
		if err := c.Write(h.Ack(answer, p.ID)); err != nil {
			return err
		}
	}
}

func (s *steadySubscriber) take(p h.Packet) {
	n, want := p.Number(), s.next[p.Topic]
	if n > want || n < want && p.QoS == 2 {
		s.t.Errorf("%s got %v, want number %d", s.login.ID, p, want)
	}
	s.next[p.Topic] = max(want, n+1)
}

func TestKillsUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	t.Log("-crash-seed", *crashSeed)
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	b := h.Start(t, h.Options{})
	var subscribers []*steadySubscriber
	var publishers []*steadyPublisher
	for _, v := range []h.Version{h.V311, h.V5} {
		login := park(b, v, "sub-"+v.String(), 2, "load/#")
		subscribers = append(subscribers, &steadySubscriber{t: t, login: login, unreleased: map[uint16]bool{}, next: map[string]int{}})
		for _, qos := range []byte{1, 2} {
			id := fmt.Sprintf("load/%v/%d", v, qos)
			publishers = append(publishers, &steadyPublisher{
				login: h.Login{Version: v, ID: id, Resume: true}, message: h.Message{Topic: id, QoS: qos}, open: map[int]bool{},
			})
		}
	}
	// A kill may break a connection in any way, except by silence or nonsense.
	untilKilled := func(err error) {
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, h.ErrMalformed) {
			t.Error(err)
		}
	}
	steady, flighty := subscribers[0], subscribers[1]
	for range 6 {
		var running sync.WaitGroup
		sub := b.Connect(steady.login)
		enough := make(chan struct{})
		reached := sync.OnceFunc(func() { close(enough) })
		connections := make([]*h.Client, len(publishers))
		for i, p := range publishers {
			connections[i] = b.Connect(p.login)
		}
		running.Go(func() { untilKilled(steady.run(sub, func(h.Packet) bool { return false })) })
		for i, p := range publishers {
			goal := p.finished + 100 + random.IntN(300)
			running.Go(func() {
				defer reached()
				untilKilled(p.run(connections[i], p.next+2000, func() {
					if p.finished >= goal {
						reached()
					}
				}))
			})
		}
		for range 3 {
			c, left := b.Connect(flighty.login), 1+random.IntN(100)
			if err := flighty.run(c, func(h.Packet) bool { left--; return left == 0 }); err != nil {
				t.Error(err)
			}
			c.Drop()
		}
		<-enough
		b.Kill()
		running.Wait()
		b.Start()
	}

	want := map[string]int{"load/end": 1}
	for _, p := range publishers {
		if err := p.run(b.Connect(p.login), p.next, func() {}); err != nil {
			t.Fatal(err)
		}
		want[p.message.Topic] = p.next
	}
	b.Connect(h.Login{}).Pub("load/end", "0")
	for _, s := range subscribers {
		if err := s.run(b.Connect(s.login), func(p h.Packet) bool { return p.Topic == "load/end" }); err != nil {
			t.Fatal(err)
		}
		if !maps.Equal(s.next, want) {
			t.Errorf("%s got these many: %v, want %v", s.login.ID, s.next, want)
		}
	}
	t.Log("published:", want)
}

func TestKillDuringAForwardMovesAllRetainedValuesOrNone(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	values := h.Numbered(h.Message{QoS: 1, Retain: true}, 0, 1000)
	for i := range values {
		values[i].Topic = fmt.Sprint("v0/", i)
	}
	b.Connect(h.Login{}).PublishAll(values)
	moves := 0
	// Round trips on another connection shift the kill through the broker's work on the command.
	for _, trips := range []int{0, 3, 10, 30, 100, 300} {
		op, pacer := b.Connect(h.Login{}), b.Connect(h.Login{})
		rename := fields("from", fmt.Sprintf("v%d/#", moves), "to", fmt.Sprintf("v%d/#", moves+1), "moved", "*")
		op.Send(h.Message{Topic: "$ctrl/forward", Payload: rename}.Encode(h.V5, 0))
		for range trips {
			pacer.Ping()
		}
		b.Crash()

		c := b.Connect(h.Login{})
		moves = len(ruleIDs(c))
		want := make([]string, len(values))
		for i, value := range values {
			want[i] = fmt.Sprintf("v%d/%d %s", moves, i, value.Payload)
		}
		got := h.Lines(c.Subscribe(1, "#").Drain())
		slices.Sort(got)
		slices.Sort(want)
		h.EqualSlices(t, fmt.Sprintf("retained values with %d forwards", moves), got, want)
	}
}

func TestPahoSessionsGetQoS2OnceThroughARenameAndAKill(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	resume3 := func() *h.Paho3 {
		return h.ConnectPaho3(t, h.Paho3Options(b.URL("ws"), h.V311, "on-old").SetCleanSession(false))
	}
	resume5 := func() *h.Paho5 {
		return b.Paho5(&paho.Connect{ClientID: "on-new", Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}})
	}
	onOld, onNew := resume3(), resume5()
	onOld.Must(onOld.Subscribe("tele/+/SENSOR", 2, nil))
	onNew.MustSubscribe(paho.SubscribeOptions{Topic: "#", QoS: 2})
	// A takeover leaves no doubt that the broker has let go of these two connections.
	b.Connect(h.Login{Version: h.V311, ID: "on-old", Resume: true}).Disconnect()
	b.Connect(h.Login{ID: "on-new", Resume: true}).Disconnect()

	publish := func(topic string, from, to int) {
		pub := h.ConnectPaho3(t, h.Paho3Options(b.URL("mqtt"), h.V31, "plug"))
		for n := from; n < to; n++ {
			pub.Must(pub.Publish(topic, 2, false, fmt.Sprint(n)))
		}
	}
	publish("tele/plug/SENSOR", 0, 10)
	b.MustCLI("forward", "tele/+/SENSOR", "home/+/sensor", "--moved", "on-new")
	publish("home/plug/sensor", 10, 20)
	b.Crash()
	onOld, onNew = resume3(), resume5()
	publish("tele/plug/SENSOR", 20, 30)
	for n := range 30 {
		name := "home/plug/sensor"
		if n < 10 {
			name = "tele/plug/SENSOR"
		}
		m3, m5 := onOld.Next(), onNew.Next()
		h.Equal(t, "on the old filter", m3.Topic()+" "+string(m3.Payload()), fmt.Sprint("tele/plug/SENSOR ", n))
		h.Equal(t, "on #", m5.Topic+" "+string(m5.Payload), fmt.Sprint(name, " ", n))
	}
}
