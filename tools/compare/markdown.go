package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/tools/bench"
)

// writeRows writes the figures of the shape at an index of comparison.shapes. Its first row also flags problems.
func (c *comparison) writeRows(out *strings.Builder, index int) {
	shape := c.shapes[index]
	row := func(label string, cell func(bench.Series) string) {
		fmt.Fprintf(out, "| %s, %s |", shape.Name, label)
		for _, e := range c.participants {
			fmt.Fprintf(out, " %s |", cell(e.series[index]))
		}
		out.WriteString("\n")
	}
	row("messages/s", func(s bench.Series) string {
		text := ifMeasured(s.Summary.Rate, bench.FormatRate)
		if problems := s.Problems(); problems != "" {
			text += " (**" + problems + "**)"
		}
		return text
	})
	if shape.Batch == 1 && !c.cluster { // a lone message costs far more than one of a batch
		row("CPU a message", func(s bench.Series) string { return ifMeasured(s.Summary.BrokerCPU, bench.FormatCPU) })
	}
	if shape.MeasuresMemory {
		row("memory a connection", func(s bench.Series) string { return ifMeasured(uint64(s.Summary.BytesPerConnection), humanize.IBytes) })
	}
	if shape.MeasuresLatency {
		row("p50 latency", func(s bench.Series) string { return ifMeasured(s.Summary.P50, bench.FormatLatency) })
		row("p99 latency", func(s bench.Series) string { return ifMeasured(s.Summary.P99, bench.FormatLatency) })
	}
}

func ifMeasured[T float64 | uint64 | time.Duration](figure T, format func(T) string) string {
	if figure == 0 {
		return "-"
	}
	return format(figure)
}

func (c *comparison) markdown() string {
	var out strings.Builder
	out.WriteString("| shape |")
	for _, e := range c.participants {
		fmt.Fprintf(&out, " %s |", e.broker.Name)
	}
	out.WriteString("\n|---|" + strings.Repeat("---:|", len(c.participants)) + "\n")
	for i := range c.shapes {
		c.writeRows(&out, i)
	}
	fmt.Fprintf(&out, "\nMedians of %d × %s on %s/%s, with %d cores shared by the broker and the load generator. Faults are totals.\n",
		c.runs, c.duration, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, e := range c.participants {
		if e.broker.Version != "" {
			fmt.Fprintf(&out, "%s is version %s.\n", e.broker.Name, e.broker.Version)
		}
		if e.broker.Caveat != "" {
			fmt.Fprintf(&out, "%s %s.\n", e.broker.Name, e.broker.Caveat)
		}
	}
	return out.String()
}
