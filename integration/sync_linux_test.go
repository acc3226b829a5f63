package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A kill cannot show that an answer waits for the disk, since the kernel keeps what was written.
// These tests have strace hold back or fail the broker's real system calls.

const (
	syncCalls = "msync,fsync,fdatasync"
	holdSyncs = "delay_enter=600000000" // microseconds; strace is ended long before
	failSyncs = "error=EIO"
)

// A durableRequest is a request whose answer says that something is on disk.
type durableRequest struct {
	name    string
	answer  h.Kind
	prepare func(*h.Broker) (c *h.Client, request []byte)
}

var promises = []durableRequest{
	{"PUBACK", h.PUBACK, publishing(h.Message{Topic: "queued", QoS: 1})},
	{"PUBACK of a large message", h.PUBACK, publishing(h.Message{Topic: "queued", QoS: 1, Payload: strings.Repeat(".", 20_000)})},
	{"PUBREC", h.PUBREC, publishing(h.Message{Topic: "queued", QoS: 2})},
	{"PUBACK of a retained value", h.PUBACK, publishing(h.Message{Topic: "kept", QoS: 1, Payload: "x", Retain: true})},
	{"PUBACK of a rule", h.PUBACK, publishing(h.Message{Topic: "$ctrl/forward", QoS: 1, Payload: `{"from":"a","to":"b"}`})},
	{"the reply to a rule", h.PUBLISH, func(b *h.Broker) (*h.Client, []byte) {
		return b.Connect(h.Login{}).Subscribe(0, "$ctrl/reply"), h.Message{Topic: "$ctrl/copy", Payload: `{"from":"a","to":"b"}`}.Encode(h.V5, 0)
	}},
	{"PUBCOMP", h.PUBCOMP, func(b *h.Broker) (*h.Client, []byte) {
		c := b.Connect(h.Login{ID: "lasting", Resume: true})
		c.Send(h.Message{Topic: "unheard", QoS: 2}.Encode(h.V5, 1))
		c.Expect(h.PUBREC)
		return c, h.Ack(h.PUBREL, 1)
	}},
	{"CONNACK", h.CONNACK, func(b *h.Broker) (*h.Client, []byte) {
		return b.Dial(), h.Login{ID: "lasting", Resume: true}.Encode()
	}},
	{"SUBACK", h.SUBACK, func(b *h.Broker) (*h.Client, []byte) {
		c := b.Connect(h.Login{ID: "lasting", Resume: true, Version: h.V311})
		return c, h.Frame(h.SUBSCRIBE, 2, h.Uint16(1), h.Text("t"), []byte{1})
	}},
	{"UNSUBACK", h.UNSUBACK, func(b *h.Broker) (*h.Client, []byte) {
		c := b.Connect(h.Login{ID: "lasting", Resume: true, Version: h.V311}).Subscribe(1, "t")
		return c, h.Frame(h.UNSUBSCRIBE, 2, h.Uint16(2), h.Text("t"))
	}},
}

func publishing(m h.Message) func(*h.Broker) (*h.Client, []byte) {
	return func(b *h.Broker) (*h.Client, []byte) {
		park(b, h.V5, "away", 2, "queued")
		return b.Connect(h.Login{}), m.Encode(h.V5, 1)
	}
}

// await gives the answer if it reports success, and closes the channel if it refuses or never comes.
func (p durableRequest) await(c *h.Client) <-chan h.Packet {
	made := make(chan h.Packet, 1)
	go func() {
		defer close(made)
		if answer, err := c.Read(p.answer); err == nil && answer.Code < 0x80 && !strings.Contains(answer.Payload, `"ok":false`) {
			made <- answer
		}
	}()
	return made
}

// A tracer is strace, attached to one broker.
type tracer struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string
	exited chan struct{}
}

