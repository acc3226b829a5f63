package cluster

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A stuckStore makes the first publisher that stores something wait until it is released.
type stuckStore struct {
	*storage.Store
	once            atomic.Bool
	stuck, released chan struct{}
}

func (s *stuckStore) Behind() bool {
	if !s.once.Swap(true) {
		close(s.stuck)
		<-s.released
	}
	return false
}

func TestAClientThatMustWaitHoldsUpOnlyItselfAndFillsNoMemory(t *testing.T) {
	t.Parallel()
	store := &stuckStore{stuck: make(chan struct{}), released: make(chan struct{})}
	b := brokertest.StartWith(t, t.TempDir(), func(o *broker.Options) { store.Store, o.Store = o.Store.(*storage.Store), store })
	local := &localBroker{Service: Service{Broker: b.Broker, Close: func() {}}, store: store.Store, log: slog.New(slog.DiscardHandler)}
	local.closing, local.stop = context.WithCancel(t.Context())
	e, release := &Edge{conns: map[uint64]*edgeConn{}, attached: make(chan struct{})}, sync.OnceFunc(func() { close(store.released) })
	e.attach(local.localStream(), 1)
	defer local.close()
	defer e.close()
	defer release()
	connect := func(id string) *edgeConn {
		c, err := e.Accept(t.Context(), broker.ConnectRequest{ClientID: id, Version: wire.V5, MaxPacket: 1 << 20, ReceiveMaximum: 10}, make(recordingLink, 10))
		st.Must(t, err)
		return c.(*edgeConn)
	}
	publish := func(c *edgeConn, name string, m message.Message) {
		_, _ = c.Publish(&message.Publish{Name: []byte(name), Message: m}) // what arrives is checked
		c.Flush()
	}
	slow, other := connect("slow"), connect("other")
	fromSlow, fromOther := b.Connect("a").Listen("slow", 0), b.Connect("b").Listen("other", 0)

	publish(slow, "stored", message.Message{Payload: []byte("x"), Retain: true})
	next(t, store.stuck)
	publish(other, "other", message.Message{Payload: []byte("passes")})
	fromOther.Link.Await(t, "other passes")

	const size, count = 1 << 10, 4 * maxRequestBytes >> 10
	var taken atomic.Int64
	go func() {
		for range count {
			publish(slow, "slow", message.Message{Payload: []byte(strings.Repeat("x", size))})
			taken.Add(size)
		}
	}()
	st.Eventually(t, "the node stops reading the client", func() bool {
		slow.mu.Lock()
		defer slow.mu.Unlock()
		return slow.requestBytes >= maxRequestBytes
	})
	st.Equal(t, "it has taken little more than its limit", taken.Load() <= maxRequestBytes+unansweredBytes, true)
	publish(other, "other", message.Message{Payload: []byte("again")})
	st.Eventually(t, "the other client goes on", func() bool { return len(fromOther.Link.Messages()) == 2 })
	release()
	st.Eventually(t, "all arrive", func() bool { return len(fromSlow.Link.Messages()) == count })
}

func TestAMailboxKeepsNoFloodOfAcknowledgements(t *testing.T) {
	t.Parallel()
	var m mailbox
	for range 3 * maxWaitingAcks {
		m.add(opAck, []byte{1}, true)
	}
	st.Equal(t, "bytes", len(m.take()), maxWaitingAcks*len(appendFrame(nil, opAck, 0, []byte{1})))
}
