package semantic

import (
	"math"
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

// similarities are those of one vector to each part of a topic.
type similarities struct {
	name, leaf, parent float32 // under the name that is most similar
	leafToName         float32
	description        float32
	example, second    float32 // the two most similar examples
	centroid           float32
}

func (v *TopicVectors) compare(asked *Vector) (s similarities) {
	s.description, s.centroid = asked.similarity(v.description), asked.similarity(v.centroid)
	for i, n := range v.names {
		if similarity := asked.similarity(n.whole); i == 0 || similarity > s.name {
			s.name, s.leaf, s.parent, s.leafToName = similarity, asked.similarity(n.leaf), asked.similarity(n.parent), n.leaf.similarity(n.whole)
		}
	}
	for _, example := range v.examples {
		similarity := asked.similarity(example)
		s.example, s.second = max(s.example, similarity), max(s.second, min(s.example, similarity))
	}
	return s
}

// best is the similarity of the closest part. The leaf counts by itself, since a vague level before it dilutes the name.
func (s similarities) best() float32 { return max(s.name, s.leaf, s.description, s.example) }

// closeness sums the similarities up in one number.
func (s similarities) closeness() float32 { return (s.centroid + s.best()) / 2 }

// comparesVectors tells whether a text and all of some topics have vectors.
func comparesVectors(t Text, topics []*Profile) bool {
	return t.vector != nil && !slices.ContainsFunc(topics, func(p *Profile) bool { return p.vectors == nil })
}

// measureVectors measures how similar the text is to each topic, and how that compares with the others.
func (c *comparison) measureVectors(all []ranker.Evidence) {
	var mean, top, spread float32
	for n, s := range c.similarities {
		e := &all[n]
		e[ranker.NameSimilarity], e[ranker.LeafSimilarity], e[ranker.ParentSimilarity] = 2*s.name, 2*s.leaf, 2*s.parent
		e[ranker.NameOverLeaf], e[ranker.LeafToName] = 4*(s.name-s.leaf), s.leafToName
		e[ranker.DescriptionSimilarity], e[ranker.ExampleSimilarity], e[ranker.SecondSimilarity] = 2*s.description, 2*s.example, 2*s.second
		e[ranker.CentroidSimilarity], e[ranker.Closeness] = 2*s.centroid, 4*s.closeness()
		e[ranker.Cohesion] = 2 * c.topics[n].vectors.cohesion
		e[ranker.ParentUnworded] = e[ranker.ParentSimilarity] * min(1, e[ranker.NameMissed])
		e[ranker.LeafUnworded] = e[ranker.LeafSimilarity] * (1 - e[ranker.LeafFound])
		e[ranker.Blend] = e[ranker.Closeness] + 2*e[ranker.Cosine]
		mean, top = mean+s.closeness()/float32(len(all)), max(top, s.closeness())
	}
	const sharpness = 15
	for n, s := range c.similarities {
		all[n][ranker.ClosenessShare] = float32(math.Exp(float64(sharpness * (s.closeness() - top))))
		spread += all[n][ranker.ClosenessShare]
	}
	for n, s := range c.similarities {
		all[n][ranker.ClosenessShare] /= spread
		all[n][ranker.ClosenessOverMean] = 3 * (s.closeness() - mean)
		// Topics with the same last level are told apart by the level before it.
		for rival, other := range c.similarities {
			if rival != n && other.leaf == s.leaf {
				all[n][ranker.Siblings] = 1
				all[n][ranker.SiblingLead] = min(all[n][ranker.SiblingLead], 4*(s.parent-other.parent)-1)
			}
		}
	}
	c.measureWeights(all)
	measureLead(all, ranker.Closeness, ranker.ClosenessLead)
	measureLead(all, ranker.NameSimilarity, ranker.NameSimilarityLead)
	measureLead(all, ranker.LeafSimilarity, ranker.LeafSimilarityLead)
	measureLead(all, ranker.CentroidSimilarity, ranker.CentroidLead)
	measureLead(all, ranker.Blend, ranker.BlendLead)
}
