package semantic

import (
	"math"
	"math/bits"
)

// A comparison weighs a text against the topics of its shortlist. A word's rarity is counted within the
// shortlist and not the catalogue, so that it means the same among ten topics as among 100,000, and does not
// depend on topics that the client may not use.
type comparison struct {
	text    Text
	topics  []*Profile
	matches [][]termMatch // by topic, then by term of the text

	holders map[key]int // how many of the topics have each of their terms
	terms   []termStats // by term of the text
	pairs   []termStats // by pair of the text
	pairsIn [][]places  // by topic, then by pair of the text

	similarities []similarities // by topic; nil if the words alone are compared
}

// A termMatch is the term of a topic that matches a term of the text.
type termMatch struct {
	term  int
	alike float32 // 0 if there is no match
}

// A termStats sums up how the topics use one term or pair of the text.
type termStats struct {
	holders int
	named   bool
	usage   float32 // mean over the topics
	rarity  float32
}

func newComparison(t Text, topics []*Profile) *comparison {
	c := &comparison{
		text: t, topics: topics,
		matches: make([][]termMatch, len(topics)), pairsIn: make([][]places, len(topics)),
		terms: make([]termStats, len(t.terms)), pairs: make([]termStats, len(t.pairs)),
	}
	c.holders = countHolders(topics)
	for n, p := range topics {
		c.matches[n], c.pairsIn[n] = make([]termMatch, len(t.terms)), make([]places, len(t.pairs))
		for i, asked := range t.terms {
			if at, alike := p.match(&t.bag, asked); alike > 0 {
				c.matches[n][i] = termMatch{at, alike}
				c.terms[i].count(p, p.terms[at].places, len(topics))
			}
		}
		for i, asked := range t.pairs {
			if c.pairsIn[n][i] = p.pairPlaces(asked.hash); c.pairsIn[n][i] != 0 {
				c.pairs[i].count(p, c.pairsIn[n][i], len(topics))
			}
		}
	}
	for _, stats := range [][]termStats{c.terms, c.pairs} {
		for i := range stats {
			stats[i].rarity = rarity(stats[i].holders)
		}
	}
	if comparesVectors(t, topics) {
		for _, p := range topics {
			c.similarities = append(c.similarities, p.vectors.compare(t.vector))
		}
	}
	return c
}

// countHolders returns nil for a lone topic, whose words are all as rare as can be. That spares
// a map for every name of every renamed candidate.
func countHolders(topics []*Profile) map[key]int {
	if len(topics) == 1 {
		return nil
	}
	size := 0
	for _, p := range topics {
		size += len(p.terms)
	}
	holders := make(map[key]int, size/2)
	for _, p := range topics {
		for _, own := range p.terms {
			holders[own.key]++
		}
	}
	return holders
}

func (d *termStats) count(p *Profile, in places, topics int) {
	d.holders++
	d.named = d.named || in&inName != 0
	d.usage += p.usage(in) / float32(topics)
}

// rarity falls from 1, for a word that one topic has, to 0.2 for one that a full shortlist has.
func rarity(holders int) float32 {
	return float32(1 / math.Sqrt(float64(max(holders, 1))))
}

// usage estimates the share of a topic's messages that hold a word found in those places.
func (p *Profile) usage(in places) float32 {
	uses := float32(bits.OnesCount32(uint32(in&inExamples))) / (float32(p.examples) + 1)
	if in&inName != 0 {
		uses += 0.7 * (1 - uses)
	} else if in&inBody != 0 {
		uses += 0.3 * (1 - uses)
	}
	return uses
}

// rankWeight is a role's weight when topics are ranked. Unlike weight, it counts cue words.
func (r role) rankWeight() float32 {
	if r == cue {
		return 1
	}
	return r.weight()
}

// strength is rankWeight with a minimum, so that even stop words and readings count a little.
func (r role) strength() float32 { return max(r.rankWeight(), 0.45) }
