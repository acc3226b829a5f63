package proxy

import "errors"

// A remote that throttles, as AWS IoT does, can drop a PUBLISH without a word. MQTT 5 allows
// it to be sent again only on a new connection [MQTT-4.4.0-1], so the session ends.
var errUnacknowledged = errors.New("the remote leaves messages unacknowledged, so they are sent again; if it throttles, set the remote's max_rate")

// An ackWatch times the oldest parcel in flight.
type ackWatch struct {
	launch uint64
	ticks  int
	// pinged is set once a ping follows the parcel. Its answer sets read, and starts ticks again.
	pinged, read bool
}

// checkOverdue gives the remote its time only from when it has read the parcel, so a slow line is not taken for a refusal.
func (s *session) checkOverdue() {
	var oldest *parcel
	for _, p := range s.flights {
		if oldest == nil || p.launch < oldest.launch {
			oldest = p
		}
	}
	if oldest == nil {
		s.ackWatch = nil
		return
	}
	if s.ackWatch == nil || s.ackWatch.launch != oldest.launch {
		s.ackWatch = &ackWatch{launch: oldest.launch}
	}
	w, keepalive := s.ackWatch, int(s.conn.Keepalive/tick)
	switch w.ticks++; {
	case !w.pinged && w.ticks > keepalive/10:
		w.pinged = true
		s.after(func() { w.read, w.ticks = true, 0 })
	case w.read && w.ticks > keepalive/4:
		s.link.unacknowledged = true
		s.fail(unrelated{errUnacknowledged})
	}
}
