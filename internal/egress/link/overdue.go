package link

import "errors"

// A remote that throttles, as AWS IoT does, can drop a PUBLISH without a word. MQTT 5 allows
// it to be sent again only on a new connection [MQTT-4.4.0-1], so the session ends.
var errUnacknowledged = errors.New("the remote leaves messages unacknowledged, so they are sent again; if it throttles, set the remote's max_rate")

// An ackWatch times the oldest message in flight.
type ackWatch struct {
	sendOrder uint64
	ticks     int
	// pinged is set once a PINGREQ has been sent after the message. Its PINGRESP sets read, and restarts ticks.
	pinged, read bool
}

// checkOverdue ends the connection if the oldest message stays unacknowledged. The time counts from when the
// remote has read the message, so a slow network is not mistaken for a refusal.
func (s *session) checkOverdue() {
	var oldest *outgoing
	for _, out := range s.inflight {
		if oldest == nil || out.sendOrder < oldest.sendOrder {
			oldest = out
		}
	}
	if oldest == nil {
		s.ackWatch = nil
		return
	}
	if s.ackWatch == nil || s.ackWatch.sendOrder != oldest.sendOrder {
		s.ackWatch = &ackWatch{sendOrder: oldest.sendOrder}
	}
	w, keepalive := s.ackWatch, int(s.conn.Keepalive/tick)
	switch w.ticks++; {
	case !w.pinged && w.ticks > keepalive/10:
		w.pinged = true
		s.afterRoundTrip(func() { w.read, w.ticks = true, 0 })
	case w.read && w.ticks > keepalive/4:
		s.link.unacknowledged = true
		s.fail(connectionError{errUnacknowledged})
	}
}
