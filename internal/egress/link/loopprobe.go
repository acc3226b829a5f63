package link

import (
	"strings"

	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/outlet"
)

// probeRoot, with our identity after it, is where a vtmq tells which brokers it leads to.
const probeRoot = "$vt/brokers/"

// maxDisconnects is how many times in a row a remote must disconnect during the probe before the probe is
// skipped. One disconnect may be a network fault, and without the probe nothing stops a loop.
const maxDisconnects = 2

// A loopProbe records how the remote responds to the subscription that asks which brokers it leads to. Some
// brokers disconnect a client that subscribes to a $ topic.
type loopProbe struct {
	disconnects int
	// tolerated is set once the remote has answered it.
	tolerated bool
}

func (p *loopProbe) skipped() bool { return p.disconnects >= maxDisconnects }

// noteDisconnect counts a connection that ended before the probe was answered, and reports whether the probe
// may be the cause.
func (p *loopProbe) noteDisconnect() bool {
	if p.tolerated {
		return false
	}
	p.disconnects++
	return true
}

func (s *session) probeTopic() string { return probeRoot + s.link.options.Identity }

// sendLoopProbe asks which brokers the remote leads to. No message moves in either direction until the remote
// has had a round trip to answer.
func (s *session) sendLoopProbe() {
	if s.link.loopProbe.skipped() {
		// The next connection probes again, in case the network was the cause after all.
		s.probed, s.link.loopProbe = true, loopProbe{}
		return
	}
	if s.conn.Bridge && s.conn.Resumed && s.record.BrokerID == "" {
		// Mosquitto would keep the options of a subscription that was made without the bit.
		s.unsubscribe(s.probeTopic(), func(*mqttconn.Packet) {})
	}
	s.subscribe(mqttconn.Subscription{Filter: s.probeTopic()}, func(suback *mqttconn.Packet) {
		s.afterRoundTrip(func() {
			if s.conn.Bridge {
				s.testBridgeBit(suback, s.endProbe)
			} else {
				s.endProbe()
			}
		})
	})
}

func (s *session) endProbe() {
	s.probed, s.link.loopProbe = true, loopProbe{tolerated: true}
	// A remote that still has the session is the same broker, whose announcement may be behind a backlog.
	if !s.announced && !s.conn.Resumed {
		s.recordBrokerID("")
	}
}

// handleProbeMessage takes a message on the probe topic.
func (s *session) handleProbeMessage(text string) {
	switch {
	case text == echoTest:
		s.giveUpBridgeBit()
	case strings.HasPrefix(text, outlet.BridgeQuestion):
		s.handleAnswer(text)
	default:
		s.announced = true
		s.recordBrokerID(s.inbound.SetDownstream(text))
		s.giveUpBridgeBit()
	}
}

func (s *session) recordBrokerID(id string) {
	if id != s.record.BrokerID {
		s.record.BrokerID = id
		s.inbound.SaveSession(s.record)
	}
}
