package egresstest

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/internal/wire"
)

const (
	qosBits = 0b110
	// levelAt is where the body of a CONNECT has its protocol level, and unknownLevel is one that no broker takes.
	levelAt, unknownLevel = 6, 9
)

// A Relay carries plain MQTT connections to a broker. It can be cut, and it watches the client's messages.
type Relay struct {
	Address string

	mu           sync.Mutex
	to           string // empty while the line is cut
	open         []net.Conn
	bridgeBit    BridgeBit
	loss         Loss
	lost         int
	mostInFlight int
	published    int
	owed         int // the broker's QoS 1 and 2 messages that the clients have yet to finish
}

// BridgeBit is what a Relay makes its broker seem to do with the bridge bit of MQTT 3.1.1.
type BridgeBit uint8

// A broker that ignores the bit accepts the connection, and treats it as any other.
const (
	PassBit BridgeBit = iota
	RefuseBit
	IgnoreBit
)

// A Loss is the packets that a Relay drops.
type Loss uint8

// LoseAnswers drops all that the broker sends, and LoseClientAcks the acknowledgements of its messages.
const (
	LoseNothing Loss = iota
	LoseAnswers
	LoseClientAcks
)

// SetBridgeBit holds for later connections.
func (l *Relay) SetBridgeBit(treatment BridgeBit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bridgeBit = treatment
}

// Lose drops some packets, until the line is cut.
func (l *Relay) Lose(loss Loss) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loss = loss
}

// Lost is how many packets have been dropped.
func (l *Relay) Lost() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost
}

// NewRelay returns a line that is cut.
func NewRelay(t testing.TB) *Relay {
	t.Helper()
	l := new(Relay)
	l.Address = Serve(t, l.carry, l.Cut)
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
	l.to, l.open, l.loss = "", nil, LoseNothing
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

func (l *Relay) carry(client net.Conn) {
	broker, inFlight := l.dial(client), 0
	if broker == nil {
		return
	}
	var back sync.WaitGroup
	defer back.Wait()
	back.Go(func() {
		l.forward(LoseAnswers, broker, client, func(first byte) {
			if endsExchange(first) {
				inFlight--
			} else if wire.KindOf(first) == wire.Publish && first&qosBits != 0 {
				l.owed++
			}
		}, func(int) {})
	})
	l.forward(LoseClientAcks, client, broker, func(first byte) {
		if wire.KindOf(first) == wire.Publish {
			inFlight++
			l.published, l.mostInFlight = l.published+1, max(l.mostInFlight, inFlight)
		}
	}, func(acks int) { l.owed -= acks })
}

func endsExchange(first byte) bool {
	return wire.KindOf(first) == wire.Puback || wire.KindOf(first) == wire.Pubcomp
}

// forward calls see before it passes a packet on, and passed once acknowledgements are written. Both run under l.mu.
// loss is the one that bears on this direction.
func (l *Relay) forward(loss Loss, from, to net.Conn, see func(first byte), passed func(acks int)) {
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
		l.mu.Lock()
		see(first)
		lost, treatment := l.loss == loss && (loss == LoseAnswers || endsExchange(first)), l.bridgeBit
		if lost {
			l.lost++
		}
		l.mu.Unlock()
		if lost {
			packet, body = nil, nil
		} else if wire.KindOf(first) == wire.Connect && treatment != PassBit && body[levelAt]&wire.BridgeBit != 0 {
			if body[levelAt] &^= wire.BridgeBit; treatment == RefuseBit {
				body[levelAt] = unknownLevel
			}
		}
		if _, err := out.Write(append(packet, body...)); err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
		if endsExchange(first) {
			acks++
		}
		if out.Buffered() == 0 {
			l.mu.Lock()
			passed(acks)
			l.mu.Unlock()
			acks = 0
		}
	}
}
