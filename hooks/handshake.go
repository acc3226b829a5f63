package hooks

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/tenant"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A handshake takes a connection from CONNECT to CONNACK.
type handshake struct {
	*conn
	// connect is the body of the CONNECT; unread is what mochi has yet to read of that packet.
	connect, unread []byte
	connectPacket   *packets.Packet // nil unless the program has added hooks
	credentials     access.Credentials
	request         broker.ConnectRequest
	lackedID        bool             // the CONNECT has no client ID, so the CONNACK says which it got
	refusal         *message.Refusal // why the CONNECT is refused; it replaces mochi's answer in the CONNACK

	// ctx bounds the waits for the login and the broker. It is nil until the login begins.
	ctx    context.Context
	cancel context.CancelFunc
}

// run has mochi answer the CONNECT, and returns nil if the client is let in.
func (h *handshake) run() error {
	err := h.decoding(func() error { return h.server.mochi.EstablishConnection("", h) })
	if h.cancel != nil {
		h.cancel()
	}
	switch {
	case h.refusal != nil:
		return h.refusal
	case h.client == nil:
		return cmp.Or(err, net.ErrClosed)
	case err != nil:
		return err
	}
	h.client.Start()
	if h.hookClient != nil {
		h.connectedWithHooks()
	}
	return nil
}

// claimedID is the client ID in the CONNECT, which may be empty.
func (h *handshake) claimedID() string {
	if h.request.Login.Assigned {
		return ""
	}
	return h.request.ClientID
}

// handshakeHook is the mochi hook that passes the steps of each CONNECT to its handshake.
type handshakeHook struct {
	mqtt.HookBase
	lastID atomic.Uint64
}

func handshakeOf(cl *mqtt.Client) *handshake { return cl.Net.Conn.(*handshake) }

func (*handshakeHook) ID() string { return "vtmq" }

func (*handshakeHook) Provides(event byte) bool {
	switch event {
	case mqtt.OnPacketRead, mqtt.OnSessionEstablish, mqtt.OnPacketEncode, mqtt.OnSessionEstablished:
		return true
	}
	return false
}

// OnPacketRead takes from a CONNECT all that the broker needs, and leaves mochi a clean
// session with an ID of its own and no will. So mochi resumes, keeps and sends nothing.
func (hook *handshakeHook) OnPacketRead(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	if pk.FixedHeader.Type == packets.Connect {
		handshakeOf(cl).readConnect(&pk)
		pk.Connect = packets.ConnectParams{
			ProtocolName: pk.Connect.ProtocolName, Keepalive: pk.Connect.Keepalive,
			Clean: true, ClientIdentifier: strconv.FormatUint(hook.lastID.Add(1), 10),
		}
		pk.Properties.SessionExpiryInterval = 0
	}
	return pk, nil
}

func (h *handshake) readConnect(pk *packets.Packet) {
	connect, props := &pk.Connect, &pk.Properties
	h.version = wire.Version(pk.ProtocolVersion)
	h.credentials = h.readCredentials(connect)
	h.request = broker.ConnectRequest{
		ClientID: strings.Clone(connect.ClientIdentifier), Source: h.credentials.Source,
		CleanStart: connect.Clean, Expiry: props.SessionExpiryInterval, Bridge: h.bridge,
		ReceiveMaximum: int(cmp.Or(props.ReceiveMaximum, math.MaxUint16)), MaxUnreleased: receiveMaximum,
	}
	if h.version != wire.V5 {
		if h.request.MaxUnreleased = math.MaxUint16; !connect.Clean {
			h.request.Expiry = broker.NeverExpires
		}
	}
	if h.lackedID = h.request.ClientID == ""; h.transport.listener.UseUsernameAsClientID {
		h.request.ClientID = h.credentials.User
	}
	h.expires = h.request.Expiry != 0
	h.out.configure(h.version, props)
	h.request.Version, h.request.MaxPacket = h.version, int(h.out.maxPacket)
	if err := h.checkConnect(pk); err != nil {
		h.refusal = message.AsRefusal(err, message.ProtocolError)
	}
	if h.request.ClientID == "" {
		h.request.ClientID, h.request.Login.Assigned = session.AssignID(), true
	}
	if h.refusal == nil && len(h.server.Hooks.all) > 0 {
		h.newHookClient(*pk)
	}
	if h.version > wire.V5 {
		pk.ProtocolVersion = byte(wire.V311) // the form of the refusal that every client understands
	}
}

