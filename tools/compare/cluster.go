package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/peer"
)

const formingTimeout = time.Minute

// runAcross runs a shape with its publishers on one node of a new cluster, and its subscribers on another.
func (c *comparison) runAcross(ctx context.Context, broker peer.Broker, shape bench.Shape, options bench.Options) (result bench.Result, err error) {
	cluster, err := broker.StartCluster(ctx, peer.ClusterOptions{RoundTrip: c.roundTrip})
	if err != nil {
		return bench.Result{}, err
	}
	defer func() { err = cmp.Or(err, cluster.Stop()) }()
	for began := time.Now(); ; {
		if err = aim(ctx, cluster, &options); err == nil {
			stop, err := c.profileLeader(cluster, options, shape)
			if err != nil {
				return bench.Result{}, err
			}
			defer stop()
			return bench.Run(ctx, shape, options)
		}
		if ctx.Err() != nil || time.Since(began) > formingTimeout {
			return bench.Result{}, fmt.Errorf("the cluster does not serve: %w", err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// profileLeader has Linux's perf record the node that options do not use, if that was asked for.
func (c *comparison) profileLeader(cluster *peer.Cluster, options bench.Options, shape bench.Shape) (stop func(), _ error) {
	if c.profiles == "" {
		return func() {}, nil
	}
	at := slices.IndexFunc(cluster.Nodes, func(node *peer.Process) bool {
		return node.Server.HostPort() != options.Server.HostPort() && node.Server.HostPort() != options.SubscribersAt.HostPort()
	})
	perf := exec.Command("perf", "record", "-q", "-g", "-F", "999", "-p", strconv.Itoa(cluster.Nodes[at].PID), "-o", filepath.Join(c.profiles, shape.Name+".perf"))
	perf.Stderr = os.Stderr
	return func() {
		_ = perf.Process.Signal(os.Interrupt) // if it has ended already, it has said why
		_ = perf.Wait()
	}, perf.Start()
}

// aim points options at two nodes, and fails unless a stored message gets from one to the other.
func aim(ctx context.Context, cluster *peer.Cluster, options *bench.Options) error {
	from, to, err := cluster.Farthest(ctx)
	if err != nil {
		return err
	}
	options.Server, options.SubscribersAt = from.Server, &to.Server
	trial := bench.Series{Shape: "a trial"}
	trial.Add(bench.Run(ctx, bench.Shape{Publishers: 1, Subscribers: 1, QoS: 1, Persistent: true, Batch: 1, Window: 1},
		bench.Options{Server: from.Server, SubscribersAt: &to.Server, Duration: 200 * time.Millisecond}))
	return trial.Err()
}
