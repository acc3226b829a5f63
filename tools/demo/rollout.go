package demo

import (
	"context"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// updateEvery is the time between the updates of two clients.
	updateEvery = 4 * time.Second
	lookEvery   = 500 * time.Millisecond
)

var placeholder = regexp.MustCompile(`\{(\w+)\}`)

// A rollout plays the people who update a fleet. Once the sensors' topics have been renamed, it gives the clients
// of the old name firmware for the new one, each in its turn. An undo of the rename takes that back.
type rollout struct {
	server   *vtmq.Server
	firmware atomic.Pointer[firmware] // nil while there is none
}

// A firmware uses the new name and payload of a forward. It never changes.
type firmware struct {
	released time.Time
	revision uint64            // of the rules that it was made for
	names    map[string]string // the new name for each old one
	program  *mapping.Program  // nil if the payloads are as they were
	levels   int               // how many named levels the program takes
}

func (r *rollout) run(ctx context.Context) {
	for wait.Sleep(ctx, lookEvery, nil) {
		found, err := r.server.Run(vtmq.CmdRules, vtmq.Request{Kind: "forward", Topic: OldName})
		if err == nil && len(found.Rules) > 0 {
			r.release(found.Rules[0].From, found.Rules[0].Map, *found.Revision)
		} else if r.firmware.Load() != nil {
			if latest, err := r.server.Run(vtmq.CmdHistory, vtmq.Request{Limit: new(1)}); err == nil && latest.History[0].Undoes != 0 {
				r.firmware.Store(nil)
			}
		}
	}
}

func (r *rollout) release(from, program string, revision uint64) {
	f := &firmware{released: time.Now(), revision: revision, names: map[string]string{}}
	if before := r.firmware.Load(); before != nil && before.revision == revision {
		return
	} else if before != nil {
		f.released = before.released
	}
	for _, machine := range machines {
		old := sensorTopic(machine)
		f.names[old] = old
		if path, err := r.server.Run(vtmq.CmdExplain, vtmq.Request{Topic: old}); err == nil && len(path.Topics.Names) > 0 {
			f.names[old] = path.Topics.Names[0]
		}
	}
	var levels []string
	for _, found := range placeholder.FindAllStringSubmatch(from, -1) {
		levels = append(levels, found[1])
	}
	f.levels = len(levels)
	f.program, _ = mapping.Compile(program, levels) // the broker has taken it, so only a blank one fails
	r.firmware.Store(f)
}

// firmwareOf is nil until the device's turn has come.
func (r *rollout) firmwareOf(d device) *firmware {
	if f := r.firmware.Load(); f != nil && d.turn > 0 && time.Since(f.released) > time.Duration(d.turn)*updateEvery {
		return f
	}
	return nil
}

// install returns the device as it is with this firmware.
func (f *firmware) install(d device) device {
	if f == nil {
		return d
	}
	updated := d
	if d.topic == "" {
		updated.filters = nil
		for _, name := range f.names {
			updated.filters = append(updated.filters, name)
		}
		return updated
	}
	updated.topic = f.names[d.topic]
	updated.payload = func(now time.Time) string {
		payload := d.payload(now)
		if f.program != nil && updated.topic != d.topic {
			var input mapping.Input
			input.Begin(&message.Message{Payload: []byte(payload)}, d.id, "")
			if results, _ := f.program.Run(&input, d.topic, slices.Repeat([]string{d.machine}, f.levels)); len(results) > 0 {
				return string(results[0].Payload())
			}
		}
		return payload
	}
	return updated
}
