package main

import (
	"cmp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/tools/client"
)

// probeEvery is the pause between one probe's round trips.
const probeEvery = 2 * time.Millisecond

// A probe is one kind of ordinary traffic: a message to a subscriber, and its acknowledgement.
type probe struct {
	name       string
	qos        message.QoS
	persistent bool
	retain     bool
	newTopics  bool
	newClients bool // it only connects and subscribes
}

var probes = []probe{
	{name: "QoS 0"},
	{name: "QoS 1", qos: message.AtLeastOnce, persistent: true},
	{name: "retained", qos: message.AtLeastOnce, retain: true},
	{name: "new topic", newTopics: true},
	{name: "subscribe", newClients: true},
}

var probesMade atomic.Int64

// beside times a step while every probe runs, and notes the longest round trip of each.
func (t *trial) beside(name string, step func() error) {
	t.do(name, func() error {
		trips := make([]func() error, len(probes))
		for i, p := range probes {
			trip, end, err := p.open(t)
			if err != nil {
				return err
			}
			defer end()
			trips[i] = trip
		}
		var done atomic.Bool
		worst, probed := make([]time.Duration, len(probes)), make(chan error)
		go func() {
			probed <- t.inParallel(len(probes), len(probes), func(i int) (err error) {
				for ; err == nil && !done.Load(); time.Sleep(probeEvery) {
					began := time.Now()
					err = trips[i]()
					worst[i] = max(worst[i], time.Since(began))
				}
				return err
			})
		}()
		t.timed(name, step)
		done.Store(true)
		err := <-probed
		var names, waits []string
		for i, p := range probes {
			names, waits = append(names, p.name), append(waits, strconv.FormatInt(worst[i].Round(time.Millisecond).Milliseconds(), 10))
		}
		t.note("… longest "+strings.Join(names, " / "), strings.Join(waits, " / ")+" ms")
		return err
	})
}

// open connects the probe's clients, and makes a first round trip.
func (p probe) open(t *trial) (trip func() error, end func(), _ error) {
	id := "probe" + strconv.FormatInt(probesMade.Add(1), 10)
	if p.newClients {
		return func() error {
			c, err := t.subscriber(client.Options{}, id, p.qos)
			if err == nil {
				c.Conn.Close()
			}
			return err
		}, func() {}, nil
	}
	to, err := t.subscriber(client.Options{ID: id, Persistent: p.persistent}, id+"/#", p.qos)
	if err != nil {
		return nil, nil, err
	}
	from, err := t.connect(client.Options{})
	if err != nil {
		to.Conn.Close()
		return nil, nil, err
	}
	topic, count := id, 0
	trip = func() error {
		if count++; p.newTopics {
			topic = id + "/" + strconv.Itoa(count)
		}
		from.Publish(topic, message.Message{Payload: make([]byte, payloadSize), QoS: p.qos, Retain: p.retain})
		err := from.Flush()
		if err == nil && p.qos > message.AtMostOnce {
			_, err = from.Expect(wire.Puback)
		}
		if err == nil {
			_, err = to.Receive()
		}
		return cmp.Or(err, to.Flush())
	}
	return trip, func() { from.Conn.Close(); to.Conn.Close() }, trip()
}