func (h *handshake) checkConnect(pk *packets.Packet) error {
	connect := &pk.Connect
	switch name := string(connect.ProtocolName); {
	case name == "MQIsdp" && h.version == wire.V31, name == "MQTT" && (h.version == wire.V311 || h.version == wire.V5):
	default:
		return message.Refuse(message.UnsupportedVersion, "protocol %.16q level %d is not MQTT 3.1, 3.1.1 or 5", name, h.version)
	}
	will, err := wire.CheckConnect(h.connect)
	switch {
	case err != nil:
		return err
	case h.credentials.Certified && h.credentials.User == "":
		return message.Refuse(message.BadLogin, "the certificate has no common name")
	case h.transport.listener.UseUsernameAsClientID && (h.request.ClientID == "" || topic.CheckText(h.request.ClientID) != nil):
		return message.Refuse(message.NotAuthorized, "this listener needs a user name that can serve as the client ID")
	case len(connect.WillPayload) > h.server.Limits.MaxPayloadSize:
		return message.Refuse(message.Rejected, "the will is larger than %d bytes (limits.max_payload_size)", h.server.Limits.MaxPayloadSize)
	case h.request.ClientID == "" && !connect.Clean && h.version != wire.V5:
		return message.Refuse(message.ClientIDInvalid, "a persistent session needs a client ID")
	case h.version != wire.V5 && h.effectiveKeepalive(connect.Keepalive) != connect.Keepalive:
		// Only MQTT 5 can be told to use another. The code is the one that Mosquitto gives.
		return message.Refuse(message.ClientIDInvalid, "a keepalive of %d s is not within limits.max_keepalive", connect.Keepalive)
	case connect.WillFlag:
		if refusal := broker.CheckResponseTopic(will.ResponseTopic); refusal != nil {
			return refusal
		}
		h.request.Will = &message.Will{
			Topic: strings.Clone(connect.WillTopic), Payload: bytes.Clone(connect.WillPayload),
			Properties: will.PassThrough, QoS: message.QoS(connect.WillQos), Retain: connect.WillRetain,
			Delay: connect.WillProperties.WillDelayInterval, Expiry: will.Expiry,
		}
	}
	return nil
}

// effectiveKeepalive applies limits.max_keepalive to the keepalive that a client asked for.
func (h *handshake) effectiveKeepalive(asked uint16) uint16 {
	if limit := uint16(h.server.Limits.MaxKeepalive.Seconds()); limit > 0 && (asked == 0 || asked > limit) {
		return limit
	}
	return asked
}

// OnSessionEstablish opens the session of a client that has logged in.
func (*handshakeHook) OnSessionEstablish(cl *mqtt.Client, _ packets.Packet) {
	h := handshakeOf(cl)
	if err := h.establish(); err != nil {
		h.refusal = message.AsRefusal(err, message.Unspecified)
	}
}

func (h *handshake) establish() (err error) {
	link := broker.Link(&h.out)
	if h.hookClient != nil {
		if link, err = h.establishWithHooks(); err != nil {
			return err
		}
	}
	if h.client, err = tenant.Accept(h.ctx, h.server.Backend, h.login.Tenant, h.request, link); err != nil {
		return err
	}
	h.out.onRoom(h.client.Resume)
	h.endAtExpiry(h.login.Expires)
	h.accepted.Store(true)
	h.renewLogin() // a reload during Accept has passed this connection over
	return nil
}

// OnPacketEncode completes the CONNACK.
func (*handshakeHook) OnPacketEncode(cl *mqtt.Client, pk packets.Packet) packets.Packet {
	h, props := handshakeOf(cl), &pk.Properties
	if h.client == nil {
		if h.refusal == nil {
			h.refusal = message.Refuse(message.Code(pk.ReasonCode), "%s", props.ReasonString)
		}
		pk.ReasonCode, pk.Properties = connackCode(h.refusal.Code, h.version), packets.Properties{ReasonString: clipReason(h.refusal.Cause)}
		return pk
	}
	pk.SessionPresent = h.client.ConnAck().SessionPresent && h.version != wire.V31
	// Paho for Python takes a Maximum Packet Size above 1<<28 - 1 for a malformed packet, though a packet can be 5 bytes larger.
	props.TopicAliasMaximum, props.MaximumPacketSize = topicAliasMaximum, uint32(min(h.server.Limits.MaxPacketSize, 1<<28-1))
	if h.lackedID {
		props.AssignedClientID = h.client.ConnAck().ID
	}
	props.SessionExpiryInterval, props.SessionExpiryIntervalFlag = h.client.ConnAck().Expiry, h.client.ConnAck().Expiry != h.request.Expiry
	props.ServerKeepAlive = h.effectiveKeepalive(cl.State.Keepalive)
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
func (*handshakeHook) OnSessionEstablished(cl *mqtt.Client, _ packets.Packet) {
	h := handshakeOf(cl)
	if cl.Stop(nil); h.client == nil {
		return
	}
	h.server.Log.Debug("client connected", "client", h.client.ConnAck().ID, "user", h.client.ConnAck().User, "address", cl.Net.Remote,
		"mqtt", h.version.String(), "dummy_topic", virtualtopic.DummyTopic(h.client.ConnAck().ID), "resumed", h.client.ConnAck().SessionPresent)
}
