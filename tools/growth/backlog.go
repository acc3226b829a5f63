package main

import (
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

// away is a persistent session that is left offline.
var away = client.Options{ID: "away", Persistent: true, Buffer: client.LargeBuffer}

func (t *trial) goAway(filter string) {
	t.do("leave a session behind", func() error {
		c, err := t.subscriber(away, filter, message.AtLeastOnce)
		if err != nil {
			return err
		}
		return leave(c)
	})
}

func backlog(window int) func(*trial) {
	return func(t *trial) {
		s := stream{count: t.size, topic: func(int) string { return "readings" }, window: window}
		t.goAway("readings")
		t.timed("publish", func() error { return s.send(t) })
		t.weighAndRestart()
		t.timed("drain", func() error {
			c, err := t.resume(away)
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
