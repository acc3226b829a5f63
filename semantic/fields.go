package semantic

import "github.com/vtmq/vtmq/semantic/ranker"

// measureFields measures the text by its JSON keys or clauses. A word that recurs in several says more about
// the subject than a bag of words can show, and so does a key that is a topic's name.
func (c *comparison) measureFields(all []ranker.Evidence) {
	var fields [][]int // the terms of each, without stop words and numbers
	starts := true
	for _, w := range c.text.words {
		if starts = starts || w.first; w.significant() {
			if starts {
				fields, starts = append(fields, nil), false
			}
			fields[len(fields)-1] = append(fields[len(fields)-1], c.text.find(w.key))
		}
	}
	for n, p := range c.topics {
		e, share := &all[n], ratio(1, float32(len(fields)))
		for i, terms := range fields {
			var found, leaf coverage
			for _, term := range terms {
				l := c.matches[n][term]
				found.add(1, l.alike)
				leaf.add(1, l.alike*flag(l.alike > 0 && p.terms[l.term].places&inLeaf != 0))
			}
			e[ranker.FieldsFound] += share * flag(found.share() >= typoLikeness)
			e[ranker.FieldsWithLeaf] += share * flag(leaf.found > 0) * e[ranker.LeafFound]
			e[ranker.FieldIsLeaf] = max(e[ranker.FieldIsLeaf], leaf.share()*e[ranker.LeafFound])
			if i == 0 {
				e[ranker.FirstFieldInLeaf] = leaf.share()
			}
		}
	}
}

// measureNames measures how the names that the text spells out in full stand to each other. Of home/light and
// home/porch/light, "porch light" means the second, and "light" the first.
func (c *comparison) measureNames(all []ranker.Evidence) {
	var complete []int
	for n := range all {
		if all[n][ranker.NameFound] >= nearlyAll {
			complete = append(complete, n)
		}
	}
	for n := range all {
		e := &all[n]
		e[ranker.NameComplete] = flag(e[ranker.NameFound] >= nearlyAll)
		for _, rival := range complete {
			if rival == n {
				continue
			}
			switch {
			case c.namesAllOf(rival, n):
				e[ranker.NameOutdone] = 1
			case !c.namesAllOf(n, rival):
				e[ranker.RivalNameComplete] = 1
			}
		}
	}
}

// namesAllOf tells whether one topic's name has every significant word of the text that another's has.
func (c *comparison) namesAllOf(n, other int) bool {
	named := func(n, i int) bool {
		l := c.matches[n][i]
		return l.alike > 0 && c.topics[n].terms[l.term].places&inName != 0
	}
	for i, t := range c.text.terms {
		if t.role.weight() > 0 && named(other, i) && !named(n, i) {
			return false
		}
	}
	return true
}
