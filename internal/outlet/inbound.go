package outlet

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// An Inbound brings one remote's messages into the broker. It belongs to one goroutine.
// Topics have the remote's names, and one that no proxy covers is ignored.
type Inbound interface {
	// Publish takes a live message, which may be acknowledged once the ticket is committed.
	// An error means that the store is full, and nothing was taken.
	Publish(remoteTopic string, m *message.Message) (storage.Ticket, error)
	// PublishRetained is Publish for a retained value that came because of a SUBSCRIBE. One that the
	// broker has already is ignored.
	PublishRetained(remoteTopic string, m *message.Message) (storage.Ticket, error)
	// StoreRetained sets the local retained value and tells no subscriber. An empty payload clears it.
	StoreRetained(remoteTopic string, m *message.Message)
	// Retained lists the topics under a filter that have a local retained value.
	Retained(remoteFilter string) []string
	// QueueRetained queues a topic's local retained value for the remote, if it has one.
	QueueRetained(remoteTopic string)
	// RemoteName and LocalName translate a topic by the proxy to this remote that is in charge of it.
	// They return the empty text if none is.
	RemoteName(localTopic string) string
	LocalName(remoteTopic string) string
	// Session returns what was last given to SaveSession, also in an earlier run.
	Session() storage.RemoteSession
	SaveSession(storage.RemoteSession) storage.Ticket
	// SetDownstream takes the list of brokers that the remote's own proxies lead to. Only a vtmq sends one.
	SetDownstream(text string)
	// Flush must be called before the goroutine blocks.
	Flush()
	Close()
}
