package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

func manyConnections(t *trial) {
	s, clients := commands(t.size), make([]*client.Client, t.size)
	allAtOnce := func(work func(n int) error) func() error {
		return func() error { return t.inParallel(t.size, t.size, work) }
	}
	reconnect := allAtOnce(func(n int) (err error) {
		clients[n].Conn.Close()
		clients[n], err = t.resume(device(n))
		return err
	})
	t.timed("connect and subscribe, all at once", allAtOnce(func(n int) (err error) {
		clients[n], err = t.subscriber(device(n), s.topic(n), message.AtLeastOnce)
		return err
	}))
	t.noteMemory("memory when connected")
	t.timed("all drop and reconnect", reconnect)
	t.weighAndRestart()
	t.timed("all reconnect after that", reconnect)
	t.do("publish to each", func() error { return s.send(t) })
	t.do("receive", allAtOnce(func(n int) error {
		defer clients[n].Conn.Close()
		return s.expect(clients[n], n)
	}))
}

// mostConnections is what the limit on open files leaves beside the store's, up to the default of limits.max_connections.
func mostConnections() int {
	const otherFiles, maxConnections = 100, 100_000
	self, _ := procfs.Self() // with no /proc, each case fails when it reads the broker's memory
	limits, _ := self.Limits()
	return int(min(limits.OpenFiles-otherFiles, maxConnections-otherFiles))
}

// idleConnections holds clean sessions that send nothing.
func idleConnections(t *trial) {
	const settle = 3 * time.Second
	clients := make([]*client.Client, t.size)
	connect := func() error {
		return t.inParallel(t.size, t.size, func(n int) (err error) {
			if clients[n] != nil {
				clients[n].Conn.Close()
			}
			clients[n], err = t.connect(client.Options{ID: device(n).ID, KeepAlive: trialTimeout})
			return err
		})
	}
	empty, _ := t.memory()
	for _, step := range []string{"connect, all at once", "all drop and reconnect"} {
		t.timed(step, connect)
		t.pause(settle)
		t.noteMemory(fmt.Sprint("memory ", settle, " later"))
		now, _ := t.memory()
		t.note("for each connection", humanize.IBytes((max(now, empty)-empty)/uint64(t.size)))
	}
	t.do("ping", func() error { return t.inParallel(t.size, t.size, func(n int) error { return leave(clients[n]) }) })
}
