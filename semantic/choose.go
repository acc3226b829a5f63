package semantic

import (
	"cmp"
	"slices"
)

// A Candidate is a topic that has something in common with a text.
type Candidate struct {
	Topic    string
	Score    float64  // from 0 to 1; from Choose, the estimated chance that it is the right topic
	Keywords []string // the words of the text that matched; never the topic's own
}

// A Choice is where a text should go.
type Choice struct {
	Topic      string      // empty if none fits
	Candidates []Candidate // best first
}

// Choose returns the one topic that a text belongs to, if there is one, and up to most of the 24
// candidates that it weighed.
//
// A nil allowed allows every topic. It is asked at most once about a topic, and only until 24
// are allowed. The others are neither candidates nor rivals. Their only trace is in which 24 are
// taken, when more than that share words with the text.
func (x *Index) Choose(t Text, allowed func(name string) bool, most int) Choice {
	c := newContest(t, x.shortlist(t, allowed))
	if len(c.topics) == 0 {
		return Choice{}
	}
	chances := x.model.Chances(c.evidence())
	order := make([]int, len(chances))
	for n := range order {
		order[n] = n
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(chances[b], chances[a]) })

	var choice Choice
	best := order[0]
	tied := slices.ContainsFunc(order[1:], func(rival int) bool { return c.undecided(best, rival) })
	if chances[best] >= x.model.Accept && !tied {
		choice.Topic = c.topics[best].name
	} else if i := slices.IndexFunc(order, func(n int) bool { return c.topics[n].madeFrom(t) }); i >= 0 {
		// With no other home, the text would be given this very topic again.
		own := order[i]
		choice.Topic, chances[own] = c.topics[own].name, max(chances[best], x.model.Accept)
		order = slices.Insert(slices.Delete(order, i, i+1), 0, own)
	}
	for _, n := range order[:max(0, min(most, len(order)))] {
		p := c.topics[n]
		choice.Candidates = append(choice.Candidates, Candidate{Topic: p.name, Score: chances[n], Keywords: t.matched(p)})
	}
	return choice
}

// madeFrom tells whether p is an auto/ topic that is named after t, or whose first example has
// the same words as t.
func (p *Profile) madeFrom(t Text) bool {
	return p.madeFor(t) || p.isAuto() && p.shareIn(&t.bag, inExample) == 1 && t.shareIn(&p.bag, inBody) == 1
}
