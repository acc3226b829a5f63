package hooks_test

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/hooks"
	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A gate makes its callers wait until it is opened.
type gate struct {
	opened  chan struct{}
	waiting atomic.Int32
}

func (g *gate) wait() {
	g.waiting.Add(1)
	<-g.opened
}

// Control implements broker.Controller.
func (g *gate) Control(broker.Caller, string, []byte, error) ([]byte, error) {
	g.wait()
	return []byte("{}"), nil
}

// A behindStore has every publisher that stores something wait at the gate, once behind is set.
type behindStore struct {
	*storage.Store
	gate   *gate
	behind atomic.Bool
}

func (s *behindStore) Behind() bool { return s.behind.Load() }

func (s *behindStore) Wait(ticket storage.Ticket) error {
	if s.Behind() {
		s.gate.wait()
	}
	return s.Store.Wait(ticket)
}

// A slowHook has retained messages wait at the gate.
type slowHook struct {
	mqtt.HookBase
	gate *gate
}

func (*slowHook) Provides(event byte) bool { return event == mqtt.OnPublish }

func (s *slowHook) OnPublish(_ *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	if pk.FixedHeader.Retain {
		s.gate.wait()
	}
	return pk, nil
}

// serve runs a broker behind an edge until the test ends, and returns a way to connect to it.
func serve(t *testing.T, store storage.Backend, chain *hooks.Chain, commands broker.Controller) func() *h.Client {
	log := slog.New(slog.DiscardHandler)
	policy, err := access.Load(nil)
	st.Must(t, err)
	b, err := broker.New(broker.Options{
		Store: store, Policy: policy, Log: log, Meaning: brokertest.Meaning,
		Limits: message.Limits{MaxTopicLength: 100, MaxTopicDepth: 10, MaxSubscriptions: 10},
	})
	st.Must(t, err)
	st.Must(t, b.Start(commands, nil))
	edge, err := hooks.NewServer(hooks.Options{
		Backend: b, Traffic: &b.Traffic, Commits: store, Policy: policy, Hooks: chain, Log: log,
		Limits: hooks.Limits{MaxPacketSize: 1 << 20, MaxConnections: 100, ConnectTimeout: time.Minute},
	})
	st.Must(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)
	edge.Serve([]hooks.Listener{{Socket: socket}})
	t.Cleanup(func() {
		b.Close()
		edge.Close()
	})
	return func() *h.Client {
		conn, err := net.Dial("tcp", socket.Addr().String())
		st.Must(t, err)
		return h.NewClient(t, conn).MustConnect(h.Login{})
	}
}

func TestAPublisherThatMustWaitIsPausedAlone(t *testing.T) {
	for cause, slow := range map[string]h.Message{
		"store":   {Topic: "slow", Payload: "x", Retain: true},
		"hook":    {Topic: "slow", Payload: "x", Retain: true},
		"command": {Topic: "$ctrl/rules", Payload: "{}"},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			g, chain := &gate{opened: make(chan struct{})}, hooks.NewChain(slog.New(slog.DiscardHandler))
			if cause == "hook" {
				st.Must(t, chain.Add(&slowHook{gate: g}, nil))
			}
			store := &behindStore{gate: g}
			store.Store, _ = brokertest.OpenStore(t, t.TempDir())
			connect := serve(t, store, chain, g)
			open := sync.OnceFunc(func() { close(g.opened) })
			defer open()

			subscriber, other, paused := connect().Subscribe(0, "t"), connect(), make([]*h.Client, 20)
			for n := range paused {
				paused[n] = connect()
			}
			store.behind.Store(cause == "store")
			var before, after []string
			for n, c := range paused {
				first, last := h.Message{Topic: "t", Payload: fmt.Sprint("before ", n)}, h.Message{Topic: "t", Payload: fmt.Sprint("after ", n)}
				c.Send(first.Encode(h.V5, 0), slow.Encode(h.V5, 0), last.Encode(h.V5, 0))
				before, after = append(before, first.Line()), append(after, last.Line())
			}
			h.Eventually(t, "the publishers to wait", func() bool { return int(g.waiting.Load()) == len(paused) })

			other.Pub("t", "meanwhile")
			want := append(before, "t meanwhile")
			st.Equal(t, "messages", slices.Sorted(slices.Values(h.Lines(subscriber.ReceiveN(len(want))))), slices.Sorted(slices.Values(want)))
			open()
			for _, c := range paused {
				c.Ping()
			}
			subscriber.WantUnordered(after...)
		})
	}
}
