package semantic

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

// A Candidate is a topic that has something in common with a text. From Choose, its score is the
// estimated chance that it is the right topic; one that is chosen scores at least the threshold.
type Candidate struct {
	Topic    string
	Score    float64  // from 0 to 1
	Keywords []string // the words of the text that matched; never the topic's own
}

// A Choice is where a text should go.
type Choice struct {
	Topic      string      // empty if none fits
	Candidates []Candidate // best first
}

// Choose returns the one topic that a text belongs to, if there is one, and up to most of the
// candidates that it weighed. A topic under auto/ is considered only when no other fits, since
// one stray message is enough to make it. Where another does fit, it is listed last, with no chance.
//
// A nil allowed allows every topic. It is asked about the closest topics first: 24 times if it
// allows them, but about every topic that shares a word with the text if it allows hardly any.
// With an auto/ topic among those 24, it is asked a second time, and for a text with a vector also about the nearest.
// Topics that it refuses are neither
// candidates nor rivals. Their only trace is in which 24 are taken, when more than that share words with the text.
func (x *Index) Choose(t Text, allowed func(name string) bool, most int) Choice {
	closest := x.shortlist(t, allowed)
	if !slices.ContainsFunc(closest, (*Profile).isAuto) {
		return x.choose(t, closest, most, anyTopic)
	}
	others := x.shortlist(t, func(name string) bool { return !isAuto(name) && (allowed == nil || allowed(name)) })
	choice := x.choose(t, others, most, anyTopic)
	if choice.Topic == "" {
		// The others are still rivals, so that a loose likeness does not win for want of any.
		return x.choose(t, closest, most, (*Profile).isAuto)
	}
	for _, p := range closest {
		if p.isAuto() && len(choice.Candidates) < most {
			choice.Candidates = append(choice.Candidates, Candidate{Topic: p.name, Keywords: t.matched(p)})
		}
	}
	return choice
}

func anyTopic(*Profile) bool { return true }

// isAuto goes by the actual name, so a topic that was renamed out of auto/ is like any other.
func (p *Profile) isAuto() bool { return isAuto(p.name) }

// choose weighs topics against each other, and chooses the best if it is sure and mayWin.
func (x *Index) choose(t Text, topics []*Profile, most int, mayWin func(*Profile) bool) Choice {
	c := newComparison(t, topics)
	if len(c.topics) == 0 {
		return Choice{}
	}
	score, accept := x.rankers.Words.Score, x.rankers.Words.Accept
	if c.similarities != nil {
		score, accept = x.rankers.scoreByBoth, x.rankers.Vectors.Accept
	}
	evidence := c.evidence()
	chances := ranker.Chances(evidence, score)
	order := make([]int, len(chances))
	for n := range order {
		order[n] = n
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(chances[b], chances[a]) })

	var choice Choice
	best := order[0]
	sure := chances[best] >= accept || c.obvious(best, evidence) || chances[best] >= likely && c.standsOut(best, evidence)
	if mayWin(c.topics[best]) && sure && !c.vetoes(best) {
		choice.Topic, chances[best] = c.topics[best].name, max(chances[best], accept)
	} else if i := slices.IndexFunc(order, func(n int) bool { return c.topics[n].madeFrom(t) }); i >= 0 {
		// If no topic were chosen, the auto/ topic that was made for the text would be this very one.
		own := order[i]
		choice.Topic, chances[own] = c.topics[own].name, max(chances[best], accept)
		order = slices.Insert(slices.Delete(order, i, i+1), 0, own)
	}
	for _, n := range order[:max(0, min(most, len(order)))] {
		p := c.topics[n]
		choice.Candidates = append(choice.Candidates, Candidate{Topic: p.name, Score: chances[n], Keywords: t.matched(p)})
	}
	return choice
}
