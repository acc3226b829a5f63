package direct_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/integration/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.MainWithBroker(m, &brokerURL)) }

func TestServicesDoNotLinkTheBroker(t *testing.T) {
	t.Parallel()
	deps, err := exec.Command(harness.Program(t, "go"), "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, "the dependencies", string(deps), "vtmq/internal/route")
	for _, heavy := range []string{"mochi", "badger", "nats", "vtmq/internal/broker"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("the package depends on %s", heavy)
		}
	}
}
