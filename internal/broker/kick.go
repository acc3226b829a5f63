package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// kickBatch is how many sessions end before connections get a turn.
const kickBatch = 256

// A KickTarget picks the sessions to end.
type KickTarget struct {
	// Client is an ID, or a pattern with *. Without OfflineFor, a client that has exactly this ID is picked alone.
	Client string
	// Exact says that Client is an ID, even if it holds *.
	Exact bool
	// OfflineFor, if not nil, picks only those whose client has been away for so long.
	OfflineFor *time.Duration
}

func (t KickTarget) isPattern() bool { return !t.Exact && strings.Contains(t.Client, "*") }

// pick lists the IDs that a target stands for. A pattern leaves out the caller's own connection.
func (b *Broker) pick(target KickTarget, caller Caller) (clientIDs []string, stillPicked func(*resident) bool) {
	now := time.Now()
	stillPicked = func(r *resident) bool {
		return target.OfflineFor == nil || r != nil && r.client == nil && now.Sub(r.record.Left) >= *target.OfflineFor
	}
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	r := b.residents[target.Client]
	if known := r != nil || b.usesOldName(target.Client); known && target.OfflineFor == nil || !target.isPattern() {
		if known && stillPicked(r) {
			clientIDs = []string{target.Client}
		}
		return clientIDs, stillPicked
	}
	matches := virtualtopic.Glob(target.Client)
	for id, r := range b.residents {
		if id != caller.ID && !r.ended && matches(id) && stillPicked(r) {
			clientIDs = append(clientIDs, id)
		}
	}
	return clientIDs, stillPicked
}

// Kick disconnects clients and ends their sessions. Their wills are published. They no longer count as
// using old names, which is all that there is to do for one that has no session.
func (b *Broker) Kick(o Order, target KickTarget) (outcome Outcome, note string, err error) {
	var clientIDs []string
	var stillPicked func(*resident) bool
	what := target.Client
	if target.OfflineFor != nil {
		what += ", offline for " + target.OfflineFor.String()
	}
	outcome, err = b.perform(o, func() (*storage.Change, *Preview, error) {
		clientIDs, stillPicked = b.pick(target, o.Caller)
		if len(clientIDs) == 0 && target.OfflineFor == nil && !target.isPattern() {
			return nil, nil, fmt.Errorf("no client or stored session has the ID %q", what)
		} else if len(clientIDs) == 0 && !o.DryRun {
			return nil, nil, errNoneMatches
		}
		entry := o.entry("kick " + what)
		entry.Final = "the session has ended"
		if !o.DryRun {
			return entry, nil, nil
		}
		return entry, b.previewKick(clientIDs), nil
	}, func(entry *storage.Change) (err error) {
		if len(clientIDs) == 1 {
			defer b.withdrawFrom(clientIDs[0])
		} else {
			defer b.withdrawGrants()
		}
		ended := 0
		for batch := range slices.Chunk(clientIDs, kickBatch) {
			ended += b.endSessions(batch, stillPicked)
			if err := b.pace(); err != nil {
				return err
			}
		}
		if note = "the session of " + target.Client + " has ended"; ended != 1 || clientIDs[0] != target.Client {
			note, entry.Summary = fmt.Sprint("sessions ended: ", ended), fmt.Sprintf("%s (%d)", entry.Summary, ended)
		}
		return nil
	})
	if errors.Is(err, errNoneMatches) {
		return Outcome{Revision: b.Revision()}, "no session matches, so none has ended", nil
	}
	return outcome, note, err
}

// errNoneMatches keeps a kick that ends nothing out of the history.
var errNoneMatches = errors.New("no session matches")

// endSessions passes over a client that has come back since it was picked for being away.
func (b *Broker) endSessions(clientIDs []string, stillPicked func(*resident) bool) (ended int) {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	for _, id := range clientIDs {
		r := b.residents[id]
		if b.closed || !stillPicked(r) {
			continue
		}
		if r != nil {
			if c := r.client; c != nil {
				b.leave(r)
				c.link.Close(message.Refuse(message.AdministrativeAction, "kicked by an operator"))
			}
			r.record.Expiry, r.record.Interrupted = 0, false
			b.advance(r)
		}
		b.forgetOldNameUse(id)
		ended++
	}
	return ended
}

func (b *Broker) previewKick(clientIDs []string) *Preview {
	preview := newPreview()
	preview.Clients, preview.ClientCount = page.First(clientIDs, maxPreviewed), len(clientIDs)
	queued, connected := 0, 0
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	for _, id := range slices.Sorted(slices.Values(clientIDs)) {
		r := b.residents[id]
		if r == nil {
			continue
		}
		if count := r.Queued(); count > 0 {
			queued += count
			addShort(&preview.Queues, TouchedQueue{id, int64(count), "is deleted, but for its share of a split or $share group"})
		}
		if r.client != nil {
			connected++
		}
		if will := r.record.Will; will != nil && len(clientIDs) == 1 {
			preview.warn("its will would be published on %s", will.Topic)
		}
	}
	switch {
	case len(clientIDs) > 1:
		preview.warn("%d sessions would end, %d of them connected, and %d queued messages would be deleted", len(clientIDs), connected, queued)
	case queued > 0:
		preview.warn("the queue of %s would be deleted: %d", clientIDs[0], queued)
	}
	return preview
}
