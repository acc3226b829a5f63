package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// logCopies is what the leader has last found of the log's copies.
type logCopies struct {
	// wanted is how many JetStream has been told to keep, and kept how many it has.
	wanted, kept int
	// settledFor is the settleKey for which every member that was up had a current copy, or empty.
	settledFor string
}

// settleKey changes with the members and whenever one starts or stops, after which the copies must be checked again.
func settleKey(r roster, nodes memberList) string {
	key := fmt.Sprint(r.rosterStamp)
	for _, m := range nodes.alive() {
		key += " " + m.Run
	}
	return key
}

// settled reports whether the log has one copy on each member, and those that are up have caught up with it.
func (n *Node) settled(r roster, nodes memberList) bool {
	copies := n.copies.Load()
	return n.network.server == nil || copies != nil && copies.settledFor == settleKey(r, nodes)
}

// resize takes the leader's next step in adding or removing members. Each step is worked out anew from the
// roster and from JetStream, so the next leader goes on from wherever this one stops.
func (n *Node) resize() error {
	if r := n.roster(); r.Member && len(r.Members) == 1 && len(n.members.list().alive()) == 1 {
		n.network.electAlone()
	}
	if own := n.ownState(); own.Term == 0 || !own.Ready {
		if !own.Member && own.Joined > 0 && n.network.server != nil && !n.network.server.JetStreamEnabled() {
			n.fail(errors.New("the cluster lost sight of this node while it was joining; start it again"))
		}
		n.copies.Store(nil)
		return nil
	}
	nodes := n.members.list()
	if err := n.editRoster(func(r *roster) (bool, error) { return n.enrol(r, nodes.alive()), nil }); err != nil {
		return err
	}
	r := n.roster().roster
	// JetStream is changed only for a roster that the next leader will have too.
	holders := slices.DeleteFunc(slices.Clone(nodes), func(m member) bool { return m.Roster != r.rosterStamp })
	if r.Cluster == "" || !n.hasMajority(holders) {
		return nil
	}
	if len(r.Members) == 1 {
		if err := n.network.startCompanion(&n.options); err != nil {
			return err
		}
	}
	if stray := n.strayPeer(r, nodes); stray != "" {
		if err := n.network.removePeer(stray); err != nil {
			return err
		}
		// A new version gives the node another server name, should it come back.
		return n.editRoster(func(*roster) (bool, error) { return true, nil })
	}
	if e := n.nextToRetire(r, nodes); e != nil {
		return n.retire(*e)
	}
	if n.settled(r, nodes) {
		return nil
	}
	return n.adjustCopies(r, nodes)
}

// enrol adds the nodes that have caught up to the roster, notes new addresses, and reports whether it has changed anything.
func (n *Node) enrol(r *roster, live memberList) (changed bool) {
	founding := r.Cluster == ""
	if founding {
		if len(live) < n.size() || slices.ContainsFunc(live, member.isEarlierRelease) {
			return false
		}
		r.Cluster = rand.Text()
	}
	for _, m := range live {
		switch e := r.find(m.Name); {
		case e != nil && e.Joined == m.Joined && e.Address != m.Address:
			e.Address, changed = m.Address, true
		case e != nil || r.hasRemoved(m.announcement) || len(r.Members) >= n.options.Settings.mostMembers():
		case founding || m.Ready && m.Store == current && (n.network.server == nil || slices.Contains(n.network.peers(), m.RaftID)):
			r.Members, changed = append(r.Members, rosterEntry{Name: m.Name, Address: m.Address, RaftID: m.RaftID, Joined: m.Joined}), true
			if !founding {
				n.admitted.Store(nil)
				n.log.Info("a node has joined the cluster", "node", m.Name, "members", len(r.Members))
			}
		}
	}
	slices.SortFunc(r.Members, func(a, b rosterEntry) int { return strings.Compare(a.Name, b.Name) })
	return changed
}

// strayPeer returns a server that JetStream counts though it is no member's, as after a join that was given up.
func (n *Node) strayPeer(r roster, nodes memberList) string {
	if n.pendingAdmission() != nil {
		return ""
	}
	for _, peer := range n.network.peers() {
		if !slices.ContainsFunc(r.Members, func(e rosterEntry) bool { return e.RaftID == peer }) &&
			!slices.ContainsFunc(nodes.alive(), func(m member) bool { return m.RaftID == peer }) {
			return peer
		}
	}
	return ""
}

// nextToRetire picks among the members that are being removed. One that is up waits until it is drained and
// the last change is finished, and until the others are a majority without it.
func (n *Node) nextToRetire(r roster, nodes memberList) (next *rosterEntry) {
	for i, e := range r.Members {
		switch m := nodes.find(e.Name); {
		case !e.Removing:
		case n.network.server != nil && !slices.Contains(n.network.peers(), e.RaftID):
			return &r.Members[i] // this one has been begun
		case m == nil || !m.alive(),
			next == nil && m.Drained && n.settled(r, nodes) && n.checkMajorityWithout(r, nodes, func(other rosterEntry) bool { return other == e }) == nil:
			next = &r.Members[i]
		}
	}
	return next
}

// retire takes a member out of JetStream, and at the next call out of the roster, which stops its node. In the other
// order, JetStream could lack the majority for the change.
func (n *Node) retire(e rosterEntry) error {
	if slices.Contains(n.network.peers(), e.RaftID) {
		return n.network.removePeer(e.RaftID)
	}
	return n.editRoster(func(r *roster) (bool, error) {
		r.Members = slices.DeleteFunc(r.Members, func(other rosterEntry) bool { return other.Name == e.Name })
		n.log.Info("a node has left the cluster", "node", e.Name, "members", len(r.Members))
		return true, nil
	})
}

// checkMajorityWithout refuses to let some members go if too few of the rest are up, with a sound store.
func (n *Node) checkMajorityWithout(r roster, nodes memberList, leaves func(rosterEntry) bool) error {
	rest, serving := 0, 0
	for _, e := range r.Members {
		if leaves(e) {
			continue
		}
		rest++
		if m := nodes.find(e.Name); m != nil && m.alive() && m.Ready && !m.needsCopy() {
			serving++
		}
	}
	switch {
	case rest == 0:
		return errors.New("it is the cluster's last member")
	case serving == 0 || n.network.server != nil && serving <= rest/2:
		return fmt.Errorf("only %d of the %d members that stay would be serving, which is no majority; first start or remove those that are down", serving, rest)
	}
	return nil
}

// adjustCopies has JetStream keep one copy of the log for each member, and notes when it does. JetStream adds
// and removes copies one at a time, and lets a new one vote only when it has caught up.
func (n *Node) adjustCopies(r roster, nodes memberList) error {
	info, err := n.network.streamInfo()
	if err != nil {
		return err
	}
	found := logCopies{wanted: info.Config.Replicas, kept: 1 + len(info.Cluster.Replicas)}
	if found.wanted != len(r.Members) {
		n.copies.Store(&found)
		info.Config.Replicas = len(r.Members)
		return n.network.updateStream(info.Config)
	}
	settled := info.Cluster.Desired == nil && info.Cluster.Leader != "" && found.kept == found.wanted
	for _, replica := range info.Cluster.Replicas {
		settled = settled && (replica.Current || !slices.ContainsFunc(nodes.alive(), func(m member) bool { return m.RaftID == replica.Peer }))
	}
	if settled {
		found.settledFor = settleKey(r, nodes)
	}
	n.copies.Store(&found)
	return nil
}
