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
	row := func(series Series, comparison ...string) {
		rate := "-"
		if len(series.Runs) > 0 {
			rate = FormatRate(series.Summary.Rate)
		}
		fmt.Fprintf(table, "%s\t%10s\t%s\t%s\n", series.Shape, rate, cmp.Or(series.Problems(), "ok"),
			strings.Join(append(comparison, details(series.Summary)...), ", "))
	}
	for _, series := range r.Series {
		row(series, compare(series)...)
		if series.Baseline != nil {
			row(*series.Baseline)
		}
	}
	return table.Flush()
}

// compare relates a series to its baseline, if both have figures.
func compare(s Series) []string {
	switch base := s.Baseline; {
	case base == nil || base.Summary.Rate == 0 || s.Summary.Rate == 0:
		return nil
	case base.Summary.P50 > 0:
		return []string{fmt.Sprintf("%.2f× the p50 below", s.Summary.P50.Seconds()/base.Summary.P50.Seconds())}
	default:
		return []string{fmt.Sprintf("%.2f× the rate below", s.Summary.Rate/base.Summary.Rate)}
	}
}

func details(r Result) (parts []string) {
	if r.P99 > 0 {
		parts = append(parts, "p50 "+FormatLatency(r.P50), "p99 "+FormatLatency(r.P99))
	}
	if r.FirstMessage > 0 {
		parts = append(parts, "a narrow replay began after "+FormatLatency(r.FirstMessage))
	}
	if r.Churn > 0 {
		parts = append(parts, FormatRate(r.Churn)+" clients a second")
	}
	if len(r.Shares) > 0 {
		parts = append(parts, fmt.Sprintf("shares %.1f", r.Shares))
	}
	if r.BrokerReceived > 0 {
		parts = append(parts, fmt.Sprintf("the broker received %s while %s were sent", humanize.Comma(int64(r.BrokerReceived)), humanize.Comma(int64(r.Published))))
	}
	if r.BytesPerConnection > 0 {
		parts = append(parts, humanize.IBytes(uint64(r.BytesPerConnection))+" a connection")
	}
	if r.BrokerCores > 0 {
		parts = append(parts, fmt.Sprintf("broker %.2f cores", r.BrokerCores), FormatCPU(r.BrokerCPU)+" a message")
	}
	if r.GeneratorCores > 0 {
		parts = append(parts, fmt.Sprintf("generator %.2f cores", r.GeneratorCores))
	}
	return parts
}

// FormatRate writes messages a second as a whole number.
func FormatRate(rate float64) string {
	return humanize.Comma(int64(math.Round(rate)))
}

// FormatLatency writes a latency in whole microseconds, so that any two compare at a glance.
func FormatLatency(d time.Duration) string {
	return humanize.Comma(d.Round(time.Microsecond).Microseconds()) + " µs"
}

// FormatCPU writes the CPU time for one message.
func FormatCPU(d time.Duration) string { return fmt.Sprintf("%.2f µs", d.Seconds()*1e6) }
