package link

import (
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
