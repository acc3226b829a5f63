package torture

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A host is a node or a NATS server, in a network namespace of its own where those can be made.
type host struct {
	*h.Broker
	name    string
	clients string // the address for MQTT clients, or of a NATS server for the nodes
	link    string // the address for its peers
	isNode  bool
	downs   []linkEvent // each time that the trial has stopped it
}

// A cluster is the nodes that the actors dial. But for dial and explains, its methods are for the goroutine that makes the faults.
type cluster struct {
	*trial
	random    *rand.Rand
	network   *h.Network // nil where namespaces cannot be made
	authority tls.Certificate
	caPEM     string
	config    string   // of each node, but for its cluster section
	exposed   []string // the servers on the test's own loopback that nodes must reach

	nodes, servers []*host
	all            []*host // with the nodes that have been removed

	mu       sync.Mutex
	dialable []*host // as behind a load balancer that knows which processes run, and nothing of partitions
	endCalm  func()
}

// natsServers is how many an external NATS has.
const natsServers = 3

func (tr *trial) startCluster(size int, externalNATS bool, config string, exposed ...string) *cluster {
	c := &cluster{trial: tr, random: tr.newRandom(), config: config, exposed: exposed}
	if network, err := h.NewNetwork(tr.t); err != nil {
		tr.t.Log("partitions are left out, and the nodes share the loopback:", err)
	} else {
		c.network = network
	}
	c.authority, c.caPEM, _ = h.SignCertificate(tr.t, nil, h.AuthorityTemplate("torture"))
	if externalNATS {
		c.startServers()
	}
	for range size {
		c.nodes = append(c.nodes, c.newHost(true))
	}
	for _, n := range c.nodes {
		c.configure(n, c.nodes)
	}
	c.start(c.nodes)
	return c
}

func (c *cluster) newHost(isNode bool) *host {
	ns := c.network.AddHost()
	reachable := func() string { return strings.Replace(h.NodeAddress(c.t), "127.0.0.1", ns.IP(), 1) }
	_, cert, key := h.SignCertificate(c.t, &c.authority, h.HostTemplate("host", ns.IP(), time.Now().Add(h.CertificateLife)))
	options := h.Options{Namespace: ns, HTTP: true, Files: map[string]string{"own.crt": cert, "own.key": key, "ca.crt": c.caPEM}}
	n := &host{isNode: isNode, link: reachable()}
	if isNode {
		n.name, n.clients = fmt.Sprint("n", len(c.all)-len(c.servers)), h.NodeAddress(c.t)
		options.Listen = []string{n.clients}
		n.Broker = h.Prepare(c.t, options)
		for _, address := range c.exposed {
			ns.Expose(c.t, address)
		}
	} else {
		n.name, n.clients, n.Broker = fmt.Sprint("nats", len(c.all)), reachable(), h.PrepareNATS(c.t, options)
	}
	// With -artifacts, go test keeps this folder.
	path := filepath.Join(c.t.ArtifactDir(), n.name+".log")
	c.t.Cleanup(func() {
		if err := os.WriteFile(path, []byte(n.WholeLog()), 0o600); err != nil {
			c.t.Error(err)
		}
	})
	c.all = append(c.all, n)
	return n
}

func (c *cluster) configure(n *host, peers []*host) {
	section := h.ClusterSection{Name: n.name, Listen: n.link, Keys: "cert: own.crt, key: own.key, ca: ca.crt"}
	section.Peers = each(peers, func(peer *host) string { return peer.link })
	section.NATSURL = strings.Join(each(c.servers, func(s *host) string { return "tls://" + s.clients }), ",")
	n.WriteFile("config.yaml", c.config+section.String())
}

func (c *cluster) startServers() {
	for range natsServers {
		c.servers = append(c.servers, c.newHost(false))
	}
	routes := strings.Join(each(c.servers, func(s *host) string { return `"nats://` + s.link + `"` }), ", ")
	for _, s := range c.servers {
		s.WriteFile("nats.conf", fmt.Sprintf(`server_name: %s
listen: %q
authorization: {token: %q}
tls: {cert_file: own.crt, key_file: own.key}
jetstream: {store_dir: data, sync_interval: always}
cluster: {name: torture, listen: %q, routes: [%s]}
`, s.name, s.clients, h.ClusterSecret, s.link, routes))
	}
	c.start(c.servers)
}

