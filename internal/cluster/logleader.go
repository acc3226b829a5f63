package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/vtmq/vtmq/internal/wait"
)

// JetStream has leaders of its own, one for the log and one for its list of streams. The nodes keep the log's on the
// node that leads the broker, which saves each commit a round trip and lets any follower fail unnoticed. When that
// node fails, they have JetStream elect another at once, where it would wait for 4 to 9 s.

const (
	// moveEvery is the least time between two tries to move the log's leader to one node, since each holds up commits.
	moveEvery = 5 * time.Second
	// campaignEvery outlasts the random wait of up to 0.8 s with which JetStream begins an election.
	campaignEvery = 6 * tick
	// After maxCampaigns, JetStream keeps its own pace, since elections that are slow would only cut each other short.
	maxCampaigns = 2
	metaGroup    = "_meta_"
)

// An election is what a node has done to replace the leader of one Raft group.
type election struct {
	// lastLeader outlasts the group's own note of it, which the first vote clears.
	lastLeader string
	campaigns  int
	began      time.Time
}

// raftGroups returns the embedded server's part in each of JetStream's Raft groups. NATS exports the type, and
// no way to get one.
func (n *network) raftGroups() []server.RaftNode {
	if n.server == nil {
		return nil
	}
	private := reflect.ValueOf(n.server).Elem()
	mu := (*sync.RWMutex)(private.FieldByName("rnMu").Addr().UnsafePointer())
	mu.RLock()
	defer mu.RUnlock()
	return slices.Collect(maps.Values(*(*map[string]server.RaftNode)(private.FieldByName("raftNodes").Addr().UnsafePointer())))
}

// isLinked reports whether a message could reach a node now. A node's links close as soon as its process ends,
// long before its silence would tell. On an existing NATS a node may only be moving to another server, so there it is always true.
func (n *network) isLinked(run string) bool {
	return n.server == nil || n.server.GlobalAccount().SubscriptionInterest(reloadSubject(run))
}

// guideJetStream moves JetStream's leaders to where they belong, until the node stops.
func (n *Node) guideJetStream() {
	var movedTo string
	var moved time.Time
	elections := map[string]*election{} // by group
	for changed := n.members.changed(); n.network.server != nil && wait.Sleep(n.ctx, tick, changed); {
		changed = n.members.changed()
		nodes, leadsLog := n.members.list(), false
		for _, group := range n.network.raftGroups() {
			leads := group.Group() != metaGroup && group.Leader()
			leadsLog = leadsLog || leads
			e := cmp.Or(elections[group.Group()], new(election))
			if leader := group.GroupLeader(); leader != "" && (leader != e.lastLeader || !nodes.hasFailed(leader)) {
				*e = election{lastLeader: leader}
			}
			elections[group.Group()] = e
			switch to := nodes.placeOfLog(); {
			case leads && to != nil && to.Run != n.runID && (to.Run != movedTo || time.Since(moved) > moveEvery) && group.IsFollowerCaughtUp(to.RaftID):
				movedTo, moved = to.Run, time.Now()
				_ = group.StepDown(to.RaftID) // it fails only if this node no longer leads the log
			case n.hasMajority(nodes) && nodes.hasFailed(e.lastLeader) && e.campaigns < maxCampaigns && time.Since(e.began) > campaignEvery:
				e.campaigns, e.began = e.campaigns+1, time.Now()
				_ = group.Campaign() // likewise, only if this node has become the leader
			}
		}
		n.updateState(func(a *announcement) { a.LeadsLog = leadsLog })
	}
}

// placeOfLog returns the node that should lead the log, or nil if it is to stay where it is.
func (nodes memberList) placeOfLog() *member {
	leader := nodes.leader()
	if leader == nil || !leader.Ready {
		return nil
	}
	if at := slices.IndexFunc(nodes, func(m member) bool { return m.Name == leader.Successor }); at >= 0 {
		return &nodes[at]
	}
	return leader
}

// hasFailed reports whether the node with an ID in JetStream is gone, and no other node follows it still.
func (nodes memberList) hasFailed(raftID string) bool {
	return raftID != "" && slices.ContainsFunc(nodes, func(m member) bool {
		return m.RaftID == raftID && !m.alive() && (m.Term == 0 || !slices.ContainsFunc(nodes.alive(), func(other member) bool { return other.Follows == m.Term }))
	})
}
