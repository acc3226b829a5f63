package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/tools/client"
)

// nthRule is a forward, copy, bind or subscribe rule, in turn.
func nthRule(n int) (command string, request control.Request) {
	from, to, device := fleetTopics("old")(n)+"/#", fleetTopics("new")(n)+"/#", fmt.Sprint("device", n)
	switch n % 4 {
	case 0:
		return "forward", control.Request{From: from, To: control.Texts{to}}
	case 1:
		return "copy", control.Request{From: from, To: control.Texts{to}}
	case 2:
		return "bind", control.Request{Client: device, To: control.Texts{to}}
	}
	return "subscribe", control.Request{Client: device, Topic: from, As: "$me/#"}
}

func manyRules(t *trial) {
	const more, settle = 1000, 5 * time.Second
	items := make([]control.Item, t.size)
	t.do("list the rules", func() (err error) {
		for n := 0; n < t.size && err == nil; n++ {
			var command string
			command, items[n].Request = nthRule(n)
			items[n].Command, err = control.LookupItem(command)
		}
		return err
	})
	t.beside("apply them as one change", t.command(control.ApplyCommand, control.Request{Rules: items}))
	t.do("add more", func() error {
		return t.operate(func(run operator) error {
			times := make([]time.Duration, more)
			for i := range times {
				began := time.Now()
				if _, err := run(nthRule(t.size + i)); err != nil {
					return err
				}
				times[i] = time.Since(began)
			}
			slices.Sort(times)
			t.note("add one more: median / p99 / longest", duration(times[more/2])+" / "+duration(times[more*99/100])+" / "+duration(times[more-1]))
			return nil
		})
	})
	t.pause(settle)
	t.weighAndRestart()
	t.pause(settle)
	t.noteMemory("memory after the restart")
	t.do("count the rules", func() error {
		return t.operate(func(run operator) error {
			reply, err := run("rules", control.Request{Limit: new(1)})
			if total := *cmp.Or(reply.Total, new(0)); err == nil && total != t.size+more {
				err = fmt.Errorf("there are %d", total)
			}
			return err
		})
	})
	t.timed("a message through each forward and copy", func() error {
		under := func(root string) stream {
			return stream{count: t.size / 2, window: fast, topic: func(n int) string { return fleetTopics(root)(n/2*4+n%2) + "/x" }}
		}
		return under("old").relay(t, client.Options{}, under("new"))
	})
}
