package egress

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A script plays an MQTT 5 remote that misbehaves. If it returns false, the packet gets the usual answer.
type script func(conn net.Conn, packet packets.Packet) (handled bool)

func say(conn net.Conn, all ...io.WriterTo) bool {
	for _, packet := range all {
		_, _ = packet.WriteTo(conn) // A broken connection ends the reading too.
	}
	return true
}

func hangUp(conn net.Conn) bool { return conn.Close() == nil }

func live(topic, payload string) *packets.Publish {
	return &packets.Publish{Topic: topic, Payload: []byte(payload), Properties: &packets.Properties{}}
}

func answerAsUsual(conn net.Conn, packet packets.Packet) {
	none := &packets.Properties{}
	switch p := packet.(type) {
	case *packets.Connect:
		say(conn, &packets.Connack{Properties: none})
	case *packets.Subscribe:
		say(conn, &packets.Suback{PacketID: p.PacketID, Reasons: []byte{0}, Properties: none})
	case *packets.Publish:
		say(conn, live(p.Topic, string(p.Payload)), &packets.Puback{PacketID: p.PacketID, Properties: none})
	case *packets.Pingreq:
		say(conn, &packets.Pingresp{})
	case *packets.Disconnect:
		hangUp(conn)
	}
}

// scripted serves one connection at a time, so a script needs no lock.
func (r *fixture) scripted(play script) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(r.t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for p, err := packets.ReadPacket(conn); err == nil; p, err = packets.ReadPacket(conn) {
				if !play(conn, p.Content) {
					answerAsUsual(conn, p.Content)
				}
			}
			hangUp(conn)
		}
	})
	r.t.Cleanup(func() {
		r.Close()
		_ = listener.Close()
		serving.Wait()
	})
	r.remote(listener.Addr().String(), wire.V5)
}

func isProbe(packet packets.Packet) bool {
	p, ok := packet.(*packets.Subscribe)
	return ok && p.Subscriptions[0].Topic == "$vt/brokers/"+identity
}

func TestWhereTheRemoteLeadsIsKnownBeforeAnyMessage(t *testing.T) {
	r := newFixture(t)
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		if !isProbe(packet) {
			return false
		}
		say(conn, live("a/x", "queued"))
		answerAsUsual(conn, packet)
		return say(conn, live("$vt/brokers/"+identity, "one two"))
	})
	r.carry(r.proxy("a/#"))
	r.wantEvents("reaches [one two]", "a/x queued")
}

func TestARemoteThatHangsUpOnDollarTopics(t *testing.T) {
	r := newFixture(t)
	r.scripted(func(conn net.Conn, packet packets.Packet) bool { return isProbe(packet) && hangUp(conn) })
	outbound := r.proxy("a/#")
	r.send(outbound, "a/x", "1")
	r.carry(outbound)
	harness.Equal(t, "trouble", outbound.Outlet.Trouble(), "")
	r.wantEvents("a/x 1")
}

func TestARefusedSubscriptionIsTroubleThatStopsNothing(t *testing.T) {
	r := newFixture(t)
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		switch p := packet.(type) {
		case *packets.Subscribe:
			return say(conn, &packets.Suback{PacketID: p.PacketID, Reasons: []byte{packets.SubackNotauthorized}, Properties: &packets.Properties{}})
		case *packets.Publish:
			return say(conn, &packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}})
		}
		return false
	})
	outbound := r.proxy("#")
	r.send(outbound, "a/x", numbers("", 600)...)
	r.send(outbound, "$ctrl/kick", "{}")
	r.carry(outbound)
	r.wantCounts(outbound, message.Counts{Delivered: 600, SetAside: 1})
	r.wantTrouble(outbound, "refuses a subscription to #: not authorized")
}

func TestMessagesOverQuotaAreRetriedInOrder(t *testing.T) {
	r := newFixture(t)
	var room atomic.Int64
	room.Store(30)
	var refusing bool
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		p, ok := packet.(*packets.Publish)
		if ok && (!refusing || string(p.Payload) == "30") {
			refusing = room.Add(-1) < 0
		}
		return ok && refusing && say(conn, &packets.Puback{PacketID: p.PacketID, ReasonCode: packets.PubackQuotaExceeded, Properties: &packets.Properties{}})
	})
	outbound := r.proxy("a/#")
	r.send(outbound, "a/x", numbers("", 100)...)
	r.carry(outbound)
	r.wantTrouble(outbound, "quota exceeded")
	room.Store(1000)
	r.wantEvents(numbers("a/x ", 100)...)
	r.wantTrouble(outbound, "")
}

func TestAnUnacknowledgedMessageIsRetriedWhileOthersFlow(t *testing.T) {
	r := newFixture(t)
	var ignored, repeated atomic.Bool
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		switch p := packet.(type) {
		case *packets.Connect:
			return say(conn, &packets.Connack{Properties: &packets.Properties{ServerKeepAlive: new(uint16(2))}})
		case *packets.Publish:
			if string(p.Payload) == "throttled" {
				repeated.Store(ignored.Swap(true))
				return !repeated.Load()
			}
		}
		return false
	})
	outbound, other := r.proxy("a/#"), r.proxy("b/#")
	r.send(outbound, "a/x", "first", "throttled", "last")
	r.carry(outbound, other)
	harness.Eventually(t, "a second try", func() bool {
		r.send(other, "b/x", "busy")
		return repeated.Load()
	})
	r.wantCounts(outbound, message.Counts{Delivered: 3})
}

