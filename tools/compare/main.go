// Command compare runs the same load against vtmq and other brokers on this
// machine, and prints the medians as a Markdown table:
//
//	go run ./tools/compare [shape...] [-runs 3] [-duration 3s] [-brokers vtmq,nats,flashmq,mosquitto,floor]
//		[-cluster [-rtt 2ms] [-perf DIR]] [-vtmq BINARY] [-chart FILE.svg]
//
// Every run gets a freshly started broker, set up by tools/peer, and the brokers
// take turns, so that a change in the machine's speed touches them alike. Their
// data goes under TMPDIR, which should be on the disk that is to be measured.
// Any broker's faults are flagged in the table; only vtmq's fail the command.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vtmq/vtmq/tools/bench"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	c, brokerKeys, err := parseArguments(args)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	buildDir, err := os.MkdirTemp("", "vtmq-compare-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(buildDir)

	if err := c.prepareAll(ctx, brokerKeys, buildDir); err != nil {
		return err
	}
	if err := c.run(ctx); err != nil {
		return err
	}
	if _, err := fmt.Print(c.markdown()); err != nil {
		return fmt.Errorf("print results: %w", err)
	}
	if c.chart != "" {
		if err := os.WriteFile(c.chart, []byte(c.svg()), 0o644); err != nil {
			return err
		}
	}
	if vtmq := c.participant(keyVtmq); vtmq != nil {
		if err := (bench.Report{Series: vtmq.series}).Err(); err != nil {
			return fmt.Errorf("vtmq: %w", err)
		}
	}
	return nil
}

func parseArguments(args []string) (c *comparison, brokerKeys []string, err error) {
	c = new(comparison)
	flags := flag.NewFlagSet("compare [shape...]", flag.ExitOnError)
	flags.IntVar(&c.runs, "runs", 3, "runs of each shape on each broker")
	flags.DurationVar(&c.duration, "duration", 3*time.Second, "how long to measure each run, after a warm-up")
	flags.BoolVar(&c.cluster, "cluster", false, "run three nodes of vtmq and of NATS, and send from one node to another")
	flags.DurationVar(&c.roundTrip, "rtt", 0, "with -cluster, the time to add to each round trip between two nodes")
	flags.StringVar(&c.profiles, "perf", "", "with -cluster, have perf record the leader in this `folder`, with a file for each shape")
	flags.StringVar(&c.binary, "vtmq", "", "the `binary` of vtmq to run (default: build one)")
	flags.StringVar(&c.chart, "chart", "", "also draw the rates in this SVG `file`")
	brokers := flags.String("brokers", "", "the brokers to compare, among "+allBrokers+" (default: "+defaultBrokers+")")

	// Parse stops at the first shape, but flags may follow it.
	var names []string
	for {
		if err := flags.Parse(args); err != nil {
			return nil, nil, err
		}
		if flags.NArg() == 0 {
			break
		}
		names, args = append(names, flags.Arg(0)), flags.Args()[1:]
	}
	if c.runs < 1 {
		return nil, nil, fmt.Errorf("-runs is %d, but must be at least 1", c.runs)
	}
	if c.duration <= 0 {
		return nil, nil, fmt.Errorf("-duration is %s, but must be positive", c.duration)
	}
	if c.shapes, err = bench.SelectShapes(names); err != nil {
		return nil, nil, err
	}
	usual := defaultBrokers
	if c.cluster {
		usual = clusterBrokers
		// The CLI that finds the leader would not trust the certificates.
		c.shapes = slices.DeleteFunc(c.shapes, func(s bench.Shape) bool { return s.TLS })
	}
	return c, strings.Split(cmp.Or(*brokers, usual), ","), nil
}
