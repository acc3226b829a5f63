package semantic

import (
	"math"
	"math/bits"
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

func (c *comparison) evidence() []ranker.Evidence {
	all := make([]ranker.Evidence, len(c.topics))
	shared := c.measureText()
	for n := range c.topics {
		all[n] = shared
		c.measureTerms(&all[n], n)
		c.measurePairs(&all[n], n)
		c.measureTopic(&all[n], n)
	}
	c.measureClues(all)
	c.measureFields(all)
	c.measureNames(all)
	measureLead(all, ranker.Cosine, ranker.CosineLead)
	measureLead(all, ranker.FoundStrength, ranker.StrengthLead)
	measureLead(all, ranker.Likelihood, ranker.LikelihoodLead)
	measureLead(all, ranker.TextInName, ranker.NameLead)
	if c.similarities != nil {
		c.measureVectors(all)
	}
	return all
}

func log1p(x float32) float32 { return float32(math.Log1p(float64(x))) }

func flag(set bool) float32 {
	if set {
		return 1
	}
	return 0
}

func (c *comparison) measureText() (e ranker.Evidence) {
	var total, known float32
	for i, t := range c.text.terms {
		total += t.role.rankWeight()
		if c.terms[i].holders > 0 {
			known += t.role.rankWeight()
		}
	}
	e[ranker.Structured], e[ranker.Chinese] = flag(c.text.structured), flag(c.text.hasHan())
	e[ranker.TextKnown] = ratio(known, total)
	e[ranker.TextSize] = log1p(total) / 2
	e[ranker.Rivals] = log1p(float32(len(c.topics)-1)) / 3
	return e
}

// measureTerms measures what the topic has of the text.
func (c *comparison) measureTerms(e *ranker.Evidence, n int) {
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
		e[ranker.TextFound] += found
		e[ranker.TextFoundRare] += found * d.rarity
		e[ranker.FoundWeight] += weight * usage * d.rarity
		e[ranker.Likelihood] += t.role.strength() * surprise(usage, d)
		if d.holders > 0 {
			known += weight * d.rarity
		}
		if weight == 0 {
			fillers += d.rarity
			e[ranker.FillersFound] += d.rarity * usage
		}
		if in&inName != 0 {
			e[ranker.TextInName] += found
		}
		if in&inBody != 0 {
			e[ranker.TextInDescription] += found
		}
		if l.alike < typoLikeness {
			e[ranker.TextInexact] += found
		}
		if d.holders == 1 {
			e[ranker.TextOnlyHere] += found
		}
		if in == 0 && d.named {
			e[ranker.TextInRivalName] += weight
		}
	}
	e[ranker.MissedWeight] = log1p(total-e[ranker.TextFound]) / 2
	for _, share := range []ranker.Feature{
		ranker.TextFound, ranker.TextInName, ranker.TextInDescription, ranker.TextInexact, ranker.TextOnlyHere, ranker.TextInRivalName,
	} {
		e[share] = ratio(e[share], total)
	}
	e[ranker.TextFoundRare] = ratio(e[ranker.TextFoundRare], known)
	e[ranker.FoundStrength] = ratio(e[ranker.FoundWeight], known)
	e[ranker.FoundWeight] = log1p(e[ranker.FoundWeight])
	e[ranker.FillersFound] /= 1 + fillers
	e[ranker.Likelihood] = ratio(e[ranker.Likelihood], strength)
}

// surprise is the log of how much more a topic uses a word than the shortlist does.
func surprise(usage float32, d termStats) float32 {
	if usage == 0 {
		return 0
	}
	return log1p(usage / (d.usage + 0.05))
}

func (c *comparison) measurePairs(e *ranker.Evidence, n int) {
	var examples [maxExamples]float32
	for i, in := range c.pairsIn[n] {
		for in := uint32(in / inExample); in != 0; in &= in - 1 {
			examples[bits.TrailingZeros32(in)] += c.pairs[i].rarity
		}
		if in != 0 {
			e[ranker.PairsFound] += c.pairs[i].rarity
		}
		if in&inName != 0 {
			e[ranker.PairsInName]++
		}
	}
	e[ranker.PairsFound] /= float32(len(c.pairs) + 1)
	var namePairs float32
	for _, own := range c.topics[n].pairs {
		if own.places&inName != 0 {
			namePairs++
		}
	}
	e[ranker.BestPhrasing] = slices.Max(examples[:]) / float32(len(c.pairs)+1)
	e[ranker.NamePairsFound] = ratio(e[ranker.PairsInName], namePairs)
	e[ranker.PairsInName] = log1p(e[ranker.PairsInName])
}

// measureTopic measures what the text has of the topic.
func (c *comparison) measureTopic(e *ranker.Evidence, n int) {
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
	e[ranker.NameFound], e[ranker.NameFoundRare] = name.share(), nameRare.share()
	e[ranker.NameMissed] = log1p(name.total - name.found)
	e[ranker.NameFillersFound] = log1p(nameFillers.found)
	e[ranker.NameFillersMissed] = log1p(nameFillers.total - nameFillers.found)
	e[ranker.LeafFound], e[ranker.RootFound], e[ranker.CoreFound] = leaf.share(), root.share(), core.share()
	e[ranker.Cosine] = ratio(product, float32(math.Sqrt(float64(squares*textSquares))))
	for _, example := range examples[:p.examples] {
		overlap := ratio(2*example.found, example.total+textWeight)
		e[ranker.BestExample] = max(e[ranker.BestExample], overlap)
		e[ranker.BestExampleFound] = max(e[ranker.BestExampleFound], example.share())
		e[ranker.MeanExample] += overlap / float32(p.examples)
	}
	// Beyond the numbers that it was fitted on, the model would only be extrapolating.
	e[ranker.Examples] = log1p(float32(min(p.examples, 10))) / 2
	e[ranker.OtherScript] = flag(c.text.hasHan() != p.hasHan())
	e[ranker.Opposed] = 3 * p.usage(p.opposite(&c.text.bag))
	e[ranker.Described] = min(1, p.weight(inBody))
}

func measureLead(all []ranker.Evidence, measure, lead ranker.Feature) {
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
