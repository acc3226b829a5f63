package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// Report is a suite's results for one broker.
type Report struct {
	Server  string   `json:"server"`
	Seconds float64  `json:"seconds_per_run"`
	Series  []Series `json:"shapes"`
}

// Err says why the broker did not pass, or is nil.
func (r Report) Err() error {
	var errs []error
	for _, series := range r.Series {
		errs = append(errs, series.Err())
	}
	return errors.Join(errs...)
}

// WriteJSON writes the summaries and every run.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteTable writes a line for each shape.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SHAPE\tMESSAGES/S\tCHECK\tDETAIL")
	for _, series := range r.Series {
		rate := "-"
		if len(series.Runs) > 0 {
			rate = FormatRate(series.Summary.Rate)
		}
		fmt.Fprintf(table, "%s\t%10s\t%s\t%s\n", series.Shape, rate, cmp.Or(series.Problems(), "ok"), detail(series.Summary))
	}
	return table.Flush()
}

func detail(r Result) string {
	var parts []string
	if r.P99 > 0 {
		parts = append(parts, "p50 "+FormatLatency(r.P50), "p99 "+FormatLatency(r.P99))
	}
	if r.BytesPerConnection > 0 {
		parts = append(parts, humanize.IBytes(uint64(r.BytesPerConnection))+" a connection")
	}
	if r.BrokerCores > 0 {
		parts = append(parts, fmt.Sprintf("broker %.2f cores", r.BrokerCores))
	}
	if r.GeneratorCores > 0 {
		parts = append(parts, fmt.Sprintf("generator %.2f cores", r.GeneratorCores))
	}
	return strings.Join(parts, ", ")
}

// FormatRate writes messages a second as a whole number.
func FormatRate(rate float64) string {
	return humanize.Comma(int64(math.Round(rate)))
}

// FormatLatency writes a latency in whole microseconds, so that any two compare at a glance.
func FormatLatency(d time.Duration) string {
	return humanize.Comma(d.Round(time.Microsecond).Microseconds()) + " µs"
}
