package persistence

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A subscriber is one subscription of a queue's client.
type subscriber struct {
	queue *queue
	message.Subscription
}

// routeIncoming publishes the QoS 2 messages that await their PUBREL. Mosquitto passes such a message on when the
// PUBREL comes, whereas this broker has done so by then, and keeps only the packet ID. It returns the IDs of those
// that are to be retained, by topic.
func (im *importer) routeIncoming(queues []*queue) (retained map[string]uint64, _ error) {
	retained = map[string]uint64{}
	var subscribers *topic.Tree[[]subscriber]
	for _, from := range queues {
		for _, d := range from.client.incoming {
			m, err := im.readMessage(d.messageID)
			if err != nil {
				return nil, err
			}
			if m.refusal != nil {
				im.notes.add(leftOut("Unfinished QoS 2 publishes", m.refusal), m.topic, 1)
				continue
			}
			if m.body.Retain {
				retained[m.topic] = d.messageID
			}
			if subscribers == nil {
				subscribers = indexSubscribers(queues)
			}
			im.route(d.messageID, m, from, subscribers)
		}
	}
	return retained, nil
}

func indexSubscribers(queues []*queue) *topic.Tree[[]subscriber] {
	tree := new(topic.Tree[[]subscriber])
	for _, q := range queues {
		for _, sub := range q.client.subscriptions {
			others, _ := tree.Get(sub.Filter)
			tree.Put(sub.Filter, append(others, subscriber{q, sub}))
		}
	}
	return tree
}

// route gives each queue one delivery for all of its client's subscriptions that match.
func (im *importer) route(id uint64, m *checkedMessage, from *queue, subscribers *topic.Tree[[]subscriber]) {
	deliveries := map[*queue]deliveryRecord{}
	subscribers.Overlapping(m.topic, func(matching []subscriber) {
		for _, sub := range matching {
			if sub.queue == from && sub.NoLocal {
				continue
			}
			d := deliveries[sub.queue]
			d.messageID, d.qos, d.retain = id, max(d.qos, sub.QoS), d.retain || sub.RetainAsPublished && m.body.Retain
			if sub.ID != 0 {
				d.subscriptionIDs = append(d.subscriptionIDs, sub.ID)
			}
			deliveries[sub.queue] = d
		}
	})
	for q, d := range deliveries {
		q.last = append(q.last, d)
	}
	im.progress.expect(len(deliveries) * deliveryWork)
}
