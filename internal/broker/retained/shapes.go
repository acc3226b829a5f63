package retained

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A value keeps the bytes that were published, and is mapped whenever it is given out. Where a program has several
// results, the last is the value. One on which a program fails is not set aside, since it is still there to try again.

// begin has m start on a value, with the bytes that it has under the name that its topic was found by.
func begin(m *delivery.Message, value *Value, t virtualtopic.Topic) {
	body := value.Body
	if t.Used == value.PublishedAs {
		body = value.PublishedBody()
	}
	m.BeginStored(nil, &storage.Entry{Body: body}, value.Publisher)
}

// appendEntries appends what a delivery gives its client of the value that m has begun on.
func appendEntries(entries []storage.Entry, m *delivery.Message, d virtualtopic.Delivery, actual string) []storage.Entry {
	results, start := m.Mapped(d.Mapping), len(entries)
	for _, miss := range results.Misses {
		if miss.Count(); miss.Reason != message.DropFiltered {
			m.Drop(miss, d.Client, d.Name, actual)
		}
	}
	for _, shape := range slices.Backward(results.Shapes) {
		if len(entries) == start && !shape.IsClear() {
			m.With(shape, nil, func() { entries = appendPassing(entries, m, d) })
		}
	}
	return entries
}

func appendPassing(entries []storage.Entry, m *delivery.Message, d virtualtopic.Delivery) []storage.Entry {
	deliveries := []virtualtopic.Delivery{d}
	if d.Conditional != nil {
		deliveries = virtualtopic.ApplyConditions(deliveries, m)
	}
	for _, d := range deliveries {
		d.QoS, d.Retain = min(d.QoS, m.Message().QoS), true
		entries = append(entries, storage.Entry{Envelope: d.Envelope, Body: m.Body()})
	}
	return entries
}

// Mapped returns the body of a value after the mapping that choose picks for its topic. That is nil if the
// mapping makes nothing of it, and the miss then says why. The value has its Body, and the rules must stand still.
func (v *Values) Mapped(value *Value, choose func(virtualtopic.Topic) *virtualtopic.Mapping) (body *storage.Body, _ *delivery.Miss) {
	t, m := topicOf(v.o.Rules.Knowing(nil), value), &delivery.Message{Shared: v.o.Shared}
	begin(m, value, t)
	return lastResult(m, choose(t))
}

// lastResult is Mapped for the value that m has begun on.
func lastResult(m *delivery.Message, mapping *virtualtopic.Mapping) (body *storage.Body, _ *delivery.Miss) {
	results := m.Mapped(mapping)
	if len(results.Shapes) == 0 {
		return nil, results.Misses[0]
	}
	m.With(results.Shapes[len(results.Shapes)-1], nil, func() { body = m.Body() })
	return body, nil
}

// reshape gives a value that a Move is about to store the bytes that its name calls for. One that cannot have the
// shape of its new name stays under the name that it was published on.
func (v *Values) reshape(to, from *Value) {
	if to.Original = nil; to.PublishedAs == from.PublishedAs {
		to.Body = (&Value{Body: to.Body, Original: from.Original}).PublishedBody()
	}
	if to.Name == to.PublishedAs {
		return
	}
	body, _ := v.Mapped(to, func(t virtualtopic.Topic) *virtualtopic.Mapping { return t.ShapeOf(to.Name) })
	if body == nil || len(body.Payload) == 0 {
		to.Name, to.MovedBy = to.PublishedAs, 0
	} else if body != to.Body {
		to.Body, to.Original = body, &to.Body.Message
	}
}

// MadeFrom lists the names under a filter whose values a bind or copy has made from a source. No lock is held.
func (v *Values) MadeFrom(filter string, source uint64) (names []string) {
	// After an error the store has stopped, and so does the broker.
	_ = v.Each([]string{filter}, func(value *Value, _ []string) bool {
		if value.MadeFrom == source {
			names = append(names, value.PublishedAs)
		}
		return false
	}, nil)
	return names
}
