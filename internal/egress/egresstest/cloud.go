package egresstest

import (
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/internal/topic"
)

// The limits that AWS IoT documents.
const (
	cloudFiltersPerPacket = 8
	cloudSubscriptions    = 50
)

// A Cloud imitates a service like AWS IoT in MQTT 5. It has no subscription IDs, gives retained
// values only to filters without wildcards, and hangs up on a client that exceeds its limits.
// It forgets a session when the connection ends.
type Cloud struct {
	Address string

	options  CloudOptions
	mu       sync.Mutex
	filters  map[net.Conn]map[string]bool
	retained map[string]string
}

// CloudOptions are what differs between Clouds.
type CloudOptions struct {
	// OnlyID, if set, is the one client ID that may connect.
	OnlyID string
	// SessionExpiry, if set, is given in CONNACK.
	SessionExpiry *uint32
}

// NewCloud starts one.
func NewCloud(t testing.TB, options CloudOptions) *Cloud {
	t.Helper()
	c := &Cloud{options: options, filters: map[net.Conn]map[string]bool{}, retained: map[string]string{}}
	c.Address = Serve(t, c.serve, func() {})
	return c
}

// Retain publishes a retained value, as another of the service's clients would.
func (c *Cloud) Retain(name, payload string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publish(&packets.Publish{Topic: name, Payload: []byte(payload), Retain: true})
}

// Retained returns the values by topic.
func (c *Cloud) Retained() map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.retained)
}

func (c *Cloud) serve(conn net.Conn) {
	for {
		p, err := packets.ReadPacket(conn)
		if err != nil || !c.answer(conn, p.Content) {
			break
		}
	}
	_ = conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.filters, conn)
}

// answer returns false to hang up.
func (c *Cloud) answer(conn net.Conn, packet packets.Packet) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	none := &packets.Properties{}
	switch p := packet.(type) {
	case *packets.Connect:
		if c.options.OnlyID != "" && p.ClientID != c.options.OnlyID {
			send(conn, &packets.Connack{ReasonCode: packets.ConnackNotAuthorized, Properties: none})
			return false
		}
		c.filters[conn] = map[string]bool{}
		send(conn, &packets.Connack{Properties: &packets.Properties{
			MaximumQOS: new(byte(1)), SubIDAvailable: new(byte(0)), SessionExpiryInterval: c.options.SessionExpiry,
		}})
	case *packets.Subscribe:
		return c.subscribe(conn, p)
	case *packets.Unsubscribe:
		for _, filter := range p.Topics {
			delete(c.filters[conn], filter)
		}
		send(conn, &packets.Unsuback{PacketID: p.PacketID, Reasons: make([]byte, len(p.Topics)), Properties: none})
		return len(p.Topics) <= cloudFiltersPerPacket
	case *packets.Publish:
		send(conn, &packets.Puback{PacketID: p.PacketID, Properties: none})
		c.publish(p)
	case *packets.Pingreq:
		send(conn, &packets.Pingresp{})
	case *packets.Disconnect:
		return false
	}
	return true
}

func (c *Cloud) subscribe(conn net.Conn, p *packets.Subscribe) bool {
	if len(p.Subscriptions) > min(cloudFiltersPerPacket, cloudSubscriptions-len(c.filters[conn])) {
		return false
	}
	send(conn, &packets.Suback{PacketID: p.PacketID, Reasons: make([]byte, len(p.Subscriptions)), Properties: &packets.Properties{}})
	for _, sub := range p.Subscriptions {
		c.filters[conn][sub.Topic] = true
		if value, ok := c.retained[sub.Topic]; ok {
			send(conn, &packets.Publish{Topic: sub.Topic, Payload: []byte(value), Retain: true, Properties: &packets.Properties{}})
		}
	}
	return true
}

func (c *Cloud) publish(p *packets.Publish) {
	if p.Retain {
		if c.retained[p.Topic] = string(p.Payload); len(p.Payload) == 0 {
			delete(c.retained, p.Topic)
		}
	}
	for conn, filters := range c.filters {
		if slices.ContainsFunc(slices.Collect(maps.Keys(filters)), func(filter string) bool { return topic.Overlap(filter, p.Topic) }) {
			send(conn, &packets.Publish{Topic: p.Topic, Payload: p.Payload, Properties: &packets.Properties{}})
		}
	}
}

// send ignores a broken connection, which ends its reading too.
func send(conn net.Conn, packet io.WriterTo) { _, _ = packet.WriteTo(conn) }
