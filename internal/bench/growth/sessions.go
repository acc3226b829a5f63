package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

func device(n int) login { return login{id: fmt.Sprint("device", n), persistent: true} }

// commands has one message for each device.
func commands(devices int) stream {
	return stream{count: devices, topic: fleetTopics("commands"), window: fast}
}

func offlineSessions(t *trial) {
	const atOnce = 200
	s := commands(t.size)
	t.timed("connect, subscribe and leave", func() error {
		return inParallel(t.size, atOnce, func(n int) error {
			c, err := subscriber(t.broker.address, device(n), s.topic(n), message.AtLeastOnce)
			if err != nil {
				return err
			}
			return c.leave()
		})
	})
	t.timed("queue a message for each", func() error { return s.send(t.broker.address) })
	t.weighAndRestart()
	t.beside("lie idle", func() error { t.pause(5 * time.Second); return nil })
	t.timed("resume each, and receive it", func() error {
		return inParallel(t.size, atOnce, func(n int) error {
			c, err := resume(t.broker.address, device(n))
			if err != nil {
				return err
			}
			return cmp.Or(s.expect(c, n), c.leave())
		})
	})
	t.noteMemory("memory after that")
}
