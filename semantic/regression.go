package semantic

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

// measureWeights writes the text's vector as a weighted sum of the closest centroids. What several topics have in
// common is then shared among them, and a large weight is left for one that explains what no other does.
func (c *comparison) measureWeights(all []ranker.Evidence) {
	closest := make([]int, len(all))
	for n := range closest {
		closest[n] = n
	}
	slices.SortStableFunc(closest, func(a, b int) int { return cmp.Compare(c.similarities[b].centroid, c.similarities[a].centroid) })
	closest = closest[:min(len(closest), nearestSize)]

	var gram [nearestSize][nearestSize]float32
	for i, a := range closest {
		for j, b := range closest[:i+1] {
			gram[i][j] = c.topics[a].vectors.centroid.similarity(c.topics[b].vectors.centroid)
			if gram[j][i] = gram[i][j]; i != j {
				all[a][ranker.Crowding] += 3 * gram[i][j] / nearestSize
				all[b][ranker.Crowding] += 3 * gram[i][j] / nearestSize
			}
		}
	}

	// This is ridge regression, solved by the Gauss-Seidel method.
	const ridge, rounds = 0.3, 12
	var weights [nearestSize]float32
	for range rounds {
		for i, n := range closest {
			rest := c.similarities[n].centroid
			for j := range closest {
				rest -= gram[i][j] * weights[j]
			}
			weights[i] += (rest - ridge*weights[i]) / (gram[i][i] + ridge)
		}
	}
	var explained float32
	for i, n := range closest {
		all[n][ranker.CentroidWeight] = 4 * weights[i]
		explained += weights[i] * c.similarities[n].centroid
	}
	for n := range all {
		all[n][ranker.CentroidsExplain] = 2 * explained
	}
	measureLead(all, ranker.CentroidWeight, ranker.CentroidWeightLead)
}
