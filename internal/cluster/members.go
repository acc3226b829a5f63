package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// tick is how often a node announces itself. Silence is counted in ticks and not by the clock, so a node
	// that was itself paused does not conclude that the others are gone.
	tick = 250 * time.Millisecond
	// After silentTicks, a node or a pipe counts as gone. A leader with no majority then steps down.
	silentTicks = 10
	// claimTicks is longer, so that the old leader has stopped before a new one starts.
	claimTicks = 14
	// unlinkedTicks is how much a tick of silence counts while there is no link to the node, as when its process has ended.
	unlinkedTicks = 3

	announceSubject = "vtmq.nodes"
	// maxMembers bounds what is remembered of nodes that have gone.
	maxMembers = 256
)

// An announcement is what a node tells the others about itself, once a tick. It is only a hint: the log alone
// decides who leads.
type announcement struct {
	Name    string `json:"name"`
	Run     string `json:"run"` // new with each start
	Version string `json:"version"`
	Model   string `json:"model,omitempty"`
	// Started is when the run began, in Unix milliseconds.
	Started int64         `json:"started,omitempty"`
	Config  ConfigDigests `json:"config,omitzero"`
	// Address and Joined are as in rosterEntry, and Roster and Member as in savedRoster.
	Address string      `json:"address,omitempty"`
	Joined  uint64      `json:"joined,omitempty"`
	Roster  rosterStamp `json:"roster,omitzero"`
	Member  bool        `json:"member,omitempty"`
	// Term is set by a leader, and Ready once it serves. Follows is the term of the leader that a node hears.
	Term    uint64 `json:"term,omitempty"`
	Ready   bool   `json:"ready,omitempty"`
	Follows uint64 `json:"follows,omitempty"`
	// Head is the last record that a leader has appended.
	Head uint64 `json:"head,omitempty"`
	// Identity is that of a leader's store, once loaded.
	Identity string `json:"identity,omitempty"`
	// UntouchedAt is a record up to which users have stored nothing, or 0 if they have.
	UntouchedAt uint64 `json:"untouched_at,omitempty"`
	// Seed is set by a node whose own store is to become the cluster's.
	Seed    bool `json:"seed,omitempty"`
	Leaving bool `json:"leaving,omitempty"`
	// Draining is set by a node that is to lead only if no other can.
	Draining bool `json:"draining,omitempty"`
	// Drained is set once a drain has handed the lead over and moved all clients off.
	Drained bool `json:"drained,omitempty"`
	// Successor is the name of the node that a leader hands over to.
	Successor string `json:"successor,omitempty"`
	// RaftID is the embedded server's in JetStream, and LeadsLog is set while that leads the stream.
	RaftID   string `json:"raft_id,omitempty"`
	LeadsLog bool   `json:"leads_log,omitempty"`
	// SkipsVoid is set by the releases that may be sent several commits at once: see appender.
	SkipsVoid bool `json:"skips_void,omitempty"`

	Store storeState `json:"store,omitempty"`
	// Seq is its store's position in the log with the ID Log, and Saved is the one that survives a power loss.
	Log         string `json:"log,omitempty"`
	Seq         uint64 `json:"seq"`
	Saved       uint64 `json:"saved"`
	Connections int    `json:"connections"`
}

type member struct {
	announcement
	heard  time.Time
	silent int // ticks
}

func (m member) alive() bool { return m.silent < silentTicks && !m.Leaving }

// role is the part of a member that others act on at once.
func (m member) role() member {
	return member{
		announcement: announcement{Run: m.Run, Term: m.Term, Ready: m.Ready, Follows: m.Follows, Leaving: m.Leaving, Successor: m.Successor, LeadsLog: m.LeadsLog},
		silent:       int(flag(m.silent >= silentTicks) + flag(m.silent >= claimTicks)),
	}
}

// isEarlierRelease reports whether a node is of a release that keeps no roster.
func (m member) isEarlierRelease() bool { return m.Started == 0 }

func (m member) needsCopy() bool { return m.Store.needsCopy() }

func (m member) savedOf(log string) uint64 {
	if m.Log != log {
		return 0
	}
	return m.Saved
}

