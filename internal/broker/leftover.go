package broker

import (
	"slices"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A will is left over when the broker lost sight of its client through a restart or the loss of a
// node. The device may be back under another client ID, so such a will must not overwrite a
// retained value that is newer than that event. lifeMu is held for all in this file.

// markLeftover notes which retained values are newer than a will that was loaded from the store.
func (b *Broker) markLeftover(r *resident) {
	b.retainMu.Lock()
	defer b.retainMu.Unlock()
	// The stamps in the store hold even if the clock has been set back. The time of leaving also
	// covers what was published between this start and an earlier one.
	r.leftoverSince = max(b.retained.lastStamp, 1)
	if left := r.record.DisconnectedAt; !left.Equal(b.started) {
		r.leftoverSince = min(r.leftoverSince, left.UnixNano())
	}
}

// outdated reports whether a resident's retained will is left over, and its topic has a newer
// value from another client. The copies of that topic do not count. retainMu is held.
func (b *Broker) outdated(r *resident, pl *plan) bool {
	return r.leftoverSince != 0 && slices.ContainsFunc(pl.topics, func(t virtualtopic.Topic) bool {
		since := max(r.leftoverSince, b.presence.leftoverStamps[t.Actual()])
		return len(t.Copies) == 0 && slices.ContainsFunc(b.current([]string{t.Actual()}), func(value *storage.RetainedValue) bool {
			return value.Stamp > since && value.Publisher.ID != r.ClientID()
		})
	})
}

// noteLeftoverSent keeps the value that one leftover will has set from outdating the others on
// its topic. retainMu is held.
func (b *Broker) noteLeftoverSent(pl *plan) {
	if b.presence.leftoverStamps == nil {
		b.presence.leftoverStamps = map[string]int64{}
	}
	for _, t := range pl.topics {
		b.presence.leftoverStamps[t.Actual()] = b.retained.lastStamp
	}
}
