package integration

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A deliveryPath is how a message reached a service.
type deliveryPath string

const (
	directly deliveryPath = "directly"
	byBroker deliveryPath = "relayed"
	// probeMark begins the payloads that only find out how messages travel.
	probeMark = "probe"
)

type arrival struct {
	way            deliveryPath
	topic, payload string
}

// A directService is a test's end of a serviceProgram.
type directService struct {
	t       *testing.T
	id      string
	process *os.Process // nil if it runs in the test's own
	in      io.Writer
	answers chan string
	probed  int

	mu       sync.Mutex
	arrivals []arrival
	probes   map[arrival]bool // with no topic
}

// spawnService runs a service as a process of its own.
func spawnService(t *testing.T, b *h.Broker, settings serviceSettings, filters ...string) *directService {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), serviceVariable+"="+settings.encode(b)), &stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); stderr.Len() > 0 {
			t.Errorf("%s printed:\n%s", settings.ID, &stderr)
		}
	})
	return (&directService{t: t, id: settings.ID, process: cmd.Process, in: in}).begin(out, filters)
}

// embedService runs a service in the test's process.
func embedService(t *testing.T, b *h.Broker, settings serviceSettings, filters ...string) *directService {
	t.Helper()
	commands, in := io.Pipe()
	out, printed := io.Pipe()
	var running sync.WaitGroup
	encoded := settings.encode(b)
	running.Go(func() {
		defer printed.Close()
		runService(encoded, commands, printed)
	})
	t.Cleanup(func() {
		in.Close()
		running.Wait()
	})
	return (&directService{t: t, id: settings.ID, in: in}).begin(out, filters)
}

func serviceNamed(id string) serviceSettings { return serviceSettings{ID: id} }

func (s serviceSettings) encode(b *h.Broker) string {
	s.URL = cmp.Or(s.URL, b.URL("mqtt"))
	text, _ := json.Marshal(s)
	return string(text)
}

func (s *directService) begin(out io.Reader, filters []string) *directService {
	s.t.Helper()
	s.answers, s.probes = make(chan string, 1), map[arrival]bool{}
	go s.listen(out)
	if answer := s.answer(); !strings.HasPrefix(answer, "ok") {
		s.t.Fatalf("%s: dial: %s", s.id, answer)
	}
	for _, filter := range filters {
		s.do("subscribe", filter)
	}
	return s
}

func (s *directService) listen(out io.Reader) {
	defer close(s.answers)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		words := strings.SplitN(lines.Text(), " ", 4)
		if words[0] != "got" {
			s.answers <- lines.Text()
			continue
		}
		s.mu.Lock()
		if strings.HasPrefix(words[3], probeMark) {
			s.probes[arrival{way: deliveryPath(words[1]), payload: words[3]}] = true
		} else {
			s.arrivals = append(s.arrivals, arrival{deliveryPath(words[1]), words[2], words[3]})
		}
		s.mu.Unlock()
	}
}

func (s *directService) answer() string {
	s.t.Helper()
	select {
	case answer := <-s.answers:
		return answer
	case <-time.After(h.Timeout):
		s.t.Fatalf("%s does not answer", s.id)
		return ""
	}
}

// try returns the service's answer to a command.
func (s *directService) try(words ...string) string {
	s.t.Helper()
	fmt.Fprintln(s.in, strings.Join(words, " "))
	return s.answer()
}

// do is try for a command that has to succeed.
func (s *directService) do(words ...string) string {
	s.t.Helper()
	answer := s.try(words...)
	text, ok := strings.CutPrefix(answer, "ok ")
	if !ok {
		s.t.Fatalf("%s: %q: %s", s.id, words, answer)
	}
	return text
}

func (s *directService) signal(signal os.Signal) {
	s.t.Helper()
	if err := s.process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

// reach publishes probes until each of the receivers has had a new one in that way.
func (s *directService) reach(topic string, way deliveryPath, receivers ...*directService) {
	s.t.Helper()
	s.probed++
	probe := arrival{way: way, payload: fmt.Sprint(probeMark, s.id, s.probed)}
	h.Eventually(s.t, fmt.Sprintf("%s's messages on %s to arrive %s", s.id, topic, way), func() bool {
		s.try("publish", topic, probe.payload)
		return !slices.ContainsFunc(receivers, func(r *directService) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return !r.probes[probe]
		})
	})
}

func (s *directService) got() []arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.arrivals)
}

func (s *directService) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.arrivals)
}

// getsMore waits until so many more messages have come directly.
func (s *directService) getsMore(n int) {
	s.t.Helper()
	before := s.count()
	h.Eventually(s.t, s.id+" to get more directly", func() bool {
		return len(slices.DeleteFunc(s.got()[before:], func(a arrival) bool { return a.way != directly })) >= n
	})
}

// endsWith closes the service, and requires that it got exactly these, each as "way topic payload", in any order.
func (s *directService) endsWith(want ...string) {
	s.t.Helper()
	h.Eventually(s.t, fmt.Sprintf("%s to get %q", s.id, want), func() bool { return s.count() >= len(want) })
	s.do("close")
	var got []string
	for _, a := range s.got() {
		got = append(got, fmt.Sprint(a.way, " ", a.topic, " ", a.payload))
	}
	h.EqualSlices(s.t, "what "+s.id+" got", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// halt ends a stream, and returns its length.
func (s *directService) halt() int {
	s.t.Helper()
	count, _ := strconv.Atoi(s.do("halt"))
	return count
}

// wantEachOnce closes the services, and requires that together they got each number in a range once.
func wantEachOnce(t *testing.T, from, to int, services ...*directService) {
	t.Helper()
	numbers := func() (all []int) {
		for _, s := range services {
			for _, a := range s.got() {
				n, _ := strconv.Atoi(a.payload)
				all = append(all, n)
			}
		}
		slices.Sort(all)
		return all
	}
	// If the wait fails, this says what is missing.
	defer func() { h.EqualSlices(t, "the numbers", numbers(), numberRange(from, to)) }()
	h.Eventually(t, "every number to arrive", func() bool { return len(numbers()) >= to-from })
	for _, s := range services {
		s.do("close")
	}
}

func numberRange(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func operatorOf(b *h.Broker) *h.Client { return b.Connect(h.Login{}) }

// askBroker runs a command, and reads its reply into a T.
func askBroker[T any](t *testing.T, op *h.Client, command, request string) (reply T) {
	t.Helper()
	op.Subscribe(0, "$ctrl/reply").Pub("$ctrl/"+command, request)
	if err := json.Unmarshal([]byte(op.Receive().Payload), &reply); err != nil {
		t.Fatal(err)
	}
	return reply
}

// withoutProbes is what a stock subscriber got, as "topic payload".
func withoutProbes(packets []h.Packet) []string {
	return h.Lines(slices.DeleteFunc(packets, func(p h.Packet) bool { return strings.HasPrefix(p.Payload, probeMark) }))
}
