package semantic

import (
	"math"
	"math/bits"
)

// A contest compares a text with the topics of its shortlist. Rarity is counted within the
// shortlist and not the catalogue, so that it means the same among ten topics as among 100,000,
// and owes nothing to topics that the asker may not use.
type contest struct {
	text   Text
	topics []*Profile
	links  [][]link // by topic, then by term of the text

	holders map[key]int // how many of the topics have each of their terms
	terms   []demand    // by term of the text
	pairs   []demand    // by pair of the text
	pairsIn [][]places  // by topic, then by pair of the text
}

// A link leads from a term of the text to its match in a topic.
type link struct {
	term  int
	alike float32 // 0 if there is no match
}

// A demand sums up how the topics answer one term or pair of the text.
type demand struct {
	holders int
	named   bool
	usage   float32 // mean over the topics
	rarity  float32
}

func newContest(t Text, topics []*Profile) *contest {
	c := &contest{
		text: t, topics: topics,
		links: make([][]link, len(topics)), pairsIn: make([][]places, len(topics)),
		terms: make([]demand, len(t.terms)), pairs: make([]demand, len(t.pairs)),
	}
	size := 0
	for _, p := range topics {
		size += len(p.terms)
	}
	c.holders = make(map[key]int, size/2)
	for n, p := range topics {
		for _, own := range p.terms {
			c.holders[own.key]++
		}
		c.links[n], c.pairsIn[n] = make([]link, len(t.terms)), make([]places, len(t.pairs))
		for i, asked := range t.terms {
			if at, alike := p.match(&t.bag, asked); alike > 0 {
				c.links[n][i] = link{at, alike}
				c.terms[i].count(p, p.terms[at].places, len(topics))
			}
		}
		for i, asked := range t.pairs {
			if c.pairsIn[n][i] = p.pairPlaces(asked.hash); c.pairsIn[n][i] != 0 {
				c.pairs[i].count(p, c.pairsIn[n][i], len(topics))
			}
		}
	}
	for _, demands := range [][]demand{c.terms, c.pairs} {
		for i := range demands {
			demands[i].rarity = rarity(demands[i].holders)
		}
	}
	return c
}

func (d *demand) count(p *Profile, in places, topics int) {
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

// strength is role.weight, with a little for the words that are never missed.
func (r role) strength() float32 { return max(r.weight(), 0.25) }

// undecided tells whether the text gives no reason to prefer one of two topics: it finds the
// same words in the same parts of both, and leaves some of each name unmentioned.
func (c *contest) undecided(a, b int) bool {
	first, second := c.topics[a], c.topics[b]
	for i, t := range c.text.terms {
		x, y := c.links[a][i], c.links[b][i]
		if x.alike != y.alike {
			return false
		}
		if x.alike > 0 && t.role != filler && kinds(first.terms[x.term].places) != kinds(second.terms[y.term].places) {
			return false
		}
	}
	return first.hasUnasked(&c.text.bag, second) && second.hasUnasked(&c.text.bag, first)
}

// kinds reduces places to the name, or else the description or examples.
func kinds(in places) places {
	if in&inName != 0 {
		return inName
	}
	return in&inBody | min(in&inExamples, inExample)
}

// hasUnasked tells whether p's name has a word that is in neither the text nor the rival.
func (p *Profile) hasUnasked(text *bag, rival *Profile) bool {
	for _, t := range p.terms {
		if t.places&inName != 0 && t.role != detail && text.find(t.key) < 0 && rival.find(t.key) < 0 {
			return true
		}
	}
	return false
}
