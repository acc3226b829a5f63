package link

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/topic"
)

// With Retain As Published, a live message can look like one that is sent on subscribing.
// So a filter is subscribed to under replayID, and at once again, asking for no retained
// values, under liveID.
const (
	replayID = 1 + iota
	liveID
)

// subscriber is the part of a session that keeps the remote's subscriptions in step with the routes.
type subscriber struct {
	probed bool
	// These are versions of the link's config. The streams match followed, SUBSCRIBE has been sent for
	// requested, and the remote has answered for confirmed.
	followed, requested, confirmed uint64
	// subscribed has the filters that were asked for, each with the remote's reason if it refused.
	subscribed map[string]string
	replies    map[uint16]func(*mqttconn.Packet)
	// waited is the ticks for which replies have been awaited, with nothing coming.
	waited int
}

func newSubscriber() subscriber {
	return subscriber{subscribed: map[string]string{}, replies: map[uint16]func(*mqttconn.Packet){}}
}

// subscriptionsReady reports whether the remote has all subscriptions, so that a message sent now would be echoed.
func (s *session) subscriptionsReady() bool { return s.confirmed == s.followed && len(s.replies) == 0 }

func (s *session) applyConfig(config linkConfig) {
	if s.followed != config.version {
		s.followed = config.version
		s.setStreams(config.routes)
	}
	if !s.probed || s.requested == config.version {
		return
	}
	s.requested = config.version
	wanted := widest(config.routes)
	if err := s.recordFilters(wanted); err != nil {
		s.fail(connectionError{err})
		return
	}
	for _, filter := range wanted {
		// A new route under an old filter needs that filter's retained values again.
		_, known := s.subscribed[filter]
		if !known || slices.ContainsFunc(s.streams, func(st *stream) bool { return st.fresh && topic.Covers(filter, st.filter) }) {
			s.subscribeRoute(filter)
		}
	}
	for _, st := range s.streams {
		st.fresh = false
	}
	for _, filter := range s.record.Filters {
		if !slices.Contains(wanted, filter) {
			s.unsubscribe(filter)
		}
	}
	s.confirm()
}

// widest returns the filters that no other covers.
func widest(routes []route) (filters []string) {
	for _, r := range routes {
		if !slices.ContainsFunc(filters, func(f string) bool { return topic.Covers(f, r.filter) }) {
			filters = append(slices.DeleteFunc(filters, func(f string) bool { return topic.Covers(r.filter, f) }), r.filter)
		}
	}
	return filters
}

func (s *session) subscribeRoute(filter string) {
	sub := mqttconn.Subscription{Filter: filter, QoS: s.conn.MaxQoS}
	if s.conn.SubscriptionIDs {
		sub.ID, sub.RetainAsPublished = replayID, true
	}
	before := s.subscribed[filter]
	s.subscribed[filter], s.subscribedAt = before, time.Now()
	s.subscribe(sub, func(p *mqttconn.Packet) {
		if _, wanted := s.subscribed[filter]; !wanted {
			return
		}
		if p.Reason == "" || s.record.Restoring && before == "" {
			s.markLocalStale(filter)
		}
		if p.Reason != "" && before == "" {
			s.link.log.Warn("a remote refuses a subscription, so local subscribers get nothing", "filter", filter, "cause", p.Reason)
		}
		s.subscribed[filter] = p.Reason
	})
	if s.conn.SubscriptionIDs {
		sub.ID, sub.SkipRetained = liveID, true
		s.subscribe(sub, func(*mqttconn.Packet) {})
	}
}

func (s *session) subscribe(sub mqttconn.Subscription, then func(*mqttconn.Packet)) {
	id := s.freeID()
	s.replies[id] = then
	s.fail(s.conn.Subscribe(id, sub))
}

func (s *session) unsubscribe(filter string) {
	delete(s.subscribed, filter)
	id := s.freeID()
	s.replies[id] = func(*mqttconn.Packet) { s.forgetFilter(filter) }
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
	if len(s.replies) > 0 || s.confirmed == version {
		return
	}
	s.afterRoundTrip(func() {
		s.confirmed = version
		s.drainInbox()
		s.applyDeferred()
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

// retryRefused lets a change of the remote's ACL take effect.
func (s *session) retryRefused() {
	for _, filter := range slices.Collect(maps.Keys(s.subscribed)) {
		if s.subscribed[filter] != "" {
			s.subscribeRoute(filter)
		}
	}
}

// refusalOf is empty unless the subscription that covers a route's filter was refused.
func (s *session) refusalOf(filter string) string {
	for wide, reason := range s.subscribed {
		if reason != "" && topic.Covers(wide, filter) {
			return fmt.Sprintf("the remote refuses a subscription to %s: %s", wide, reason)
		}
	}
	return ""
}
