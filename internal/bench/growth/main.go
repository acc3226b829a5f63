// Command growth measures vtmq at a tenth of each size that it is meant for, and at the full size.
//
//	go run ./internal/bench/growth [case...]
//
// Each trial has a fresh broker with default settings on loopback, and fails if anything is lost.
// It needs Linux, for /proc.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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
	{"backlog-fast", "messages", 5_000_000, backlog(fast)},
	{"backlog-slow", "messages", 5_000_000, backlog(slow)},
	{"connections", "connections", 15_000, manyConnections},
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
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "vtmq-growth-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary := filepath.Join(dir, "vtmq")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/vtmq/vtmq/cmd/vtmq").CombinedOutput(); err != nil {
		return fmt.Errorf("build vtmq: %w\n%s", err, output)
	}
	for _, s := range chosen {
		var columns [2][]figure
		for i, size := range [...]int{s.size / 10, s.size} {
			if columns[i], err = runTrial(ctx, binary, size, s.run); err != nil {
				return fmt.Errorf("%s, with %d %s: %w", s.name, size, s.unit, err)
			}
		}
		printTable(s, columns[0], columns[1])
	}
	return nil
}

func choose(names []string) (chosen []scenario, _ error) {
	if len(names) == 0 {
		return scenarios, nil
	}
	var known []string
	for _, s := range scenarios {
		known = append(known, s.name)
	}
	for _, name := range names {
		at := slices.Index(known, name)
		if at < 0 {
			return nil, fmt.Errorf("there is no case %q, only %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, scenarios[at])
	}
	return chosen, nil
}
