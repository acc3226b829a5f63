package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/remote"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/peer"
)

// trialTimeout bounds every wait: it kills the broker, which ends all connections.
const trialTimeout = 10 * time.Minute

// A trial is one case at one size. Once a step has failed, the later ones do nothing.
type trial struct {
	ctx     context.Context
	size    int
	broker  *peer.Process
	figures []figure
	err     error
}

func runTrial(ctx context.Context, vtmq peer.Broker, size int, run func(*trial)) ([]figure, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	process, err := vtmq.Start(ctx)
	if err != nil {
		return nil, err
	}
	t := &trial{ctx: ctx, size: size, broker: process}
	run(t)
	return t.figures, errors.Join(t.err, ctx.Err(), process.Stop())
}

func (t *trial) do(name string, step func() error) {
	if t.err != nil {
		return
	}
	if err := step(); err != nil {
		t.err = fmt.Errorf("%s: %w", name, err)
	}
}

// inParallel does work for each number below count, and stops at the first error.
func (t *trial) inParallel(count, atOnce int, work func(n int) error) error {
	return bench.ForEach(t.ctx, "client", count, atOnce, func(_ context.Context, n int) error { return work(n) })
}

func (t *trial) note(name, value string) { t.figures = append(t.figures, figure{name, value}) }

func (t *trial) timed(name string, step func() error) {
	began := time.Now()
	t.do(name, step)
	t.note(name, duration(time.Since(began)))
}

// memory is the broker's resident size now, and the highest since it last started.
func (t *trial) memory() (now, peak uint64) {
	t.do("read the broker's memory", func() error {
		process, err := procfs.NewProc(t.broker.PID)
		if err != nil {
			return err
		}
		status, err := process.NewStatus()
		now, peak = status.VmRSS, status.VmHWM
		return err
	})
	return now, peak
}

func (t *trial) noteMemory(name string) {
	now, peak := t.memory()
	t.note(name+" (peak)", fmt.Sprintf("%s (%s)", megabytes(int64(now)), megabytes(int64(peak))))
}

// disk counts blocks, since the store's files are sparse.
func (t *trial) disk() (int64, error) {
	// du fails if a file goes while it looks, but still adds up the rest.
	output, _ := exec.Command("du", "-sk", t.broker.DataDir).Output()
	number, _, _ := strings.Cut(string(output), "\t")
	kib, err := strconv.ParseInt(number, 10, 64)
	return kib << 10, err
}

func (t *trial) noteDisk(name string) {
	t.do(name, func() error {
		size, err := t.disk()
		t.note(name, megabytes(size))
		return err
	})
}

func (t *trial) restart(name string) {
	t.broker.Kill()
	t.timed(name, func() error { return t.broker.Restart(t.ctx) })
}

// weighAndRestart notes what the broker takes as it is, and what it takes to come back.
func (t *trial) weighAndRestart() {
	t.noteMemory("memory")
	t.noteDisk("disk")
	t.restart("restart after kill -9")
}

func (t *trial) pause(d time.Duration) {
	t.do("wait", func() error {
		wait.Sleep(t.ctx, d, nil)
		return t.ctx.Err()
	})
}

// An operator runs one command. A refusal is an error.
type operator func(command string, request control.Request) (control.Reply, error)

func (t *trial) operate(work func(operator) error) error {
	connection, err := remote.Connect(t.ctx, t.broker.Server)
	if err != nil {
		return err
	}
	defer connection.Close()
	return work(func(command string, request control.Request) (control.Reply, error) {
		_, reply, err := connection.Run(t.ctx, command, request)
		if err == nil && !reply.OK {
			err = errors.New(reply.Error)
		}
		return reply, err
	})
}

// command is a step that runs one command.
func (t *trial) command(name string, request control.Request) func() error {
	return func() error {
		return t.operate(func(run operator) error {
			_, err := run(name, request)
			return err
		})
	}
}
