package proxy

import "github.com/vtmq/vtmq/internal/egress/mqttconn"

// probeRoot, with our identity after it, is where a vtmq tells which brokers it leads to.
const probeRoot = "$vt/brokers/"

// maxHangUps is how often in a row a remote must hang up on the probe to be spared it.
// Once may be a bad line, and without the probe nothing stops a loop.
const maxHangUps = 2

// A probe is what a link knows of how its remote takes a subscription to a $ topic.
type probe struct {
	hangUps int
	// tolerated is set once the remote has answered it.
	tolerated bool
}

func (p *probe) skipped() bool { return p.hangUps >= maxHangUps }

// blame notes a connection that ended before its greeting did, and reports whether the probe may be why.
func (p *probe) blame() bool {
	if p.tolerated {
		return false
	}
	p.hangUps++
	return true
}

func (s *session) probeTopic() string { return probeRoot + s.link.options.Identity }

// greet asks where the remote leads. Until it has had the chance to say, no message moves either way.
func (s *session) greet() {
	if s.link.probe.skipped() {
		// The next connection asks again, in case it was the line after all.
		s.greeted, s.link.probe = true, probe{}
		return
	}
	s.subscribe(mqttconn.Subscription{Filter: s.probeTopic()}, func(*mqttconn.Packet) {
		s.after(func() { s.greeted, s.link.probe = true, probe{tolerated: true} })
	})
}
