package hooks

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// handshake is the mochi hook that takes a connection from CONNECT to CONNACK.
// A refusal is noted on the connection, and replaces mochi's answer in the CONNACK.
type handshake struct {
	mqtt.HookBase
	lastID atomic.Uint64
}

func connOf(cl *mqtt.Client) *conn { return cl.Net.Conn.(*conn) }

func (*handshake) ID() string { return "vtmq" }

func (*handshake) Provides(event byte) bool {
	switch event {
	case mqtt.OnPacketRead, mqtt.OnSessionEstablish, mqtt.OnPacketEncode, mqtt.OnSessionEstablished:
		return true
	}
	return false
}

// OnPacketRead takes from a CONNECT all that the broker needs, and leaves mochi a clean
// session with an ID of its own and no will. So mochi resumes, keeps and sends nothing.
func (h *handshake) OnPacketRead(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	if pk.FixedHeader.Type == packets.Connect {
		connOf(cl).readConnect(&pk)
		pk.Connect = packets.ConnectParams{
			ProtocolName: pk.Connect.ProtocolName, Keepalive: pk.Connect.Keepalive,
			Clean: true, ClientIdentifier: strconv.FormatUint(h.lastID.Add(1), 10),
		}
		pk.Properties.SessionExpiryInterval = 0
	}
	return pk, nil
}

func (c *conn) readConnect(pk *packets.Packet) {
	connect, props := &pk.Connect, &pk.Properties
	c.version = wire.Version(pk.ProtocolVersion)
	c.credentials = c.readCredentials(connect)
	c.request = broker.ConnectRequest{
		ClientID: strings.Clone(connect.ClientIdentifier), Source: c.credentials.Source,
		CleanStart: connect.Clean, Expiry: props.SessionExpiryInterval,
		ReceiveMaximum: int(cmp.Or(props.ReceiveMaximum, math.MaxUint16)), MaxUnreleased: receiveMaximum,
	}
	if c.version != wire.V5 {
		if c.request.MaxUnreleased = math.MaxUint16; !connect.Clean {
			c.request.Expiry = broker.NeverExpires
		}
	}
	c.out.configure(c.version, props)
	c.request.Version, c.request.MaxPacket = c.version, c.out.maxPacket
	if err := c.checkConnect(pk); err != nil {
		c.refusal = message.AsRefusal(err, message.ProtocolError)
	}
	if c.request.ClientID == "" {
		c.request.ClientID, c.request.Login.Assigned = session.AssignID(), true
	}
	if c.refusal == nil && len(c.server.Hooks.all) > 0 {
		c.newHookClient(*pk)
	}
	if c.version > wire.V5 {
		pk.ProtocolVersion = byte(wire.V311) // the form of the refusal that every client understands
	}
}

func (c *conn) checkConnect(pk *packets.Packet) error {
	connect := &pk.Connect
	switch name := string(connect.ProtocolName); {
	case name == "MQIsdp" && c.version == wire.V31, name == "MQTT" && (c.version == wire.V311 || c.version == wire.V5):
	default:
		return message.Refuse(message.UnsupportedVersion, "protocol %.16q level %d is not MQTT 3.1, 3.1.1 or 5", name, c.version)
	}
	will, err := wire.CheckConnect(c.connect)
	switch {
	case err != nil:
		return err
	case c.credentials.Certified && c.credentials.User == "":
		return message.Refuse(message.BadLogin, "the certificate has no common name")
	case c.request.ClientID == "" && !connect.Clean && c.version != wire.V5:
		return message.Refuse(message.ClientIDInvalid, "a persistent session needs a client ID")
	case c.version != wire.V5 && c.effectiveKeepalive(connect.Keepalive) != connect.Keepalive:
		// Only MQTT 5 can be told to use another. The code is the one that Mosquitto gives.
		return message.Refuse(message.ClientIDInvalid, "a keepalive of %d s is not within limits.max_keepalive", connect.Keepalive)
	case connect.WillFlag:
		if refusal := broker.CheckResponseTopic(will.ResponseTopic); refusal != nil {
			return refusal
		}
		c.request.Will = &message.Will{
			Topic: strings.Clone(connect.WillTopic), Payload: bytes.Clone(connect.WillPayload),
			Properties: will.PassThrough, QoS: message.QoS(connect.WillQos), Retain: connect.WillRetain,
			Delay: connect.WillProperties.WillDelayInterval, Expiry: will.Expiry,
		}
	}
	return nil
}

