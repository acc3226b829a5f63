package link

import "slices"

// setOverlapping tells each bridge's stream which others can have messages on its topics.
func (s *session) setOverlapping() {
	for _, st := range s.streams {
		st.overlapping = nil
		s.byFilter.Overlapping(st.filter, func(other *stream) {
			if other != st && !st.isProxy() && !other.isProxy() {
				st.overlapping = append(st.overlapping, other)
			}
		})
	}
}

// isOldest reports whether no overlapping stream has a message to send that was published before a stream's next.
// One topic's messages are in several outlets if bridges overlap that have conditions, or were made at different times.
func (s *session) isOldest(st *stream) bool {
	stamp := st.messages[st.sent].Stamp
	return s.link.poison.source != nil || !slices.ContainsFunc(st.overlapping, func(other *stream) bool {
		switch {
		case other.source.closed():
			return false
		case other.halted:
			return other.messages[0].Stamp < stamp
		case other.sent < len(other.messages):
			return other.messages[other.sent].Stamp < stamp
		}
		return other.next < other.source.tail() // it has yet to be read
	})
}