// tamper returns once every sync of the broker meets the fault.
func tamper(t *testing.T, b *h.Broker, fault string) *tracer {
	t.Helper()
	tr := &tracer{t: t, output: b.Path("strace.log"), exited: make(chan struct{})}
	output, err := os.Create(tr.output)
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	tr.cmd = exec.Command("strace", "-f", "-p", fmt.Sprint(b.PID()), "-e", "signal=none", "-e", "trace="+syncCalls, "-e", "inject="+syncCalls+":"+fault)
	tr.cmd.Stderr = output
	if err := tr.cmd.Start(); errors.Is(err, exec.ErrNotFound) {
		t.Skip("strace is not installed")
	} else if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(tr.exited)
		_ = tr.cmd.Wait() // its output says what went wrong
	}()
	t.Cleanup(tr.end)
	h.Eventually(t, "strace to attach", func() bool { return tr.printed(" attached") || tr.printed("not permitted") })
	if !tr.printed(" attached") {
		t.Skip("strace may not attach to the broker here")
	}
	return tr
}

func (tr *tracer) printed(text string) bool {
	output, err := os.ReadFile(tr.output)
	if err != nil {
		tr.t.Fatal(err)
	}
	return strings.Contains(string(output), text)
}

// end lets the broker go on, with any call that was held back.
func (tr *tracer) end() {
	_ = tr.cmd.Process.Kill() // fails only if it has ended
	<-tr.exited
}

// precedesSync reports whether the promise is made while no sync can finish.
func (p durableRequest) precedesSync(t *testing.T, config string) bool {
	b := h.Start(t, h.Options{Config: config})
	c, request := p.prepare(b)
	tracer, made := tamper(t, b, holdSyncs), p.await(c)
	c.Send(request)
	h.Eventually(t, "a sync or the answer", func() bool { return len(made) > 0 || tracer.printed("sync(") })
	// An answer that does not wait is on its way by now. No event can show that none is.
	select {
	case _, ok := <-made:
		if !ok {
			t.Fatal("the request failed")
		}
		return true
	case <-time.After(500 * time.Millisecond):
	}
	tracer.end()
	if _, ok := <-made; !ok {
		t.Fatal("the request failed once the sync was let go")
	}
	return false
}

func eachPromise(t *testing.T, test func(*testing.T, durableRequest)) {
	t.Parallel()
	for _, p := range promises {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func TestNothingIsAcknowledgedWhileSyncsAreHeldBack(t *testing.T) {
	eachPromise(t, func(t *testing.T, p durableRequest) {
		h.Equal(t, "it came before its sync", p.precedesSync(t, ""), false)
	})
}

// This also shows that the test above can fail.
func TestWithoutSyncAcknowledgementsDoNotWait(t *testing.T) {
	eachPromise(t, func(t *testing.T, p durableRequest) {
		h.Equal(t, "it came before any sync", p.precedesSync(t, "storage: {sync: false}\n"), true)
	})
}

func TestAFailedSyncStopsTheBrokerWithNothingAcknowledged(t *testing.T) {
	eachPromise(t, func(t *testing.T, p durableRequest) {
		b := h.Start(t, h.Options{})
		c, request := p.prepare(b)
		tracer, made := tamper(t, b, failSyncs), p.await(c)
		_ = c.Write(request) // a commit that nobody waits for may have stopped the broker already
		if answer, ok := <-made; ok {
			t.Fatalf("got %v", answer)
		}
		h.Equal(t, "the exit code", b.Wait(), 1)
		h.Contains(t, "the log", b.Log(), "input/output error")
		tracer.end()
		b.Start()
	})
}

func TestTheValueLogIsSyncedOnlyWhenItWasWritten(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	park(b, h.V5, "away", 1, "queued")
	c, tracer := b.Connect(h.Login{}), tamper(t, b, "delay_enter=1")
	syncedFiles := func() int {
		output, err := os.ReadFile(tracer.output)
		if err != nil {
			t.Fatal(err)
		}
		return len(slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`msync\(0x\w+`).FindAllString(string(output), -1)))))
	}
	for i, size := range []int{100, 20_000} {
		c.Pub("queued", strings.Repeat(".", size))
		h.Equal(t, fmt.Sprintf("files synced after a message of %d bytes", size), syncedFiles(), i+1)
	}
}
