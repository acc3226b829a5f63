package remotes

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A remote can bridge to this broker too. Its client here is then a reverse bridge, and each message has two ways
// to cross and two to come back. These rules leave it one:
//
//   - What has come from a remote, either way, goes back there neither way.
//   - A reverse bridge is not given a topic that a bridge here sends to its remote.
//
// A vtmq keeps the same rules, so that is enough. Any other broker takes the link for an ordinary client, and
// passes messages between that and its own bridge. So for those:
//
//   - What the reverse bridge publishes is ignored on a topic that a bridge here takes in from its remote. On one that
//     only goes out, the echoes of the messages that were sent are counted and dropped.
//   - What it subscribes to, on a topic that only comes in, goes through the link instead, and so has no echo.

// maxReverseWrites bounds the topics that wait for a link to look at them.
const maxReverseWrites = 1 << 16

// A peer is what is known of how one remote connects to this broker.
type peer struct {
	brokerID                string
	reverseBridges, granted []string
	traffic                 *ReverseTraffic
}

// SetSession takes the record of a remote.
func (t *Topology) SetSession(record storage.RemoteSession, traffic *ReverseTraffic) {
	if t.peers[record.Remote] = (peer{record.BrokerID, record.ReverseBridges, record.Granted, traffic}); record.IsEmpty() {
		delete(t.peers, record.Remote)
	}
}

// HasPeers is false if no client can be a reverse bridge.
func (t *Topology) HasPeers() bool { return len(t.peers) > 0 }

// Knows reports whether SetSession would change nothing.
func (t *Topology) Knows(record storage.RemoteSession) bool {
	p := t.peers[record.Remote]
	return p.brokerID == record.BrokerID && slices.Equal(p.reverseBridges, record.ReverseBridges) &&
		(len(p.reverseBridges) == 0 || slices.Equal(p.granted, record.Granted))
}

// IsReverseBridge reports whether a client is that of a remote.
func (t *Topology) IsReverseBridge(clientID, remote string) bool {
	p := t.peers[remote]
	if p.brokerID != "" {
		return t.links[clientID] == p.brokerID
	}
	return slices.Contains(p.reverseBridges, clientID)
}

// RemotesOf lists the remotes whose reverse bridge a client is.
func (t *Topology) RemotesOf(clientID string) (remotes []string) {
	for remote := range t.peers {
		if t.IsReverseBridge(clientID, remote) {
			remotes = append(remotes, remote)
		}
	}
	return remotes
}

// IsVtmq reports whether a remote has said so.
func (t *Topology) IsVtmq(remote string) bool { return t.peers[remote].brokerID != "" }

// IsLinkedBack reports whether a remote is a vtmq that has a link to this broker.
func (t *Topology) IsLinkedBack(remote string) bool {
	return t.IsVtmq(remote) && slices.Contains(slices.Collect(maps.Values(t.links)), t.peers[remote].brokerID)
}

// An Origin is where a message has come from: a client, or the link to a remote.
type Origin struct{ ClientID, Remote string }

// CameFrom reports whether a message has come from a remote, either way, or from another that is the same vtmq.
func (t *Topology) CameFrom(origin Origin, remote string) bool {
	if origin.Remote == "" {
		return t.IsReverseBridge(origin.ClientID, remote)
	}
	return origin.Remote == remote || t.IsVtmq(remote) && t.peers[origin.Remote].brokerID == t.peers[remote].brokerID
}

// Withholds reports whether a client is a reverse bridge that must not be given a message on a topic with these
// crossings. If the message is to go through the link instead, detour has the bridge for that.
func (t *Topology) Withholds(clientID string, origin Origin, crossings []virtualtopic.Crossing) (withheld bool, detour *virtualtopic.Crossing) {
	if clientID == origin.ClientID {
		return false, nil // its own subscription says whether it wants an echo
	}
	for _, remote := range t.RemotesOf(clientID) {
		if t.CameFrom(origin, remote) {
			return true, nil
		}
		for i, c := range crossings {
			switch {
			case c.Rule.Remote != remote:
			case c.Rule.Sends():
				return true, nil
			case detour == nil && !t.IsVtmq(remote):
				detour = &crossings[i]
			}
		}
	}
	return detour != nil, detour
}

// A Gate decides on what a reverse bridge publishes on one bridged topic.
type Gate struct {
	traffic  *ReverseTraffic
	crossing virtualtopic.Crossing
	isVtmq   bool
	// isShut is set if the link brings those messages.
	isShut bool
}

// GateFor returns nil unless a client is the reverse bridge of a remote that one of a topic's crossings leads to.
func (t *Topology) GateFor(clientID string, crossings []virtualtopic.Crossing) (gate *Gate) {
	for _, c := range crossings {
		if !t.IsReverseBridge(clientID, c.Rule.Remote) {
			continue
		}
		p := t.peers[c.Rule.Remote]
		isShut := p.brokerID == "" && c.Rule.Receives() && slices.ContainsFunc(p.granted, func(filter string) bool { return topic.Overlap(filter, c.RemoteName) })
		if gate == nil || isShut {
			gate = &Gate{p.traffic, c, p.brokerID != "", isShut}
		}
	}
	return gate
}

// Admits reports whether a message is to be routed. It is called once for each.
func (g *Gate) Admits(m *message.Message) bool {
	switch {
	case g.isShut:
		return false
	case !g.isVtmq:
		return !g.traffic.takeEcho(outlet.Digest(g.crossing.Name, m.Payload))
	case m.Retain:
		g.traffic.noteWrite(g.crossing.RemoteName)
	}
	return true
}

// ReverseTraffic is what a remote's link and its reverse bridges tell each other. It is safe for concurrent use.
type ReverseTraffic struct {
	mu     sync.Mutex
	echoes outlet.Echoes
	writes map[string]bool
}

// ExpectEcho is for a message that the link is sending.
func (r *ReverseTraffic) ExpectEcho(name string, payload []byte) {
	digest := outlet.Digest(name, payload)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.echoes.Expect(digest, time.Now())
}

func (r *ReverseTraffic) takeEcho(digest uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.echoes.ForgetOld(time.Now())
	return r.echoes.Take(digest)
}

func (r *ReverseTraffic) noteWrite(remoteName string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writes == nil {
		r.writes = map[string]bool{}
	}
	if len(r.writes) < maxReverseWrites {
		r.writes[remoteName] = true
	}
}

// TakeWrites lists the remote's names of the topics on which a vtmq has published retained messages since the last call.
func (r *ReverseTraffic) TakeWrites() []string {
	r.mu.Lock()
	writes := r.writes
	r.writes = nil
	r.mu.Unlock()
	return slices.Collect(maps.Keys(writes))
}

// BrokerID is empty if the announcement is malformed.
func (a Announcement) BrokerID() string { return cmp.Or(a.self...) }
