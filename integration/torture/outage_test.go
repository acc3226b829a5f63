package torture

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// This file is what docs/cluster.md adds to the model. A cluster may repeat a message, close a connection or misjudge
// a will only where a node has lost its link to the leader. The nodes' logs say when that was, so a failover that a
// slow machine has caused counts like one that the trial has, and a fault that nobody noticed excuses nothing.

const (
	// logDelay is how long after attaching to a leader a node may log that.
	logDelay = tick(2 * time.Second / tickLength)
	// straggleTime is how long a node that has a leader may take to pass on what a client sent before it left.
	straggleTime = tick(10 * time.Second / tickLength)
	// connectTimeout is a little under limits.connect_timeout, whose clock starts before the client's.
	connectTimeout = tick(9 * time.Second / tickLength)
	// longBacklog is what a session may keep in memory, less room for the broker's own bytes.
	longBacklog = 128 << 10
)

// A linkEvent is a change in a node's link to the leader.
type linkEvent struct {
	at    tick
	ends  bool // the node has closed all its clients, or is gone; otherwise it has attached to a leader
	leads bool // it has attached to itself
	until tick // if not 0, it goes on closing clients until then, whatever it attaches to
}

// An outage is a time in which a node may have had no link to a leader.
type outage struct {
	window
	closesAll bool
}

// A nodeRecord is what the ledger has of one node.
type nodeRecord struct {
	answers  []window // from a request to its answer, in the order of the answers
	attaches []window
	outages  []outage
}

// A disconnection is the end of a connection that its client has not asked for.
type disconnection struct {
	*connection
	at    tick
	cause error
}

func (l *ledger) node(name string) *nodeRecord {
	if l.nodes[name] == nil {
		l.nodes[name] = new(nodeRecord)
	}
	return l.nodes[name]
}

// noteAnswer notes that a connection, and so its node, had a leader at some time within w.
func (l *ledger) noteAnswer(on *connection, w window) {
	if on.node != "" && w.from >= on.answered {
		n := l.node(on.node)
		on.answered, n.answers = w.from, append(n.answers, w)
	}
}

// setLinkEvents takes all that has happened to each node. A new leader counts as a kill, since it has only what was stored.
func (l *ledger) setLinkEvents(byNode map[string][]linkEvent) {
	l.kills = nil
	for name, events := range byNode {
		n := l.node(name)
		n.attaches, n.outages = nil, nil
		slices.SortStableFunc(events, func(a, b linkEvent) int { return cmp.Compare(a.at, b.at) })
		for i, e := range events {
			w := window{e.at - logDelay, e.at}
			if e.ends {
				w = window{e.at, cmp.Or(e.until, never)}
				if next := slices.IndexFunc(events[i:], func(e linkEvent) bool { return !e.ends }); next >= 0 && e.until == 0 {
					w.until = events[i+next].at
				}
			} else if n.attaches = append(n.attaches, w); e.leads {
				l.kills = append(l.kills, w)
			}
			n.outages = append(n.outages, outage{window{n.lastAnswered(w.from), w.until}, e.ends})
		}
	}
	slices.SortFunc(l.kills, func(a, b window) int { return cmp.Compare(a.from, b.from) })
}

// lastAnswered is when the last request was sent that had its answer before a tick.
func (n *nodeRecord) lastAnswered(before tick) tick {
	if i := sort.Search(len(n.answers), func(i int) bool { return n.answers[i].until >= before }); i > 0 {
		return n.answers[i-1].from
	}
	return 0
}

// reattached is true if a node may have attached to a leader within w, and so sent again what had no answer.
func (l *ledger) reattached(node string, w window) bool {
	return slices.ContainsFunc(l.node(node).attaches, w.overlaps)
}

func (l *ledger) outagesIn(node string, w window) []outage {
	return only(l.node(node).outages, func(o outage) bool { return o.overlaps(w) })
}

