package main

import (
	"time"

	"github.com/vtmq/vtmq/tools/client"
)

func manyTopics(t *trial) {
	s := stream{count: t.size, topic: fleetTopics("plant"), window: fast}
	t.timed("a message on each, to one subscriber", func() error { return s.relay(t, client.Options{}, s) })
	t.weighAndRestart()
}

// idle has a broker with no clients.
func idle(t *trial) {
	t.pause(time.Duration(t.size) * time.Second)
	t.weighAndRestart()
}
