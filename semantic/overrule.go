package semantic

import "github.com/vtmq/vtmq/semantic/ranker"

// vetoes tells whether a topic must not be chosen, however sure the model is.
func (c *comparison) vetoes(n int) bool {
	for rival := range c.topics {
		if rival != n && c.undecided(n, rival) && !c.closer(n, rival) {
			return true
		}
	}
	p, words := c.topics[n], &c.text.bag
	// The name of an auto/ topic was taken from a message, so it may be mostly words such as battery and rssi.
	if isAuto(p.viewName) {
		words = c.text.subject()
	}
	// Vectors find any two lists of JSON keys alike, so such a message must still share a word with an auto/ topic.
	needsWord := c.similarities == nil || isAuto(p.viewName) && c.text.structured
	return p.contradicts(c.text) || c.similarities != nil && p.opposite(&c.text.bag)&inName != 0 ||
		needsWord && (!p.shares(words, role.significant) || c.onlyModified(n))
}

// minCloser is how much closer than another a topic must be, for vectors to settle what the words leave open.
const minCloser = 0.03

func (c *comparison) closer(n, rival int) bool {
	return c.similarities != nil && c.similarities[n].closeness() >= c.similarities[rival].closeness()+minCloser
}

// onlyModified tells whether the text has a subject, but shares just a modifier with a topic, as
// "old shoes" does with files/old. Examples may show that such a word is the topic's own.
func (c *comparison) onlyModified(n int) bool {
	for i, t := range c.text.terms {
		l := c.matches[n][i]
		if l.alike > 0 && t.role.significant() && (!modifierKeys[t.key] || c.topics[n].terms[l.term].places&inExamples != 0) {
			return false
		}
	}
	return len(c.text.clues()) > 0
}

// obvious tells whether a topic may be chosen although the model doubts it. That is so if it alone has every
// word of the text, all in its name, and the words are several or else make up its whole last level.
func (c *comparison) obvious(n int, evidence []ranker.Evidence) bool {
	for rival := range evidence {
		if rival != n && evidence[rival][ranker.TextFound] >= nearlyAll {
			return false
		}
	}
	e := &evidence[n]
	return e[ranker.TextInName] >= nearlyAll && (c.text.weight(inBody) >= 2 || e[ranker.LeafFound] >= nearlyAll)
}

const (
	// likely is the least chance at which a topic that stands out is chosen.
	likely = 0.5
	// minLead is how much more similar than every other a topic must be, to stand out.
	minLead = 0.15
	// minCompared is how many topics it takes to show how similar an unrelated one is.
	minCompared = 3
)

// standsOut tells whether a topic is by far the closest of a catalogue so small that all of it is compared. In a larger one,
// such a lead is wrong too often. A shared word does not count, since it makes a sibling of the right topic stand out as well.
func (c *comparison) standsOut(n int, evidence []ranker.Evidence) bool {
	if len(c.similarities) < minCompared || len(c.similarities) >= nearestSize || evidence[n][ranker.AnyClue] > 0 || c.topics[n].isAuto() {
		return false
	}
	for rival, s := range c.similarities {
		if rival != n && c.similarities[n].best() < s.best()+minLead {
			return false
		}
	}
	return true
}

// undecided tells whether the text gives no reason to prefer one of two topics: it finds the
// same words in the same parts of both, and leaves some of each name unmentioned.
func (c *comparison) undecided(a, b int) bool {
	first, second := c.topics[a], c.topics[b]
	for i, t := range c.text.terms {
		x, y := c.matches[a][i], c.matches[b][i]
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

// contradicts tells whether the name gives a word one label and the text gives it another:
// room/1 and "room 2", or zone_a and "zone b".
func (p *Profile) contradicts(t Text) bool {
	var previous word
	for _, w := range t.words {
		if w.inside {
			continue
		}
		if !w.first && previous.role.significant() && isLabel(w.role, w.spelling) && p.pairPlaces(pairHash(previous.key, w.key)) == 0 {
			for _, own := range p.terms {
				if own.places&inName == 0 || !isLabel(own.role, p.spelling(own)) {
					continue
				}
				if other := pairHash(previous.key, own.key); p.pairPlaces(other)&inName != 0 && t.pairPlaces(other) == 0 {
					return true
				}
			}
		}
		previous = w
	}
	return false
}

func isLabel(r role, spelling string) bool { return r == number || r == filler && len(spelling) == 1 }
