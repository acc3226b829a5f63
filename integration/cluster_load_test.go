package integration

import (
	"fmt"
	"maps"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A numberStream publishes 0, 1, 2... a few at a time, up to a bound.
type numberStream struct {
	name   string
	client *h.Client
	// doomed is set if its node is the one that fails, so that its connection may.
	doomed       bool
	acknowledged atomic.Int64
	stopping     atomic.Bool
	done         chan error
}

func (s *numberStream) run(m h.Message) error {
	const window, most = 8, 100_000
	pace := time.NewTicker(150 * time.Millisecond)
	defer pace.Stop()
	for next := 0; next < most && !s.stopping.Load(); next += window {
		<-pace.C
		var batch [][]byte
		for _, m := range h.Numbered(m, next, next+window) {
			batch = append(batch, m.Encode(h.V5, s.client.NextID()))
		}
		err := s.client.Write(batch...)
		for open := window; open > 0 && err == nil; {
			var p h.Packet
			switch p, err = s.client.Read(h.PUBACK, h.PUBREC, h.PUBCOMP); {
			case err != nil:
			case p.Code >= 0x80:
				err = fmt.Errorf("got %v", p)
			case p.Kind == h.PUBREC:
				s.acknowledged.Add(1)
				err = s.client.Write(h.Ack(h.PUBREL, p.ID))
			case p.Kind == h.PUBACK:
				s.acknowledged.Add(1)
				fallthrough
			default:
				open--
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A numberChecker checks the streams as they arrive: no gap, none out of order, and no repeat at QoS 2.
type numberChecker struct {
	t *testing.T

	mu   sync.Mutex
	next map[string]int // by stream
	// held are the QoS 2 packet IDs that await PUBREL, and inherited those of them from an earlier
	// connection. Only those excuse a second copy.
	held, inherited map[uint16]bool
	ended           error
}

// take reads from a connection until that ends. The function that it returns ends it.
func (n *numberChecker) take(c *h.Client) (end func()) {
	n.inherited, n.ended = maps.Clone(n.held), nil
	var reader sync.WaitGroup
	reader.Go(func() {
		var err error
		for err == nil {
			var p h.Packet
			if p, err = c.Read(h.PUBLISH, h.PUBREL); err == nil {
				err = c.Write(n.answer(p))
			}
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.ended = err
	})
	end = func() {
		c.Drop()
		reader.Wait()
	}
	n.t.Cleanup(end)
	return end
}

func (n *numberChecker) answer(p h.Packet) []byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.Kind == h.PUBREL {
		delete(n.held, p.ID)
		delete(n.inherited, p.ID)
		return h.Ack(h.PUBCOMP, p.ID)
	}
	stream := path.Base(p.Topic)
	switch next := n.next[stream]; {
	case p.QoS == 2 && n.inherited[p.ID]:
	case p.Number() > next || p.Number() < next && p.QoS == 2:
		n.t.Errorf("got %v, want number %d", p, next)
		fallthrough
	default:
		n.next[stream] = max(next, p.Number()+1)
	}
	if p.QoS == 1 {
		return h.Ack(h.PUBACK, p.ID)
	}
	n.held[p.ID] = true
	return h.Ack(h.PUBREC, p.ID)
}

func (n *numberChecker) await(s *numberStream) {
	n.t.Helper()
	h.Eventually(n.t, "all that was acknowledged of "+s.name, func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.ended != nil {
			n.t.Fatalf("a subscriber's connection has ended: %v", n.ended)
		}
		return n.next[s.name] >= int(s.acknowledged.Load())
	})
}

// A failoverLoad is QoS 1 and 2 load from every node to every node, across a rename, while one node fails.
type failoverLoad struct {
	*testCluster
	root      string
	survivors []*h.Broker
	streams   []*numberStream
	takers    []*numberChecker
	// mover is the persistent subscriber on the node that fails.
	mover    *numberChecker
	ends     []func()
	observer *h.Client
}

func (c *testCluster) beginFailoverLoad(root string, victim *h.Broker) *failoverLoad {
	c.t.Helper()
	o := &failoverLoad{testCluster: c, root: root, survivors: c.without(victim)}
	o.observer = o.survivors[0].Connect(h.Login{}).Subscribe(1, root+"/wills/#")
	will := func(node *h.Broker) *h.Message {
		return &h.Message{Topic: root + "/wills/" + c.name(node), Payload: "gone", QoS: 1}
	}
	for _, node := range append([]*h.Broker{victim}, o.survivors...) {
		taker := &numberChecker{t: c.t, next: map[string]int{}, held: map[uint16]bool{}}
		login := h.Login{ID: root + "-" + c.name(node), Resume: node == victim, Will: will(node)}
		o.takers, o.ends = append(o.takers, taker), append(o.ends, taker.take(node.Connect(login).Subscribe(2, root+"/old/#")))
	}
	o.mover = o.takers[0]
	for _, node := range c.nodes {
		for qos := byte(1); qos <= 2; qos++ {
			s := &numberStream{name: fmt.Sprint(c.name(node), "-qos", qos), client: node.Connect(h.Login{}), doomed: node == victim, done: make(chan error, 1)}
			go func() { s.done <- s.run(h.Message{Topic: root + "/old/" + s.name, QoS: qos}) }()
			o.streams = append(o.streams, s)
		}
	}
	o.awaitProgress(func(*numberStream) bool { return true })
	o.observer.MustControl("forward", fmt.Sprintf(`{"from":"%s/old/#","to":"%[1]s/new/#"}`, root))
	return o
}

func (o *failoverLoad) awaitProgress(chosen func(*numberStream) bool) {
	o.t.Helper()
	for _, s := range o.streams {
		// More than can have been on its way.
		goal := s.acknowledged.Load() + 9
		h.Eventually(o.t, s.name+" to go on", func() bool {
			if chosen(s) && len(s.done) > 0 {
				o.t.Fatalf("%s has ended: %v", s.name, <-s.done)
			}
			return !chosen(s) || s.acknowledged.Load() > goal
		})
	}
}

// survive fails the node, and waits for the others to serve and for its client's will.
func (o *failoverLoad) survive(what string, fail func()) {
	o.t.Helper()
	began := time.Now()
	fail()
	o.awaitProgress(func(s *numberStream) bool { return !s.doomed })
	o.t.Logf("service was back %.1f s after %s", time.Since(began).Seconds(), what)
	will := o.observer.Receive()
	for _, node := range o.survivors {
		if path.Base(will.Topic) == o.name(node) {
			o.t.Errorf("a survivor's will was published: %v", will)
		}
	}
}

// end moves the failed node's subscriber to a survivor, and requires that all have everything.
func (o *failoverLoad) end(victim *h.Broker) {
	o.t.Helper()
	renamed := o.survivors[1].Connect(h.Login{}).Subscribe(1, o.root+"/new/#")
	renamed.Receive()
	renamed.Drop()

	o.ends[0]()
	moved := o.survivors[1].Connect(h.Login{ID: o.root + "-" + o.name(victim), Resume: true})
	h.Equal(o.t, "session present", moved.Connack.SessionPresent, true)
	o.ends[0] = o.mover.take(moved)
	for _, s := range o.streams {
		if s.stopping.Store(true); s.doomed {
			s.client.Drop()
		}
	}
	for _, s := range o.streams {
		if err := <-s.done; err != nil && !s.doomed {
			o.t.Fatalf("%s has ended: %v", s.name, err)
		}
		for _, taker := range o.takers {
			taker.await(s)
		}
		s.client.Drop()
	}
	o.observer.Want()
	o.observer.Disconnect()
	for _, end := range o.ends {
		end()
	}
}
