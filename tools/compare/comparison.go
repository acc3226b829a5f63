package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/peer"
)

// The names that -brokers takes.
const (
	keyVtmq      = "vtmq"
	keyNATS      = "nats"
	keyFlashMQ   = "flashmq"
	keyMosquitto = "mosquitto"
	keyFloor     = "floor"

	// These differ from the defaults.
	keyVtmqUnsynced = "vtmq-unsynced"
	keyNATSSynced   = "nats-synced"

	defaultBrokers = keyVtmq + "," + keyNATS + "," + keyFlashMQ + "," + keyMosquitto + "," + keyFloor
	clusterBrokers = keyVtmq + "," + keyNATSSynced + "," + keyVtmqUnsynced + "," + keyNATS
	allBrokers     = defaultBrokers + "," + keyVtmqUnsynced + "," + keyNATSSynced
)

// comparison is every shape run against every broker.
type comparison struct {
	shapes       []bench.Shape
	runs         int
	duration     time.Duration
	participants []*participant
	cluster      bool          // each broker has three nodes
	roundTrip    time.Duration // added between those
	profiles     string        // the folder for profiles of their leader, if any
	binary       string        // of vtmq, or empty to build one
	chart        string        // the file to draw in, if any
}

// participant is one broker and its results.
type participant struct {
	key    string
	broker peer.Broker
	series []bench.Series // in the order of comparison.shapes
}

// runs reports whether the participant can take a shape. The floor only passes lone plain messages to one subscriber.
func (e *participant) runs(shape bench.Shape) bool {
	return e.key != keyFloor || shape.Batch == 1 && shape.Subscribers == 1 && !shape.TLS
}

// participant returns nil for a broker that is not taking part.
func (c *comparison) participant(key string) *participant {
	for _, e := range c.participants {
		if e.key == key {
			return e
		}
	}
	return nil
}

// prepareAll builds or finds each broker, and skips those that are not installed.
func (c *comparison) prepareAll(ctx context.Context, keys []string, buildDir string) error {
	for _, key := range keys {
		fmt.Fprintln(os.Stderr, "preparing", key)
		broker, err := c.prepare(ctx, key, buildDir)
		if errors.Is(err, peer.ErrNotInstalled) {
			fmt.Fprintln(os.Stderr, "skipped:", err)
			continue
		}
		if err != nil {
			return err
		}
		e := &participant{key: key, broker: broker}
		for _, shape := range c.shapes {
			e.series = append(e.series, bench.Series{Shape: shape.Name})
		}
		c.participants = append(c.participants, e)
	}
	if len(c.participants) == 0 {
		return errors.New("none of the chosen brokers is installed")
	}
	return nil
}

func (c *comparison) prepare(ctx context.Context, key, buildDir string) (peer.Broker, error) {
	switch key {
	case keyVtmq:
		return peer.VtmqAt(ctx, c.binary, buildDir)
	case keyVtmqUnsynced:
		broker, err := peer.VtmqAt(ctx, c.binary, buildDir)
		return broker.Variant("vtmq, unsynced", "storage: {sync: false}\n"), err
	case keyNATS, keyNATSSynced:
		return peer.NATS(ctx, key == keyNATSSynced)
	case keyFlashMQ:
		return peer.FlashMQ(ctx)
	case keyFloor:
		return peer.Floor(ctx, buildDir)
	case keyMosquitto:
		return peer.Mosquitto(ctx)
	default:
		return peer.Broker{}, fmt.Errorf("unknown broker %q: choose from %s", key, allBrokers)
	}
}

func (c *comparison) run(ctx context.Context) error {
	progress := bench.NewProgress(os.Stderr)
	for i, shape := range c.shapes {
		for round := range c.runs {
			for turn := range c.participants {
				// A different broker opens each round, so that none always goes first.
				e := c.participants[(round+turn)%len(c.participants)]
				if !e.runs(shape) {
					continue
				}
				progress.Begin(fmt.Sprintf("%s %d/%d %s", shape.Name, round+1, c.runs, e.broker.Name))
				result, err := c.runOnce(ctx, e.broker, shape, progress)
				progress.End(result, err)
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				e.series[i].Add(result, err)
			}
		}
	}
	return nil
}

func (c *comparison) runOnce(ctx context.Context, broker peer.Broker, shape bench.Shape, progress *bench.Progress) (result bench.Result, err error) {
	options := bench.Options{Warmup: bench.DefaultWarmup, Duration: c.duration, Progress: progress}
	if shape.TLS {
		broker = broker.WithTLS()
	}
	if c.cluster {
		return c.runAcross(ctx, broker, shape, options)
	}
	process, err := broker.Start(ctx)
	if err != nil {
		return bench.Result{}, err
	}
	defer func() { err = cmp.Or(err, process.Stop()) }()

	options.Server = process.Server
	if runtime.GOOS == "linux" {
		options.PID = process.PID
	}
	return bench.Run(ctx, shape, options)
}
