package main

import (
	"math"
	"math/rand/v2"

	"github.com/vtmq/vtmq/semantic/ranker"
)

const (
	epochs    = 16
	batchSize = 32
	firstRate = 0.01
	decay     = 0.002 // pulls weights to 0, against fitting the suites' own topics
)

// parameters lists a model's weights in a fixed order.
func parameters(m *ranker.Model) []*float32 {
	all := []*float32{&m.Bias}
	for f := range m.Linear {
		all = append(all, &m.Linear[f])
	}
	for u := range m.Hidden {
		unit := &m.Hidden[u]
		all = append(all, &unit.Bias, &unit.Out)
		for f := range unit.In {
			all = append(all, &unit.In[f])
		}
	}
	return all
}

// train minimises the cross-entropy of the answers, with Adam and a rate that falls to 0.
func train(random *rand.Rand, samples []sample) *ranker.Model {
	var model, gradient ranker.Model
	weights, slopes := parameters(&model), parameters(&gradient)
	for _, weight := range weights {
		*weight = float32(0.2 * random.NormFloat64())
	}
	mean, variance := make([]float64, len(weights)), make([]float64, len(weights))
	steps := epochs * len(samples) / batchSize
	for step := range steps {
		gradient = ranker.Model{}
		for range batchSize {
			addGradient(&gradient, &model, samples[random.IntN(len(samples))])
		}
		rate := firstRate * (1 - float64(step)/float64(steps))
		for i, weight := range weights {
			slope := float64(*slopes[i])/batchSize + decay*float64(*weight)
			mean[i] += 0.1 * (slope - mean[i])
			variance[i] += 0.01 * (slope*slope - variance[i])
			*weight -= float32(rate * mean[i] / (math.Sqrt(variance[i]) + 1e-6))
			// Dead units would decay into denormal numbers, which are slow.
			if math.Abs(float64(*weight)) < 1e-9 {
				*weight = 0
			}
		}
	}
	return &model
}

func addGradient(gradient, m *ranker.Model, s sample) {
	for n, chance := range m.Chances(s.evidence) {
		miss := float32(chance)
		if n == s.answer {
			miss--
		}
		if math.Abs(float64(miss)) < 1e-3 {
			continue
		}
		e := &s.evidence[n]
		gradient.Bias += miss
		addScaled(&gradient.Linear, e, miss)
		for u := range m.Hidden {
			unit, slope := &m.Hidden[u], &gradient.Hidden[u]
			if active := unit.Bias + e.Dot(&unit.In); active > 0 {
				slope.Out += miss * active
				slope.Bias += miss * unit.Out
				addScaled(&slope.In, e, miss*unit.Out)
			}
		}
	}
}

func addScaled(sum, e *ranker.Evidence, scale float32) {
	for f := range e {
		sum[f] += scale * e[f]
	}
}
