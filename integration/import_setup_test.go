package integration

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
	"github.com/vtmq/vtmq/internal/mosquitto"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

var firstSteadyPort, steadyPorts = 10_000 + rand.IntN(20_000), atomic.Int32{}

// steadyPort is a free port below those that the system hands out, so no other test takes it between one broker and the next.
func steadyPort(t *testing.T) (port int) {
	t.Helper()
	h.Eventually(t, "a free port", func() bool {
		port = firstSteadyPort + int(steadyPorts.Add(1))
		listener, err := net.Listen("tcp", loopback(port))
		return err == nil && listener.Close() == nil
	})
	return port
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// startOldBroker runs a real Mosquitto with a database. The lines have its listeners, of which the last is on the port.
func startOldBroker(t *testing.T, port int, lines string, files map[string]string) *egresstest.Mosquitto {
	t.Helper()
	m := egresstest.NewMosquitto(t, "", files)
	path := filepath.Join(m.Dir, "mosquitto.conf")
	made, err := os.ReadFile(path)
	st.Must(t, err)
	user, _, _ := strings.Cut(string(made), "\n")
	st.Must(t, os.WriteFile(path, fmt.Appendf(nil, "%s\npersistence true\npersistence_location %s/\n%s\n", user, m.Dir, lines), 0o600))
	m.Address = loopback(port)
	m.Start()
	h.Eventually(t, "Mosquitto to run", func() bool { return strings.Contains(m.Log(), " running") })
	return m
}

// importFrom stops a Mosquitto, and imports it into the folder of a broker that has yet to start on its ports.
func importFrom(t *testing.T, m *egresstest.Mosquitto, flags ...string) (b *h.Broker, report string) {
	t.Helper()
	m.Stop()
	b = h.Prepare(t, h.Options{Listen: []string{}})
	return b, b.MustCLI(append([]string{"import", filepath.Join(m.Dir, "mosquitto.conf"), "--out", b.Dir}, flags...)...)
}

// addOperator does as the report of an import says.
func addOperator(t *testing.T, b *h.Broker, report, password string) {
	t.Helper()
	_, command, _ := strings.Cut(report, "  vtmq passwd ")
	command, _, _ = strings.Cut(command, "\n")
	result := h.Run(t, h.Command{Args: strings.Fields("passwd " + command), Dir: b.Dir, Stdin: password})
	h.Equal(t, result.String(), result.Code, 0)
	config, err := os.ReadFile(b.Path("config.yaml"))
	st.Must(t, err)
	b.WriteFile("config.yaml", strings.ReplaceAll(string(config), "  "+mosquitto.OperatorMark, "  "))
}

// dialPort reaches whichever broker has the port.
func dialPort(t *testing.T, port int) *h.Client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", loopback(port), h.Timeout)
	st.Must(t, err)
	return h.NewClient(t, conn)
}
