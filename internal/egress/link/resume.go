package link

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/storage"
)

// resumption is the part of a session that knows what the remote has kept from earlier connections.
type resumption struct {
	// record is as it was last saved.
	record storage.RemoteSession
	// expired is set if the remote ended the last session when it had said that it would. That
	// is no sign that it has lost its retained values.
	expired bool
}

// resume compares the remote's CONNACK with the record.
func (s *session) resume() {
	l := s.link
	s.record = s.inbound.Session()
	shortened := s.conn.SessionExpiry < mqttconn.SessionExpiry
	if shortened && l.sessionEnds.IsZero() && s.target.Session == mqttconn.Persistent {
		l.log.Info("a remote limits how long it keeps messages during an outage", "session_expiry", s.conn.SessionExpiry)
	}
	address := s.address.Endpoint.HostPort()
	if !s.conn.Resumed {
		s.beginAfresh(shortened)
	} else if s.record.Address != "" && s.record.Address != address {
		s.record.Restoring = true // this may be another broker, which has not had the latest values
		s.link.notLost = map[string]bool{}
	}
	s.record.Address = address
	s.inbound.SaveSession(s.record)
	s.loadEchoes()
}

// beginAfresh is for a remote that has no session.
func (s *session) beginAfresh(shortened bool) {
	l := s.link
	// After a restart, the length of the outage is not known.
	s.expired = l.sessionIsOver() || shortened && l.sessionEnds.IsZero()
	if len(s.record.Filters) > 0 && s.conn.SessionExpiry > 0 {
		l.log.Warn("a remote has no session for this broker, so messages published there meanwhile are missed", "expired", s.expired)
	}
	clear(l.restored)
	l.notLost = map[string]bool{}
	s.record = storage.RemoteSession{Restoring: true, Bridges: s.record.Bridges, BrokerID: s.record.BrokerID, ReverseBridges: s.record.ReverseBridges}
}

// sessionIsOver reports whether the Session Expiry has passed since the last connection.
func (l *link) sessionIsOver() bool {
	return !l.sessionEnds.IsZero() && time.Now().After(l.sessionEnds)
}

// recordFilters stores filters before they are subscribed to, so that a crash cannot leave a subscription at
// the remote which this broker does not know of.
func (s *session) recordFilters(wanted []wantedFilter) error {
	all := slices.Clone(s.record.Filters)
	for _, want := range wanted {
		all = append(all, want.filter)
	}
	slices.Sort(all)
	if all = slices.Compact(all); len(all) == len(s.record.Filters) {
		return nil
	}
	s.record.Filters = all
	return s.link.options.Store.Wait(s.inbound.SaveSession(s.record))
}

// recordAnswer stores what the remote has made of a subscription.
func (s *session) recordAnswer(filter string, granted, noLocal bool) {
	r := &s.record
	if noLocal = noLocal && granted; granted != slices.Contains(r.Granted, filter) || noLocal != slices.Contains(r.NoLocal, filter) {
		r.Granted, r.NoLocal = with(r.Granted, filter, granted), with(r.NoLocal, filter, noLocal)
		s.inbound.SaveSession(s.record)
	}
}

// forgetFilter removes an unsubscribed filter from the record, unless it has been subscribed to again.
func (s *session) forgetFilter(filter string) {
	if _, again := s.subscribed[filter]; !again {
		r := &s.record
		r.Filters, r.Granted, r.NoLocal = with(r.Filters, filter, false), with(r.Granted, filter, false), with(r.NoLocal, filter, false)
		s.inbound.SaveSession(s.record)
	}
}

// checkRestored ends the restoring once each local value has been found at the remote, or queued for it.
func (s *session) checkRestored() {
	if !s.record.Restoring || !s.subscriptionsReady() || len(s.deferred) > 0 || s.hasBridges && s.behind {
		return
	}
	for _, stale := range []map[string]staleValue{s.lookingUp, s.link.stale} {
		for _, d := range stale {
			if d.localOnly {
				return
			}
		}
	}
	s.record.Restoring, s.link.notLost = false, map[string]bool{}
	s.inbound.SaveSession(s.record)
}

// storedSession is the record, for use between connections.
func (l *link) storedSession() storage.RemoteSession {
	inbound := l.options.OpenInbound(l.name)
	defer inbound.Close()
	return inbound.Session()
}

func (l *link) forgetSession() {
	inbound := l.options.OpenInbound(l.name)
	defer inbound.Close()
	if l.synced.load() == nil { // otherwise the store has stopped
		l.synced.forgetWhere(func(string) bool { return true })
	}
	inbound.SaveSession(storage.RemoteSession{})
	clear(l.stale)
	clear(l.restored)
}
