package main

import (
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
