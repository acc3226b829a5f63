package link

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/wire"
)

// MQTT 3.1.1 has neither No Local nor Retain As Published. Mosquitto and some others give both to a client that
// sets the bridge bit in its CONNECT. The bit holds for the whole connection, so a link with a proxy cannot use it.
// Some brokers take the bit and still send a client's own messages back, so the link tries that on its probe topic.
// It does without the bit at a vtmq too, which answers pings while it reads its disk, so that the end of a replay cannot be told.

// echoTest is the payload of that message.
const echoTest = "? echo"

// A bridgeBit records how a remote has responded to the bit.
type bridgeBit struct {
	// useless is set if the remote sends messages back all the same, if that cannot be found out, or if it is a vtmq.
	useless bool
	// hungUp is set from when a connection with the bit ends during the probe, until one without has passed it.
	hungUp bool
	// unanswered counts the attempts in a row on which a remote that has taken the bit before gave no CONNACK.
	unanswered int
}

// maxUnanswered is after how many of those the remote is tried without the bit, in case it is another kind of broker now.
const maxUnanswered = 20

// dial tries the bit first if it is wanted. A remote may hang up on it, but so does a load balancer whose broker is
// down. A session that was made with the bit is therefore not given up for that at once.
func (l *link) dial(ctx context.Context, target *Target, address mqttconn.Target, wantsBit bool) (*mqttconn.Conn, error) {
	bit := &l.bridgeBit
	if wantsBit && !bit.useless && !bit.hungUp {
		conn, err := target.dial(ctx, address, true)
		if failed, ok := errors.AsType[*net.OpError](err); err == nil || ok && failed.Op == "dial" {
			bit.unanswered = 0
			return conn, err
		}
		_, refused := errors.AsType[mqttconn.RefusedError](err)
		if stored := l.storedSession(); !refused && len(stored.NoLocal) > 0 && stored.Address == address.Endpoint.HostPort() {
			if bit.unanswered++; bit.unanswered%maxUnanswered != 0 {
				return nil, err
			}
		}
	}
	return target.dial(ctx, address, false)
}

// wantsBridgeBit reports whether the bit would serve some routes at an address.
func wantsBridgeBit(address mqttconn.Target, routes []route) bool {
	return address.Version != wire.V5 && !slices.ContainsFunc(routes, route.isProxy) && slices.ContainsFunc(routes, route.receives)
}

// needsOtherConnection reports whether new routes call for a connection with the bit, or for one without.
func (s *session) needsOtherConnection(routes []route) bool {
	if s.conn.Bridge {
		return slices.ContainsFunc(routes, route.isProxy)
	}
	return !s.wantedBridgeBit && wantsBridgeBit(s.address, routes)
}

// testBridgeBit calls passed if a message on the probe topic does not come back.
func (s *session) testBridgeBit(suback *mqttconn.Packet, passed func()) {
	if suback.Code.Failed() {
		s.giveUpBridgeBit()
		return
	}
	s.fail(s.conn.Publish(0, s.probeTopic(), &message.Message{Payload: []byte(echoTest)}))
	s.afterRoundTrip(func() { s.afterRoundTrip(passed) })
}

func (s *session) giveUpBridgeBit() {
	if s.conn.Bridge {
		s.link.bridgeBit.useless = true
		s.fail(errReconnect)
	}
}
