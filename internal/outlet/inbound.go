package outlet

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// BridgeQuestion begins a message that this broker sends to a client on the topic that its own links subscribe to. If the
// client is the bridge of some remote, that remote publishes the message, and so the link to it receives it.
const BridgeQuestion = "? bridge "

// A LinkState is the payload on a remote's state topic.
type LinkState string

// A remote that no rule uses has no value there.
const (
	Unused       LinkState = ""
	Disconnected LinkState = "0"
	Connected    LinkState = "1"
)

// An Inbound brings one remote's messages into the broker. It belongs to one goroutine.
// Topics have the remote's names, and one that no rule covers is ignored.
type Inbound interface {
	// Publish takes a live message, which may be acknowledged once the ticket is committed.
	// An error means that the store is full, and nothing was taken.
	Publish(remoteTopic string, m *message.Message) (storage.Ticket, error)
	// PublishRetained is Publish for a retained value that came because of a SUBSCRIBE. One that the
	// broker has already is ignored.
	PublishRetained(remoteTopic string, m *message.Message) (storage.Ticket, error)
	// StoreRetained sets the local retained value and tells no subscriber. An empty payload clears it.
	StoreRetained(remoteTopic string, m *message.Message) (differed bool)
	// Retained lists the topics that have a local retained value which a rule would send.
	Retained(*virtualtopic.Rule) []string
	// QueueRetained queues a topic's local retained value for the remote, if it has one.
	QueueRetained(remoteTopic string)
	// RemoteName and LocalName translate a topic by the rule for this remote that is in charge of it.
	// They return the empty text if none is.
	RemoteName(localTopic string) string
	LocalName(remoteTopic string) string
	// Session returns what was last given to SaveSession, also in an earlier run.
	Session() storage.RemoteSession
	SaveSession(storage.RemoteSession) storage.Ticket
	// SetDownstream takes the list of brokers that the remote's own proxies lead to. Only a vtmq sends one.
	SetDownstream(text string) (brokerID string)
	// SetState publishes the state of the link.
	SetState(LinkState)

	// AskBridges sends a BridgeQuestion to each connected client that may be some broker's bridge, and lists them.
	AskBridges() (clientIDs []string)
	// Answered takes a BridgeQuestion that has come from the remote. It calls learn with the client that it was put to, if any.
	Answered(question string, learn func(clientID string))
	// ExpectFromReverseBridge says that the remote's own bridge may bring back a message that was sent there.
	ExpectFromReverseBridge(localTopic string, payload []byte)
	// IsLinkedBack reports whether the remote is a vtmq that has a link to this broker.
	IsLinkedBack() bool
	// ReverseWrites lists the topics on which that link has published retained messages since the last call.
	ReverseWrites() (remoteTopics []string)

	// Flush must be called before the goroutine blocks.
	Flush()
	Close()
}
