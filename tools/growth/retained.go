package main

import (
	"errors"
	"path"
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
			return under(root).collect(c)
		}
	}
	// With the pin, a filter that matches both names shows where a value is, and not how it was published.
	forward := control.Request{From: "old/#", To: control.Texts{"new/#"}, Moved: control.Texts{"*"}}
	dryRun := forward
	dryRun.DryRun = new(true)

	t.timed("publish them", func() error { return under("old").send(t) })
	t.weighAndRestart()
	t.beside("nothing, for comparison", func() error { t.pause(2 * time.Second); return nil })
	t.beside("dry run of a forward", t.command("forward", dryRun))
	t.beside("forward", t.command("forward", forward))
	t.beside("undo", t.command("undo", control.Request{}))
	t.noteMemory("memory after those")
	t.beside("subscribe to all", holds("old"))
	t.noteMemory("memory after that")

	t.killMoving("new", t.command("forward", forward))
	t.restart("restart after a kill in mid-forward")
	t.do("find them all under the new name", holds("new"))
	t.do("find none left behind", func() error {
		return t.operate(func(run operator) error {
			// An operator's change waits until the values have moved.
			if _, err := run("undo", control.Request{DryRun: new(true)}); err != nil {
				return err
			}
			reply, err := run("tree", control.Request{Topic: "old", Limit: new(1)})
			if len(reply.Tree) > 0 {
				return errors.New("there is still " + reply.Tree[0].Topic)
			}
			return err
		})
	})
	t.killMoving("old", t.command("undo", control.Request{}))
	t.restart("restart after a kill in mid-undo")
	t.do("find them returned", holds("old"))
}

// killMoving kills the broker once a step has moved about a third of the values, which go oldest first, under root.
func (t *trial) killMoving(root string, step func() error) {
	t.do("kill the broker", func() error {
		ended := make(chan error, 1)
		go func() { ended <- step() }()
		level := control.Request{Topic: path.Dir(fleetTopics(root)(t.size / 3)), Limit: new(1)}
		err := t.operate(func(run operator) error {
			for ; len(ended) == 0; time.Sleep(20 * time.Millisecond) {
				if reply, err := run("tree", level); err != nil || len(reply.Tree) > 0 && reply.Tree[0].Retained != nil {
					return err
				}
			}
			return errors.New("the command ended first")
		})
		if t.broker.Kill(); <-ended == nil {
			return errors.New("the command had finished")
		}
		return err
	})
}
