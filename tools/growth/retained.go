package main

import (
	"errors"
	"time"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

func manyRetained(t *trial) {
	under := func(root string) stream {
		return stream{count: t.size, topic: fleetTopics(root), window: fast, retain: true}
	}
	// holds requires every value under one root, and none under another.
	holds := func(root string) func() error {
		return func() error {
			c, err := t.subscriber(client.Options{Buffer: client.LargeBuffer}, "+/+/+", message.AtLeastOnce)
			if err != nil {
				return err
			}
			return under(root).collectInAnyOrder(c)
		}
	}
	// With the pin, a filter that matches both names shows where a value is, and not how it was published.
	forward := control.Request{From: "old/#", To: control.Texts{"new/#"}, Moved: control.Texts{"*"}}
	dryRun := forward
	dryRun.DryRun = new(true)

	t.timed("publish them", func() error { return under("old").send(t) })
	t.noteMemory("memory at once")
	t.pause(3 * time.Second) // badger keeps the buffers of its compactions for a while
	t.weighAndRestart()
	t.noteMemory("memory after the restart")
	t.beside("nothing, for comparison", func() error { t.pause(2 * time.Second); return nil })
	t.beside("dry run of a forward", t.command("forward", dryRun))
	t.beside("forward", t.command("forward", forward))
	t.beside("undo", t.command("undo", control.Request{}))
	t.noteMemory("memory after those")
	t.beside("subscribe to all", holds("old"))
	t.noteMemory("memory after that")

	t.do("forward again", t.command("forward", forward))
	t.restart("restart with the forward")
	t.beside("subscribe to all through it", holds("new"))

	remove := t.command("remove", control.Request{ID: "r2"})
	t.killDuring(remove)
	t.restart("restart after a kill in mid-removal")
	t.beside("remove the forward", remove)
	t.do("find them all under the new name", holds("new"))
	t.noteMemory("memory in the end")
}

// killDuring kills the broker early in a step that takes some microseconds for each value.
func (t *trial) killDuring(step func() error) {
	t.do("kill the broker", func() error {
		ended := make(chan error, 1)
		go func() { ended <- step() }()
		t.pause(time.Duration(t.size) * 2 * time.Microsecond)
		if t.broker.Kill(); <-ended == nil {
			return errors.New("the command had finished")
		}
		return nil
	})
}
