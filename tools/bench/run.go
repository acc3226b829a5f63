package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// DefaultWarmup lets buffers, caches and the broker's heap reach their working size.
	DefaultWarmup = 500 * time.Millisecond

	defaultDrainTimeout = 3 * time.Second
	watchInterval       = 100 * time.Millisecond
	drainInterval       = 2 * time.Millisecond
)

// Options says how to run a shape.
type Options struct {
	Server endpoint.Endpoint
	// SubscribersAt, if not nil, is another node of the same cluster.
	SubscribersAt *endpoint.Endpoint
	Warmup        time.Duration // traffic that is checked but not timed
	Duration      time.Duration // traffic that is timed

	// DrainTimeout is how long the broker may stay silent at the end before the
	// messages it still owes count as lost. Zero means three seconds.
	DrainTimeout time.Duration
	// PID is the broker's process on this machine, or 0 to leave out its memory and CPU.
	PID int
	// Progress may be nil.
	Progress *Progress
	// StartAnswer, for a shape with Services, returns once Answer is ready in another process on this machine.
	StartAnswer func(ctx context.Context, runID string) (stop func(), err error)
}

// Run loads the broker with one shape, once. A broker's faults are part of the
// result; an error means that there is no result, as when a connection breaks.
func Run(ctx context.Context, shape Shape, options Options) (Result, error) {
	options.DrainTimeout = cmp.Or(options.DrainTimeout, defaultDrainTimeout)
	if shape.Services != 0 {
		return runServices(ctx, shape, options)
	}
	if shape.TLS && !options.Server.Secure() {
		return Result{}, fmt.Errorf("%s does not speak TLS", options.Server)
	}
	r := run{Options: options, load: newLoad(shape, options)}
	err := r.drive(ctx)
	if r.load.close(); err == nil && shape.Replayed {
		err = r.replay(ctx)
	}
	// An interrupted run must not leave sessions or rules behind either.
	ctx = context.WithoutCancel(ctx)
	if err := cmp.Or(err, r.load.removeSessions(ctx), r.load.removeRules(ctx)); err != nil {
		return Result{}, err
	}
	r.count()
	return r.result, nil
}

// run takes a load through its phases.
type run struct {
	Options
	load   *load
	result Result
}

func (r *run) drive(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	r.Progress.phase("connecting")
	if err := r.load.connectSubscribers(ctx); err != nil {
		return err
	}
	if err := cmp.Or(r.load.split(ctx), r.load.forward(ctx), r.load.record(ctx)); err != nil {
		return err
	}
	// The baseline follows the first connection, so that whatever a broker sets
	// up only once is not charged to the publishers.
	idle, err := readUsage(r.PID)
	if err != nil {
		return err
	}
	if err := r.load.connectPublishers(ctx); err != nil {
		return err
	}
	r.load.start(ctx, fail)
	r.Progress.phase("warming up")
	if err := r.watch(ctx, r.Warmup); err != nil {
		return err
	}
	r.Progress.phase("measuring")
	if err := r.measure(ctx, idle); err != nil {
		return err
	}
	r.Progress.phase("draining")
	return r.drain(ctx)
}

// watch lets the traffic flow for a while, and restarts publishers that a loss has stalled.
func (r *run) watch(ctx context.Context, duration time.Duration) error {
	began, before := time.Now(), r.load.delivered()
	done := time.After(duration)
	ticks := time.Tick(watchInterval)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-done:
			return nil
		case now := <-ticks:
			for _, p := range r.load.publishers {
				p.window.writeOffIfStalled(now, r.DrainTimeout/3)
			}
			elapsed := time.Since(began)
			r.Progress.tick(elapsed, duration, float64(r.load.delivered()-before)/elapsed.Seconds())
		}
	}
}

func (r *run) measure(ctx context.Context, idle usage) error {
	first, err := r.sample()
	if err != nil {
		return err
	}
	r.setTiming(r.load.shape.MeasuresLatency)
	if err := r.watch(ctx, r.Duration); err != nil {
		return err
	}
	r.setTiming(false)
	last, err := r.sample()
	if err != nil {
		return err
	}

	if r.setRates(first, last); r.load.shape.MeasuresMemory {
		r.result.BytesPerConnection = max(last.broker.resident-idle.resident, 0) / int64(r.load.shape.Publishers)
	}
	return nil
}

func (r *run) setRates(first, last sample) {
	seconds := last.at.Sub(first.at).Seconds()
	r.result.Rate = float64(last.delivered-first.delivered) / seconds
	r.result.Churn = float64(last.churned-first.churned) / seconds
	r.result.GeneratorCores = (last.generator.cpuSeconds - first.generator.cpuSeconds) / seconds
	r.result.BrokerCores = (last.broker.cpuSeconds - first.broker.cpuSeconds) / seconds
	if r.result.Rate > 0 {
		r.result.BrokerCPU = time.Duration(r.result.BrokerCores / r.result.Rate * float64(time.Second))
	}
}

func (r *run) setTiming(on bool) {
	for _, s := range r.load.subscribers {
		s.timing.Store(on)
	}
}

// sample is the counters at one end of the timed phase.
type sample struct {
	at                 time.Time
	delivered, churned uint64
	broker, generator  usage
}

func (r *run) sample() (sample, error) {
	// Where there is no /proc the generator's own share is simply left out.
	generator, _ := readUsage(os.Getpid())
	broker, err := readUsage(r.PID)
	return sample{at: time.Now(), delivered: r.load.delivered(), churned: r.load.churned.Load(), broker: broker, generator: generator}, err
}

// drain stops the publishers and waits until the broker owes nothing or falls silent.
func (r *run) drain(ctx context.Context) error {
	r.result.Published = r.load.stopPublishing()
	deliveries := r.result.Published * uint64(r.load.shape.audience())
	var acks uint64
	if r.load.shape.QoS > 0 {
		acks = r.result.Published
	}
	var owed uint64
	movedAt := time.Now()
	for {
		r.result.Lost = deliveries - min(r.load.delivered(), deliveries)
		r.result.Unacknowledged = acks - r.load.acknowledged()
		if left := r.result.Lost + r.result.Unacknowledged; left != owed {
			owed, movedAt = left, time.Now()
		}
		if owed == 0 || time.Since(movedAt) >= r.DrainTimeout {
			r.result.Delivered = deliveries - r.result.Lost
			return nil
		}
		if !wait.Sleep(ctx, drainInterval, nil) {
			return fmt.Errorf("with %d deliveries to go: %w", r.result.Lost, context.Cause(ctx))
		}
	}
}

// count collects what the subscribers found. Their goroutines must have ended.
func (r *run) count() {
	if r.load.shape.Pooled {
		r.countPool()
	}
	for _, s := range r.load.subscribers {
		for _, from := range s.sources {
			r.result.Duplicated += from.check.duplicated
			r.result.Reordered += from.check.reordered
		}
		if s.latency != nil {
			r.result.P50 = max(r.result.P50, s.latency.quantile(0.50))
			r.result.P99 = max(r.result.P99, s.latency.quantile(0.99))
		}
	}
}
