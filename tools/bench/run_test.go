package bench

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vtmq/vtmq/internal/endpoint"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// small puts messages 0 to 7 in the first write, so a fault among them happens
// however slow the machine is.
var small = Shape{Name: "small", Publishers: 1, Subscribers: 2, QoS: 1, Batch: 8, Window: 16}

func brief(server endpoint.Endpoint) Options {
	return Options{Server: server, Warmup: 50 * time.Millisecond, Duration: 150 * time.Millisecond}
}

func dropping(doomed func(n int) bool) func(int, []byte) [][]byte {
	return func(n int, packet []byte) [][]byte {
		if doomed(n) {
			return nil
		}
		return [][]byte{packet}
	}
}

func repeating(at int) func(int, []byte) [][]byte {
	return func(n int, packet []byte) [][]byte {
		if n == at {
			return [][]byte{packet, packet}
		}
		return [][]byte{packet}
	}
}

func delaying(at, until int) func(int, []byte) [][]byte {
	var held []byte
	return func(n int, packet []byte) [][]byte {
		switch n {
		case at:
			held = packet
			return nil
		case until:
			return [][]byte{packet, held}
		}
		return [][]byte{packet}
	}
}

func TestRunCountsFaults(t *testing.T) {
	t.Parallel()
	exactly := func(f Faults) func(uint64) Faults { return func(uint64) Faults { return f } }
	tests := []struct {
		name   string
		broker *fakeBroker
		want   func(published uint64) Faults // each of the two subscribers counts
		passes bool
	}{
		{name: "faithful", broker: &fakeBroker{}, want: exactly(Faults{}), passes: true},
		{name: "one repeated", broker: &fakeBroker{fault: repeating(3)}, want: exactly(Faults{Duplicated: 2}), passes: true},
		{name: "one late", broker: &fakeBroker{fault: delaying(2, 5)}, want: exactly(Faults{Reordered: 2})},
		{name: "one dropped", broker: &fakeBroker{fault: dropping(func(n int) bool { return n == 3 })}, want: exactly(Faults{Lost: 2})},
		{
			name:   "all but the first five dropped",
			broker: &fakeBroker{fault: dropping(func(n int) bool { return n >= 5 })},
			want:   func(published uint64) Faults { return Faults{Lost: 2 * (published - 5)} },
		},
		{
			name:   "none acknowledged",
			broker: &fakeBroker{noAcks: true},
			want:   func(published uint64) Faults { return Faults{Unacknowledged: published} },
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			options := brief(tt.broker.listen(t))
			options.DrainTimeout = time.Second
			report, err := RunSuite(t.Context(), []Shape{small}, 1, options)
			if err != nil {
				t.Fatal(err)
			}
			got := report.Series[0].Summary
			if want := tt.want(got.Published); got.Published == 0 || got.Faults != want {
				t.Errorf("got %+v, want faults %+v", report.Series[0], want)
			}
			if err := report.Err(); (err == nil) != tt.passes {
				t.Errorf("verdict is %v, want passing to be %v", err, tt.passes)
			}
		})
	}
}

func TestPublishingResumesAfterAWholeWindowIsLost(t *testing.T) {
	t.Parallel()
	resumed := errors.New("publishing resumed")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	broker := &fakeBroker{fault: dropping(func(n int) bool {
		if n == small.Window {
			cancel(resumed)
		}
		return true
	})}
	_, err := Run(ctx, small, Options{Server: broker.listen(t), Duration: 30 * time.Second, DrainTimeout: time.Millisecond})
	if !errors.Is(err, resumed) {
		t.Errorf("run ended with %v, want %v", err, resumed)
	}
}

func TestRunFailsOnWhatItCannotCount(t *testing.T) {
	t.Parallel()
	corrupting := func(offset int) func(int, []byte) [][]byte {
		return func(_ int, packet []byte) [][]byte {
			packet[len(packet)-payloadSize+offset] ^= 0x40
			return [][]byte{packet}
		}
	}
	tests := []struct {
		name   string
		broker *fakeBroker
		want   string
	}{
		{"login refused", &fakeBroker{refusal: 4}, "bad user name or password"},
		{"subscribers cut off", &fakeBroker{hangUpAt: 3}, "subscriber"},
		{"unknown publisher", &fakeBroker{fault: corrupting(publisherOffset)}, "without subscribing"},
		{"message never sent", &fakeBroker{fault: corrupting(sequenceOffset + 4)}, "a publisher that has sent"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := Run(t.Context(), small, Options{Server: tt.broker.listen(t), Duration: 30 * time.Second})
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got error %v, want one with %q", err, tt.want)
			}
		})
	}
}

func TestInterruptedRunRemovesItsSessions(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	broker := &fakeBroker{fault: dropping(func(int) bool { cancel(); return false })}
	shape := small
	shape.Persistent = true
	if _, err := Run(ctx, shape, Options{Server: broker.listen(t), Duration: 30 * time.Second}); !errors.Is(err, context.Canceled) {
		t.Fatalf("run ended with %v, want cancellation", err)
	}

	broker.mu.Lock()
	defer broker.mu.Unlock()
	const cleanSessionFlag = 0x02
	const flagsAt, clientIDAt = 7, 12
	var kept []string
	created := 0
	for _, body := range broker.connects {
		clientID := string(body[clientIDAt:])
		kept = slices.DeleteFunc(kept, func(id string) bool { return id == clientID })
		if body[flagsAt]&cleanSessionFlag == 0 {
			kept = append(kept, clientID)
			created++
		}
	}
	if created != shape.Subscribers || len(kept) > 0 {
		t.Errorf("created %d sessions and left %q, want %d and none", created, kept, shape.Subscribers)
	}
}
