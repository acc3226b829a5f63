package proxy

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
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
	s.record = s.inlet.Session()
	shortened := s.conn.SessionExpiry < mqttconn.SessionExpiry
	if shortened && l.sessionEnds.IsZero() {
		l.log.Info("a remote limits how long it keeps messages during an outage", "session_expiry", s.conn.SessionExpiry)
	}
	if s.conn.Resumed {
		return
	}
	// After a restart, the length of the outage is not known.
	s.expired = l.sessionIsOver() || shortened && l.sessionEnds.IsZero()
	if len(s.record.Filters) > 0 && s.conn.SessionExpiry > 0 {
		l.log.Warn("a remote has no session for this broker, so messages published there meanwhile are missed", "expired", s.expired)
	}
	clear(l.carried)
	s.record.Filters, s.record.Restoring = nil, true
	s.inlet.SaveSession(s.record)
}

// sessionIsOver reports whether the Session Expiry has passed since the last connection.
func (l *link) sessionIsOver() bool {
	return !l.sessionEnds.IsZero() && time.Now().After(l.sessionEnds)
}

// recordFilters must come before they are subscribed to, so that no crash leaves one unknown.
func (s *session) recordFilters(filters []string) error {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.record.Filters, filters))))
	if len(all) == len(s.record.Filters) {
		return nil
	}
	s.record.Filters = all
	return s.link.options.Commits.Wait(s.inlet.SaveSession(s.record))
}

// forgetFilter takes one that the remote has dropped, unless it has been asked for again.
func (s *session) forgetFilter(filter string) {
	if _, again := s.subscribed[filter]; !again {
		s.record.Filters = slices.DeleteFunc(slices.Clone(s.record.Filters), func(f string) bool { return f == filter })
		s.inlet.SaveSession(s.record)
	}
}

// checkRestored ends the restoring once each local value has been found at the remote, or queued for it.
func (s *session) checkRestored() {
	if !s.record.Restoring || !s.inForce() || len(s.deferred) > 0 {
		return
	}
	for _, doubts := range []map[string]doubt{s.asked, s.link.doubts} {
		for _, d := range doubts {
			if d.held {
				return
			}
		}
	}
	s.record.Restoring = false
	s.inlet.SaveSession(s.record)
}

// hasSession reports whether the record says that the remote may have one.
func (l *link) hasSession() bool {
	inlet := l.options.OpenInlet(l.name)
	defer inlet.Close()
	return len(inlet.Session().Filters) > 0
}

func (l *link) forgetSession() {
	inlet := l.options.OpenInlet(l.name)
	defer inlet.Close()
	inlet.SaveSession(storage.RemoteSession{})
	clear(l.doubts)
	clear(l.carried)
}
