package harness

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// A Bridge is a real Mosquitto that bridges to a broker.
type Bridge struct {
	*egresstest.Mosquitto
	t testing.TB
}

// StartBridge runs a Mosquitto that connects to the broker under a client ID, or skips the test.
// The lines, such as "topic # both 1", go into its connection section, which otherwise has
// Mosquitto's defaults but reconnects after a second. It returns once the broker has answered
// each topic line.
func (b *Broker) StartBridge(clientID string, lines ...string) *Bridge {
	b.t.Helper()
	config := fmt.Sprintf("log_type all\nconnection vtmq\naddress %s\nremote_clientid %s\nrestart_timeout 1\n%s\n",
		b.Address("mqtt"), clientID, strings.Join(lines, "\n"))
	bridge := &Bridge{egresstest.NewMosquitto(b.t, config, nil).Start(), b.t}
	Eventually(b.t, "the bridge to subscribe", func() bool {
		// A topic that only goes out is answered with UNSUBACK.
		return strings.Count(bridge.Log(), "SUBACK") >= strings.Count(config, "\ntopic ")
	})
	return bridge
}

// Connect returns a client of the Mosquitto.
func (m *Bridge) Connect(login Login) *Client {
	m.t.Helper()
	conn, err := net.DialTimeout("tcp", m.Address, Timeout)
	if err != nil {
		m.t.Fatal(err)
	}
	return NewClient(m.t, conn).MustConnect(login)
}
