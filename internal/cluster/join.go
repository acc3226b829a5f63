package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// A node asks the members before it takes part, since JetStream would count the votes of any server that has the secret,
// even those of a second one with a member's name. It asks through a NATS server that has a random name and no JetStream.

const (
	joinSubject = "vtmq.join"
	// askEvery is how often a node that is starting repeats its request.
	askEvery = 100 * time.Millisecond
	// A member that gets no answer starts all the same after memberTimeout: the others may be down, or starting too.
	memberTimeout = time.Second
	// A node with no peers founds a cluster after founderTimeout, in which any node that counts it as a member has dialled it.
	founderTimeout = 2500 * time.Millisecond
)

// A joinRequest is what a starting node tells the members.
type joinRequest struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	// Cluster and Member are as in the node's saved roster.
	Cluster string `json:"cluster,omitempty"`
	Member  bool   `json:"member,omitempty"`
	// Peers is how many others its config lists.
	Peers int `json:"peers"`
	// Seed is the identity of the store that it brings, if any.
	Seed string `json:"seed,omitempty"`
	// Hears has the nodes that it is linked to.
	Hears []string `json:"hears,omitempty"`
}

// A joinAnswer is one member's. It has at most one of Accepted, Refusal and Wait.
type joinAnswer struct {
	Roster   roster `json:"roster"`
	Accepted bool   `json:"accepted,omitempty"`
	// Joined is as in rosterEntry.
	Joined  uint64 `json:"joined,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Wait is why the node must ask again.
	Wait string `json:"wait,omitempty"`
}

// A joiner is a node that is asking to take part.
type joiner struct {
	options *Options
	request joinRequest
	saved   savedRoster
	// returning is set if the node has taken part before, so that it needs nobody's answer.
	returning bool

	began time.Time
	// hasRoster tells, for each node that has been heard, whether that one belongs to a cluster with a roster.
	hasRoster map[string]bool
	waitCause string
	warning   rate.Sometimes
}

// errNewRoutes is returned when the roster has given the node other addresses to dial.
var errNewRoutes = errors.New("the node has more members to dial")

func errRemoved(o *Options) error {
	return fmt.Errorf("the node %s was removed from its cluster; to have it join again, empty the folder %s", o.Settings.Name, o.Store.Dir)
}

// askToJoin returns once the node may take part, with the roster that it starts from.
func askToJoin(o *Options, s *seed) (savedRoster, error) {
	saved, err := readRoster(o.Store.Dir)
	if err != nil {
		return saved, err
	} else if saved.removed(o.Settings.Name) {
		return saved, errRemoved(o)
	}
	_, noFolder := os.Stat(filepath.Join(o.Store.Dir, natsFolder))
	j := &joiner{
		options: o, saved: saved, began: time.Now(), hasRoster: map[string]bool{}, warning: rate.Sometimes{Interval: 30 * time.Second},
		request:   joinRequest{Name: o.Settings.Name, Address: o.Settings.address(), Cluster: saved.Cluster, Member: saved.Member, Peers: len(o.Settings.others())},
		returning: saved.Member || noFolder == nil && saved.Cluster == "" || o.Settings.NATSURL != "",
	}
	if s != nil {
		j.request.Seed = s.identity
	}
	for err = errNewRoutes; errors.Is(err, errNewRoutes); {
		err = j.ask()
	}
	if err == nil && j.saved.Joined != saved.Joined { // what JetStream has left belongs to a server of another name
		err = os.RemoveAll(filepath.Join(o.Store.Dir, natsFolder))
	}
	if err != nil {
		return saved, err
	}
	return j.saved, j.saved.write(o.Store.Dir)
}

// ask repeats the request over one set of links until there is a decision.
func (j *joiner) ask() error {
	routes := j.options.Settings.routes(j.saved)
	network, err := openNetwork(j.options, serverRole{name: "joining-" + rand.Text(), routes: routes})
	if err != nil {
		return err
	}
	defer network.close()
	inbox, messages := network.conn.NewInbox(), make(chan *nats.Msg, 1024)
	subjects := []string{inbox, announceSubject, joinSubject}
	if network.server == nil {
		subjects = subjects[:1] // NATS can then tell at once that no node is there to answer
	}
	for _, subject := range subjects {
		if _, err := network.conn.ChanSubscribe(subject, messages); err != nil {
			return err
		}
	}
	for again := time.After(0); ; {
		select {
		case <-j.options.Cancel:
			return context.Canceled
		case <-again:
			j.request.Hears = slices.Collect(maps.Keys(j.hasRoster))
			_ = network.conn.PublishRequest(joinSubject, inbox, marshal(j.request)) // it is repeated
			if again = time.After(askEvery); j.needsNoAnswer() {
				return nil
			} else if time.Since(j.began) > startTimeout {
				j.warning.Do(func() { j.options.Log.Warn("waiting to join the cluster", "cause", j.whyWaiting()) })
			}
		case msg := <-messages:
			if msg.Subject != inbox {
				j.hear(msg.Data)
				continue
			} else if len(msg.Data) == 0 { // there are no responders
				return nil
			}
			if accepted, err := j.takeAnswer(msg.Data); accepted || err != nil {
				return err
			} else if !slices.Equal(routes, j.options.Settings.routes(j.saved)) {
				clear(j.hasRoster)
				return errNewRoutes
			}
		}
	}
}

// hear notes the node that has sent an announcement or a joinRequest.
func (j *joiner) hear(data []byte) {
	var other struct {
		Name, Cluster string
		Roster        rosterStamp
		Peers         *int
	}
	if json.Unmarshal(data, &other) != nil || other.Name == j.request.Name {
		return
	}
	// A new node with another number of peers is no fellow founder: it waits to join.
	if other.Peers == nil || *other.Peers == j.request.Peers || other.Cluster != "" {
		j.hasRoster[other.Name] = other.Cluster+other.Roster.Cluster != ""
	}
}

func (j *joiner) takeAnswer(data []byte) (accepted bool, _ error) {
	var answer joinAnswer
	if err := json.Unmarshal(data, &answer); err != nil {
		return false, fmt.Errorf("cluster: a member's answer cannot be read: %w", err)
	} else if answer.Refusal != "" {
		return false, errors.New("cluster: " + answer.Refusal)
	}
	if answer.Accepted && !j.saved.Member {
		j.saved.Joined = answer.Joined
	}
	// Only a node that is accepted can tell from the roster that it is a member.
	if answer.Roster.supersedes(j.saved.rosterStamp) || !j.saved.Member && answer.Roster.Cluster != j.saved.Cluster && answer.Roster.Cluster != "" {
		j.saved.roster = answer.Roster
	}
	if j.saved.removed(j.request.Name) {
		return false, errRemoved(j.options)
	} else if answer.Accepted {
		j.saved = j.saved.updated(j.request.Name, j.saved.roster)
	}
	j.waitCause = cmp.Or(answer.Wait, j.waitCause)
	return answer.Accepted, nil
}

// needsNoAnswer reports whether the node may start though no member has accepted it.
func (j *joiner) needsNoAnswer() bool {
	peers, waited := len(j.options.Settings.others()), time.Since(j.began)
	switch {
	case j.returning && j.waitCause != "":
		return waited > startTimeout
	case j.returning:
		return waited > memberTimeout
	case j.saved.Cluster != "" || j.waitCause != "" || slices.Contains(slices.Collect(maps.Values(j.hasRoster)), true):
		return false
	case peers == 0:
		return len(j.hasRoster) == 0 && waited > founderTimeout
	}
	// One address says where to join. More can be all the nodes of a new cluster.
	return peers > 1 && len(j.hasRoster) >= peers
}

func (j *joiner) whyWaiting() string {
	return cmp.Or(j.waitCause, "no member answers at cluster.peers; a new cluster starts from one node with no peers, or from three to five that list each other and are all up")
}
