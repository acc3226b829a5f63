// Command growth measures vtmq at a tenth of each size that it is meant for, and at the full size.
//
//	go run ./tools/growth [case...]
//
// Each trial has a fresh broker with default settings on loopback, and fails if anything is lost.
// It needs Linux, for /proc.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/peer"
)

// A scenario is one case.
type scenario struct {
	name, unit string
	size       int
	run        func(*trial)
}

var scenarios = []scenario{
	{"rules", "rules", 100_000, manyRules},
	{"topics", "topics", 1_000_000, manyTopics},
	{"retained", "values", 1_000_000, manyRetained},
	{"sessions", "sessions", 100_000, offlineSessions},
	{"broadcast", "sessions", 20_000, broadcast},
	{"backlog-fast", "messages", 5_000_000, backlog(fast)},
	{"backlog-slow", "messages", 5_000_000, backlog(slow)},
	{"connections", "connections", 15_000, manyConnections},
	{"idle-connections", "connections", mostConnections(), idleConnections},
	{"steady-fast", "messages", 20_000_000, steadyTraffic(fast)},
	{"steady-slow", "messages", 5_000_000, steadyTraffic(slow)},
	{"idle", "seconds", 20, idle},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "growth:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) (err error) {
	chosen, err := bench.Select("case", names, scenarios, func(s scenario) string { return s.name })
	if err != nil {
		return err
	} else if len(chosen) == 0 {
		chosen = scenarios
	}
	dir, err := os.MkdirTemp("", "vtmq-growth-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	vtmq, err := peer.Vtmq(ctx, dir)
	if err != nil {
		return err
	}
	for _, s := range chosen {
		var columns [2][]figure
		for i, size := range [...]int{s.size / 10, s.size} {
			if columns[i], err = runTrial(ctx, vtmq, size, s.run); err != nil {
				return fmt.Errorf("%s, with %d %s: %w", s.name, size, s.unit, err)
			}
		}
		printTable(s, columns[0], columns[1])
	}
	return nil
}
