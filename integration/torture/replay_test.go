package torture

import (
	"fmt"

	h "github.com/vtmq/vtmq/integration/harness"
)

// One root is recorded from before the load to the end. Clients publish on it, binds and copies lead to it,
// and a forward comes and goes. Whenever a reader begins, it is owed all that has ever landed there.
const (
	recordedRoot = "log"
	renamedRoot  = "journal"
	replayedRoot = "$replay/all/" + recordedRoot
)

// A laterFilter is one that a listener subscribes to once so many messages have been acknowledged, or else when the load ends.
type laterFilter struct {
	filter string
	qos    byte
	after  int64
}

// startRecording makes the trial's first change of rules, and returns the readers.
func (tr *trial) startRecording() (readers []*client) {
	operator := tr.broker.serving().Connect(h.Login{})
	operator.MustControl("record", fmt.Sprintf(`{"topic": "%s/#"}`, recordedRoot))
	operator.Disconnect()
	for i, later := range []laterFilter{{qos: 1}, {qos: 2}, {qos: 2, after: 1000}, {qos: 2, after: int64(never)}} {
		c := tr.newListener(fmt.Sprint("replay", i), tr.broker, "unused", tr.ledger.open(replayAccount(i, later.qos)))
		later.filter, c.later = replayedRoot+"/#", &later
		readers = append(readers, c)
	}
	return readers
}

// replayAccount gets every message at the QoS of its subscription.
func replayAccount(number int, qos byte) *account {
	a := &account{name: fmt.Sprint("replay", number), replays: true, filters: newTimeline(filterSet{})}
	a.outcomes = func(_ *memory, r routing) []outcome {
		out := r.underName(recordedRoot, replayedRoot, program{})
		for l := range out {
			out[l] = delivery{qos: qos}
		}
		return []outcome{out}
	}
	return a
}

func (c *client) isTimeForLaterFilter() bool {
	return c.later != nil && (c.ledger.acknowledged.Load() >= c.later.after || closed(c.windDown))
}

func (c *client) subscribeLater() error {
	f := c.later
	c.later = nil
	return c.requestFilters(&filterRequest{id: c.nextID(), filter: f.filter, result: filterSet{f.filter: {qos: f.qos}}})
}
