package torture

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A target is what the actors connect to: a single broker or a cluster.
type target interface {
	// dial notes in the connection what it leads to.
	dial(*connection, *rand.Rand) (net.Conn, error)
	// explains reports whether a fault may be why a connection has ended.
	explains(*connection, error) bool
	// restarts counts the kills of a single broker, which end all connections. A cluster has outages instead.
	restarts() int64
	// serving is for the goroutine that makes the faults, between them.
	serving() *h.Broker
}

// A connection is a client's connection to one run of the broker, or to one node.
type connection struct {
	*h.Client
	target target
	login  h.Login
	kills  int64  // before that run
	node   string // empty for a single broker
	// answered is when the latest request was sent that has had an answer, or else the CONNECT. The ledger guards it.
	answered tick
	accepted bool
}

var (
	errMisconduct = errors.New("the broker broke the protocol or its word")
	errSentAway   = errors.New("the broker sent the client away")
)

// unavailableCodes are "server unavailable" in MQTT 3 and 5, "server shutting down" and "use another server".
var unavailableCodes = []byte{3, 0x88, 0x8b, 0x9c}

// connect returns the connection, with its CONNACK, even if it has failed.
func (tr *trial) connect(to target, login h.Login, random *rand.Rand) (*connection, error) {
	l := &connection{target: to, login: login}
	conn, err := to.dial(l, random)
	if l.answered = tr.ledger.now(); err != nil {
		return l, err
	}
	l.Client = h.NewClient(tr.t, conn)
	l.Version = login.Version
	if err := l.Write(login.Encode()); err != nil {
		return l, err
	}
	switch l.Connack, err = l.Read(); {
	case err != nil:
		return l, err
	case l.Connack.Kind == h.CONNACK && slices.Contains(unavailableCodes, l.Connack.Code):
		return l, fmt.Errorf("%w with %v", errSentAway, l.Connack)
	case l.Connack.Kind != h.CONNACK || l.Connack.Code != 0:
		return l, protocolError("CONNECT", l.Connack)
	}
	l.accepted = true
	tr.ledger.write(func(now tick) { tr.ledger.noteAnswer(l, window{l.answered, now}) })
	return l, nil
}

func (l *connection) close() {
	if l != nil && l.Client != nil {
		l.Drop()
	}
}

// explainedByFault allows a fault to break a connection in any way, except by silence or by malformed packets.
func (l *connection) explainedByFault(err error) bool {
	return !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, h.ErrMalformed) && !errors.Is(err, errMisconduct) &&
		l.target.explains(l, err)
}

func protocolError(request string, answer h.Packet) error {
	return fmt.Errorf("%w: %s got %v", errMisconduct, request, answer)
}
