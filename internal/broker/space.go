package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	spaceEvery = 100 * time.Millisecond
	// A store at its limit goes in and out of being full many times a second.
	spaceLogGap = time.Second
	// spaceReminder is how often the log repeats that space is short.
	spaceReminder = time.Minute
)

const fullState = "the store is full, and refuses messages until queues drain"

// A spaceWatch tells the operator when the store is nearly full, full, and well again.
type spaceWatch struct {
	broker             *Broker
	state              string // what was last logged; empty while there is room
	logged, loggedFull time.Time
}

func (w *spaceWatch) check() {
	b, state := w.broker, ""
	cause := b.store.Full()
	if cause != nil {
		state = fullState
	} else if cause = b.store.NearlyFull(); cause != nil {
		state = "the store is nearly full"
	}
	switch since := time.Since(w.logged); {
	case since < spaceLogGap && (state != fullState || time.Since(w.loggedFull) < spaceLogGap), state == w.state && (state == "" || since < spaceReminder):
		return
	case state == "":
		b.log.Info("the store has room again")
	default:
		b.log.Warn(state, "cause", cause.Error(), "stored_bytes", b.store.Size(), "largest_queues", b.largestQueues())
	}
	if w.state, w.logged = state, time.Now(); state == fullState {
		w.loggedFull = w.logged
	}
}

func (b *Broker) largestQueues() string {
	type queue struct {
		clientID string
		length   int
	}
	var queues []queue
	b.eachQueue(func(clientID string, length int) {
		if length > 0 {
			queues = append(queues, queue{clientID, length})
		}
	})
	slices.SortFunc(queues, func(a, b queue) int { return cmp.Compare(b.length, a.length) })
	var texts []string
	for _, q := range queues[:min(len(queues), 5)] {
		texts = append(texts, fmt.Sprintf("%s (%d messages)", clip(q.clientID), q.length))
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}
