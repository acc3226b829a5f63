package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats.go"
)

const (
	rosterSubject = "vtmq.roster"
	// natsFolder, inside the store's, has the files of the embedded NATS, and rosterFile.
	natsFolder = "nats"
	rosterFile = "members.json"
)

// A roster lists the members of a cluster, whether they are up or not. Only the leader changes it, each node
// keeps the latest that it has heard of, and a value is never modified. It decides nothing about what is
// committed: the leader makes JetStream's own membership follow it.
type roster struct {
	rosterStamp
	Members []rosterEntry `json:"members"`
}

// A rosterStamp identifies one state of a roster. It is zero until the first leader has written one.
type rosterStamp struct {
	// Cluster is chosen at random for a cluster's first roster.
	Cluster string `json:"cluster"`
	Version uint64 `json:"version"`
	// Term is that of the leader that wrote it, which decides between two of one version.
	Term uint64 `json:"term"`
}

// A rosterEntry is one member. With an existing NATS, only Name and Removing are set.
type rosterEntry struct {
	Name string `json:"name"`
	// Address is where a node that joins dials it.
	Address string `json:"address,omitempty"`
	// RaftID is the ID under which JetStream knows its server.
	RaftID string `json:"raft_id,omitempty"`
	// Joined is 0 for the nodes that founded the cluster. For a later one, it is a number that no earlier
	// member of that name had.
	Joined   uint64 `json:"joined,omitempty"`
	Removing bool   `json:"removing,omitempty"`
}

// supersedes reports whether a node with the other roster should take this one.
func (s rosterStamp) supersedes(other rosterStamp) bool {
	if s.Cluster != other.Cluster {
		return other.Cluster == ""
	}
	return cmp.Or(cmp.Compare(s.Version, other.Version), cmp.Compare(s.Term, other.Term)) > 0
}

// find returns nil if no member has the name.
func (r roster) find(name string) *rosterEntry {
	if i := slices.IndexFunc(r.Members, func(e rosterEntry) bool { return e.Name == name }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// has reports whether a node is a member, and not an earlier or later one of the same name.
func (r roster) has(name string, joined uint64) bool {
	e := r.find(name)
	return e != nil && e.Joined == joined
}

// hasRemoved reports whether an announcement is from a node that was a member, and is none now.
func (r roster) hasRemoved(a announcement) bool {
	return a.Member && a.Roster.Cluster == r.Cluster && !a.Roster.supersedes(r.rosterStamp) && !r.has(a.Name, a.Joined)
}

// A savedRoster is what a node keeps in rosterFile: the roster, and its own place in that.
type savedRoster struct {
	roster
	Joined uint64 `json:"joined,omitempty"`
	// Member is set once a roster of this cluster has listed the node.
	Member bool `json:"member,omitempty"`
}

func (s savedRoster) removed(name string) bool { return s.Member && !s.has(name, s.Joined) }

// updated is s with a newer roster.
func (s savedRoster) updated(name string, r roster) savedRoster {
	return savedRoster{r, s.Joined, s.Member && s.Cluster == r.Cluster || r.has(name, s.Joined)}
}

func readRoster(dir string) (savedRoster, error) {
	return readJSON[savedRoster](filepath.Join(dir, natsFolder, rosterFile), "with an empty folder, the node copies all that it needs from the others")
}

func (s savedRoster) write(dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, natsFolder), 0o700); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, natsFolder, rosterFile), s)
}

// roster is the latest that this node knows.
func (n *Node) roster() savedRoster {
	if saved := n.savedRoster.Load(); saved != nil {
		return *saved
	}
	return savedRoster{}
}

// size is the number of nodes of which a majority is needed. It is 0 with an existing NATS, which has a majority of its own.
func (n *Node) size() int {
	if members := len(n.roster().Members); members > 0 && n.options.Settings.NATSURL == "" {
		return members
	}
	return n.options.Settings.size()
}

// hasMajority reports whether this node hears enough members to expect the log to work.
func (n *Node) hasMajority(nodes memberList) bool {
	if size := n.size(); size > 0 {
		r := n.roster()
		return len(slices.DeleteFunc(nodes.alive(), func(m member) bool { return r.Cluster != "" && r.find(m.Name) == nil })) > size/2
	}
	return n.network.conn.IsConnected()
}

func (n *Node) listenForRosters() error {
	_, err := n.network.conn.Subscribe(rosterSubject, func(msg *nats.Msg) {
		var r roster
		if json.Unmarshal(msg.Data, &r) != nil {
			return
		}
		n.rosterMu.Lock()
		defer n.rosterMu.Unlock()
		own, leader := n.roster(), n.members.list().leader()
		// A node can outlive its cluster on an existing NATS, and then finds the leader of another there.
		if r.supersedes(own.rosterStamp) || r.Cluster != own.Cluster && leader != nil && leader.Roster.Cluster == r.Cluster {
			if err := n.useRoster(r); err != nil {
				n.fail(err)
			}
		}
	})
	return err
}

// useRoster saves a roster and puts it in force. A node that it no longer lists stops. The caller holds rosterMu.
func (n *Node) useRoster(r roster) error {
	name := n.options.Settings.Name
	before := n.roster()
	next := before.updated(name, r)
	if err := next.write(n.options.Store.Dir); err != nil {
		return fmt.Errorf("cannot save the list of the cluster's members: %w", err)
	}
	n.savedRoster.Store(&next)
	n.updateState(func(a *announcement) { a.Roster, a.Member = next.rosterStamp, next.Member })
	if s := &n.options.Settings; s.size() == 1 && len(before.Members) == 1 && len(next.Members) > 1 {
		n.log.Warn("add another member's address to cluster.peers; with none, and an empty folder, this node could found a second cluster")
	}
	switch was := before.find(name); {
	case !next.removed(name):
	case was == nil || !was.Removing: // it was out of reach at the time
		n.fail(errRemoved(&n.options))
	default:
		n.log.Info("this node has been removed from its cluster, and stops")
		n.stop()
	}
	return nil
}

// editRoster lets a leader change a copy of the roster, and makes that the cluster's. change reports whether it has done anything.
func (n *Node) editRoster(change func(*roster) (bool, error)) error {
	n.rosterMu.Lock()
	defer n.rosterMu.Unlock()
	term := n.ownState().Term
	if term == 0 {
		return errNoLeader
	}
	r := n.roster().roster
	r.Members = slices.Clone(r.Members)
	if changed, err := change(&r); err != nil || !changed {
		return err
	}
	r.Version, r.Term = r.Version+1, term
	if err := n.useRoster(r); err != nil {
		return err
	}
	n.publishRoster()
	return nil
}

func (n *Node) publishRoster() {
	_ = n.network.conn.Publish(rosterSubject, marshal(n.roster().roster)) // a node that still lacks it is sent it again
}

// spreadRoster sends the roster if a node has announced an older one.
func (n *Node) spreadRoster(to announcement) {
	own := n.roster()
	if own.supersedes(to.Roster) || own.Cluster != to.Roster.Cluster && own.Cluster != "" && n.ownState().Term > 0 {
		n.rosterSends.Do(n.publishRoster)
	}
}

func marshal[T roster | joinRequest | joinAnswer](value T) []byte {
	data, _ := json.Marshal(value) // these hold nothing that can fail
	return data
}
