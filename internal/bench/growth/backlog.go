package main

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// away is a persistent session that is left offline.
var away = login{id: "away", persistent: true, buffer: largeBuffer}

func (t *trial) goAway(filter string) {
	t.do("leave a session behind", func() error {
		c, err := subscriber(t.broker.address, away, filter, message.AtLeastOnce)
		if err != nil {
			return err
		}
		return c.leave()
	})
}

func backlog(window int) func(*trial) {
	return func(t *trial) {
		s := stream{count: t.size, topic: func(int) string { return "readings" }, window: window}
		t.goAway("readings")
		t.timed("publish", func() error { return s.send(t.broker.address) })
		t.weighAndRestart()
		t.timed("drain", func() error {
			c, err := resume(t.broker.address, away)
			if err != nil {
				return err
			}
			return s.collect(c)
		})
		t.pause(5 * time.Second)
		t.noteMemory("memory 5 s later")
		t.noteDisk("disk 5 s later")
	}
}
