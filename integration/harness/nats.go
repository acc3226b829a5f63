package harness

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// natsBinary builds the NATS server of the version that vtmq embeds.
var natsBinary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(filepath.Dir(builtPath), "nats-server")
	return path, build(path, "github.com/nats-io/nats-server/v2")
})

// PrepareNATS is Prepare for a NATS server, whose config is nats.conf among the files. Launch starts it, and it can be
// signalled, killed and wiped like a broker. It has no use for AwaitReady, or for the methods that make clients.
func PrepareNATS(t testing.TB, options Options) *Broker {
	t.Helper()
	b := Prepare(t, options)
	path, err := natsBinary()
	if err != nil {
		t.Fatal(err)
	}
	b.command = func([]string) *exec.Cmd { return exec.Command(path, "--config", "nats.conf") }
	return b
}
