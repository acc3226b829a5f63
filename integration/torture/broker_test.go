package torture

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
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

// A connection is a client's connection to one run of the broker.
type connection struct {
	*h.Client
	broker *brokerUnderTest
	kills  int64 // before that run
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

// connect returns the connection, with its CONNACK, even if it has failed.
func (s *brokerUnderTest) connect(t *testing.T, login h.Login) (*connection, error) {
	s.mu.RLock()
	l := &connection{broker: s, kills: s.kills.Load()}
	conn, err := net.Dial("tcp", s.broker.Address("mqtt"))
	s.mu.RUnlock()
	if err != nil {
		return l, err
	}
	l.Client = h.NewClient(t, conn)
	l.Version = login.Version
	if err := l.Write(login.Encode()); err != nil {
		return l, err
	}
	if l.Connack, err = l.Read(); err == nil && (l.Connack.Kind != h.CONNACK || l.Connack.Code != 0) {
		err = protocolError("CONNECT", l.Connack)
	}
	return l, err
}

func (l *connection) close() {
	if l != nil && l.Client != nil {
		l.Drop()
	}
}

var errMisconduct = errors.New("the broker broke the protocol or its word")

// explainedByKill reports whether a kill explains the error. A kill may break a connection in any way, except
// by silence or by malformed packets.
func (l *connection) explainedByKill(err error) bool {
	return l.broker.kills.Load() > l.kills &&
		!errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, h.ErrMalformed) && !errors.Is(err, errMisconduct)
}

func protocolError(request string, answer h.Packet) error {
	return fmt.Errorf("%w: %s got %v", errMisconduct, request, answer)
}
