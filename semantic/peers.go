package semantic

// sameMeaning is the share of their words that two texts must have in common. It is above a
// half, so that "kitchen temperature" is not like "kitchen light".
const sameMeaning = 0.6

// Peers finds the clients whose last messages mean the same. The zero value is not usable.
type Peers struct {
	texts inverted[*bag]
}

// NewPeers returns an empty set of peers.
func NewPeers() *Peers { return &Peers{texts: newInverted[*bag]()} }

// Put sets the text of a peer. One that is not usable is like no other.
func (s *Peers) Put(key string, t Text) { s.texts.put(key, t.subject()) }

// Remove removes a peer, if it is there.
func (s *Peers) Remove(key string) { s.texts.remove(key) }

// Len returns the number of peers.
func (s *Peers) Len() int { return len(s.texts.slots) }

// Like returns the keys of up to most peers whose texts mean the same as t, closest first; that
// includes the peer that sent t, if it was put. Two texts mean the same if 60% of the words of
// both together are found in the other, stop words aside. Words such as battery and rssi count
// only in a text that has no others.
func (s *Peers) Like(t Text, most int) []string {
	own := t.subject()
	weight := own.weight(inBody)
	promising := func(o overlap) bool { return o.reaches(sameMeaning, (weight+o.weight)/2) }
	return names(s.texts.matching(own, most, promising, func(peer *bag) float64 {
		ours, theirs := own.foundIn(peer, inBody), peer.foundIn(own, inBody)
		shared := ratio(ours.found+theirs.found, ours.total+theirs.total)
		if shared >= sameMeaning && own.shares(peer, role.significant) && peer.shares(own, role.significant) {
			return float64(shared)
		}
		return 0
	}))
}
