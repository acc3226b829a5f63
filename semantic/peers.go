package semantic

// sameMeaning is the share of their words that two texts must have in common. It is above a
// half, so that "kitchen temperature" is not like "kitchen light".
const sameMeaning = 0.6

// Peers finds the clients whose last messages mean the same. The zero value is not usable.
type Peers struct {
	texts inverted[*peer]
}

// A peer is the subject of a message. JSON has no vector here, since a model finds any two lists of keys alike.
type peer struct {
	bag
	vector *Vector
}

func peerOf(t Text) *peer {
	if t.structured {
		t.vector = nil
	}
	return &peer{*t.subject(), t.vector}
}

// NewPeers returns an empty set of peers.
func NewPeers() *Peers { return &Peers{texts: newInverted[*peer]()} }

// Put sets the text of a peer. One that is not usable is like no other.
func (s *Peers) Put(key string, t Text) { s.texts.put(key, peerOf(t)) }

// Remove removes a peer, if it is there.
func (s *Peers) Remove(key string) { s.texts.remove(key) }

// Len returns the number of peers.
func (s *Peers) Len() int { return len(s.texts.slots) }

// Like returns the keys of up to most peers whose texts mean the same as t, closest first; that
// includes the peer that sent t, if it was put. Two texts mean the same if 60% of the words of
// both together are found in the other, stop words aside. Words such as battery and rssi count
// only in a text that has no others. Two embedded texts that are not JSON also mean the same if their
// vectors are close, unless they differ in just one word. Texts with opposite words never mean the same.
func (s *Peers) Like(t Text, most int) []string {
	own := peerOf(t)
	weight := own.weight(inBody)
	promising := func(o overlap) bool { return o.reaches(sameMeaning, (weight+o.weight)/2) }
	var near func(*peer) bool
	if own.vector != nil {
		near = func(other *peer) bool { return own.vector.atLeast(likeMessage, other.vector) > 0 }
	}
	return names(s.texts.matching(&own.bag, most, promising, near, func(other *peer) float64 {
		if own.opposite(&other.bag) != 0 {
			return 0
		}
		ours, theirs := own.foundIn(&other.bag, inBody), other.foundIn(&own.bag, inBody)
		shared := ratio(ours.found+theirs.found, ours.total+theirs.total)
		if shared >= sameMeaning && own.shares(&other.bag, role.significant) && other.shares(&own.bag, role.significant) {
			return float64(shared)
		}
		return float64(own.likeByVectors(other))
	}))
}
