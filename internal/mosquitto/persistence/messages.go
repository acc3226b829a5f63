package persistence

import (
	"errors"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The reasons to leave a message out. Each is the end of a note.
var (
	errExpired       = errors.New("they have expired")
	errSystem        = errors.New("they are Mosquitto's own $SYS values")
	errReserved      = errors.New("the topic is reserved here")
	errTopicInvalid  = errors.New("the topic holds a wildcard or a control character")
	errProperties    = errors.New("they have properties that MQTT does not allow")
	errResponseTopic = errors.New("their Response Topic is reserved here")
)

// A checkedMessage is a message that owns its bytes.
type checkedMessage struct {
	topic     string
	body      *storage.Body
	publisher virtualtopic.Client
	// refusal is why it is left out, or nil.
	refusal error
}

func (im *importer) readMessage(id uint64) (*checkedMessage, error) {
	record, err := im.db.read(id)
	if err != nil {
		return nil, err
	}
	m := &checkedMessage{
		topic: string(record.topic), body: storage.NewBody(&record.Message),
		publisher: virtualtopic.Client{ID: string(record.clientID), User: loginOf(im.Listeners, record.port, string(record.user), false).user},
	}
	switch {
	case topic.Root(m.topic) == virtualtopic.System:
		m.refusal = errSystem
	case isReserved(m.topic):
		m.refusal = errReserved
	case topic.CheckName(m.topic) != nil:
		m.refusal = errTopicInvalid
	case wire.CheckStored(m.topic, m.body.Properties) != nil:
		m.refusal = errProperties
	case broker.CheckResponseTopic(wire.ReadPassThrough(m.body.Properties).ResponseTopic) != nil:
		m.refusal = errResponseTopic
	case m.body.Expired():
		m.refusal = errExpired
	}
	return m, nil
}

// isReserved reports whether a topic or filter would mean something else here than it did in Mosquitto.
func isReserved(name string) bool {
	return virtualtopic.Reserved(name) || topic.Root(name) == topic.Tenants
}

// noteLimits notes a topic or filter that the new broker would refuse from a client.
func (im *importer) noteLimits(name string) {
	if len(name) > im.Limits.MaxTopicLength || topic.Depth(name) > im.Limits.MaxTopicDepth {
		im.notes.add(beyondLimits, name, 1)
	}
}
