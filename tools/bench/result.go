package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Result is what one run found. Its counts cover the warm-up too; a figure that
// was not measured is zero.
type Result struct {
	Rate      float64 `json:"messages_per_second"` // distinct deliveries to subscribers
	Published uint64  `json:"published"`
	Delivered uint64  `json:"delivered"`
	Faults

	P50 time.Duration `json:"latency_p50_ns,omitzero"`
	P99 time.Duration `json:"latency_p99_ns,omitzero"`

	// FirstMessage is how long a replay took to find the one message of a topic, behind all that were published.
	FirstMessage time.Duration `json:"first_message_ns,omitzero"`

	// Churn is how many other clients a second connected and subscribed.
	Churn float64 `json:"churned_per_second,omitzero"`
	// Shares are the percentages that the members of a split got.
	Shares []float64 `json:"shares,omitempty"`
	// BrokerReceived is by the broker's own count, so it includes commands and other clients' messages.
	BrokerReceived uint64 `json:"broker_received,omitzero"`

	BytesPerConnection int64   `json:"bytes_per_connection,omitzero"`
	BrokerCores        float64 `json:"broker_cores,omitzero"`
	GeneratorCores     float64 `json:"generator_cores,omitzero"`
	// BrokerCPU is the broker's time, with the kernel's on its behalf, for each delivery.
	BrokerCPU time.Duration `json:"broker_cpu_ns_per_message,omitzero"`
}

func (r Result) share(member int) float64 {
	if member < len(r.Shares) {
		return r.Shares[member]
	}
	return 0
}

// Faults counts what a broker did wrong. A message that two subscribers miss is lost twice.
type Faults struct {
	Lost           uint64 `json:"lost"`
	Reordered      uint64 `json:"reordered"` // arrived after a later one from the same publisher
	Duplicated     uint64 `json:"duplicated"`
	Unacknowledged uint64 `json:"unacknowledged"`       // published at QoS 1 and given no PUBACK
	Misdirected    uint64 `json:"misdirected,omitzero"` // off a split's weights, or by the wrong Path
}

// Describe lists the faults, and is empty if there are none.
func (f Faults) Describe() string {
	var parts []string
	add := func(count uint64, kind string) {
		if count > 0 {
			parts = append(parts, humanize.Comma(int64(count))+" "+kind)
		}
	}
	add(f.Lost, "lost")
	add(f.Reordered, "reordered")
	add(f.Duplicated, "duplicated")
	add(f.Unacknowledged, "unacknowledged")
	add(f.Misdirected, "misdirected")
	return strings.Join(parts, ", ")
}

// Series is the runs of one shape against one broker.
type Series struct {
	Shape    string   `json:"shape"`
	Summary  Result   `json:"summary"` // counts are totals; the other figures are medians
	Runs     []Result `json:"runs,omitempty"`
	Failures []string `json:"failures,omitempty"` // one for each run that gave no result

	Baseline *Series `json:"baseline,omitempty"`
}

// Add records the outcome of a run.
func (s *Series) Add(result Result, err error) {
	if err != nil {
		s.Failures = append(s.Failures, err.Error())
		return
	}
	s.Runs = append(s.Runs, result)
	sum := &s.Summary
	sum.Published += result.Published
	sum.Delivered += result.Delivered
	sum.Lost += result.Lost
	sum.Reordered += result.Reordered
	sum.Duplicated += result.Duplicated
	sum.Unacknowledged += result.Unacknowledged
	sum.Misdirected += result.Misdirected
	sum.BrokerReceived += result.BrokerReceived

	sum.Rate = median(s.Runs, func(r Result) float64 { return r.Rate })
	sum.Churn = median(s.Runs, func(r Result) float64 { return r.Churn })
	sum.P50 = medianMeasured(s.Runs, func(r Result) time.Duration { return r.P50 })
	sum.P99 = medianMeasured(s.Runs, func(r Result) time.Duration { return r.P99 })
	sum.FirstMessage = medianMeasured(s.Runs, func(r Result) time.Duration { return r.FirstMessage })
	sum.Shares = make([]float64, len(result.Shares))
	for n := range sum.Shares {
		sum.Shares[n] = medianMeasured(s.Runs, func(r Result) float64 { return r.share(n) })
	}
	sum.BytesPerConnection = medianMeasured(s.Runs, func(r Result) int64 { return r.BytesPerConnection })
	sum.BrokerCores = medianMeasured(s.Runs, func(r Result) float64 { return r.BrokerCores })
	sum.BrokerCPU = medianMeasured(s.Runs, func(r Result) time.Duration { return r.BrokerCPU })
	sum.GeneratorCores = medianMeasured(s.Runs, func(r Result) float64 { return r.GeneratorCores })
}

// Err says why the broker did not pass, or is nil. Duplicates alone do not fail
// it, because QoS 1 permits them.
func (s Series) Err() error {
	switch f := s.Summary.Faults; {
	case len(s.Failures) > 0:
		return fmt.Errorf("%s: %s", s.Shape, s.Failures[0])
	case f.Lost > 0 || f.Reordered > 0 || f.Unacknowledged > 0 || f.Misdirected > 0:
		return fmt.Errorf("%s: %s", s.Shape, f.Describe())
	case s.Baseline != nil:
		return s.Baseline.Err()
	}
	return nil
}

// Problems lists the faults and failed runs in a few words, and is empty if there are none.
func (s Series) Problems() string {
	faults := s.Summary.Describe()
	if len(s.Failures) == 0 {
		return faults
	}
	failed := fmt.Sprintf("%d of %d runs failed", len(s.Failures), len(s.Failures)+len(s.Runs))
	if faults == "" {
		return failed
	}
	return faults + ", " + failed
}

type figure interface{ ~int64 | ~float64 }

func median[T figure](runs []Result, of func(Result) T) T {
	if len(runs) == 0 {
		return 0
	}
	values := make([]T, len(runs))
	for i, r := range runs {
		values[i] = of(r)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// medianMeasured leaves out the runs that did not measure the figure.
func medianMeasured[T figure](runs []Result, of func(Result) T) T {
	return median(slices.DeleteFunc(slices.Clone(runs), func(r Result) bool { return of(r) == 0 }), of)
}
