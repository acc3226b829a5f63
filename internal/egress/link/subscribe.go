package link

import (
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
)

// subscriber is the part of a session that keeps the remote's subscriptions in step with the routes.
type subscriber struct {
	// probed is set once the loop probe has ended, and announced if a vtmq has answered it.
	probed, announced bool
	// These are versions of the link's config. The streams match followed, SUBSCRIBE has been sent for
	// requested, and the remote has answered for confirmed.
	followed, requested, confirmed uint64
	// subscribed has those that are wanted, by filter.
	subscribed map[string]*subscription
	replies    map[uint16]func(*mqttconn.Packet)
	replays    []*replay
	// waited is the ticks for which replies have been awaited, with nothing coming.
	waited int
}

// A subscription is one filter that the session has asked for.
type subscription struct {
	wantedFilter
	// noLocal is set if the remote does not send the session's own messages back through it.
	noLocal bool
	// postponed is set while the remote has it from an earlier connection, and has not been asked again.
	postponed bool
	// refusal is the remote's reason, if it has refused.
	refusal string
}

func newSubscriber() subscriber {
	return subscriber{subscribed: map[string]*subscription{}, replies: map[uint16]func(*mqttconn.Packet){}}
}

// subscriptionsReady reports whether the remote has all subscriptions, so that a message sent now would be echoed.
func (s *session) subscriptionsReady() bool { return s.confirmed == s.followed && !s.subscribing() }

func (s *session) subscribing() bool { return len(s.replies) > 0 || len(s.replays) > 0 }

func (s *session) applyConfig(config linkConfig) {
	if s.followed != config.version {
		s.followed = config.version
		s.setStreams(config.routes)
		s.followBridges()
	}
	if !s.probed || s.requested == config.version {
		return
	}
	isFirst := s.requested == 0
	s.requested = config.version
	wanted := disjointFilters(config.routes)
	if err := s.recordFilters(wanted); err != nil {
		s.fail(connectionError{err})
		return
	}
	s.askForReverseBridges()
	for _, want := range wanted {
		s.keepSubscribed(want, isFirst)
	}
	for _, st := range s.streams {
		if st.fresh = false; isFirst && !st.receives() {
			s.markUnrestored(st)
		}
	}
	for _, filter := range s.record.Filters {
		if !slices.ContainsFunc(wanted, func(want wantedFilter) bool { return want.filter == filter }) {
			delete(s.subscribed, filter)
			s.unsubscribe(filter, func(*mqttconn.Packet) { s.forgetFilter(filter) })
		}
	}
	s.confirm()
}

// keepSubscribed subscribes to a filter, unless that has been done as it is wanted now.
func (s *session) keepSubscribed(want wantedFilter, isFirst bool) {
	noLocal := !want.forProxy && (s.conn.SubscriptionIDs || s.conn.Bridge)
	sub := s.subscribed[want.filter]
	if sub == nil {
		sub = new(subscription)
		s.subscribed[want.filter] = sub
	}
	// A new route under an old filter needs that filter's retained values again.
	if sub.wantedFilter == want && !slices.ContainsFunc(s.streams, func(st *stream) bool { return st.fresh && st.receives() && topic.Covers(want.filter, st.filter) }) {
		return
	}
	sub.wantedFilter, sub.noLocal = want, noLocal
	switch {
	case noLocal != slices.Contains(s.record.NoLocal, want.filter):
		// Mosquitto keeps the options that a subscription was first made with.
		s.unsubscribe(want.filter, func(*mqttconn.Packet) {})
	case isFirst && s.conn.Bridge && s.behind && slices.Contains(s.record.Granted, want.filter):
		sub.postponed = true
		return
	}
	s.subscribeTo(sub)
}

func (s *session) subscribeTo(sub *subscription) {
	request := mqttconn.Subscription{Filter: sub.filter, QoS: s.conn.MaxQoS}
	if s.conn.SubscriptionIDs {
		request.ID, request.RetainAsPublished, request.NoLocal = replayID, true, sub.noLocal
	}
	sub.postponed, s.subscribedAt = false, time.Now()
	noLocal, awaitReplay := sub.noLocal, s.beginReplay(sub)
	s.subscribe(request, func(p *mqttconn.Packet) {
		awaitReplay()
		if s.subscribed[sub.filter] != sub {
			return
		}
		s.recordAnswer(sub.filter, p.Reason == "", noLocal)
		if p.Reason == "" || s.record.Restoring && sub.refusal == "" {
			s.markLocalStale(sub.filter)
		}
		if p.Reason != "" && sub.refusal == "" {
			s.link.log.Warn("a remote refuses a subscription, so nothing comes from there", "filter", sub.filter, "cause", p.Reason)
		}
		sub.refusal = p.Reason
	})
	if s.conn.SubscriptionIDs {
		request.ID, request.SkipRetained = liveID, true
		s.subscribe(request, func(*mqttconn.Packet) {})
	}
}

func (s *session) subscribe(sub mqttconn.Subscription, then func(*mqttconn.Packet)) {
	id := s.freeID()
	s.replies[id] = then
	s.fail(s.conn.Subscribe(id, sub))
}

func (s *session) unsubscribe(filter string, then func(*mqttconn.Packet)) {
	id := s.freeID()
	s.replies[id] = then
	s.fail(s.conn.Unsubscribe(id, filter))
}

func (s *session) replied(p *mqttconn.Packet) {
	if then := s.replies[p.ID]; then != nil {
		delete(s.replies, p.ID)
		s.waited = 0
		then(p)
	}
	s.confirm()
}

// confirm marks the requested version as applied, once the retained values that follow its SUBACKs have come too.
func (s *session) confirm() {
	version := s.requested
	if s.subscribing() || s.confirmed == version {
		return
	}
	s.afterRoundTrip(func() {
		s.confirmed = version
		s.drainInbox()
		s.applyDeferred()
		s.link.setState(outlet.Connected)
		s.link.markApplied(version)
		s.reportTrouble()
	})
}

func (s *session) awaitReplies() {
	if len(s.replies) == 0 {
		return
	}
	if s.waited++; s.waited > int(mqttconn.Timeout/tick) {
		s.fail(connectionError{fmt.Errorf("no answer to SUBSCRIBE within %s", mqttconn.Timeout)})
	}
}

// subscribeAgain asks again for the subscriptions that pass a test.
func (s *session) subscribeAgain(test func(*subscription) bool) {
	for _, sub := range s.subscribed {
		if test(sub) {
			s.subscribeTo(sub)
		}
	}
}

// refusalOf is empty unless the subscription that a route needs was refused.
func (s *session) refusalOf(r route) string {
	if sub := s.subscriptionFor(r.filter); r.receives() && sub != nil && sub.refusal != "" {
		return fmt.Sprintf("the remote refuses a subscription to %s: %s", sub.filter, sub.refusal)
	}
	return ""
}
