package main

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/bench"
)

const notMeasured = "-"

// row is one figure of one shape, across the brokers.
type row struct {
	label  string
	shape  int // index into comparison.shapes
	value  func(bench.Result) float64
	format func(bench.Result) string

	flagsProblems bool // set on one row of each shape
}

func (c *comparison) rows() []row {
	var rows []row
	for i, shape := range c.shapes {
		rows = append(rows, row{
			label: shape.Name + ", messages/s", shape: i, flagsProblems: true,
			value:  func(r bench.Result) float64 { return r.Rate },
			format: func(r bench.Result) string { return bench.FormatRate(r.Rate) },
		})
		if shape.MeasuresMemory {
			rows = append(rows, row{
				label: shape.Name + ", memory a connection", shape: i,
				value:  func(r bench.Result) float64 { return float64(r.BytesPerConnection) },
				format: func(r bench.Result) string { return humanize.IBytes(uint64(r.BytesPerConnection)) },
			})
		}
		if shape.MeasuresLatency {
			rows = append(rows, row{
				label: shape.Name + ", p50 latency", shape: i,
				value:  func(r bench.Result) float64 { return r.P50.Seconds() },
				format: func(r bench.Result) string { return bench.FormatLatency(r.P50) },
			}, row{
				label: shape.Name + ", p99 latency", shape: i,
				value:  func(r bench.Result) float64 { return r.P99.Seconds() },
				format: func(r bench.Result) string { return bench.FormatLatency(r.P99) },
			})
		}
	}
	return rows
}

func (r row) cell(e *entrant) string {
	series := e.series[r.shape]
	text := notMeasured
	if r.value(series.Summary) > 0 {
		text = r.format(series.Summary)
	}
	if problems := series.Problems(); r.flagsProblems && problems != "" {
		text += " (**" + problems + "**)"
	}
	return text
}

func (c *comparison) markdown() string {
	var out strings.Builder
	writeLine := func(cells []string) { out.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	heading := []string{"shape"}
	for _, e := range c.entrants {
		heading = append(heading, e.broker.Name)
	}
	writeLine(heading)
	out.WriteString("|---|" + strings.Repeat("---:|", len(heading)-1) + "\n")

	for _, r := range c.rows() {
		cells := []string{r.label}
		for _, e := range c.entrants {
			cells = append(cells, r.cell(e))
		}
		writeLine(cells)
	}
	fmt.Fprintf(&out, "\nMedians of %d × %s on %s/%s, with %d cores shared by the broker and the load generator. Faults are totals.\n",
		c.runs, c.duration, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, e := range c.entrants {
		if fmt.Fprintf(&out, "%s is version %s.\n", e.broker.Name, e.broker.Version); e.broker.Caveat != "" {
			fmt.Fprintf(&out, "With its default settings, it %s.\n", e.broker.Caveat)
		}
	}
	return out.String()
}
