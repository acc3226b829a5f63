package semantic

import (
	"math"
	"slices"
)

// Phrases finds the phrases that a topic fits.
type Phrases struct {
	analyzer *Analyzer
	phrases  inverted[*Text]
}

// NewPhrases returns an empty set of phrases.
func NewPhrases(a *Analyzer) *Phrases {
	return &Phrases{analyzer: a, phrases: newInverted[*Text]()}
}

// Add adds a phrase, or replaces the one with that key.
func (s *Phrases) Add(key string, phrase Text) { s.phrases.put(key, &phrase) }

// Remove removes a phrase, if it is there.
func (s *Phrases) Remove(key string) { s.phrases.remove(key) }

// Get returns a phrase as it was added.
func (s *Phrases) Get(key string) (phrase Text, ok bool) {
	if slot, known := s.phrases.slots[key]; known {
		return *s.phrases.entries[slot], true
	}
	return Text{}, false
}

// Len returns the number of phrases.
func (s *Phrases) Len() int { return len(s.phrases.slots) }

// Fitting returns the keys of all the phrases that a topic fits, best first.
func (s *Phrases) Fitting(topic Topic) []string {
	if s.Len() == 0 {
		return nil
	}
	p := s.analyzer.Profile(topic)
	views, auto := p.views(), isAuto(topic.Name) || slices.ContainsFunc(topic.Former, isAuto)
	promising := func(o overlap) bool { return auto || o.reaches(mostOfPhrase, o.weight) }
	var near func(*Text) bool
	if p.vectors != nil {
		near = p.vectors.mayFit
	}
	return names(s.phrases.matching(&p.bag, math.MaxInt, promising, near, func(phrase *Text) float64 { return bestFit(views, *phrase) }))
}
