package semantic

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

// A regressor is a vector of one topic of a comparison, and its similarity to the text.
type regressor struct {
	topic      int
	vector     *Vector
	similarity float32
}

// measureWeights writes the text's vector as a weighted sum of the topics' vectors. What several topics have in
// common is then shared among them, and a large weight is left for one that explains what no other does.
func (c *comparison) measureWeights(all []ranker.Evidence) {
	var centroids, passages []regressor
	for n, p := range c.topics {
		centroids = append(centroids, regressor{n, p.vectors.centroid, c.similarities[n].centroid})
	}
	centroids = mostSimilar(centroids, nearestSize)
	for _, centroid := range centroids {
		for _, other := range centroids {
			if other.topic != centroid.topic {
				all[centroid.topic][ranker.Crowding] += 3 * centroid.vector.similarity(other.vector) / nearestSize
			}
		}
		v := c.topics[centroid.topic].vectors
		for _, passage := range append([]*Vector{v.names[0].whole, v.description}, v.examples...) {
			if passage != nil {
				passages = append(passages, regressor{centroid.topic, passage, c.text.vector.similarity(passage)})
			}
		}
	}
	regress(all, centroids, ranker.CentroidWeight, ranker.CentroidsExplain)
	regress(all, mostSimilar(passages, maxRegressors), ranker.PassageWeight, ranker.PassagesExplain)
	measureLead(all, ranker.CentroidWeight, ranker.CentroidWeightLead)
	measureLead(all, ranker.PassageWeight, ranker.PassageWeightLead)
}

const maxRegressors = 24

func mostSimilar(all []regressor, n int) []regressor {
	slices.SortStableFunc(all, func(a, b regressor) int { return cmp.Compare(b.similarity, a.similarity) })
	return all[:min(len(all), n)]
}

// regress is ridge regression, solved by the Gauss-Seidel method.
func regress(all []ranker.Evidence, regressors []regressor, weight, explain ranker.Feature) {
	const ridge, rounds = 0.3, 12
	var gram [maxRegressors][maxRegressors]float32
	for i, a := range regressors {
		for j, b := range regressors[:i+1] {
			gram[i][j] = a.vector.similarity(b.vector)
			gram[j][i] = gram[i][j]
		}
	}
	var weights [maxRegressors]float32
	for range rounds {
		for i, r := range regressors {
			rest := r.similarity
			for j := range regressors {
				rest -= gram[i][j] * weights[j]
			}
			weights[i] += (rest - ridge*weights[i]) / (gram[i][i] + ridge)
		}
	}
	var explained float32
	for i, r := range regressors {
		all[r.topic][weight] += 4 * weights[i]
		explained += weights[i] * r.similarity
	}
	for n := range all {
		all[n][explain] = 2 * explained
	}
}
