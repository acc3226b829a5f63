package egresstest

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
)

// The packet types that a Relay counts.
const (
	publish = 3
	puback  = 4
	pubcomp = 7
)

const qosBits = 0b110

// A Relay carries plain MQTT connections to a broker. It can be cut, and it watches the client's messages.
type Relay struct {
	Address string

	mu           sync.Mutex
	to           string // empty while the line is cut
	open         []net.Conn
	mostInFlight int
	published    int
	owed         int // the broker's QoS 1 and 2 messages that the clients have yet to finish
}

// NewRelay returns a line that is cut.
func NewRelay(t testing.TB) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &Relay{Address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if broker := l.dial(client); broker != nil {
				inFlight := new(int)
				running.Go(func() {
					l.forward(client, broker, func(first byte) { l.countSent(first, inFlight) }, func(acks int) { l.owe(-acks) })
				})
				running.Go(func() { l.forward(broker, client, func(first byte) { l.countAnswered(first, inFlight) }, func(int) {}) })
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
		running.Wait()
	})
	return l
}

// ConnectTo lets new connections through to a broker.
func (l *Relay) ConnectTo(address string) *Relay {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.to = address
	return l
}

// Cut ends the connections, and lets no new one through.
func (l *Relay) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.open {
		_ = conn.Close()
	}
	l.to, l.open = "", nil
}

// Counts are how many messages the clients sent, and the most that one had unacknowledged.
func (l *Relay) Counts() (published, mostInFlight int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.published, l.mostInFlight
}

// Settled reports whether the clients' acknowledgements of all that the broker sent have passed.
func (l *Relay) Settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owed == 0
}

func (l *Relay) owe(count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed += count
}

func (l *Relay) dial(client net.Conn) net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.to != "" {
		if broker, err := net.Dial("tcp", l.to); err == nil {
			l.open = append(l.open, client, broker)
			return broker
		}
	}
	_ = client.Close()
	return nil
}

func (l *Relay) countSent(first byte, inFlight *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first>>4 == publish {
		*inFlight++
		l.published, l.mostInFlight = l.published+1, max(l.mostInFlight, *inFlight)
	}
}

func (l *Relay) countAnswered(first byte, inFlight *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first>>4 == puback || first>>4 == pubcomp {
		*inFlight--
	}
	if first>>4 == publish && first&qosBits != 0 {
		l.owed++
	}
}

// forward calls see before it passes a packet on, and passed once acknowledgements are written.
func (l *Relay) forward(from, to net.Conn, see func(first byte), passed func(acks int)) {
	defer to.Close()
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	defer out.Flush()
	for acks := 0; ; {
		first, err := in.ReadByte()
		if err != nil {
			return
		}
		length, err := binary.ReadUvarint(in)
		packet := binary.AppendUvarint([]byte{first}, length)
		body := make([]byte, length)
		if _, bodyErr := io.ReadFull(in, body); err != nil || bodyErr != nil {
			return
		}
		see(first)
		if _, err := out.Write(append(packet, body...)); err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
		if first>>4 == puback || first>>4 == pubcomp {
			acks++
		}
		if out.Buffered() == 0 {
			passed(acks)
			acks = 0
		}
	}
}
