package bench

import (
	"errors"
	"runtime"
	"testing"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/tools/peer"
)

// start runs a broker for a shape until the test ends.
func start(t *testing.T, broker peer.Broker, shape Shape) Options {
	if shape.TLS {
		broker = broker.WithTLS()
	}
	process, err := broker.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := process.Stop(); err != nil {
			t.Error(err)
		}
	})
	options := brief(process.Server)
	if runtime.GOOS == "linux" {
		options.PID = process.PID
	}
	return options
}

func TestEveryShapeAgainstMosquitto(t *testing.T) {
	t.Parallel()
	harness.SkipIfShort(t, "mosquitto")
	broker, err := peer.Mosquitto(t.Context())
	if errors.Is(err, peer.ErrNotInstalled) {
		t.Skip(err)
	}
	for _, shape := range Shapes() {
		t.Run(shape.Name, func(t *testing.T) {
			options := start(t, broker, shape)
			shape.Publishers = min(shape.Publishers, 40)
			shape.Subscribers = min(shape.Subscribers, 10)
			shape.Window = min(shape.Window, 2*shape.Batch)
			got, err := Run(t.Context(), shape, options)
			if err != nil {
				t.Fatal(err)
			}
			if got.Faults != (Faults{}) {
				t.Errorf("faults: %s", got.Describe())
			}
			if want := got.Published * uint64(shape.audience()); want == 0 || got.Delivered != want {
				t.Errorf("published %d and delivered %d, want %d delivered", got.Published, got.Delivered, want)
			}
			if timed := got.P50 > 0 && got.P99 >= got.P50; got.Rate > 0 && timed != shape.MeasuresLatency {
				t.Errorf("p50 is %v and p99 %v, but MeasuresLatency is %v", got.P50, got.P99, shape.MeasuresLatency)
			}
		})
	}
}