// allowForOutages notes in each message what an outage of its publisher's node may have done to it.
func (l *ledger) allowForOutages(into counts) {
	for _, m := range l.messages {
		switch {
		case m.on == nil || m.on.node == "":
		case m.will != nil:
			l.allowForWill(m)
		default:
			// What a client leaves unanswered on one node can come after what it then sends through another.
			if outages := l.outagesIn(m.on.node, window{m.routed.from, m.left}); m.left != 0 && (m.qos == 0 || len(outages) > 0) {
				passedOn := m.left
				for _, o := range outages {
					if !o.closesAll {
						passedOn = max(passedOn, o.until)
					}
				}
				m.straggles, m.routed.until = true, passedOn+straggleTime
			}
			if m.qos > 0 && l.reattached(m.on.node, m.routed) {
				m.sendings = max(m.sendings, 2)
				into.add("a node may have sent again", fmt.Sprint("QoS ", m.qos))
			}
		}
	}
}

// allowForWill is for a connection that has ended in an outage. The leader may not have learnt how it ended, and
// the client may or may not have been back in time. A connection that has had an answer since is like any other.
func (l *ledger) allowForWill(m *message) {
	w := window{m.on.answered, m.routed.until}
	if m.will.outcome == resumed || w.until == never || len(l.outagesIn(m.on.node, w)) == 0 {
		return
	}
	if m.will.outcome, m.routed = unsure, w; slices.ContainsFunc(l.kills, w.overlaps) {
		m.sendings = 2
	}
}

// redelivery names the reason for which a message may come a second time on one connection, or is empty.
func (l *ledger) redelivery(c comparison, first, second arrival) string {
	switch {
	case !l.reattached(second.node, window{first.at, second.at}):
	case second.qos == 1 && second.dup:
		return "a QoS 1 delivery"
	case second.qos == 1 && l.safeUntil(window{first.at, first.at}) < second.at:
		return "a QoS 1 delivery whose first sending was not stored"
	case second.qos == 1 && c.account.replays:
		return "a replay at QoS 1"
	case second.qos == 0 && c.account.backlog(window{c.routed.from, first.at}) > longBacklog:
		return "a QoS 0 delivery that waited on disk"
	}
	return ""
}

// backlog is the most bytes that can have been waiting for the account within w.
func (a *account) backlog(w window) (size int) {
	for m, got := range a.arrivals {
		if w.overlaps(window{m.routed.from, got[0].at}) {
			size += len(got) * len(m.payload(""))
		}
	}
	return size
}

// withResends adds, before each write that a node may have sent again, the earlier sending of it and of the rest of its batch.
func (l *ledger) withResends(accesses []*access) (all []*access) {
	for _, a := range accesses {
		if a.write != nil && l.reattached(a.node, a.window) {
			for _, later := range a.batch {
				earlier := *later
				earlier.optional = true
				all = append(all, &earlier)
			}
		}
		all = append(all, a)
	}
	return all
}

// checkDisconnections requires that a node which goes on closes only the clients that could be misled.
func (l *ledger) checkDisconnections(v *checkResult) {
	for _, d := range l.disconnections {
		outages := l.outagesIn(d.node, window{d.answered, d.at})
		hasSession := d.login.Resume || d.login.Props.Number(h.SessionExpiry) > 0
		switch {
		case slices.ContainsFunc(outages, func(o outage) bool { return o.closesAll }):
			v.counts.add("connections ended", "with their node")
		case len(outages) > 0 && !d.accepted:
			v.counts.add("connections ended", "for want of a leader")
		case !d.accepted && d.at-d.answered >= connectTimeout:
			v.counts.add("connections ended", "at the connect timeout, as when the log elects a leader")
		case len(outages) > 0 && (d.login.Will != nil || !hasSession):
			v.counts.add("connections ended", "as they could be misled")
		default:
			v.report(disconnected, func() string {
				return fmt.Sprintf("%s on %s in %v: %v", d.login.ID, d.node, window{d.answered, d.at}, d.cause)
			})
		}
	}
}

func (l *ledger) describeOutages() (text string) {
	for _, name := range slices.Sorted(maps.Keys(l.nodes)) {
		if n := l.nodes[name]; name != "" {
			text += fmt.Sprintf("\n%s had the outages %v", name, n.outages)
		}
	}
	return text
}
