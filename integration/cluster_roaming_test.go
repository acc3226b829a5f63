package integration

import (
	"fmt"
	"maps"
	"slices"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A roamingStream is a numberStream in a persistent session. On a new connection it goes on as MQTT says: it sends
// again what has no answer.
type roamingStream struct {
	numberStream
	message h.Message
	next    int
	// open has the numbers whose exchange is not finished, each with whether its PUBREC has come.
	open map[int]bool
}

func (s *roamingStream) run() error {
	const window, most = 8, 60_000 // so a number and 1 can be its packet ID
	pace := time.NewTicker(150 * time.Millisecond)
	defer pace.Stop()
	for {
		var batch [][]byte
		for _, number := range slices.Sorted(maps.Keys(s.open)) {
			if s.open[number] {
				batch = append(batch, h.Ack(h.PUBREL, uint16(number+1)))
			} else {
				batch = append(batch, h.Numbered(s.message, number, number+1)[0].Encode(h.V5, uint16(number+1)))
			}
		}
		if err := s.exchange(batch); err != nil {
			return err
		}
		if s.acknowledged.Store(int64(s.next)); s.stopping.Load() || s.next >= most {
			return nil
		}
		for <-pace.C; len(s.open) < window; s.next++ {
			s.open[s.next] = false
		}
	}
}

func (s *roamingStream) exchange(batch [][]byte) error {
	err := s.client.Write(batch...)
	for len(s.open) > 0 && err == nil {
		var p h.Packet
		switch p, err = s.client.Read(h.PUBACK, h.PUBREC, h.PUBCOMP); {
		case err != nil:
		case p.Kind == h.PUBREC && p.Code < 0x80:
			s.open[int(p.ID)-1] = true
			err = s.client.Write(h.Ack(h.PUBREL, p.ID))
		case p.Code < 0x80 || p.Kind == h.PUBCOMP: // a PUBREL that is sent again can find its ID free
			delete(s.open, int(p.ID)-1)
		default:
			err = fmt.Errorf("got %v", p)
		}
	}
	return err
}

// A roamer is a subscriber and a publisher for each of QoS 1 and 2, which move together from node to node.
type roamer struct {
	id      string
	at      *h.Broker
	streams []*roamingStream
	taker   *numberChecker
	end     func()
}

// A roamingLoad has each roamer check the messages of all.
type roamingLoad struct {
	*testCluster
	roamers []*roamer
}

func (c *testCluster) beginRoamingLoad() *roamingLoad {
	c.t.Helper()
	o := &roamingLoad{testCluster: c}
	for i, node := range c.nodes {
		r := &roamer{id: fmt.Sprint("roamer", i), taker: &numberChecker{t: c.t, next: map[string]int{}, held: map[uint16]bool{}}}
		node.Connect(h.Login{ID: r.id, Resume: true}).Subscribe(2, "roaming/#").Disconnect()
		for qos := byte(1); qos <= 2; qos++ {
			s := &roamingStream{open: map[int]bool{}}
			s.name, s.done = fmt.Sprint(r.id, "-qos", qos), make(chan error, 1)
			s.message, r.streams = h.Message{Topic: "roaming/" + s.name, QoS: qos}, append(r.streams, s)
		}
		o.roamers = append(o.roamers, r)
	}
	for i, r := range o.roamers {
		r.connect(c.nodes[i])
	}
	o.awaitProgress()
	return o
}

func (r *roamer) connect(node *h.Broker) {
	r.at, r.end = node, r.taker.take(node.Connect(h.Login{ID: r.id, Resume: true}))
	for _, s := range r.streams {
		s.client = node.Connect(h.Login{ID: s.name, Resume: true})
		go func() { s.done <- s.run() }()
	}
}

// move breaks a roamer's connections wherever they are in their exchanges, unless its node has, and makes new ones.
func (r *roamer) move(to *h.Broker) {
	r.end()
	for _, s := range r.streams {
		s.client.Drop()
		<-s.done
	}
	r.connect(to)
}

// evacuate waits for a node to close the connections of its roamers, and moves those to another.
func (o *roamingLoad) evacuate(from, to *h.Broker) {
	o.t.Helper()
	for _, r := range o.roamers {
		if r.at == from {
			h.Eventually(o.t, r.id+" to be disconnected", func() bool { return len(r.streams[0].done)+len(r.streams[1].done) == 2 })
			r.move(to)
		}
	}
}

// awaitProgress requires that every publisher is still connected, and is answered.
func (o *roamingLoad) awaitProgress() {
	o.t.Helper()
	goals := map[*roamingStream]int64{}
	for _, r := range o.roamers {
		for _, s := range r.streams {
			goals[s] = s.acknowledged.Load() + 9 // more than can have been on its way
		}
	}
	for s, goal := range goals {
		h.Eventually(o.t, s.name+" to go on", func() bool {
			if len(s.done) > 0 {
				o.t.Fatalf("%s has ended: %v", s.name, <-s.done)
			}
			return s.acknowledged.Load() > goal
		})
	}
}

// end requires that every subscriber has all that was acknowledged. They have checked for gaps and repeats all along.
func (o *roamingLoad) end() {
	o.t.Helper()
	total := int64(0)
	for _, r := range o.roamers {
		for _, s := range r.streams {
			s.stopping.Store(true)
			if err := <-s.done; err != nil {
				o.t.Fatalf("%s has ended: %v", s.name, err)
			}
			for _, other := range o.roamers {
				other.taker.await(&s.numberStream)
			}
			total += s.acknowledged.Load()
		}
	}
	o.t.Logf("%d messages were acknowledged, and each reached %d subscribers", total, len(o.roamers))
}
