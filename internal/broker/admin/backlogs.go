package admin

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file keeps the backlogs of splits, pushes, proxies and bridges in step with their rules. A rule that is
// removed first drains: it takes no more messages, and goes once it has none left.

const (
	// drainTimeout is how long a removal waits for a backlog that is moving.
	drainTimeout = time.Second
	drainPoll    = 10 * time.Millisecond
)

// DiscardAll is the Request.Discard that deletes a backlog of any length.
const DiscardAll = math.MaxInt64

// openOutlet gives an outbound rule or a rule that maps its outlet, and a record rule its recording. It takes over
// that of the rule which it replaces.
func (a *Admin) openOutlet(rule *virtualtopic.Rule, saved storage.RuleCounts, subqueues []storage.StoredSubqueue) {
	if rule.Kind == virtualtopic.Record {
		recording := a.o.Store.OpenRecording(rule.Lineage)
		recording.SetLimits(storage.RecordingLimits{Keep: rule.Retention.Duration(), MaxSize: rule.Retention.MaxSize})
		a.o.Router.AddRecording(rule, recording)
		return
	}
	o := a.o.Router.Backlog(rule).Outlet
	if o == nil && !rule.Kind.IsOutbound() && !rule.Maps() && (rule.Kind == virtualtopic.Split || len(subqueues) == 0) {
		return
	}
	if o == nil {
		saved.Lineage = rule.Lineage
		options := outlet.Options{Store: a.o.Store, Drops: &a.o.Shared.Drops, Log: a.o.Shared.Log, Counts: saved, Subqueues: subqueues}
		if rule.Kind == virtualtopic.Proxy {
			options.LosesEcho = a.losesEcho
		}
		o = outlet.Open(options)
		a.o.Router.AddOutlet(rule, o)
	}
	o.SetID(rule.ID())
}

// losesEcho finds the messages that were queued for a proxy under higher limits. They reach the remote,
// but this broker's subscribers get a proxied topic from there, and so only within today's limits.
func (a *Admin) losesEcho(item outlet.Item) (reason message.Drop, lost bool) {
	if limit := a.o.Limits.MaxPacketSize; limit > 0 && len(item.Name)+len(item.Properties)+len(item.Payload) > limit+outlet.EchoSlack {
		return message.DropTooLarge, true
	}
	return message.DropRefused, a.o.Router.CheckName(item.Name) != nil
}

// updateEgress tells the egress of the pushes, proxies and bridges in force. editMu is held.
func (a *Admin) updateEgress() (ready func()) {
	if a.egress == nil {
		return func() {} // Start will
	}
	var rules []outlet.OutboundRule
	for _, rule := range a.o.Rules.OutboundRules() {
		rules = append(rules, outlet.OutboundRule{Rule: rule, Outlet: a.o.Router.Backlog(rule).Outlet})
	}
	return a.egress.SetRules(rules)
}

// deleteBacklog discards what a rule that has ended still had. The egress no longer reads it.
func (a *Admin) deleteBacklog(rule *virtualtopic.Rule) {
	if b := a.o.Router.Backlog(rule); b.Split != nil {
		b.Split.Delete(message.DropDiscarded)
	} else if b.Outlet != nil {
		b.Outlet.Delete()
	} else if b.Recording != nil {
		b.Recording.Drop()
	} else {
		return
	}
	a.o.Router.RemoveBacklog(rule)
}

// checkNoBacklogs may wait, so it comes before the edit, which chooses again.
func (a *Admin) checkNoBacklogs(r Request, choose chooser) (err error) {
	var edit virtualtopic.Edit
	a.editMu.Lock()
	if err = a.checkRevision(&r); err == nil && a.o.Router.HasBacklogs() {
		edit, err = choose(a.o.Rules)
	}
	a.editMu.Unlock()
	for _, rule := range edit.Remove {
		if err == nil && a.o.Router.Backlog(rule).Len() > 0 && !edit.Replaces(rule) {
			err = a.checkNoBacklog(rule)
		}
	}
	return err
}

// checkNoBacklog refuses to remove a rule that has one. A rule that keeps up with steady
// traffic is never empty, so it passes once it has sent what it had at first.
func (a *Admin) checkNoBacklog(rule *virtualtopic.Rule) error {
	const polls = 10
	first := a.o.Router.Backlog(rule).State()
	for last, poll := first, 0; first != nil; poll++ {
		count := a.o.Router.Backlog(rule).Len()
		if count == 0 || last.SetAside == 0 && last.Delivered+last.Dropped >= first.Accepted {
			break
		}
		time.Sleep(drainTimeout / polls)
		now := a.o.Router.Backlog(rule).State()
		if !rule.Kind.HasBacklog() {
			return fmt.Errorf("%s has set aside %d messages on which it failed; mend it and resend them, or give discard (--discard=%[2]d) to delete them", rule, count)
		} else if poll == polls || now == nil || now.Delivered == last.Delivered {
			return fmt.Errorf("%s still has a backlog of %d; let it drain, or give discard (--discard=%[2]d) to delete those messages", rule, count)
		}
		last = now
	}
	return nil
}

