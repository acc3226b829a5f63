package bench

import (
	"bytes"
	"net"
	"testing"

	"github.com/vtmq/vtmq/tools/client"
)

type discardConn struct{ net.Conn }

func (discardConn) Write(p []byte) (int, error) { return len(p), nil }

// shortCircuit returns a function that takes one batch from publisher to
// subscriber and the credit back, with no socket between them.
func shortCircuit(tb testing.TB, qos byte) (step func(), messages int) {
	shape := Shape{Publishers: 1, Subscribers: 1, QoS: qos, Batch: 100, Window: 100}
	l := newLoad(shape, Options{})
	p, s := l.publishers[0], l.subscribers[0]
	var sent bytes.Reader
	s.client = &client.Client{Conn: discardConn{}, Reader: client.NewReader(&sent, client.LargeBuffer)}
	return func() {
		sequence, _ := p.window.reserve()
		p.batch.stamp(sequence, 0)
		sent.Reset(p.batch.bytes)
		if err := s.client.Fill(); err != nil {
			tb.Fatal(err)
		}
		if distinct, err := s.consume(); err != nil || distinct != uint64(shape.Batch) {
			tb.Fatalf("consumed %d messages, %v; want %d", distinct, err, shape.Batch)
		}
		err := s.settle()
		if err == nil && qos > 0 {
			err = p.window.advance(shape.audience(), sequence+uint64(shape.Batch))
		}
		if err != nil {
			tb.Fatal(err)
		}
	}, shape.Batch
}

func TestMessagesCostNoAllocation(t *testing.T) {
	for qos := range byte(2) {
		step, _ := shortCircuit(t, qos)
		if n := testing.AllocsPerRun(1000, step); n != 0 {
			t.Errorf("a batch at QoS %d costs %v allocations, want 0", qos, n)
		}
	}
}

func BenchmarkStampAndCheck(b *testing.B) {
	step, messages := shortCircuit(b, 0)
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*messages), "ns/message")
}
