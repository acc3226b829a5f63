package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

func device(n int) client.Options {
	return client.Options{ID: fmt.Sprint("device", n), Persistent: true}
}

// commands has one message for each device.
func commands(devices int) stream {
	return stream{count: devices, topic: fleetTopics("commands"), window: fast}
}

func offlineSessions(t *trial) {
	const atOnce = 200
	s := commands(t.size)
	t.timed("connect, subscribe and leave", func() error {
		return t.inParallel(t.size, atOnce, func(n int) error {
			c, err := t.subscriber(device(n), s.topic(n), message.AtLeastOnce)
			if err != nil {
				return err
			}
			return leave(c)
		})
	})
	t.timed("queue a message for each", func() error { return s.send(t) })
	t.weighAndRestart()
	t.beside("lie idle", func() error { t.pause(5 * time.Second); return nil })
	t.timed("resume each, and receive it", func() error {
		return t.inParallel(t.size, atOnce, func(n int) error {
			c, err := t.resume(device(n))
			if err != nil {
				return err
			}
			return cmp.Or(s.expect(c, n), leave(c))
		})
	})
	t.noteMemory("memory after that")
}
