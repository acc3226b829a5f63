package semantic

import "math"

// mostOfPhrase is the share of a phrase that a topic needs, if the phrase holds its whole name.
const mostOfPhrase = 0.6

// Fit is Profile.Fit for a topic that is tested once.
func (a *Analyzer) Fit(phrase Text, topic Topic) float64 {
	return a.Profile(topic).Fit(phrase)
}

// Fit returns 0 if the topic does not fit the phrase, and otherwise how well it does, up to 1.
// Stop words aside, and allowing for synonyms, inflections and typos, a topic fits if
//
//   - its name, description, examples and samples hold every word of the phrase; or
//   - they hold 60% of the words, and the phrase holds every word of the name (bar the first of
//     three or more levels), so that it only adds detail to the name; or
//   - it is the topic auto/<keywords> of that phrase.
//
// So "kitchen temperature" fits home/kitchen/temperature, but neither home/kitchen/light nor
// home/bedroom/temperature.
func (p *Profile) Fit(phrase Text) float64 {
	var total, found, named float32
	telling := false
	for _, t := range phrase.terms {
		weight := t.role.weight()
		if weight == 0 {
			continue
		}
		total += weight
		if i, alike := p.match(&phrase.bag, t); alike >= typoLikeness && p.terms[i].role != filler {
			found += weight
			telling = telling || t.role.telling()
			if p.terms[i].places&inName != 0 {
				named += weight * alike
			}
		}
	}
	if !telling {
		return 0
	}
	whole := found == total
	if !whole && found < mostOfPhrase*total && !p.madeFor(phrase) {
		return 0
	}
	own := inBranch | inLeaf
	if p.weight(inBranch) == 0 {
		own = inName
	}
	asked := p.shareIn(&phrase.bag, own)
	if !whole && asked < 1 && !p.madeFor(phrase) {
		return 0
	}
	return float64(2*found/total+named/total+asked) / 4
}

func (p *Profile) madeFor(t Text) bool {
	return p.isAuto() && p.name == t.autoName()
}

func (p *Profile) isAuto() bool {
	return len(p.name) > len(AutoPrefix) && p.name[:len(AutoPrefix)] == AutoPrefix
}

// shareIn returns how much of the given places of b is found in other, from 0 to 1.
func (b *bag) shareIn(other *bag, in places) float32 {
	var total, found float32
	for _, t := range b.terms {
		if weight := t.role.weight(); weight > 0 && t.places&in != 0 {
			total += weight
			if i, alike := other.match(b, t); alike >= typoLikeness && other.terms[i].role != filler {
				found += weight
			}
		}
	}
	return ratio(found, total)
}

func ratio(part, whole float32) float32 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

// Fitting returns up to most of the topics that fit a phrase, best first, with the scores of
// Profile.Fit.
func (x *Index) Fitting(phrase Text, most int) []Candidate {
	var candidates []Candidate
	for _, found := range x.topics.matching(&phrase.bag, most, func(p *Profile) float64 { return p.Fit(phrase) }) {
		p := x.topics.entries[x.topics.slots[found.name]]
		candidates = append(candidates, Candidate{Topic: p.name, Score: found.score, Keywords: phrase.matched(p)})
	}
	return candidates
}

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

// Len returns the number of phrases.
func (s *Phrases) Len() int { return len(s.phrases.slots) }

// Fitting returns the keys of all the phrases that a topic fits, best first.
func (s *Phrases) Fitting(topic Topic) []string {
	if s.Len() == 0 {
		return nil
	}
	p := s.analyzer.Profile(topic)
	return names(s.phrases.matching(&p.bag, math.MaxInt, func(phrase *Text) float64 { return p.Fit(*phrase) }))
}

func names(found []scored) []string {
	var names []string
	for _, f := range found {
		names = append(names, f.name)
	}
	return names
}
