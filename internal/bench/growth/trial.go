package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/remote"
)

// trialTimeout bounds every wait: it kills the broker, which ends all connections.
const trialTimeout = 10 * time.Minute

// A trial is one case at one size. Once a step has failed, the later ones do nothing.
type trial struct {
	ctx     context.Context
	size    int
	broker  process
	figures []figure
	err     error
}

func runTrial(ctx context.Context, binary string, size int, run func(*trial)) ([]figure, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	dir, err := os.MkdirTemp(filepath.Dir(binary), "")
	if err != nil {
		return nil, err
	}
	t := &trial{ctx: ctx, size: size, broker: process{binary: binary, dir: dir}}
	t.do("start", func() error { return t.broker.start(ctx) })
	run(t)
	t.broker.kill()
	return t.figures, errors.Join(t.err, ctx.Err(), os.RemoveAll(dir))
}

func (t *trial) do(name string, step func() error) {
	if t.err != nil {
		return
	}
	if err := step(); err != nil {
		t.err = fmt.Errorf("%s: %w", name, err)
	}
}

func (t *trial) note(name, value string) { t.figures = append(t.figures, figure{name, value}) }

func (t *trial) timed(name string, step func() error) {
	began := time.Now()
	t.do(name, step)
	t.note(name, duration(time.Since(began)))
}

// noteMemory has the resident size now, and the highest since the broker last started.
func (t *trial) noteMemory(name string) {
	t.do(name, func() error {
		now, err := t.broker.memory("VmRSS")
		peak, peakErr := t.broker.memory("VmHWM")
		t.note(name+" (peak)", fmt.Sprintf("%s (%s)", megabytes(now), megabytes(peak)))
		return errors.Join(err, peakErr)
	})
}

func (t *trial) noteDisk(name string) {
	t.do(name, func() error {
		size, err := t.broker.disk()
		t.note(name, megabytes(size))
		return err
	})
}

func (t *trial) restart(name string) {
	t.broker.kill()
	t.timed(name, func() error { return t.broker.start(t.ctx) })
}

// weighAndRestart notes what the broker takes as it is, and what it takes to come back.
func (t *trial) weighAndRestart() {
	t.noteMemory("memory")
	t.noteDisk("disk")
	t.restart("restart after kill -9")
}

func (t *trial) pause(d time.Duration) {
	t.do("wait", func() error {
		select {
		case <-time.After(d):
		case <-t.ctx.Done():
		}
		return t.ctx.Err()
	})
}

// An operator runs one command. A refusal is an error.
type operator func(command string, request control.Request) (control.Reply, error)

func (t *trial) operate(work func(operator) error) error {
	server, err := endpoint.Parse(t.broker.address)
	if err != nil {
		return err
	}
	connection, err := remote.Connect(t.ctx, server)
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
