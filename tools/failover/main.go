// Command failover measures how long a cluster of three acknowledges nothing when one node goes.
//
//	go run ./tools/failover [-sessions 100000] [-retained 1000000] [-connected 1000] [-runs 5] [fault...]
//
// It runs on loopback with default settings. A client on each of the other two nodes publishes at QoS 1 all along, and the
// pause is the longest that either waits. The command fails if one is disconnected, or if a stored session or value is missing afterwards.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/peer"
)

// A fault is one way in which a node goes.
type fault struct {
	name     string
	ofLeader bool
	inflict  func(_ context.Context, _ *peer.Process, name string) error
}

var faults = []fault{
	{"drain-leader", true, drain},
	{"stop-leader", true, send(syscall.SIGTERM)},
	{"kill-leader", true, send(syscall.SIGKILL)},
	{"kill-follower", false, send(syscall.SIGKILL)},
}

func send(signal os.Signal) func(context.Context, *peer.Process, string) error {
	return func(_ context.Context, p *peer.Process, _ string) error { return p.Signal(signal) }
}

func drain(ctx context.Context, p *peer.Process, name string) error {
	_, err := askCluster(ctx, p, control.Request{Drain: name})
	return err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "failover:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	var t trial
	flag.IntVar(&t.sessions, "sessions", 100_000, "offline sessions, each with a subscription and a queued message")
	flag.IntVar(&t.retained, "retained", 1_000_000, "retained values")
	flag.IntVar(&t.connected, "connected", 1000, "idle clients on the two nodes that stay")
	runs := flag.Int("runs", 5, "how often to try each fault")
	binary := flag.String("vtmq", "", "the `binary` to run (default: build one)")
	flag.Parse()
	chosen, err := bench.Select("fault", flag.Args(), faults, func(f fault) string { return f.name })
	if err != nil {
		return err
	} else if len(chosen) == 0 {
		chosen = faults
	}
	if *runs < 1 || t.sessions < 1 || t.retained < 1 || t.connected < 0 {
		return errors.New("-runs, -sessions and -retained must be at least 1, and -connected at least 0")
	}
	dir, err := os.MkdirTemp("", "vtmq-failover-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	vtmq, err := peer.VtmqAt(ctx, *binary, dir)
	if err != nil {
		return err
	}
	seed := filepath.Join(dir, "seed")
	if err := t.fill(seed); err != nil {
		return err
	}
	if t.cluster, err = vtmq.StartCluster(ctx, peer.ClusterOptions{Seed: seed}); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, t.cluster.Stop()) }()

	fmt.Println("| fault | median | longest |\n|---|---:|---:|")
	for _, f := range chosen {
		pauses := make([]time.Duration, *runs)
		for i := range pauses {
			if pauses[i], err = t.measure(ctx, f); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
		slices.Sort(pauses)
		fmt.Printf("| %s | %.2f s | %.2f s |\n", f.name, pauses[*runs/2].Seconds(), pauses[*runs-1].Seconds())
	}
	return nil
}
