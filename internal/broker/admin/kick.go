package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/broker/registry"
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

// Kick disconnects clients and ends their sessions. Their wills are published. They no longer count as
// using old names, which is all that there is to do for one that has no session.
func (a *Admin) Kick(r Request, target KickTarget) (result Result, note string, err error) {
	what := target.Client
	if target.OfflineFor != nil {
		what += ", offline for " + target.OfflineFor.String()
	}
	// This is asked again as each session ends, since its client may have come back.
	isPicked := func(info *registry.Info) bool {
		return target.OfflineFor == nil || info != nil && !info.Connected && time.Since(info.Since) >= *target.OfflineFor
	}
	var clientIDs []string
	result, err = a.perform(r, func() (*storage.Change, *preview.Preview, error) {
		clientIDs = slices.DeleteFunc(a.clientsNamed(target, r.ID), func(id string) bool { return !isPicked(a.o.Registry.Find(id)) })
		if len(clientIDs) == 0 && target.OfflineFor == nil && !target.isPattern() {
			return nil, nil, fmt.Errorf("no client or stored session has the ID %q", what)
		} else if len(clientIDs) == 0 && !r.DryRun {
			return nil, nil, errNoneMatches
		}
		entry := r.entry("kick " + what)
		entry.Irreversible = "the session has ended"
		if !r.DryRun {
			return entry, nil, nil
		}
		return entry, a.previewKick(clientIDs), nil
	}, func(entry *storage.Change) error {
		if len(clientIDs) == 1 {
			defer a.o.Direct.WithdrawFrom(clientIDs[0])
		} else {
			defer a.o.Direct.WithdrawGrants()
		}
		kicked := 0
		for batch := range slices.Chunk(clientIDs, kickBatch) {
			kicked += a.o.Registry.Kick(batch, isPicked)
			if err := a.awaitBatch(); err != nil {
				return err
			}
		}
		if note = "the session of " + target.Client + " has ended"; kicked != 1 || clientIDs[0] != target.Client {
			note, entry.Summary = fmt.Sprint("sessions ended: ", kicked), fmt.Sprintf("%s (%d)", entry.Summary, kicked)
		}
		a.o.Shared.Log.Info("sessions kicked", "client", message.Clip(what), "count", kicked, "by", entry.Who)
		return nil
	})
	if errors.Is(err, errNoneMatches) {
		return Result{Revision: a.Revision()}, "no session matches, so none has ended", nil
	}
	return result, note, err
}

// errNoneMatches keeps a kick that ends nothing out of the history.
var errNoneMatches = errors.New("no session matches")

// clientsNamed lists the known IDs that a target's Client stands for. A pattern leaves out the caller's own.
func (a *Admin) clientsNamed(target KickTarget, callerID string) (clientIDs []string) {
	known := a.o.Registry.Find(target.Client) != nil || a.o.OldNames.Has(target.Client)
	if known && (target.OfflineFor == nil || !target.isPattern()) {
		return []string{target.Client}
	}
	if target.isPattern() {
		matches := virtualtopic.Glob(target.Client)
		for _, e := range a.o.Registry.List(func(who virtualtopic.Client, _ bool) bool { return who.ID != callerID && matches(who.ID) }) {
			clientIDs = append(clientIDs, e.ClientID())
		}
	}
	return clientIDs
}

func (a *Admin) previewKick(clientIDs []string) *preview.Preview {
	p := preview.New()
	p.Clients, p.ClientCount = page.First(clientIDs, preview.MaxListed), len(clientIDs)
	queued, connected := 0, 0
	for _, id := range slices.Sorted(slices.Values(clientIDs)) {
		info := a.o.Registry.Find(id)
		if info == nil {
			continue
		}
		if count := info.Session.Queued(); count > 0 {
			queued += count
			p.AddQueue(id, int64(count), "is deleted, but for its share of a split or $share group")
		}
		if info.Connected {
			connected++
		}
		if info.Will != nil && len(clientIDs) == 1 {
			p.Warn("its will would be published on %s", info.Will.Topic)
		}
	}
	switch {
	case len(clientIDs) > 1:
		p.Warn("%d sessions would end, %d of them connected, and %d queued messages would be deleted", len(clientIDs), connected, queued)
	case queued > 0:
		p.Warn("the queue of %s would be deleted: %d", clientIDs[0], queued)
	}
	return p
}
