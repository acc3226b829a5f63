package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// ClusterSecret is the secret of every cluster in the tests, and the token of its NATS.
const ClusterSecret = "s3cr3t-of-the-cluster"

var (
	nodePortsBase = rand.IntN(10_000)
	nodePortsUsed atomic.Int32
)

// NodeAddress is free, and lies below the ports that the system hands out, so it stays free while its node is down.
func NodeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 20_000+(nodePortsBase+int(nodePortsUsed.Add(1)))%10_000)
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// A ClusterSection is that part of a node's config. It has either Listen and Peers, or NATSURL.
type ClusterSection struct {
	Name, Listen, NATSURL string
	Peers                 []string
	Keys                  string // any others, as YAML with commas between them
}

func (s ClusterSection) String() string {
	links := fmt.Sprintf("listen: '%s', peers: ['%s']", s.Listen, strings.Join(s.Peers, "', '"))
	if len(s.Peers) == 0 {
		links = fmt.Sprintf("listen: '%s'", s.Listen)
	}
	if s.NATSURL != "" {
		links = fmt.Sprintf("nats_url: '%s'", s.NATSURL)
	}
	return fmt.Sprintf("cluster: {name: %s, %s, secret: %s, %s}\n", s.Name, links, ClusterSecret, s.Keys)
}

// A ClusterView is the cluster as one node sees it.
type ClusterView struct {
	Node, Leader       string
	Available, Healthy bool
	Size, Copies       int
	Nodes              []NodeView
}

// A NodeView is one node in a ClusterView.
type NodeView struct {
	Name, State      string
	Position, Behind int
}

// ClusterView asks on the HTTP port, with the user and password of a login. It is empty while the node has no
// leader to ask. It first waits a little, so that those who poll leave the processor to the cluster.
func (b *Broker) ClusterView(login Login) ClusterView {
	b.t.Helper()
	time.Sleep(100 * time.Millisecond)
	var reply struct{ Cluster ClusterView }
	b.Ask(login, "cluster", "{}", &reply)
	return reply.Cluster
}

// Ask sends a command to the HTTP port, and reads the reply, refused or not.
func (b *Broker) Ask(login Login, command, body string, reply any) {
	b.t.Helper()
	request, err := http.NewRequest(http.MethodPost, b.URL("http")+"/api/"+command, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	if request.Header.Set("Content-Type", "application/json"); login.User != "" {
		request.SetBasicAuth(login.User, login.Password)
	}
	dial := func(_ context.Context, _, address string) (net.Conn, error) { return b.Options.Namespace.Dial(address) }
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
		b.t.Fatalf("the reply to %s, with status %d: %v", command, response.StatusCode, err)
	}
}

// AwaitCluster waits until the nodes that were launched are ready, and then until all the nodes say that their cluster is healthy.
func AwaitCluster(login Login, all []*Broker, launched ...*Broker) {
	for _, node := range launched {
		if node.t.Helper(); !node.AwaitReady() {
			node.t.Fatalf("a node did not start:\n%s", node.Log())
		}
	}
	for _, node := range all {
		node.t.Helper()
		Eventually(node.t, "a healthy cluster", func() bool { return node.ClusterView(login).Healthy })
	}
}

// Wipe deletes the data folder of a broker that is not running.
func (b *Broker) Wipe() {
	b.t.Helper()
	if err := os.RemoveAll(b.Path("data")); err != nil {
		b.t.Fatal(err)
	}
}
