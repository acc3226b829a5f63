package integration

import (
	"fmt"
	"net"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// A proxySite is a vtmq whose remote "far" lies behind a relay, which starts cut.
type proxySite struct {
	outboundWatcher
	relay      *egresstest.Relay
	farAddress string
	protocol   string
}

func remoteSection(address, protocol string) string {
	return fmt.Sprintf("remotes:\n  far: {url: 'mqtt://%s', protocol: %s}\n", address, protocol)
}

func startProxySite(t *testing.T, farAddress, protocol string) proxySite {
	t.Helper()
	line := egresstest.NewRelay(t)
	return proxySite{outboundWatcher{t, h.Start(t, h.Options{Config: remoteSection(line.Address, protocol)})}, line, farAddress, protocol}
}

func (s proxySite) reconnect() { s.relay.ConnectTo(s.farAddress) }

func (s proxySite) connectFar() *h.Client {
	s.t.Helper()
	return connectAt(s.t, s.farAddress)
}

func connectAt(t *testing.T, address string) *h.Client {
	t.Helper()
	return connectAs(t, address, h.Login{})
}

func connectAs(t *testing.T, address string, login h.Login) *h.Client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	return h.NewClient(t, conn).MustConnect(login)
}

// eachRemote runs a test against Mosquitto and a second vtmq, in both protocols.
func eachRemote(t *testing.T, test func(*testing.T, proxySite)) {
	t.Parallel()
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run("Mosquitto "+protocol, func(t *testing.T) {
			t.Parallel()
			test(t, startProxySite(t, egresstest.NewMosquitto(t, "", nil).Start().Address, protocol))
		})
		t.Run("vtmq "+protocol, func(t *testing.T) {
			t.Parallel()
			test(t, startProxySite(t, h.Start(t, h.Options{}).Address("mqtt"), protocol))
		})
	}
}

// waitRetained waits until a new subscriber to a filter gets exactly these lines, which are sorted.
func waitRetained(t *testing.T, b *h.Broker, filter string, want ...string) {
	t.Helper()
	waitRetainedAt(t, b.Address("mqtt"), filter, want...)
}

func waitRetainedAt(t *testing.T, address, filter string, want ...string) {
	t.Helper()
	var got []string
	defer func() {
		if t.Failed() && !slices.Equal(got, want) {
			t.Logf("%s has the retained values %q", address, got)
		}
	}()
	h.Eventually(t, fmt.Sprintf("the retained values %q", want), func() bool {
		got = retainedAt(t, address, filter)
		return slices.Equal(got, want)
	})
}

func retainedAt(t *testing.T, address, filter string) []string {
	t.Helper()
	c := connectAt(t, address).Subscribe(1, filter)
	defer c.Drop()
	return slices.Sorted(slices.Values(h.Lines(c.Drain())))
}
