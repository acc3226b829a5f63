package semantic

import "slices"

// This file compares a phrase with one topic, and one message with another, by their vectors. There are no rivals
// here to show how close is close enough, and vectors put siblings and opposites near each other. So the
// thresholds are high, and words have the last say.

const (
	// paraphrase is the least similarity of two passages that count as saying the same.
	paraphrase = 0.75
	// likeMessage is the same for whole messages, which have more words to differ in.
	likeMessage = 0.7
	// translation is the least at which a lone word stands for the level above a leaf. That is broad, and so is
	// fairly similar to every word of its field.
	translation = 0.85
	// maxParts bounds the inferences for a phrase. A longer one is compared only as a whole.
	maxParts = 6
)

// A part of a phrase is a significant word, or a run of Chinese characters.
type part struct {
	words  []word
	vector *Vector
}

// EmbeddedPhrase returns a phrase with the vectors that Profile.Fit compares.
func (t Text) EmbeddedPhrase(source VectorSource) Text {
	var parts []part
	var significant []word
	inRun := false
	for _, w := range t.words {
		if !w.significant() {
			inRun = false
			continue
		}
		if significant = append(significant, w); !inRun || w.role != character {
			parts = append(parts, part{})
		}
		last := &parts[len(parts)-1]
		last.words, inRun = append(last.words, w), w.role == character
	}
	if t.vector, t.parts = source.of(significant), nil; len(parts) <= maxParts {
		for _, p := range parts {
			t.parts = append(t.parts, part{p.words, source.of(p.words)})
		}
	}
	return t
}

// Vectors returns those that an embedded text holds. Some may be nil.
func (t Text) Vectors() []*Vector {
	all := []*Vector{t.vector}
	for _, p := range t.parts {
		all = append(all, p.vector)
	}
	return all
}

// paraphrases returns the similarity of v to the closest of the topic's passages, if that says the same, or else 0.
func (t *TopicVectors) paraphrases(v *Vector, forParent float32) float32 {
	best := v.atLeast(paraphrase, t.description)
	for _, n := range t.names {
		best = max(best, v.atLeast(paraphrase, n.whole), v.atLeast(paraphrase, n.leaf), v.atLeast(forParent, n.parent))
	}
	for _, example := range t.examples {
		best = max(best, v.atLeast(paraphrase, example))
	}
	return best
}

// mayFit is a quick test that is true of every phrase that fitByVectors accepts.
func (t *TopicVectors) mayFit(phrase *Text) bool {
	return t != nil && phrase.vector != nil && (t.paraphrases(phrase.vector, paraphrase) > 0 ||
		slices.ContainsFunc(phrase.parts, func(p part) bool { return t.paraphrases(p.vector, paraphrase) > 0 }))
}

// fitByVectors is for a topic that lacks some of a phrase's words. It scores at most 0.5, so less than most that have them.
func (p *Profile) fitByVectors(phrase Text) float64 {
	if !p.vectors.mayFit(&phrase) || p.contradicts(phrase) || p.opposite(&phrase.bag)&(inName|inBody) != 0 {
		return 0
	}
	has := func(w word) bool { return p.has(&phrase.bag, phrase.terms[phrase.find(w.key)]) }
	lacks := func(w word) bool { return !has(w) }
	// Numbers are left out of passages, so they must be there as words.
	if slices.ContainsFunc(phrase.words, func(w word) bool { return w.role == number && lacks(w) }) {
		return 0
	}
	var least float32
	if len(phrase.parts) > 1 {
		least = 1
		for _, own := range phrase.parts {
			if slices.ContainsFunc(own.words, lacks) {
				least = min(least, p.vectors.paraphrases(own.vector, paraphrase))
			}
		}
	}
	// A shared word makes the whole similar, whatever the other words say.
	if !slices.ContainsFunc(phrase.words, func(w word) bool { return w.significant() && has(w) }) {
		least = max(least, p.vectors.paraphrases(phrase.vector, translation))
	}
	return float64(min(least, 1) / 2)
}

// likeByVectors returns the similarity of two messages that say the same in other words, or else 0.
func (t *peer) likeByVectors(other *peer) float32 {
	similarity := t.vector.atLeast(likeMessage, other.vector)
	if similarity == 0 || t.opposite(&other.bag) != 0 {
		return 0
	}
	// Messages that are the same but for one word differ in just what matters.
	ours, theirs := t.foundIn(&other.bag, inBody), other.foundIn(&t.bag, inBody)
	replaced := func(c coverage) bool { return c.found > 0 && c.found < c.total && c.total-c.found <= 1 }
	if replaced(ours) && replaced(theirs) {
		return 0
	}
	return min(similarity, 1)
}
