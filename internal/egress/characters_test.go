package egress

import (
	"net"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

func TestControlCharactersFromARemoteAreDropped(t *testing.T) {
	r := newFixture(t)
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		if _, ok := packet.(*packets.Publish); ok {
			typed := live("a/x", "bad property")
			typed.Properties.ContentType = "\uFFFF"
			say(conn, live("a/\x01", "bad topic"), typed)
		}
		return false
	})
	outbound := r.proxy("a/#")
	r.send(outbound, "a/x", "good")
	r.carry(outbound)
	r.wantEvents("a/x good")
}

func TestStoredControlCharactersAreSetAsideAndNotSentToARemote(t *testing.T) {
	r := newFixture(t)
	r.mosquitto(wire.V5, "", nil)
	outbound := r.proxy("a/#")
	r.send(outbound, "a/\x01", "bad topic")
	r.add(outbound, "a/x", message.Message{Properties: harness.Props{harness.User("k", "\n")}.Encode(harness.V5)[1:]})
	r.send(outbound, "a/x", "good")
	r.carry(outbound)
	r.wantEvents("a/x good")
	r.wantCounts(outbound, message.Counts{Delivered: 1, SetAside: 2})
	harness.Contains(t, "causes", r.causes(outbound), "U+0001", "U+000A")
}
