package bench

import (
	"fmt"
	"slices"
	"strings"
)

// Shape is a pattern of traffic. Each publisher has a topic of its own.
type Shape struct {
	Name        string
	Description string

	Publishers  int
	Subscribers int
	Paired      bool // subscriber n hears only publisher n; otherwise all hear all
	Pooled      bool // each message goes to one of the subscribers; if there are several, by a split
	QoS         byte // 0 or 1, for publishing and subscribing alike
	Persistent  bool // the subscribers' sessions outlive their connections
	TLS         bool // the server must speak it

	Batch  int // messages in one write
	Window int // messages that one publisher may have outstanding

	MeasuresLatency bool
	MeasuresMemory  bool

	// Forwards is how many such rules are in force. One of them stands between publishers and subscribers.
	Forwards int
	// Mapped gives that one a map, and makes the messages JSON. It needs QoS 0.
	Mapped bool
	// Recorded has a record rule keep the messages. With Replayed, what is measured is one client that reads them all afterwards.
	Recorded, Replayed bool
	// Churn is how many other clients a second connect, subscribe and leave.
	Churn int

	// Services, if set, puts two services of the package direct in place of all the above.
	Services Path
	// Baseline is a shape to compare with. The two take turns.
	Baseline *Shape
}

// Shapes returns the standard shapes.
func Shapes() []Shape {
	return []Shape{
		{
			Name: "pairs", Description: "8 publishers to 8 subscribers, QoS 0",
			Publishers: 8, Subscribers: 8, Paired: true, Batch: 100, Window: 800,
		},
		{
			Name: "fanout", Description: "1 publisher to 200 subscribers, QoS 0",
			Publishers: 1, Subscribers: 200, Batch: 20, Window: 200,
		},
		{
			Name: "fanin", Description: "50 publishers to 1 wildcard subscriber, QoS 1",
			Publishers: 50, Subscribers: 1, QoS: 1, Batch: 8, Window: 16,
		},
		{
			Name: "durable", Description: "8 publishers to 8 persistent sessions, QoS 1",
			Publishers: 8, Subscribers: 8, Paired: true, QoS: 1, Persistent: true, Batch: 8, Window: 16,
		},
		{
			Name: "fleet", Description: "5,000 publishers to 1 subscriber, QoS 0, with memory a connection",
			Publishers: 5000, Subscribers: 1, Batch: 1, Window: 1, MeasuresMemory: true,
		},
		{
			Name: "fleet1", Description: "fleet at QoS 1, into a persistent session",
			Publishers: 5000, Subscribers: 1, QoS: 1, Persistent: true, Batch: 1, Window: 1, MeasuresMemory: true,
		},
		{
			Name: "fleet-tls", Description: "fleet over TLS; it needs an mqtts or wss server",
			Publishers: 5000, Subscribers: 1, TLS: true, Batch: 1, Window: 1, MeasuresMemory: true,
		},
		{
			Name: "ping", Description: "1 publisher to 1 subscriber, one message at a time, with latency",
			Publishers: 1, Subscribers: 1, Batch: 1, Window: 1, MeasuresLatency: true,
		},
	}
}

// SelectShapes returns the named shapes, which are standard ones or among more. If none is
// named, it returns all the standard ones.
func SelectShapes(names []string, more ...Shape) ([]Shape, error) {
	if len(names) == 0 {
		return Shapes(), nil
	}
	return Select("shape", names, append(Shapes(), more...), func(s Shape) string { return s.Name })
}

// Select returns those among all that are named, each once, in the order of the names.
func Select[T any](kind string, names []string, all []T, nameOf func(T) string) (selected []T, _ error) {
	known := make([]string, len(all))
	for i, item := range all {
		known[i] = nameOf(item)
	}
	for i, name := range names {
		at := slices.Index(known, name)
		if at < 0 {
			return nil, fmt.Errorf("unknown %s %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
		if slices.Index(names, name) == i {
			selected = append(selected, all[at])
		}
	}
	return selected, nil
}

// audience is the number of subscribers that get one message.
func (s Shape) audience() int {
	if s.Paired || s.Pooled {
		return 1
	}
	return s.Subscribers
}
