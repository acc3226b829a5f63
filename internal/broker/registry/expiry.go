package registry

import (
	"net/netip"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// willGrace is how long after a start the clients that the broker's stop or crash cut off
	// get to come back, before their wills are published.
	willGrace = 10 * time.Second
	// rejoinGrace is how long a session waits for its node to find the leader again.
	rejoinGrace = 3 * time.Second
	// A loaded session that has restMargin left needs no timer before clients connect. Those timers are set timersAtOnce in a step.
	restMargin   = time.Minute
	timersAtOnce = 256
)

// A Will is one that is due.
type Will struct {
	*message.Will
	Client virtualtopic.Client
	// LateSince is 0 unless the broker lost sight of the client through a restart or the loss of a
	// node. The device may be back under another ID, so the will must not overwrite a retained value with a higher stamp.
	LateSince int64
	// Forget stores that the will is gone. It belongs in the same commit as the message.
	Forget func() storage.Ticket
}

// advance does what is due for a session with no connection: it ends the session and
// publishes the will, each at its time, and sets a timer for what remains.
func (r *Registry) advance(e *Entry) {
	now, record := time.Now(), &e.record
	after := func(seconds uint32) time.Time { return record.DisconnectedAt.Add(time.Duration(seconds) * time.Second) }

	var next time.Time
	graceEnds := r.started.Add(willGrace)
	if e.mayRejoin() {
		// Its connection may well be alive, and nothing is due until its node has had time to say so.
		if graceEnds = record.DisconnectedAt; r.serving.After(graceEnds) {
			graceEnds = r.serving
		}
		if graceEnds = graceEnds.Add(rejoinGrace); graceEnds.After(now) {
			r.setTimer(e, graceEnds)
			return
		}
	}
	r.announceDeparture(e, netip.Addr{}, reasonRestart)
	if !e.ended && record.Expiry != NeverExpires {
		if next = after(record.Expiry); record.Expiry == 0 || !next.After(now) {
			r.end(e)
			next = time.Time{}
		}
	}
	if will := record.Will; will != nil {
		due := after(min(will.Delay, record.Expiry))
		if record.Interrupted && due.Before(graceEnds) {
			due = graceEnds
		}
		if !due.After(now) || e.ended && !record.Interrupted {
			r.update(func() { record.Will = nil })
			r.options.PublishWill(Will{will, record.Client, e.lateSince, func() storage.Ticket { return r.save(e) }})
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}

	if r.setTimer(e, next); next.IsZero() && e.ended {
		r.remove(e)
	}
}

// setTimer has advance called at some time, or with the zero time never.
func (r *Registry) setTimer(e *Entry, at time.Time) {
	if e.timer != nil {
		e.timer.Stop()
	}
	if at.IsZero() {
		return
	}
	e.timer = time.AfterFunc(time.Until(at), func() {
		r.stepMu.Lock()
		defer r.stepMu.Unlock()
		r.advanceIfAway(e)
	})
}

func (r *Registry) advanceIfAway(e *Entry) {
	if !r.closed && e.conn == nil && r.entries[e.ClientID()] == e {
		r.advance(e)
	}
}

// mayRest reports whether advance would only set a timer for a loaded session, both now and for a while.
func (e *Entry) mayRest(now time.Time) bool {
	record := &e.record
	return !e.present && record.Will == nil && record.DisconnectedAt.Add(time.Duration(record.Expiry)*time.Second).Sub(now) > restMargin && record.Expiry > 0
}

// end discards a session's subscriptions and messages.
func (r *Registry) end(e *Entry) {
	o := r.options
	subs := o.Router.RemoveSubscriptions(e.record.Client)
	o.OldNames.NoteSubscribed(e.ClientID(), subs, e.record.DisconnectedAt)

	// This is one commit, so that no crash leaves a session that is present but has lost its parts.
	o.Store.BeginAtomic()
	defer o.Store.EndAtomic()
	r.update(func() {
		if e.record.Expiry > 0 {
			r.counts.Expired++
		}
		e.ended, e.record.Expiry, e.record.Connection = true, 0, ""
	})
	if r.save(e); e.Persistent() {
		for _, sub := range subs {
			o.Store.DeleteSubscription(e.ID(), sub)
		}
	}
	e.End()
}

// remove forgets a session that has ended, and has no will left.
func (r *Registry) remove(e *Entry) {
	o := r.options
	if e.stored {
		e.stored = false
		o.Store.DeleteSession(e.ID())
	}
	if session.IsAssignedID(e.ClientID()) {
		o.OldNames.ForgetClient(e.ClientID())
	}
	o.Router.RemoveSession(e.ClientID())
	r.update(func() { delete(r.entries, e.ClientID()) })
}
