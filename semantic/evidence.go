package semantic

import (
	"math"
	"math/bits"
	"slices"

	"github.com/vtmq/vtmq/semantic/judge"
)

func (c *comparison) evidence() []judge.Evidence {
	all := make([]judge.Evidence, len(c.topics))
	shared := c.measureText()
	for n := range c.topics {
		all[n] = shared
		c.measureTerms(&all[n], n)
		c.measurePairs(&all[n], n)
		c.measureTopic(&all[n], n)
	}
	c.measureClues(all)
	measureLead(all, judge.Cosine, judge.CosineLead)
	measureLead(all, judge.FoundStrength, judge.StrengthLead)
	measureLead(all, judge.Likelihood, judge.LikelihoodLead)
	measureLead(all, judge.TextInName, judge.NameLead)
	return all
}

func log1p(x float32) float32 { return float32(math.Log1p(float64(x))) }

func (c *comparison) measureText() (e judge.Evidence) {
	var total, known float32
	for i, t := range c.text.terms {
		total += t.role.rankWeight()
		if c.terms[i].holders > 0 {
			known += t.role.rankWeight()
		}
	}
	e[judge.TextKnown] = ratio(known, total)
	e[judge.TextSize] = log1p(total) / 2
	e[judge.Rivals] = log1p(float32(len(c.topics)-1)) / 3
	return e
}

// measureTerms measures what the topic has of the text.
func (c *comparison) measureTerms(e *judge.Evidence, n int) {
	p := c.topics[n]
	var total, known, fillers, strength float32
	for i, t := range c.text.terms {
		l, d, weight := c.matches[n][i], c.terms[i], t.role.rankWeight()
		var in places
		if l.alike > 0 {
			in = p.terms[l.term].places
		}
		found, usage := weight*l.alike, l.alike*p.usage(in)
		total += weight
		strength += t.role.strength()
		e[judge.TextFound] += found
		e[judge.TextFoundRare] += found * d.rarity
		e[judge.FoundWeight] += weight * usage * d.rarity
		e[judge.Likelihood] += t.role.strength() * surprise(usage, d)
		if d.holders > 0 {
			known += weight * d.rarity
		}
		if weight == 0 {
			fillers += d.rarity
			e[judge.FillersFound] += d.rarity * usage
		}
		if in&inName != 0 {
			e[judge.TextInName] += found
		}
		if in&inBody != 0 {
			e[judge.TextInDescription] += found
		}
		if l.alike < typoLikeness {
			e[judge.TextInexact] += found
		}
		if d.holders == 1 {
			e[judge.TextOnlyHere] += found
		}
		if in == 0 && d.named {
			e[judge.TextInRivalName] += weight
		}
	}
	e[judge.MissedWeight] = log1p(total-e[judge.TextFound]) / 2
	for _, share := range []judge.Feature{
		judge.TextFound, judge.TextInName, judge.TextInDescription, judge.TextInexact, judge.TextOnlyHere, judge.TextInRivalName,
	} {
		e[share] = ratio(e[share], total)
	}
	e[judge.TextFoundRare] = ratio(e[judge.TextFoundRare], known)
	e[judge.FoundStrength] = ratio(e[judge.FoundWeight], known)
	e[judge.FoundWeight] = log1p(e[judge.FoundWeight])
	e[judge.FillersFound] /= 1 + fillers
	e[judge.Likelihood] = ratio(e[judge.Likelihood], strength)
}

// surprise is the log of how much more a topic uses a word than the shortlist does.
func surprise(usage float32, d termStats) float32 {
	if usage == 0 {
		return 0
	}
	return log1p(usage / (d.usage + 0.05))
}

func (c *comparison) measurePairs(e *judge.Evidence, n int) {
	var examples [maxExamples]float32
	for i, in := range c.pairsIn[n] {
		for in := uint32(in / inExample); in != 0; in &= in - 1 {
			examples[bits.TrailingZeros32(in)] += c.pairs[i].rarity
		}
		if in != 0 {
			e[judge.PairsFound] += c.pairs[i].rarity
		}
		if in&inName != 0 {
			e[judge.PairsInName]++
		}
	}
	e[judge.PairsFound] /= float32(len(c.pairs) + 1)
	var namePairs float32
	for _, own := range c.topics[n].pairs {
		if own.places&inName != 0 {
			namePairs++
		}
	}
	e[judge.BestPhrasing] = slices.Max(examples[:]) / float32(len(c.pairs)+1)
	e[judge.NamePairsFound] = ratio(e[judge.PairsInName], namePairs)
	e[judge.PairsInName] = log1p(e[judge.PairsInName])
}

// measureTopic measures what the text has of the topic.
func (c *comparison) measureTopic(e *judge.Evidence, n int) {
	p := c.topics[n]
	var asked [maxTerms]float32
	var textWeight, textSquares float32
	for i, l := range c.matches[n] {
		asked[l.term] = max(asked[l.term], l.alike)
		weight := c.text.terms[i].role.strength() * c.terms[i].rarity
		textWeight += weight
		textSquares += weight * weight
	}
	var name, nameRare, nameFillers, leaf, root, core coverage
	var examples [maxExamples]coverage
	var product, squares float32
	for i, t := range p.terms {
		weight, alike := t.role.rankWeight(), asked[i]
		rare, usage := t.role.strength()*rarity(c.holders[t.key]), p.usage(t.places)
		product += alike * rare * rare * usage
		squares += rare * rare * usage * usage
		core.add(rare*usage*usage*usage, alike)
		if t.places&inName != 0 && weight > 0 {
			nameRare.add(rare, alike)
		}
		if t.places&(inBranch|inLeaf) != 0 {
			name.add(weight, alike)
			if t.role == filler {
				nameFillers.add(1, alike)
			}
		}
		if t.places&inLeaf != 0 {
			leaf.add(weight, alike)
		}
		if t.places&inRoot != 0 {
			root.add(weight, alike)
		}
		for in := uint32(t.places / inExample); in != 0; in &= in - 1 {
			examples[bits.TrailingZeros32(in)].add(rare, alike)
		}
	}
	e[judge.NameFound], e[judge.NameFoundRare] = name.share(), nameRare.share()
	e[judge.NameMissed] = log1p(name.total - name.found)
	e[judge.NameFillersFound] = log1p(nameFillers.found)
	e[judge.NameFillersMissed] = log1p(nameFillers.total - nameFillers.found)
	e[judge.LeafFound], e[judge.RootFound], e[judge.CoreFound] = leaf.share(), root.share(), core.share()
	e[judge.Cosine] = ratio(product, float32(math.Sqrt(float64(squares*textSquares))))
	for _, example := range examples[:p.examples] {
		overlap := ratio(2*example.found, example.total+textWeight)
		e[judge.BestExample] = max(e[judge.BestExample], overlap)
		e[judge.BestExampleFound] = max(e[judge.BestExampleFound], example.share())
		e[judge.MeanExample] += overlap / float32(p.examples)
	}
	// Beyond the numbers that it was fitted on, the model would only be extrapolating.
	e[judge.Examples] = log1p(float32(min(p.examples, 10))) / 2
	e[judge.Described] = min(1, p.weight(inBody))
}

func measureLead(all []judge.Evidence, measure, lead judge.Feature) {
	var first, second float32
	for i := range all {
		first, second = max(first, all[i][measure]), max(second, min(first, all[i][measure]))
	}
	for i := range all {
		if own := all[i][measure]; own == first {
			all[i][lead] = own - second
		} else {
			all[i][lead] = own - first
		}
	}
}
