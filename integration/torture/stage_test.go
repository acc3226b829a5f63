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

// A stage is a broker that actors dial while it is killed and started.
type stage struct {
	// mu is held from a kill to the next start, since a dead broker's port may become anyone's.
	mu     sync.RWMutex
	broker *h.Broker
	kills  atomic.Int64
}

// A line is a connection to one run of a broker.
type line struct {
	*h.Client
	stage *stage
	kills int64 // before that run
}

func (s *stage) crash(t *testing.T, random *rand.Rand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kills.Add(1)
	s.broker.Kill()
	if random.IntN(5) == 0 {
		s.killWhileStarting(t, upTo(random, 100*time.Millisecond))
	}
	s.broker.Start()
}

func (s *stage) killWhileStarting(t *testing.T, after time.Duration) {
	cmd := exec.Command(h.Binary(), "serve", "--http", "off", "--listen", "127.0.0.1:0")
	cmd.Dir = s.broker.Dir
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(after)
	_ = cmd.Process.Kill() // fails only if it has ended, which ProcessState shows
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("the broker ended as it started: %v", err)
	}
}

// connect returns the line, with its CONNACK, even if it has failed.
func (s *stage) connect(t *testing.T, login h.Login) (*line, error) {
	s.mu.RLock()
	l := &line{stage: s, kills: s.kills.Load()}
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
		err = misconduct("CONNECT", l.Connack)
	}
	return l, err
}

func (l *line) close() {
	if l != nil && l.Client != nil {
		l.Drop()
	}
}

var errMisconduct = errors.New("the broker broke the protocol or its word")

// excuses is true if a kill explains the error. It may break a line in any way but by silence or nonsense.
func (l *line) excuses(err error) bool {
	return l.stage.kills.Load() > l.kills &&
		!errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, h.ErrMalformed) && !errors.Is(err, errMisconduct)
}

func misconduct(request string, answer h.Packet) error {
	return fmt.Errorf("%w: %s got %v", errMisconduct, request, answer)
}
