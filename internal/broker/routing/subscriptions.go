package routing

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// AddSession makes a session one that subscriptions can lead to. subs are those that the store holds for it.
func (r *Router) AddSession(s *session.Session, who virtualtopic.Client, subs []message.Subscription) {
	r.mu.Lock()
	defer r.unlock()
	r.sessions[who.ID] = s
	for _, sub := range subs {
		r.addSubscription(who, sub)
	}
}

// NeedsOnlyIndex reports whether a stored subscription leaves LoadSessions nothing to do.
func NeedsOnlyIndex(who virtualtopic.Client, sub message.Subscription) bool {
	return sub.Group == "" && who.Phrase(sub.Filter).Text == "" && remotes.LinkID(sub) == ""
}

// LoadSessions is AddSession for all that are stored, before any other. The router takes sessions, which has them by
// client ID, and the snapshot's subscriptions for its own.
func (r *Router) LoadSessions(snapshot storage.Snapshot, sessions map[string]*session.Session) {
	r.mu.Lock()
	defer r.unlock()
	r.subscriptions, r.sessions = *snapshot.Subscriptions, sessions
	for _, stored := range snapshot.Sessions {
		for _, sub := range stored.Subscriptions {
			r.usePhrase(stored.Phrase(sub.Filter))
			r.join(stored.Client.ID, sub)
		}
	}
	r.changed(change{everything: true})
}

// RemoveSession is for a session that has no subscription left.
func (r *Router) RemoveSession(clientID string) {
	r.Accounts.SetAdmission(virtualtopic.Client{ID: clientID}, nil)
	r.mu.Lock()
	defer r.unlock()
	delete(r.sessions, clientID)
}

// Subscriptions lists those of a client.
func (r *Router) Subscriptions(clientID string) []message.Subscription {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.subscriptions.Of(clientID)
}

// Subscriber picks a client's subscriptions to filters that are not shared. who is zero if the client has no subscription.
func (r *Router) Subscriber(clientID string, filters []string) (who virtualtopic.Client, _ virtualtopic.Subscriber) {
	subs := make([]message.Subscription, len(filters))
	for i, filter := range filters {
		subs[i].Filter = filter
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	who = r.subscriptions.ClientByID(clientID)
	return who, r.subscriptions.Subscriber(who, subs)
}

// HasPriorities reports whether deliveries through subs can have priorities.
func (r *Router) HasPriorities(who virtualtopic.Client, subs []message.Subscription) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.ContainsFunc(subs, func(sub message.Subscription) bool { return r.rules.HasPriority(who, sub) })
}

// Prioritized lists the sessions whose deliveries can have priorities.
func (r *Router) Prioritized() (sessions []*session.Session) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, clientID := range r.rules.Prioritized(&r.subscriptions) {
		sessions = append(sessions, r.sessions[clientID])
	}
	return sessions
}

// wantsRetained reports whether a subscription is sent retained values. A shared one is not [MQTT 5, 4.8.2].
func wantsRetained(sub message.Subscription) bool {
	return sub.Group == "" && sub.RetainHandling != message.RetainedNever
}

// Subscribed is what is left to do for new subscriptions.
type Subscribed struct {
	// Filters are those of the ones that are owed retained values.
	Filters []string
	// EndedNames are the names that the client's subscriptions no longer have.
	EndedNames []string
	// IsLink is set if one of them announces another broker.
	IsLink bool
	// Ticket is that of storing them.
	Ticket storage.Ticket
}

// Subscribe adds and stores each of subs that has no refusal at its index, and fills in the refusals that it
// finds itself. It calls then, which must not block, before any plan has them. The caller holds their phrases.
func (r *Router) Subscribe(who virtualtopic.Client, subs []message.Subscription, refusals []error, then func(Subscribed)) {
	r.planning.Lock()
	defer r.planning.Unlock()
	then(r.subscribe(who, subs, refusals))
}

func (r *Router) subscribe(who virtualtopic.Client, subs []message.Subscription, refusals []error) (done Subscribed) {
	diskFull := storage.CheckDiskSpace(r.shared.Store)
	r.mu.Lock()
	defer r.unlock()
	badSettings := r.rules.CheckSettings(&r.subscriptions, who, subs)
	for i, sub := range subs {
		old, exists := r.subscriptions.Find(who.ID, sub)
		if refusals[i] = cmp.Or(refusals[i], badSettings); refusals[i] == nil && !exists {
			refusals[i] = r.checkRoom(who, sub, diskFull)
		}
		if refusals[i] != nil {
			continue
		}
		// A client that only repeats its subscriptions must be able to drain a full disk.
		if diskFull == nil || old != sub {
			done.Ticket = r.saveSubscription(who.ID, sub)
		}
		r.addSubscription(who, sub)
		if old.Name != "" && old.Name != sub.Name {
			done.EndedNames = append(done.EndedNames, old.Name)
		}
		done.IsLink = done.IsLink || remotes.LinkID(sub) != ""
		if wantsRetained(sub) && (!exists || sub.RetainHandling == message.RetainedAlways) {
			done.Filters = append(done.Filters, sub.Filter)
		}
	}
	if len(done.EndedNames) > 0 {
		deleted, names := r.deleteSubscriptions(who.ID, r.removeOrphans(who.ID))
		done.Ticket, done.EndedNames = max(done.Ticket, deleted), append(done.EndedNames, names...)
	}
	return done
}

// checkRoom refuses a new subscription that would be one too many.
func (r *Router) checkRoom(who virtualtopic.Client, sub message.Subscription, diskFull error) error {
	if limit := r.limits.MaxSubscriptions; r.subscriptions.Count(who.ID) >= limit {
		return message.Refuse(message.QuotaExceeded, "a client can have at most %d subscriptions (limits.max_subscriptions)", limit)
	}
	if diskFull != nil && r.sessions[who.ID].Persistent() && !virtualtopic.IsControl(sub.Filter) {
		return diskFull
	}
	return nil
}

