// Package route is the protocol of direct delivery between the broker and the package direct: routes, the
// signed tokens that peers show each other, and the user properties on messages that are relayed through the
// broker.
package route

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// The commands, and the topic on which a registered client is sent Notices.
const (
	RouteCommand    = "route"
	RegisterCommand = "register"
	NoticeTopic     = "$ctrl/notice"
)

// Limits that both sides know.
const (
	// MaxRoutes is how many routes the broker keeps current for one client.
	MaxRoutes = 4096
	// MaxClientID is the longest ID of a client that registers.
	MaxClientID = 1024
	// MaxName is the longest name that goes directly, and the most that the names of a grant's MaxCopies take together.
	MaxName   = 4096
	MaxCopies = 64
	// MaxPeers is the most direct receivers in one route. Past it the broker delivers.
	MaxPeers = 256
)

// TrustPeriod is how long a publisher relies on a route to list every subscriber. It counts from when the
// publisher last asked for the route, or registered with no Notice outstanding. After that the publisher sends
// each message to the broker too. So this is the longest that a new subscriber waits for a publisher that does
// not confirm a Notice.
const TrustPeriod = 2 * time.Second

// A Route says how one publisher's QoS 0 messages on one name travel.
type Route struct {
	Topics []string `json:"topics"`
	// Peers each get every message, and one member of each of Groups does.
	Peers  []Peer  `json:"peers"`
	Groups []Group `json:"groups"`
	// Relay is set if the broker needs the message too, for receivers that are not listed.
	Relay bool `json:"relay"`
}

// A Peer is a subscriber that is reached directly.
type Peer struct {
	Client  string `json:"client"`
	Address string `json:"address"`
	Key     []byte `json:"key"`
	// As has a name for each copy that the peer gets, and Grant is the signed Grant for them.
	As     []string `json:"as"`
	Grant  []byte   `json:"grant,omitempty"`
	Weight int64    `json:"weight,omitempty"`
}

// A Group is a split or a shared subscription. A sticky split has only the member that this route sticks to.
type Group struct {
	ID      string `json:"id"`
	Members []Peer `json:"members"`
}

// A Registration is the reply to register. A client sends that again and again, to renew its lease.
type Registration struct {
	// Issuer is the public key that signs tokens until the broker restarts, and Now is its clock.
	Issuer []byte `json:"issuer"`
	Now    Time   `json:"now"`
	Lease  Time   `json:"lease"`
	// Pass is the signed Pass of this client.
	Pass       []byte `json:"pass"`
	MaxPayload int    `json:"max_payload"`
	// MinGrant repeats that of the last Notice about everyone, for a subscriber that was away.
	MinGrant uint64 `json:"floor,omitempty"`
	// Notices is the Number of the last Notice that this connection was sent.
	Notices uint64 `json:"notices,omitempty"`
}

// A Time is milliseconds since the broker started. Peers never compare their wall clocks.
type Time int64

// A Report says what a publisher has sent directly on one name, since its last report, or else confirms notices.
type Report struct {
	// Notice is the Number up to which it has acted on every Notice.
	Notice uint64 `json:"notice,omitempty"`
	Topic  string `json:"topic,omitempty"`
	// Unrelayed is how many messages the broker saw nothing of.
	Unrelayed int64 `json:"unrelayed,omitempty"`
	// NoReceiver is set if those had no receiver.
	NoReceiver bool   `json:"unheard,omitempty"`
	Sent       []Sent `json:"sent,omitempty"`
}

// Sent is the messages to one peer, by itself or as a member of Group, less those that it gave back.
type Sent struct {
	Client string `json:"client"`
	Group  string `json:"group,omitempty"`
	Count  int64  `json:"count"`
}

// A Notice is pushed to a registered client.
type Notice struct {
	// Stale lists the names whose routes have changed.
	Stale []string `json:"stale,omitempty"`
	// Number counts a connection's notices that have Stale. The client confirms it in a Report.
	Number uint64 `json:"number,omitempty"`
	// Subscribed is the identifier of the client's latest subscription, once all publishers' routes have it.
	Subscribed uint32 `json:"subscribed,omitempty"`
	// MinGrant, if not 0, withdraws the grants that are numbered lower: those of Publisher, or else everyone's.
	MinGrant  uint64 `json:"floor,omitempty"`
	Publisher string `json:"publisher,omitempty"`
}

// These are the delivery properties: user properties that a registered client puts on a message that it relays
// through the broker, so that nobody gets the message twice. The broker removes them.
const (
	// ServedClient and ServedGroup name receivers that have had the message.
	ServedClient = "vtmq-served"
	ServedGroup  = "vtmq-served-group"
	// OnlyClient and OnlyGroup name the one receiver that has not.
	OnlyClient = "vtmq-only"
	OnlyGroup  = "vtmq-only-group"
)

// IsDeliveryProperty reports whether a user property is one of them.
func IsDeliveryProperty(p message.UserProperty) bool {
	return p.Key == ServedClient || p.Key == ServedGroup || p.Key == OnlyClient || p.Key == OnlyGroup
}
