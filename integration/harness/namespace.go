package harness

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

// A Namespace is a network namespace with a loopback of its own. The nil Namespace is the test's own.
//
// It has no name, and is held by one thread of the test's process. So it cannot clash with another test's, and however
// the test ends, the kernel removes it with its links and kills the processes that were started in it.
type Namespace struct {
	ip     string
	thread int
	work   chan func()
	closed chan struct{}
}

func newNamespace(t testing.TB) (*Namespace, error) {
	ns, entered := &Namespace{work: make(chan func()), closed: make(chan struct{})}, make(chan error)
	t.Cleanup(func() { close(ns.closed) })
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		var err error
		ns.thread, err = enterNewNamespace()
		for entered <- err; err == nil; {
			select {
			case work := <-ns.work:
				work()
			case <-ns.closed:
				return
			}
		}
	}()
	if err := <-entered; err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	return ns, ns.configure("link set lo up")
}

// inside runs a function whose sockets and child processes are to belong to the namespace.
func (ns *Namespace) inside(work func() error) error {
	if ns == nil {
		return work()
	}
	result := make(chan error)
	select {
	case ns.work <- func() { result <- work() }:
		return <-result
	case <-ns.closed:
		return net.ErrClosed
	}
}

// configure runs commands of ip(8).
func (ns *Namespace) configure(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	return ns.inside(func() error {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("ip %q: %w: %s", commands, err, output)
		}
		return nil
	})
}

func (ns *Namespace) start(t testing.TB, cmd *exec.Cmd) (p *process) {
	t.Helper()
	if ns != nil {
		endWithThread(cmd)
	}
	if err := ns.inside(func() (err error) { p, err = spawn(cmd); return err }); err != nil {
		t.Fatal(err)
	}
	return p
}

// IP is the address at which the others of its Network reach it.
func (ns *Namespace) IP() string {
	if ns == nil {
		return "127.0.0.1"
	}
	return ns.ip
}

// Dial connects from inside the namespace to an IP address and port.
func (ns *Namespace) Dial(address string) (conn net.Conn, err error) {
	err = ns.inside(func() error { conn, err = net.DialTimeout("tcp", address, Timeout); return err })
	return conn, err
}

// Expose lets the processes in the namespace reach a server on the test's own loopback, at the same address.
func (ns *Namespace) Expose(t testing.TB, address string) {
	t.Helper()
	if ns == nil {
		return
	}
	var l net.Listener
	if err := ns.inside(func() (err error) { l, err = net.Listen("tcp", address); return err }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			go relay(near, address)
		}
	}()
}

func relay(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near) // either end sees that its connection is closed
	}()
	_, _ = io.Copy(near, far)
}

// A Network is namespaces that reach each other through a router, and reach nothing else.
type Network struct {
	t      testing.TB
	router *Namespace
	hosts  int
	undo   []string // the commands that end the cuts
}

// NewNetwork fails where the test may not make namespaces, or ip(8) is missing.
func NewNetwork(t testing.TB) (*Network, error) {
	router, err := newNamespace(t)
	if err != nil {
		return nil, err
	}
	// With the filter on reverse paths, a cut in one direction would drop the other too.
	for setting, value := range map[string]string{"ip_forward": "1", "conf/all/rp_filter": "0", "conf/default/rp_filter": "0"} {
		if err := router.inside(func() error { return os.WriteFile("/proc/sys/net/ipv4/"+setting, []byte(value), 0) }); err != nil {
			return nil, err
		}
	}
	// A kernel may lack these kinds of link and rule.
	return &Network{t: t, router: router}, router.configure("link add trial type veth peer name trial-peer", "link del trial", "rule add from 10.0.0.0/32 blackhole")
}

// AddHost makes a namespace on the network. With a nil Network, it gives the nil Namespace.
func (n *Network) AddHost() *Namespace {
	if n == nil {
		return nil
	}
	n.t.Helper()
	host, err := newNamespace(n.t)
	n.must(err)
	n.hosts++
	link, subnet := fmt.Sprint("host", n.hosts), fmt.Sprintf("10.%d.%d.", n.hosts/256, n.hosts%256)
	host.ip = subnet + "2"
	n.must(n.router.configure(fmt.Sprintf("link add %s type veth peer name eth0 netns %d", link, host.thread), "addr add "+subnet+"1/24 dev "+link, "link set "+link+" up"))
	n.must(host.configure("addr add "+host.ip+"/24 dev eth0", "link set eth0 up", "route add default via "+subnet+"1"))
	return host
}

// Cut has the router drop, without a word, every packet that goes in one direction between two hosts.
func (n *Network) Cut(from, to *Namespace) {
	n.t.Helper()
	rule := fmt.Sprintf("from %s to %s blackhole", from.ip, to.ip)
	n.must(n.router.configure("rule add " + rule))
	n.undo = append(n.undo, "rule del "+rule)
}

// Heal ends all cuts.
func (n *Network) Heal() {
	n.t.Helper()
	n.must(n.router.configure(n.undo...))
	n.undo = nil
}

func (n *Network) must(err error) {
	if n.t.Helper(); err != nil {
		n.t.Fatal(err)
	}
}
