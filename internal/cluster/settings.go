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
package cluster

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"github.com/vtmq/vtmq/internal/endpoint"
)

// Settings is the config's cluster section.
type Settings struct {
	Name   string   `yaml:"name"`
	Listen string   `yaml:"listen"`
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
	case s.Listen == "" || len(s.Peers) == 0:
		return errors.New("give listen and peers, or else nats_url")
	case (s.Cert == "") != (s.CA == ""):
		return errors.New("TLS between nodes needs cert, key and ca")
	}
	for i, address := range append(slices.Clone(s.Peers), s.Listen) {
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
	if size := s.size(); size != 3 && size != maxNodes {
		return fmt.Errorf("a cluster has 3 or %d nodes, so peers must list the 2 or %d others, and it has %d", maxNodes, maxNodes-1, size-1)
	}
	return nil
}

// checkExternal never quotes the URL, which may hold a login.
func (s *Settings) checkExternal() error {
	if s.Listen != "" || len(s.Peers) > 0 {
		return errors.New("with nats_url, the nodes talk through that NATS, so leave out listen and peers")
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
	return slices.DeleteFunc(slices.Clone(s.Peers), func(peer string) bool { return peer == s.Listen })
}

// size is the number of nodes, or 0 with an existing NATS, where any number may join.
func (s *Settings) size() int {
	if s.NATSURL != "" {
		return 0
	}
	return len(s.others()) + 1
}