// members is what this node has heard of all nodes, itself included.
type members struct {
	mu     sync.Mutex
	byName map[string]*member
	change chan struct{} // nil until someone waits for it
}

// changed returns a channel that is closed when a member's role next changes.
func (ms *members) changed() <-chan struct{} {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.change == nil {
		ms.change = make(chan struct{})
	}
	return ms.change
}

// compare wakes those who wait if a member's role has changed. The caller holds ms.mu.
func (ms *members) compare(before, after *member) {
	if ms.change != nil && (before == nil || before.role() != after.role()) {
		close(ms.change)
		ms.change = nil
	}
}

func (n *Node) listenForAnnouncements() error {
	own := n.ownState()
	_, err := n.network.conn.Subscribe(announceSubject, func(msg *nats.Msg) {
		var a announcement
		if json.Unmarshal(msg.Data, &a) != nil || a.Run == own.Run {
			return
		}
		switch n.spreadRoster(a); {
		case n.roster().hasRemoved(a):
		case a.Name == own.Name:
			// Two nodes that start together can both be let in.
			if !a.Leaving && cmp.Or(cmp.Compare(own.Started, a.Started), cmp.Compare(own.Run, a.Run)) > 0 {
				n.fail(errNameInUse(own.Name))
			}
		case n.members.record(a) && a.Model != own.Model:
			n.log.Warn("a node has another model, so routing by meaning would change with the leader; give all nodes one model",
				"node", a.Name, "its_model", cmp.Or(a.Model, "none"), "own_model", cmp.Or(own.Model, "none"))
		}
	})
	return err
}

// forget drops the nodes that a roster has removed, and those that have gone without ever being in it.
func (ms *members) forget(r roster) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	maps.DeleteFunc(ms.byName, func(name string, m *member) bool {
		return r.hasRemoved(m.announcement) || r.Cluster != "" && r.find(name) == nil && m.silent > claimTicks
	})
}

// record reports whether this is the first that was heard of a node since it started.
func (ms *members) record(a announcement) (isNew bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byName == nil {
		ms.byName = map[string]*member{}
	}
	if len(ms.byName) >= maxMembers {
		maps.DeleteFunc(ms.byName, func(_ string, m *member) bool { return !m.alive() })
	}
	before := ms.byName[a.Name]
	ms.byName[a.Name] = &member{announcement: a, heard: time.Now()}
	ms.compare(before, ms.byName[a.Name])
	return before == nil || before.Run != a.Run
}

// age counts a tick. isLinked takes a run ID.
func (ms *members) age(isLinked func(string) bool) {
	unlinked := slices.DeleteFunc(ms.list(), func(m member) bool { return isLinked(m.Run) })
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range ms.byName {
		before := *m
		if m.silent++; slices.ContainsFunc(unlinked, func(gone member) bool { return gone.Run == m.Run }) {
			m.silent += unlinkedTicks - 1
		}
		ms.compare(&before, m)
	}
}

// A memberList is the members at one moment, sorted by name.
type memberList []member

func (ms *members) list() (nodes memberList) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range ms.byName {
		nodes = append(nodes, *m)
	}
	slices.SortFunc(nodes, func(a, b member) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func (nodes memberList) alive() memberList {
	return slices.DeleteFunc(slices.Clone(nodes), func(m member) bool { return !m.alive() })
}

// find returns nil if no node of that name has been heard.
func (nodes memberList) find(name string) *member {
	if i := slices.IndexFunc(nodes, func(m member) bool { return m.Name == name }); i >= 0 {
		return &nodes[i]
	}
	return nil
}

func (nodes memberList) isUp(name string) bool { return nodes.alive().find(name) != nil }

// leader is the live member with the latest term, or nil.
func (nodes memberList) leader() (leader *member) {
	for i := range nodes {
		if m := &nodes[i]; m.alive() && m.Term > 0 && (leader == nil || m.Term > leader.Term) {
			leader = m
		}
	}
	return leader
}

// mayStillLead reports whether some leader could be at work that this node does not hear.
func (nodes memberList) mayStillLead(own string) bool {
	return slices.ContainsFunc(nodes, func(m member) bool {
		return m.Name != own && !m.Leaving && (m.Term > 0 && m.silent < claimTicks || m.alive() && m.Follows > 0)
	})
}