// Unsubscribe removes subscriptions, and those that they are the parents of, also from the store.
// It reports which of subs existed, and the names of all that have ended.
func (r *Router) Unsubscribe(who virtualtopic.Client, subs []message.Subscription) (existed []bool, _ storage.Ticket, endedNames []string) {
	r.mu.Lock()
	defer r.unlock()
	var ended []message.Subscription
	for _, sub := range subs {
		sub, exists := r.subscriptions.Find(who.ID, sub)
		if existed = append(existed, exists); exists {
			ended = append(ended, sub)
			r.removeSubscription(who, sub)
		}
	}
	ticket, endedNames := r.deleteSubscriptions(who.ID, append(ended, r.removeOrphans(who.ID)...))
	return existed, ticket, endedNames
}

// RemoveSubscriptions removes and returns all of a client's. The caller deletes them from the store, in one commit with the session.
func (r *Router) RemoveSubscriptions(who virtualtopic.Client) []message.Subscription {
	r.mu.Lock()
	defer r.unlock()
	subs := r.subscriptions.Of(who.ID)
	for _, sub := range subs {
		r.removeSubscription(who, sub)
	}
	return subs
}

// SetSubscriptions makes a client's subscriptions be those that its node of the cluster knows of.
func (r *Router) SetSubscriptions(who virtualtopic.Client, subs []message.Subscription) {
	defer r.HoldPhrases(phrasesOf(who, subs))()
	wanted := make(map[string]bool, len(subs))
	r.mu.Lock()
	defer r.unlock()
	for _, sub := range subs {
		wanted[sub.String()] = true
		old, _ := r.subscriptions.Find(who.ID, sub)
		// This is not subscribing anew, and the node knows nothing of splits.
		if sub.LeftSplits = old.LeftSplits; old != sub {
			r.addSubscription(who, sub)
			r.saveSubscription(who.ID, sub)
		}
	}
	unwanted := slices.DeleteFunc(r.subscriptions.Of(who.ID), func(sub message.Subscription) bool { return wanted[sub.String()] })
	for _, sub := range unwanted {
		r.removeSubscription(who, sub)
	}
	r.deleteSubscriptions(who.ID, append(unwanted, r.removeOrphans(who.ID)...))
}

// ChangeUser moves a resumed session's subscriptions to the user that it now connects as.
func (r *Router) ChangeUser(from, to virtualtopic.Client) {
	r.mu.Lock()
	defer r.unlock()
	subs := r.subscriptions.Of(to.ID)
	for _, sub := range subs {
		r.subscriptions.Remove(to.ID, sub)
		r.subscriptionChanged(from, sub)
	}
	for _, sub := range subs {
		r.subscriptions.Add(to, sub)
		r.subscriptionChanged(to, sub)
	}
}

// The functions below need mu held for writing.

func (r *Router) addSubscription(who virtualtopic.Client, sub message.Subscription) {
	if _, exists := r.subscriptions.Find(who.ID, sub); !exists {
		r.usePhrase(who.Phrase(sub.Filter))
	}
	r.join(who.ID, sub)
	r.subscriptions.Add(who, sub)
	r.subscriptionChanged(who, sub)
}

// join makes a client a member of the group, or the link to the broker, that its subscription names.
func (r *Router) join(clientID string, sub message.Subscription) {
	if sub.Group != "" {
		r.share(ownerOf(sub)).members[r.sessions[clientID]] = struct{}{}
	}
	r.topology.Subscribed(clientID, sub)
}

func (r *Router) removeSubscription(who virtualtopic.Client, sub message.Subscription) {
	r.subscriptions.Remove(who.ID, sub)
	r.releasePhrase(who.Phrase(sub.Filter))
	r.subscriptionChanged(who, sub)
	if sub.Group != "" {
		delete(r.shares[ownerOf(sub)].members, r.sessions[who.ID])
		r.endShareIfEmpty(ownerOf(sub))
	}
	r.topology.Unsubscribed(who.ID, sub)
}

// removeOrphans removes the subscriptions whose parent has ended, but not from the store.
func (r *Router) removeOrphans(clientID string) (removed []message.Subscription) {
	who := r.subscriptions.ClientByID(clientID)
	for {
		orphans := r.rules.Orphans(&r.subscriptions, who.ID)
		if len(orphans) == 0 {
			return removed
		}
		for _, sub := range orphans {
			r.removeSubscription(who, sub)
		}
		removed = append(removed, orphans...)
	}
}

func (r *Router) subscriptionChanged(who virtualtopic.Client, sub message.Subscription) {
	r.changed(change{client: who, filter: sub.Filter})
	// Whether a split keeps a topic that no member wants depends on all their filters.
	for split := range r.rules.SplitsOf(who.ID) {
		r.changed(change{rule: split})
	}
}

func (r *Router) saveSubscription(clientID string, sub message.Subscription) storage.Ticket {
	if s := r.sessions[clientID]; s.Persistent() {
		return r.shared.Store.SaveSubscription(s.ID(), sub)
	}
	return 0
}

// deleteSubscriptions deletes removed subscriptions from the store, and lists their names.
func (r *Router) deleteSubscriptions(clientID string, subs []message.Subscription) (ticket storage.Ticket, names []string) {
	for _, sub := range subs {
		if s := r.sessions[clientID]; s.Persistent() {
			ticket = r.shared.Store.DeleteSubscription(s.ID(), sub)
		}
		if sub.Name != "" {
			names = append(names, sub.Name)
		}
	}
	return ticket, names
}
