package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/vtmq/vtmq/semantic/ranker"
)

const (
	epochs    = 8
	batchSize = 32
	firstRate = 0.01
)

// A design is what is chosen for a model, and not fitted.
type design struct {
	units  int     // of the hidden layer
	decay  float64 // pulls weights to 0, against fitting the suites' own topics
	accept float64 // the least chance at which a topic is chosen
}

var (
	forWords   = design{units: 12, decay: 0.002, accept: 0.7}
	forVectors = design{units: 16, decay: 0.001, accept: 0.78}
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
func (d design) train(samples []sample) *ranker.Model {
	random := rand.New(rand.NewPCG(3, 3))
	model, gradient := ranker.Model{Hidden: make([]ranker.Unit, d.units), Accept: d.accept}, ranker.Model{Hidden: make([]ranker.Unit, d.units)}
	weights, slopes := parameters(&model), parameters(&gradient)
	for _, weight := range weights {
		*weight = float32(0.2 * random.NormFloat64())
	}
	mean, variance := make([]float64, len(weights)), make([]float64, len(weights))
	steps := epochs * len(samples) / batchSize
	pruned := samples
	for step := range steps {
		if epoch := steps / epochs; step == epoch || step == 4*epoch {
			pruned = prune(&model, samples)
		}
		for range batchSize {
			addGradient(&gradient, &model, pruned[random.IntN(len(pruned))])
		}
		rate := firstRate * (1 - float64(step)/float64(steps))
		for i, weight := range weights {
			slope := float64(*slopes[i])/batchSize + d.decay*float64(*weight)
			*slopes[i] = 0
			mean[i] += 0.1 * (slope - mean[i])
			variance[i] += 0.01 * (slope*slope - variance[i])
			*weight -= float32(rate * mean[i] / (math.Sqrt(variance[i]) + 1e-6))
			// Dead units would decay into denormal numbers, which are slow.
			if math.Abs(float64(*weight)) < 1e-9 {
				*weight = 0
			}
		}
	}
	model.Hidden = slices.DeleteFunc(model.Hidden, func(u ranker.Unit) bool { return math.Abs(float64(u.Out)) < 0.01 })
	return &model
}

// prune leaves out the wrong candidates that a model gives no chance. They are most of the work, and teach it nothing.
func prune(m *ranker.Model, samples []sample) []sample {
	pruned := make([]sample, len(samples))
	for i, s := range samples {
		pruned[i].answer = -1
		for n, chance := range ranker.Chances(s.evidence, m.Score) {
			if n == s.answer {
				pruned[i].answer = len(pruned[i].evidence)
			}
			if n == s.answer || chance > 0.001 {
				pruned[i].evidence = append(pruned[i].evidence, s.evidence[n])
			}
		}
	}
	return pruned
}

func addGradient(gradient, m *ranker.Model, s sample) {
	for n, chance := range ranker.Chances(s.evidence, m.Score) {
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
