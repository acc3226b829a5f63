package semantic

import "slices"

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
//   - it is the topic auto/<keywords> of that phrase; or
//   - both have vectors, and for each word that it lacks it has a passage that says the same; or
//   - both have vectors and they share no word, but it has a passage that says the same as the whole phrase.
//
// So "kitchen temperature" fits home/kitchen/temperature, but neither home/kitchen/light nor
// home/bedroom/temperature. Nor does "zone b" fit zone/a, "room 2" room/1, or "lights on" lights/off.
//
// A renamed topic fits as well as it does under the best of its names.
func (p *Profile) Fit(phrase Text) float64 { return bestFit(p.views(), phrase) }

func bestFit(views []*Profile, phrase Text) (best float64) {
	for _, view := range views {
		fit := view.fit(phrase)
		if fit == 0 {
			fit = view.fitByVectors(phrase)
		}
		best = max(best, fit)
	}
	return best
}

func (p *Profile) fit(phrase Text) float64 {
	var total, found, named float32
	significant := false
	for _, t := range phrase.terms {
		weight := t.role.weight()
		if weight == 0 {
			continue
		}
		total += weight
		if i, alike := p.match(&phrase.bag, t); alike >= typoLikeness && p.terms[i].role != filler {
			found += weight
			significant = significant || t.role.significant()
			if p.terms[i].places&inName != 0 {
				named += weight * alike
			}
		}
	}
	if !significant || p.contradicts(phrase) || p.opposite(&phrase.bag)&inName != 0 {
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
	asked := p.foundIn(&phrase.bag, own).share()
	if !whole && asked < 1 && !p.madeFor(phrase) {
		return 0
	}
	return float64(2*found/total+named/total+asked) / 4
}

// Fitting returns up to most of the topics that fit a phrase, best first, with the scores of
// Profile.Fit.
func (x *Index) Fitting(phrase Text, most int) []Candidate {
	var candidates []Candidate
	weight, own := phrase.weight(inBody), x.madeFor(phrase)
	promising := func(o overlap) bool { return o.reaches(mostOfPhrase, weight) || slices.Contains(own, o.name) }
	var near func(*Profile) bool
	if phrase.vector != nil {
		near = func(p *Profile) bool { return p.vectors.mayFit(&phrase) }
	}
	for _, found := range x.topics.matching(&phrase.bag, most, promising, near, func(p *Profile) float64 { return p.Fit(phrase) }) {
		p := x.topics.entries[x.topics.slots[found.name]]
		candidates = append(candidates, Candidate{Topic: p.name, Score: found.score, Keywords: phrase.matched(p)})
	}
	return candidates
}
