package broker

import (
	"cmp"
	"errors"
	"fmt"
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

const (
	fullState    = "the store is full, and refuses messages until queues drain"
	reserveState = "the store is full for long queues, and refuses their messages until they drain"
)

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
	} else if b.store.LongQueue() > 0 {
		state, cause = reserveState, cmp.Or(b.store.NearlyFull(), errors.New("a tenth of its room is left"))
	} else if cause = b.store.NearlyFull(); cause != nil {
		state = "the store is nearly full"
	}
	switch since := time.Since(w.logged); {
	case since < spaceLogGap && (state != fullState || time.Since(w.loggedFull) < spaceLogGap), state == w.state && (state == "" || since < spaceReminder):
		return
	case state == "":
		b.log.Info("the store has room again")
	default:
		b.log.Warn(state, "cause", cause.Error(), "stored_bytes", b.store.Size(), "largest_queues", describeQueues(b.largestQueues()))
	}
	if w.state, w.logged = state, time.Now(); state == fullState {
		w.loggedFull = w.logged
	}
}

func describeQueues(queues []queueState) string {
	var texts []string
	for _, q := range queues {
		texts = append(texts, fmt.Sprintf("%s (%d messages)", clip(q.name), q.length))
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}
