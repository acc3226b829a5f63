package semantic

// sameMeaning is the share of their words that two texts must have in common. It is above a
// half, so that "kitchen temperature" is not like "kitchen light".
const sameMeaning = 0.6

// Peers finds the clients whose last messages mean the same. The zero value is not usable.
type Peers struct {
	texts inverted[*Text]
}

// NewPeers returns an empty set of peers.
func NewPeers() *Peers { return &Peers{texts: newInverted[*Text]()} }

// Put sets the text of a peer. One that is not usable is like no other.
func (s *Peers) Put(key string, t Text) { s.texts.put(key, &Text{bag: t.bag}) }

// Remove removes a peer, if it is there.
func (s *Peers) Remove(key string) { s.texts.remove(key) }

// Len returns the number of peers.
func (s *Peers) Len() int { return len(s.texts.slots) }

// Like returns the keys of up to most peers whose texts mean the same as t, closest first; that
// includes the peer that sent t, if it was put. Two texts mean the same if 60% of the words of
// both together are found in the other, stop words aside.
func (s *Peers) Like(t Text, most int) []string {
	own := t.weight(inBody)
	return names(s.texts.matching(&t.bag, most, func(peer *Text) float64 {
		theirs := peer.weight(inBody)
		shared := (own*t.shareIn(&peer.bag, inBody) + theirs*peer.shareIn(&t.bag, inBody)) / (own + theirs)
		if shared >= sameMeaning && t.sharesWord(&peer.bag) && peer.sharesWord(&t.bag) {
			return float64(shared)
		}
		return 0
	}))
}