// effectiveKeepalive applies limits.max_keepalive to the keepalive that a client asked for.
func (c *conn) effectiveKeepalive(asked uint16) uint16 {
	if limit := uint16(c.server.Limits.MaxKeepalive.Seconds()); limit > 0 && (asked == 0 || asked > limit) {
		return limit
	}
	return asked
}

// OnSessionEstablish opens the session of a client that has logged in.
func (*handshake) OnSessionEstablish(cl *mqtt.Client, _ packets.Packet) {
	c := connOf(cl)
	if err := c.establish(); err != nil {
		c.refusal = message.AsRefusal(err, message.Unspecified)
	}
}

func (c *conn) establish() (err error) {
	link := broker.Link(&c.out)
	if c.hookClient != nil {
		if link, err = c.establishWithHooks(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(c.server.stopping, c.server.Limits.ConnectTimeout)
	defer cancel()
	if c.client, err = c.server.Backend.Accept(ctx, c.request, link); err != nil {
		return err
	}
	c.out.onRoom(c.client.Resume)
	c.accepted.Store(true)
	c.renewLogin() // a reload during Accept has passed this connection over
	return nil
}

// OnPacketEncode completes the CONNACK.
func (*handshake) OnPacketEncode(cl *mqtt.Client, pk packets.Packet) packets.Packet {
	c, props := connOf(cl), &pk.Properties
	if c.client == nil {
		if c.refusal == nil {
			c.refusal = message.Refuse(message.Code(pk.ReasonCode), "%s", props.ReasonString)
		}
		pk.ReasonCode, pk.Properties = connackCode(c.refusal.Code, c.version), packets.Properties{ReasonString: clipReason(c.refusal.Cause)}
		return pk
	}
	pk.SessionPresent = c.client.ConnAck().SessionPresent && c.version != wire.V31
	props.TopicAliasMaximum, props.MaximumPacketSize = topicAliasMaximum, uint32(c.server.Limits.MaxPacketSize)
	if c.client.ConnAck().Assigned {
		props.AssignedClientID = c.client.ConnAck().ID
	}
	props.SessionExpiryInterval, props.SessionExpiryIntervalFlag = c.client.ConnAck().Expiry, c.client.ConnAck().Expiry != c.request.Expiry
	props.ServerKeepAlive = c.effectiveKeepalive(cl.State.Keepalive)
	props.ServerKeepAliveFlag = props.ServerKeepAlive != cl.State.Keepalive
	return pk
}

// connackCode translates a reason code for the client's version of the protocol.
func connackCode(code message.Code, v wire.Version) byte {
	if code == message.ServerShuttingDown {
		code = message.ServerUnavailable
	}
	switch {
	case v == wire.V5:
		return byte(code)
	case code == message.UnsupportedVersion:
		return 1
	case code == message.ClientIDInvalid:
		return 2
	case code == message.ServerUnavailable, code == message.QuotaExceeded:
		return 3
	case code == message.BadLogin:
		return 4
	}
	return 5
}

// OnSessionEstablished ends mochi's part. Its read loop then returns at once, and its writer ends.
func (*handshake) OnSessionEstablished(cl *mqtt.Client, _ packets.Packet) {
	c := connOf(cl)
	if cl.Stop(nil); c.client == nil {
		return
	}
	c.server.Log.Debug("client connected", "client", c.client.ConnAck().ID, "user", c.client.ConnAck().User, "address", cl.Net.Remote,
		"mqtt", c.version.String(), "dummy_topic", virtualtopic.DummyTopic(c.client.ConnAck().ID), "resumed", c.client.ConnAck().SessionPresent)
}
