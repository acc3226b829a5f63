package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

const (
	// A store at its limit goes in and out of being full many times a second.
	spaceLogGap = time.Second
	// spaceReminder is how often the log repeats that space is short.
	spaceReminder = time.Minute
	// warningReminder is how often it repeats a warning.
	warningReminder = time.Hour
)

const (
	fullState    = "the store is full, and refuses messages until queues drain"
	reserveState = "the store is full for long queues, and refuses their messages until they drain"
)

// WarningLog returns a function, for one goroutine, that logs the Warnings which are new.
func (in *Inspector) WarningLog() func() {
	warned := map[string]time.Time{} // by About
	return func() {
		maps.DeleteFunc(warned, func(_ string, at time.Time) bool { return time.Since(at) > warningReminder })
		for _, warning := range in.Warnings() {
			if _, said := warned[warning.About]; !said {
				warned[warning.About] = time.Now()
				in.o.Shared.Log.Warn(warning.Text, "cure", warning.Cure)
			}
		}
	}
}

// SpaceLog returns a function, for one goroutine, that logs when the store is nearly full, full, and well again.
func (in *Inspector) SpaceLog() func() { return (&spaceLog{in: in}).check }

type spaceLog struct {
	in                 *Inspector
	state              string // what was last logged; empty while there is room
	logged, loggedFull time.Time
}

func (h *spaceLog) check() {
	store, log, state := h.in.o.Store, h.in.o.Shared.Log, ""
	cause := store.Full()
	if cause != nil {
		state = fullState
	} else if store.FullFor(storage.AnyQueue) != nil {
		state, cause = reserveState, cmp.Or(store.NearlyFull(), errors.New("a tenth of its room is left"))
	} else if cause = store.NearlyFull(); cause != nil {
		state = "the store is nearly full"
	}
	switch since := time.Since(h.logged); {
	case since < spaceLogGap && (state != fullState || time.Since(h.loggedFull) < spaceLogGap), state == h.state && (state == "" || since < spaceReminder):
		return
	case state == "":
		log.Info("the store has room again")
	default:
		log.Warn(state, "cause", cause.Error(), "stored_bytes", store.Size(), "largest_queues", describeQueues(h.in.largestQueues()))
	}
	if h.state, h.logged = state, time.Now(); state == fullState {
		h.loggedFull = h.logged
	}
}

func describeQueues(queues []queueState) string {
	var texts []string
	for _, q := range queues {
		texts = append(texts, fmt.Sprintf("%s (%d messages)", message.Clip(q.name), q.length))
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}
