// Package virtualtopic joins clients' dummy topics to actual topics.
//
// A [Table] holds the rules and resolves a published name to the actual topics that it
// reaches. [Subscriptions] holds the clients' filters and says who receives such a topic,
// and under which name. The package does no I/O, reads no clock and takes no lock: the
// same input always gives the same answer. Reads may run together; a change must run alone.
package virtualtopic

import (
	"fmt"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// The first levels of the names that are not actual topics.
const (
	Me      = "$me"     // the client's own dummy topic
	Control = "$ctrl"   // control messages and their replies
	Dummy   = "$vt"     // how dummy topics are shown
	System  = "$SYS"    // actual topics that only the broker publishes to, but for the states of bridges
	Auto    = "$auto"   // a topic is chosen for each message, by meaning
	Find    = "$find"   // subscriptions to the topics that fit a phrase
	Match   = "$match"  // messages go to the clients that say the like
	Replay  = "$replay" // subscriptions to recorded messages
)

// Brokers, followed by its own ID, is what a broker that proxies to this one subscribes to. It is sent the IDs
// of the brokers that this one leads to, so that no message goes round in a loop.
const Brokers = Dummy + "/brokers/"

// A Client is who publishes or receives. User is empty if it gave no user name.
type Client struct {
	ID   string `json:"client"`
	User string `json:"user,omitempty"`
}

// DummyTopic is how the dummy topic of a client ID is shown.
func DummyTopic(clientID string) string {
	tenant, local := topic.SplitTenant(clientID)
	return topic.InTenant(tenant, Dummy+"/"+Escape(local))
}

// Escape makes a client ID or user name one level of a valid topic, by percent-encoding.
func Escape(clientID string) string {
	if !strings.ContainsFunc(clientID, isEscaped) {
		return clientID
	}
	var level strings.Builder
	for _, r := range clientID {
		if !isEscaped(r) {
			level.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&level, "%%%02X", b)
		}
	}
	return level.String()
}

// isEscaped includes %, so that no two IDs share a level. It leaves out NUL, which no client can
// send and which marks the IDs that stand in for real ones.
func isEscaped(r rune) bool {
	return r == '/' || r == '+' || r == '#' || r == '%' || r != 0 && topic.IsForbidden(r)
}

// IsMine reports whether name is $me or lies under it.
func IsMine(name string) bool { return topic.Root(name) == Me }

// IsControl reports whether name is $ctrl or lies under it.
func IsControl(name string) bool { return topic.Root(name) == Control }

// IsBridgeState reports whether name is where a Mosquitto bridge says that it is connected.
func IsBridgeState(name string) bool {
	return topic.Overlap(System+"/broker/connection/+/state", name)
}

// Reserved reports whether name belongs to the broker, so that no client's message can
// arrive on it as an actual topic, unless it is the state of a bridge.
func Reserved(name string) bool {
	switch topic.Root(name) {
	case Me, Control, Dummy, System, Auto, Find, Match, Replay:
		return true
	}
	return false
}