// removeDrained removes the draining rules that have nothing left.
func (a *Admin) removeDrained() error {
	_, err := a.edit(Request{}, func(*virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		for _, rule := range a.o.Router.BacklogRules() {
			// Until the egress has started, nothing knows what is still to come back for a proxy.
			if !rule.Draining || a.loadedProxies[rule.Lineage] != nil {
				continue
			}
			if b := a.o.Router.Backlog(rule); b.Split != nil && b.Split.CloseIfIdle() || b.Outlet != nil && b.Outlet.CloseIfIdle() ||
				b.Recording != nil && b.Recording.IsEmpty() {
				edit.Remove = append(edit.Remove, rule)
			}
		}
		return edit, nil
	})
	return err
}

// awaitDrained gives the rules that a change has left draining a moment to go.
func (a *Admin) awaitDrained(change virtualtopic.Change) error {
	remains := func(rule *virtualtopic.Rule) bool {
		recording := a.o.Router.Backlog(rule).Recording
		return rule.Draining && a.o.Router.Rule(rule.ID()) == rule && (recording == nil || recording.IsEmpty())
	}
	for deadline := time.Now().Add(drainTimeout); slices.ContainsFunc(change.Added, remains) && time.Now().Before(deadline); {
		if err := a.removeDrained(); err != nil || !slices.ContainsFunc(change.Added, remains) {
			return err
		}
		time.Sleep(drainPoll)
	}
	return nil
}

// checkDiscard refuses to delete more messages with some rules than was allowed.
func (a *Admin) checkDiscard(rules []*virtualtopic.Rule, most int64) error {
	var total int64
	for _, rule := range rules {
		total += a.o.Router.Backlog(rule).Len()
	}
	if total > most {
		return fmt.Errorf("the backlog has %d messages, and discard allows %d, so nothing was deleted; remove with --discard=%[1]d deletes them", total, most)
	}
	return nil
}

// limitDiscard keeps an edit from deleting more messages than most. A backlog that can still grow
// cannot be counted for good, so its rule only begins to drain, and discardDraining follows.
func (a *Admin) limitDiscard(most int64, edit *virtualtopic.Edit) error {
	grows := func(rule *virtualtopic.Rule) bool { return rule.Kind.HasBacklog() && !rule.Draining }
	switch {
	case most == DiscardAll:
	case most == 0 || slices.ContainsFunc(edit.Remove, grows):
		edit.DrainBeforeRemoving()
	default:
		return a.checkDiscard(edit.Remove, most)
	}
	return nil
}

// discardDraining removes the rules that a change has left draining, with their backlog, if that is
// no longer than most. Otherwise it says why they stay.
func (a *Admin) discardDraining(change virtualtopic.Change, most int64) (note string, _ error) {
	_, err := a.edit(Request{}, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		draining := slices.DeleteFunc(slices.Clone(change.Added), func(rule *virtualtopic.Rule) bool {
			return !rule.Draining || table.Rule(rule.ID()) != rule
		})
		if refusal := a.checkDiscard(draining, most); refusal != nil {
			note = fmt.Sprintf("%s takes no more messages, but %v", draining[0].ID(), refusal)
		} else {
			edit.Remove = draining
		}
		return edit, nil
	})
	return note, err
}

// Outlet returns the queue of a push or proxy, or of what another rule has set aside.
func (a *Admin) Outlet(id string) (*outlet.Outlet, error) {
	rule := a.o.Router.Rule(id)
	if rule == nil {
		return nil, errNoRule(id)
	}
	if o := a.o.Router.Backlog(rule).Outlet; o != nil {
		return o, nil
	}
	return nil, fmt.Errorf("%s sets nothing aside; only a push, a proxy, a bridge or a rule that maps does", rule)
}

// Resend tries again all that a rule has set aside. With Discard, the request deletes up to so many instead.
func (a *Admin) Resend(r Request, id string) (Result, error) {
	var from *outlet.Outlet
	verb, effect, irreversible := "queue again", "goes to the end of the queue", "the messages may have gone out"
	rule := a.o.Router.Rule(id)
	act := func(from *outlet.Outlet) (int, error) {
		return from.Resend(func(entry *storage.Entry, done func() storage.Ticket) error {
			return a.o.Broker.Retry(rule, entry, done)
		})
	}
	if rule != nil && !rule.Kind.IsOutbound() {
		verb, effect = "try again", "is tried again"
	}
	if r.Discard > 0 {
		verb, effect, irreversible = "discard", "is deleted", messagesAreGone
		act = func(from *outlet.Outlet) (int, error) { return from.DiscardAside(r.Discard) }
	}
	summary := func(count int64) string { return fmt.Sprintf("%s what %s had set aside: %d", verb, id, count) }
	return a.perform(r, func() (_ *storage.Change, _ *preview.Preview, err error) {
		if from, err = a.Outlet(id); err != nil {
			return nil, nil, err
		}
		count, p := from.Counts().SetAside, preview.New()
		if r.Discard > 0 {
			count = min(count, r.Discard)
			p.Discard = count
		}
		p.AddQueue("set aside by "+id, count, effect)
		return r.entry(summary(count)), p, nil
	}, func(entry *storage.Change) error {
		count, err := act(from)
		entry.Summary, entry.Irreversible = summary(int64(count)), irreversible
		return err
	})
}
