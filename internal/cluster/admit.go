package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

// admissionTimeout is how long a node that has been accepted has to start, before the next one is.
const admissionTimeout = 15 * time.Second

// An admission is the leader's promise to a new node that is not in the roster yet.
type admission struct {
	name, address string
	until         time.Time
}

// pendingAdmission returns nil unless a new node has been accepted lately, and is yet to become a member.
func (n *Node) pendingAdmission() *admission {
	if a := n.admitted.Load(); a != nil && time.Now().Before(a.until) {
		return a
	}
	return nil
}

func (n *Node) listenForJoins() error {
	_, err := n.network.conn.Subscribe(joinSubject, func(msg *nats.Msg) {
		var request joinRequest
		if json.Unmarshal(msg.Data, &request) == nil {
			r := n.roster().roster
			answer := n.answerJoin(request, r, n.members.list())
			answer.Roster = r
			_ = msg.Respond(marshal(answer)) // the node asks again
		}
	})
	return err
}

// answerJoin decides whether a node may start. Any member takes another back, so that needs no leader.
func (n *Node) answerJoin(request joinRequest, r roster, nodes memberList) joinAnswer {
	if m := nodes.find(request.Name); m != nil && m.alive() {
		switch err := n.askNode(m.Name, pingNode); {
		case err == nil:
			return joinAnswer{Refusal: errNameInUse(m.Name).Error()}
		case !errors.Is(err, nats.ErrNoResponders):
			return joinAnswer{Wait: "a node named " + m.Name + " was up a moment ago"}
		}
	}
	entry := r.find(request.Name)
	switch {
	case n.options.Settings.NATSURL != "":
		return joinAnswer{Accepted: true}
	case r.Cluster == "":
		return joinAnswer{}
	case entry == nil && request.Member && request.Cluster != r.Cluster:
		return joinAnswer{Refusal: "this node's folder belongs to another cluster; to join this one, give it an empty folder"}
	case entry != nil && entry.Removing && !request.Member:
		return joinAnswer{Wait: "the member " + entry.Name + " is being removed"}
	case entry != nil:
		return joinAnswer{Accepted: true, Joined: entry.Joined}
	case request.Member:
		return joinAnswer{} // the roster tells it that it has been removed
	}
	switch leader := nodes.leader(); {
	case leader == nil || !leader.Ready:
		return joinAnswer{Wait: "the cluster has no leader"}
	case leader.Run != n.runID:
		return joinAnswer{}
	case request.Seed != "" && request.Seed != leader.Identity && leader.UntouchedAt == 0:
		return joinAnswer{Refusal: "this node's store is not this cluster's, and the cluster holds data already; to join it, give this node an empty folder"}
	}
	return n.admit(request, r, nodes)
}

func errNameInUse(name string) error {
	return fmt.Errorf("the name %s is in use by a node that is running; give each node its own cluster.name", name)
}

// admit lets new nodes in one at a time, each once it is linked to all members that are up. Only the leader calls it.
func (n *Node) admit(request joinRequest, r roster, nodes memberList) joinAnswer {
	for _, e := range r.Members {
		switch m := nodes.find(e.Name); {
		case e.Removing:
			return joinAnswer{Wait: "the member " + e.Name + " is being removed"}
		case m != nil && m.alive() && !slices.Contains(request.Hears, e.Name):
			return joinAnswer{Wait: fmt.Sprintf("this node cannot reach %s at %s; check cluster.advertise there", e.Name, e.Address)}
		}
	}
	if len(r.Members) >= maxNodes {
		return joinAnswer{Refusal: fmt.Sprintf("the cluster has %d members, which is the most; first retire one with vtmq cluster --remove NAME", maxNodes)}
	}
	pending := n.pendingAdmission()
	if pending != nil && (pending.name != request.Name || pending.address != request.Address) ||
		slices.ContainsFunc(nodes.alive(), func(m member) bool { return m.Name != request.Name && r.find(m.Name) == nil }) {
		return joinAnswer{Wait: "another node is joining"}
	}
	if copies := n.copies.Load(); copies == nil || copies.wanted != len(r.Members) || n.strayPeer(r, nodes) != "" {
		return joinAnswer{Wait: "the last change of members is not finished"}
	}
	n.admitted.Store(&admission{request.Name, request.Address, time.Now().Add(admissionTimeout)})
	return joinAnswer{Accepted: true, Joined: r.Version + 1}
}
