package inspect

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/flows"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/traffic"
)

// droppingFor is how long after a drop a receiver that is connected counts as dropping.
const droppingFor = 10 * time.Second

// Flows draws the recent traffic. The first call only starts the measuring.
func (in *Inspector) Flows(q traffic.Query, inside ...string) traffic.Graph {
	active, seconds, leftOut := in.o.Monitor.Measure(in.o.Router, time.Now())
	all := slices.Concat(active, flows.Idle(in.Rules(), active), in.o.Direct.Flows(flows.Memory))
	check := in.newHealthCheck()
	for _, flow := range all {
		for i := range flow {
			flow[i].Health = check.of(&flow[i])
		}
	}
	graph := traffic.Draw(all, q, inside...)
	graph.Seconds, graph.LeftOut = seconds, leftOut
	return graph
}

// A healthCheck looks at each receiver of one drawing once.
type healthCheck struct {
	o        Options
	known    map[traffic.Place]*traffic.Health // a push, proxy or bridge is known by its rule
	lastDrop map[string]message.Dropped        // by receiver
	backlogs map[string]int64                  // by the label of a group
}

func (in *Inspector) newHealthCheck() *healthCheck {
	c := &healthCheck{o: in.o, known: map[traffic.Place]*traffic.Health{}, lastDrop: map[string]message.Dropped{}, backlogs: map[string]int64{}}
	// These are the reasons that lie with a receiver.
	for _, d := range in.o.Shared.Drops.Recent(message.DropOffline, message.DropSlowConsumer, message.DropExpired, message.DropTooLarge,
		message.DropQueueFull, message.DropMaxLoad) {
		if d.Time.After(c.lastDrop[d.Client].Time) {
			c.lastDrop[d.Client] = d
		}
	}
	for _, q := range in.o.Router.GroupQueues() {
		c.backlogs[q.Label] += int64(q.Orphaned())
	}
	return c
}

// of is the health of the receiver that a hop leads to, or nil if it leads to none.
func (c *healthCheck) of(hop *traffic.Hop) *traffic.Health {
	to := hop.To
	switch to.Kind {
	case traffic.Publisher, traffic.Name, traffic.Topic:
		return nil
	case traffic.Subscriber, traffic.Group:
	default:
		to.Label = hop.Rule
	}
	if c.known[to] == nil {
		c.known[to] = c.look(to)
	}
	return c.known[to]
}

func (c *healthCheck) look(to traffic.Place) *traffic.Health {
	h, since := new(traffic.Health), time.Now().Add(-droppingFor)
	if to.Kind == traffic.Group {
		h.Queued = c.backlogs[to.Label]
	} else if to.Kind == traffic.Subscriber {
		if info := c.o.Registry.Find(to.Label); info != nil && info.Connected {
			h.Queued = int64(max(info.Session.Queued()-info.Session.Unacknowledged(), 0))
			if info.Since.After(since) {
				since = info.Since
			}
		} else if info != nil {
			h.Offline, h.Queued, since = 1, int64(info.Session.Queued()), info.Since
		}
	} else if rule := c.o.Router.Rule(to.Label); rule != nil {
		if outlet := c.o.Router.Backlog(rule).Outlet; outlet != nil {
			if h.Queued = outlet.Counts().Waiting; outlet.Stalled() {
				h.Failing, h.Trouble = 1, outlet.Trouble()
			}
		}
	}
	if drop := c.lastDrop[to.Label]; drop.Time.After(since) {
		h.Dropping, h.DropReason = 1, drop.Reason
	}
	return h
}