// start launches hosts, and returns once clients may dial them.
func (c *cluster) start(hosts []*host) {
	for _, n := range hosts {
		n.Launch()
	}
	c.awaitStart(hosts)
}

func (c *cluster) awaitStart(hosts []*host) {
	for _, n := range hosts {
		if !n.isNode {
			n.WaitLog("Server is ready")
		} else if !n.AwaitReady() {
			c.t.Fatalf("%s did not start:\n%s", n.name, n.Log())
		}
	}
	c.admit(hosts)
}

// stop ends hosts in some way, which closes their clients.
func (c *cluster) stop(hosts []*host, how func(*h.Broker)) {
	c.withdraw(hosts)
	for _, n := range hosts {
		n.downs = append(n.downs, linkEvent{at: c.ledger.now(), ends: true})
		how(n.Broker)
	}
}

func (c *cluster) admit(hosts []*host) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialable = append(c.dialable, only(hosts, func(n *host) bool { return n.isNode })...)
}

func (c *cluster) withdraw(hosts []*host) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialable = without(c.dialable, hosts)
}

// awaitHealth returns the leader.
func (c *cluster) awaitHealth() (leader *host) {
	h.AwaitCluster(h.Login{}, each(c.nodes, func(n *host) *h.Broker { return n.Broker }))
	h.Eventually(c.t, "a leader", func() bool {
		name := c.nodes[0].ClusterView(h.Login{}).Leader
		if i := slices.IndexFunc(c.nodes, func(n *host) bool { return n.name == name }); i >= 0 {
			leader = c.nodes[i]
		}
		return leader != nil
	})
	return leader
}

func (c *cluster) dial(l *connection, random *rand.Rand) (net.Conn, error) {
	for ; !closed(c.over); time.Sleep(retryPause) {
		c.mu.Lock()
		nodes := slices.Clone(c.dialable)
		if c.mu.Unlock(); len(nodes) > 0 {
			n := pick(random, nodes...)
			l.node = n.name
			return n.Options.Namespace.Dial(n.clients)
		}
	}
	return nil, errOver
}

// retryPause keeps a client that is refused from spinning.
const retryPause = 100 * time.Millisecond

// explains leaves the answer to the check, since a node logs its outage only later.
func (c *cluster) explains(l *connection, err error) bool {
	c.ledger.write(func(now tick) { c.ledger.disconnections = append(c.ledger.disconnections, disconnection{l, now, err}) })
	if !l.accepted {
		time.Sleep(retryPause)
	}
	return true
}

func (*cluster) restarts() int64 { return 0 }

func (c *cluster) serving() *h.Broker { return pick(c.random, c.nodes...).Broker }

// readLogs brings the ledger's outages up to date.
func (c *cluster) readLogs() {
	events := map[string][]linkEvent{}
	for _, n := range only(c.all, func(n *host) bool { return n.isNode }) {
		events[n.name] = slices.Clone(n.downs)
		for line := range strings.Lines(n.WholeLog()) {
			e := linkEvent{leads: strings.Contains(line, " msg=leading "), ends: strings.Contains(line, `msg="this node is cut off from its cluster`)}
			if !e.leads && !e.ends && !strings.Contains(line, " msg=following ") {
				continue
			}
			at, err := time.Parse(time.RFC3339, strings.TrimPrefix(strings.Fields(line)[0], "time="))
			if err != nil {
				c.t.Fatal(err)
			}
			e.at = c.ledger.tickOf(at.Add(time.Millisecond)) // the log rounds down
			events[n.name] = append(events[n.name], e)
		}
	}
	c.ledger.write(func(tick) { c.ledger.setLinkEvents(events) })
}

func (c *cluster) describeFailure() {
	if c.t.Failed() {
		c.readLogs()
		c.ledger.write(func(tick) {
			c.t.Logf("ticks are microseconds since %v%s", c.ledger.began.Round(0), c.ledger.describeOutages())
		})
	}
}

func each[V, W any](all []V, convert func(V) W) (converted []W) {
	for _, v := range all {
		converted = append(converted, convert(v))
	}
	return converted
}

func without(all, some []*host) []*host {
	return only(all, func(n *host) bool { return !slices.Contains(some, n) })
}
