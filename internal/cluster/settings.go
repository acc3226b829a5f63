// Package cluster makes several vtmq nodes act as one broker, over NATS.
//
// Every node terminates its own clients' connections in its Edge: TLS, logins, parsing and writing, which is
// where a broker's time and memory go. One node at a time is the leader, and runs the one broker that has all
// sessions and rules. Each connection is an edgeConn on its own node, and a remoteClient on the leader. The
// frames of all of a node's connections share one mux, which runs over a pipe: a byte stream made of NATS
// messages.
//
// Each commit of the leader's store is first appended to a JetStream stream, the log, which a majority syncs.
// Every other node follows the log into a store of its own, its replica. A node becomes the leader by
// appending a claim at the log's end. Each append names the sequence that it expects, so JetStream lets only
// one claim win and refuses an old leader's commits.
//
// When the leader changes, the nodes keep their connections open and rejoin them to their sessions.
//
// The roster lists the members. The leader changes it, and makes JetStream's own membership follow.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/vtmq/vtmq/internal/endpoint"
)

// Settings is the config's cluster section.
type Settings struct {
	Name   string `yaml:"name"`
	Listen string `yaml:"listen"`
	// Advertise is where nodes that join dial this one, if that is not Listen.
	Advertise string `yaml:"advertise"`
	// Peers has the other founders of a new cluster, or any member of one that runs. With none, the node founds a cluster alone.
	Peers  []string `yaml:"peers"`
	Secret string   `yaml:"secret"`
	// NATSURL, if set, is an existing NATS to use. Listen and Peers are then empty.
	NATSURL string `yaml:"nats_url"`
	// Cert, Key and CA are the paths for TLS between nodes, or to that NATS.
	Cert string `yaml:"cert" is:"path"`
	Key  string `yaml:"key" is:"path"`
	CA   string `yaml:"ca" is:"path"`
}

// maxNodes is the most copies that JetStream keeps of a stream.
const maxNodes = 5

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check refuses settings that could not work, or would not be safe.
func (s *Settings) Check() error {
	switch {
	case !validName.MatchString(s.Name):
		return errors.New("name must be this node's own, of up to 64 letters, digits, - and _")
	case (s.Cert == "") != (s.Key == ""):
		return errors.New("cert and key go together")
	case s.NATSURL != "":
		return s.checkExternal()
	case s.Secret == "":
		return errors.New("secret is needed, and must be the same on every node")
	case s.Listen == "":
		return errors.New("give listen, or else nats_url")
	case (s.Cert == "") != (s.CA == ""):
		return errors.New("TLS between nodes needs cert, key and ca")
	}
	for i, address := range append(slices.Clone(s.Peers), s.Listen, cmp.Or(s.Advertise, s.Listen)) {
		_, port, _ := net.SplitHostPort(address)
		switch number, err := strconv.ParseUint(port, 10, 16); {
		case err != nil || number == 0:
			return fmt.Errorf("%q is not host:port", address)
		case i < len(s.Peers) && slices.Index(s.Peers, address) < i:
			return fmt.Errorf("peers has %s twice", address)
		case s.Cert == "" && !endpoint.IsLoopback(address):
			return fmt.Errorf("%s is not a loopback address, so the links between nodes need TLS: set cert, key and ca", address)
		}
	}
	if others := len(s.others()); others >= maxNodes {
		return fmt.Errorf("a cluster has at most %d nodes, and peers lists %d others", maxNodes, others)
	}
	return nil
}

// checkExternal never quotes the URL, which may hold a login.
func (s *Settings) checkExternal() error {
	if s.Listen+s.Advertise != "" || len(s.Peers) > 0 {
		return errors.New("with nats_url, the nodes talk through that NATS, so leave out listen, advertise and peers")
	}
	for _, text := range natsURLs(s.NATSURL) {
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Scheme != "nats" && u.Scheme != "tls" || u.Hostname() == "":
			return errors.New("nats_url must be like nats://127.0.0.1:4222 or tls://host:4222, with commas between several")
		case u.Scheme != "tls" && !endpoint.IsLoopback(net.JoinHostPort(u.Hostname(), "0")):
			return fmt.Errorf("%s is not a loopback address, so nats_url needs the scheme tls", u.Hostname())
		}
	}
	return nil
}

// others leaves out this node's own address, so that one list can serve all nodes.
func (s *Settings) others() []string {
	return slices.DeleteFunc(slices.Clone(s.Peers), func(peer string) bool { return peer == s.Listen || peer == s.address() })
}

// address is where other nodes can dial this one. For a node that listens on all addresses, it has the host's name.
func (s *Settings) address() string {
	host, port, err := net.SplitHostPort(s.Listen)
	if s.Advertise != "" || err != nil || host != "" && !net.ParseIP(host).IsUnspecified() {
		return cmp.Or(s.Advertise, s.Listen)
	}
	name, _ := os.Hostname() // without one, a node that joins says which address it cannot reach
	return net.JoinHostPort(name, port)
}

// routes lists the addresses that the node dials. A link serves both its ends, so a node need not dial those that join after it has started.
// Founders that list each other use only those addresses, which can differ from the ones that they advertise.
func (s *Settings) routes(saved savedRoster) []string {
	routes := s.others()
	others := slices.DeleteFunc(slices.Clone(saved.Members), func(e rosterEntry) bool { return e.Name == s.Name || e.Address == "" })
	later := slices.DeleteFunc(slices.Clone(others), func(e rosterEntry) bool { return e.Joined == 0 })
	if own := saved.find(s.Name); own != nil && own.Joined == 0 && len(routes) >= len(others)-len(later) {
		others = later
	}
	for _, e := range others {
		if !slices.Contains(routes, e.Address) {
			routes = append(routes, e.Address)
		}
	}
	return routes
}

func (s *Settings) mostMembers() int {
	if s.NATSURL != "" {
		return mostExternalNodes
	}
	return maxNodes
}

// size is the number of nodes that found a cluster, or 0 with an existing NATS.
func (s *Settings) size() int {
	if s.NATSURL != "" {
		return 0
	}
	return len(s.others()) + 1
}
