package semantic

import (
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

// A clue is a word of the text that is specific enough to settle the choice alone. In Chinese it is two
// neighbouring characters, since a single one is shared mostly by chance.
type clue struct {
	term int // of the text, or -1
	pair uint32
}

func (t Text) clues() []clue {
	var clues []clue
	for i, own := range t.terms {
		if own.role == content && !genericKeys[own.key] {
			clues = append(clues, clue{term: i})
		}
	}
	for i, w := range t.words {
		if w.first || w.role != character || t.words[i-1].role != character {
			continue
		}
		if before := t.words[i-1].key; !genericKeys[before.then(w.key)] {
			clues = append(clues, clue{-1, pairHash(before, w.key)})
		}
	}
	return clues
}

// cluePlaces returns where a topic has a clue.
func (c *comparison) cluePlaces(n int, k clue) places {
	if k.term < 0 {
		return c.topics[n].pairPlaces(k.pair)
	}
	if l := c.matches[n][k.term]; l.alike >= typoLikeness {
		return c.topics[n].terms[l.term].places
	}
	return 0
}

// narrows tells whether a description has a clue as the end of a compound whose start the text
// lacks. "Air quality" is about air, and hardly about any other quality.
func (c *comparison) narrows(n int, k clue) bool {
	if k.term < 0 {
		return false
	}
	p := c.topics[n]
	end := p.terms[c.matches[n][k.term].term].key
	return slices.ContainsFunc(p.terms, func(start term) bool {
		return start.role == content && !genericKeys[start.key] &&
			p.pairPlaces(pairHash(start.key, end))&inBody != 0 && c.text.find(start.key) < 0
	})
}

// measureClues measures which topics have clues that no other topic has.
func (c *comparison) measureClues(all []ranker.Evidence) {
	sole := make([]float32, len(all))
	stated, narrowed := make([]bool, len(all)), make([]bool, len(all))
	var soleTotal float32
	clues := c.text.clues()
	for _, k := range clues {
		holders, holder := 0, 0
		for n := range c.topics {
			if c.cluePlaces(n, k) != 0 {
				holders, holder = holders+1, n
				all[n][ranker.AnyClue] = 1
			}
		}
		if holders != 1 {
			continue
		}
		sole[holder]++
		soleTotal++
		switch in := c.cluePlaces(holder, k); {
		case in&(inLeaf|inBody) == 0:
			// The upper levels of a name are too broad to say what a topic is about.
		case in&inName == 0 && c.narrows(holder, k):
			narrowed[holder] = true
		default:
			stated[holder] = true
		}
	}
	for n, p := range c.topics {
		e := &all[n]
		e[ranker.OwnClues], e[ranker.RivalClues] = log1p(sole[n]), log1p(soleTotal-sole[n])
		if len(clues) > 0 && e[ranker.AnyClue] == 0 {
			e[ranker.Clueless] = 1 / float32(1+p.examples)
		}
		// Examples show a topic's vocabulary, so a word that they lack counts against it. A
		// description cannot list it all, so there one undisputed clue is strong evidence.
		trust := e[ranker.Described] / float32(1+p.examples)
		e[ranker.DescriptionOnly] = trust
		switch {
		case sole[n] < soleTotal:
		case stated[n]:
			e[ranker.UndisputedClue] = trust
		case narrowed[n]:
			e[ranker.NarrowedClue] = trust
		}
	}
}
