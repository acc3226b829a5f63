package torture

import (
	"errors"
	"math/rand/v2"
	"net"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A brokerUnderTest is the broker that the actors dial, while it is killed and started again.
type brokerUnderTest struct {
	// mu is held from a kill to the next start, since a dead broker's port may become anyone's.
	mu     sync.RWMutex
	broker *h.Broker
	kills  atomic.Int64
}

func (s *brokerUnderTest) crash(t *testing.T, random *rand.Rand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kills.Add(1)
	s.broker.Kill()
	if random.IntN(5) == 0 {
		s.killWhileStarting(t, upTo(random, 100*time.Millisecond))
	}
	s.broker.Start()
}

func (s *brokerUnderTest) killWhileStarting(t *testing.T, after time.Duration) {
	cmd := exec.Command(h.Binary(), "serve", "--http", "off", "--listen", "127.0.0.1:0")
	cmd.Dir, cmd.Env = s.broker.Dir, append(cmd.Environ(), h.NoModel)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(after)
	_ = cmd.Process.Kill() // fails only if it has ended, which ProcessState shows
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("the broker ended as it started: %v", err)
	}
}

func (s *brokerUnderTest) dial(l *connection, _ *rand.Rand) (net.Conn, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	l.kills = s.kills.Load()
	return net.Dial("tcp", s.broker.Address("mqtt"))
}

func (s *brokerUnderTest) explains(l *connection, err error) bool {
	return s.kills.Load() > l.kills && !errors.Is(err, errSentAway)
}

func (s *brokerUnderTest) restarts() int64 { return s.kills.Load() }

func (s *brokerUnderTest) serving() *h.Broker { return s.broker }