func TestAHalfDoneExchangeSwallowsNothing(t *testing.T) {
	r := newFixture(t)
	held := map[uint16]string{1: "left by a crash"}
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		none := &packets.Properties{}
		switch p := packet.(type) {
		case *packets.Connect:
			return say(conn, &packets.Connack{SessionPresent: true, Properties: none})
		case *packets.Publish:
			if held[p.PacketID] == "" {
				held[p.PacketID] = string(p.Payload)
			}
			return say(conn, &packets.Pubrec{PacketID: p.PacketID, Properties: none})
		case *packets.Pubrel:
			if held[p.PacketID] != "" {
				say(conn, live("a/x", held[p.PacketID]))
			}
			delete(held, p.PacketID)
			return say(conn, &packets.Pubcomp{PacketID: p.PacketID, Properties: none})
		}
		return false
	})
	outbound := r.proxy("a/#")
	r.add(outbound, "a/x", message.Message{Payload: []byte("new"), QoS: message.ExactlyOnce})
	r.carry(outbound)
	r.wantEvents("a/x left by a crash", "a/x new")
}

func TestABadLineIsNotBlamedOnAMessage(t *testing.T) {
	r := newFixture(t)
	connections := 0
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		switch packet.(type) {
		case *packets.Connect:
			if connections++; connections <= 6 {
				_ = conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
			}
		case *packets.Publish:
			return connections <= 6
		}
		return false
	})
	outbound := r.proxy("a/#")
	r.send(outbound, "a/x", "1")
	r.carry(outbound)
	r.wantCounts(outbound, message.Counts{Delivered: 1})
}

func TestKeepaliveNoticesADeadLine(t *testing.T) {
	r := newFixture(t)
	var dead atomic.Bool
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		if _, ok := packet.(*packets.Connect); ok {
			dead.Store(false)
			return say(conn, &packets.Connack{Properties: &packets.Properties{ServerKeepAlive: new(uint16(1))}})
		}
		return dead.Load()
	})
	outbound := r.proxy("a/#")
	r.carry(outbound)
	dead.Store(true)
	r.send(outbound, "a/x", "1")
	r.wantEvents("a/x 1")
}

func TestARemoteThatIsDownDelaysNothingAndShowsNoSecret(t *testing.T) {
	r := newFixture(t)
	r.remote("ws://me:hush@"+egresstest.FreeAddress(t)+"/mqtt?token=hush", wire.V5)
	outbound, began := r.proxy("a/#"), time.Now()
	r.carry(outbound)
	harness.Equal(t, "ready waited", time.Since(began) > 1500*time.Millisecond, false)
	r.wantTrouble(outbound, "refused")
	harness.Equal(t, "a secret is shown", strings.Contains(outbound.Outlet.Trouble(), "hush"), false)

	harness.Contains(t, "error", r.Check(virtualtopic.Spec{Kind: virtualtopic.Proxy, Remote: "fur"}).Error(), `did you mean "far"`)
	r.SetRemotes(nil)
	r.wantTrouble(outbound, "not in the config")
}

func TestExchangesWithTheRemoteEndInOrder(t *testing.T) {
	r := newFixture(t)
	ended := make(chan uint16, 2)
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		switch p := packet.(type) {
		case *packets.Connect:
			first, second := live("a/x", "1"), live("a/x", "2")
			first.QoS, first.PacketID, second.QoS, second.PacketID = 2, 1, 1, 2
			return say(conn, &packets.Connack{Properties: &packets.Properties{}}, first, second)
		case *packets.Pubrec:
			say(conn, &packets.Pubrel{PacketID: p.PacketID, Properties: &packets.Properties{}})
		case *packets.Pubcomp:
			ended <- p.PacketID
		case *packets.Puback:
			ended <- p.PacketID
		}
		return false
	})
	r.carry(r.proxy("a/#"))
	harness.Eventually(t, "both have ended", func() bool { return len(ended) == 2 })
	harness.EqualSlices(t, "their order", []uint16{<-ended, <-ended}, []uint16{1, 2})
}

func TestAnOutletLingersUntilItsOwnMessagesAreBack(t *testing.T) {
	r := newFixture(t)
	r.scripted(func(conn net.Conn, packet packets.Packet) bool {
		p, ok := packet.(*packets.Publish)
		if ok && string(p.Payload) == "release" {
			say(conn, live("a/x", "late"))
		}
		return ok && say(conn, &packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}})
	})
	slow, other := r.proxy("a/#"), r.proxy("b/#")
	r.carry(slow, other)
	r.send(slow, "a/x", "late")
	r.wantCounts(slow, message.Counts{Delivered: 1})
	harness.Equal(t, "idle with a message still to come back", slow.Outlet.CloseIfIdle(), false)

	r.send(other, "b/x", "release")
	r.wantEvents("a/x late")
	harness.Eventually(t, "the outlet to be idle", slow.Outlet.CloseIfIdle)
	r.wantCounts(other, message.Counts{Delivered: 1})
	harness.Equal(t, "the other is idle", other.Outlet.CloseIfIdle(), false)
	harness.Eventually(t, "an end to waiting in vain", other.Outlet.CloseIfIdle)
}
