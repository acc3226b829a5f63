package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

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

// devicesAtOnce is how many connect at the same time.
const devicesAtOnce = 200

// leaveOffline gives each device a session that subscribes to the topic with its number.
func (t *trial) leaveOffline(s stream) {
	t.timed("connect, subscribe and leave", func() error {
		return t.inParallel(t.size, devicesAtOnce, func(n int) error {
			c, err := t.subscriber(device(n), s.topic(n), message.AtLeastOnce)
			if err != nil {
				return err
			}
			return leave(c)
		})
	})
}

// noteMemoryAtRest gives the broker time to return what a burst of work has left.
func (t *trial) noteMemoryAtRest(name string) {
	t.pause(5 * time.Second)
	t.noteMemory(name)
}

func offlineSessions(t *trial) {
	s := commands(t.size)
	t.leaveOffline(s)
	t.noteMemoryAtRest("memory at rest, before any message")
	t.timed("queue a message for each", func() error { return s.send(t) })
	t.noteMemoryAtRest("memory at rest")
	t.noteDisk("disk")
	t.restart("restart after kill -9")
	t.beside("lie idle", func() error { t.pause(5 * time.Second); return nil })
	t.timed("resume each, and receive it", func() error {
		return t.inParallel(t.size, devicesAtOnce, func(n int) error {
			c, err := t.resume(device(n))
			if err != nil {
				return err
			}
			return cmp.Or(s.expect(c, n), leave(c))
		})
	})
	t.noteMemory("memory after that")
}

// broadcast sends messages one at a time to offline sessions that all subscribe to them.
func broadcast(t *trial) {
	s := stream{count: 50, topic: func(int) string { return "commands/all" }, window: 1}
	t.leaveOffline(s)
	// A restart has the log of the sessions written as a table, which would otherwise change the disk meanwhile.
	t.restart("restart before any message")
	t.pause(2 * time.Second)
	var before, after int64
	t.do("measure the disk", func() (err error) { before, err = t.disk(); return err })
	t.timed(fmt.Sprintf("send %d messages to them all", s.count), func() error { return s.send(t) })
	t.do("measure the disk", func() (err error) { after, err = t.disk(); return err })
	t.note("disk for each message", humanize.Bytes(uint64(max(after-before, 0))/uint64(s.count)))
	t.beside("send as many again", func() error { return s.send(t) })
	t.weighAndRestart()
	t.timed("resume each, and receive them", func() error {
		return t.inParallel(t.size, devicesAtOnce, func(n int) error {
			c, err := t.resume(device(n))
			if err != nil {
				return err
			}
			defer c.Conn.Close()
			for n := range 2 * s.count {
				if err := s.expect(c, n%s.count); err != nil {
					return err
				}
			}
			return leave(c)
		})
	})
}
