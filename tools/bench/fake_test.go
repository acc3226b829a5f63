package bench

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/tools/client"
)

// fakeBroker passes each PUBLISH to every subscriber, as far as its fault allows.
type fakeBroker struct {
	// fault returns the packets to deliver in place of the nth PUBLISH, counted
	// from 0. It runs under mu. Nil delivers faithfully.
	fault    func(n int, packet []byte) [][]byte
	noAcks   bool
	hangUpAt int  // close the subscribers' connections at this PUBLISH, unless 0
	refusal  byte // CONNACK's return code

	mu          sync.Mutex
	published   int
	subscribers []net.Conn
	connects    [][]byte // the body of each CONNECT
}

func (b *fakeBroker) listen(t *testing.T) endpoint.Endpoint {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	b.accept(t, listener)
	return mustParse(t, listener.Addr().String())
}

func (b *fakeBroker) accept(t *testing.T, listener net.Listener) {
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { b.serve(conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
}

func (b *fakeBroker) serve(conn net.Conn) {
	defer conn.Close()
	frames := client.NewReader(conn, client.LargeBuffer)
	for {
		f, err := frames.Next()
		if err != nil || f.Kind() == wire.Disconnect {
			return
		}
		b.handle(conn, f)
	}
}

func (b *fakeBroker) handle(conn net.Conn, f client.Packet) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case f.Kind() == wire.Connect:
		b.connects = append(b.connects, slices.Clone(f.Body))
		_, _ = conn.Write([]byte{byte(wire.Connack) << 4, 2, 0, b.refusal})
	case f.Kind() == wire.Subscribe:
		b.subscribers = append(b.subscribers, conn)
		_, _ = conn.Write([]byte{byte(wire.Suback) << 4, 3, f.Body[0], f.Body[1], f.Body[len(f.Body)-1]})
	case f.Kind() == wire.Publish:
		b.deliver(append(binary.AppendUvarint([]byte{f.First}, uint64(len(f.Body))), f.Body...))
		if packetID, _, _ := f.SplitPublish(); packetID != 0 && !b.noAcks {
			_, _ = conn.Write(wire.AppendAck(nil, wire.Ack{Kind: wire.Puback, PacketID: packetID}, wire.V311, 0))
		}
	}
}

func (b *fakeBroker) deliver(packet []byte) {
	packets := [][]byte{packet}
	if b.fault != nil {
		packets = b.fault(b.published, packet)
	}
	b.published++
	for _, subscriber := range b.subscribers {
		if b.published == b.hangUpAt {
			_ = subscriber.Close()
		}
		for _, p := range packets {
			_, _ = subscriber.Write(p)
		}
	}
}

func mustParse(t *testing.T, text string) endpoint.Endpoint {
	t.Helper()
	server, err := endpoint.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return server
}
