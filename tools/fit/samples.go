package main

import (
	"math/rand/v2"
	"slices"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/semantic/ranker"
	"github.com/vtmq/vtmq/tools/eval"
)

// A sample is the evidence for one message's candidates, and the answer.
type sample struct {
	evidence []ranker.Evidence
	answer   int // -1 if none of them is right
}

type fitter struct {
	matcher eval.Matcher
}

// A shape is a kind of catalogue to draw from a suite, since users' catalogues are often smaller
// and less well described than the suites.
type shape struct {
	topics   func(all int) int
	examples int     // at most, for each topic
	bare     bool    // the descriptions are left out
	learned  bool    // cases join the examples, as samples of traffic would
	strays   float64 // cases that belong to no topic, for each that belongs to one
	samples  int     // from each suite
}

var (
	every = func(all int) int { return all }
	most  = func(all int) int { return all * 4 / 5 }
	some  = func(all int) int { return all / 3 }

	shapes = []shape{
		{topics: every, examples: 20, strays: 0.22, samples: 1000},
		{topics: most, examples: 20, strays: 0.22, samples: 1500},
		{topics: some, examples: 20, strays: 0.3, samples: 600},
		{topics: most, examples: 0, bare: true, strays: 0.25, samples: 600},
		{topics: most, examples: 2, strays: 0.25, samples: 300},
		{topics: most, examples: 3, learned: true, strays: 0.25, samples: 400},
		{topics: exactly(5), examples: 20, strays: 1, samples: 300},
		{topics: exactly(2), examples: 1, learned: true, strays: 1, samples: 300},
		{topics: exactly(2), examples: 0, strays: 1, samples: 300},
		{topics: exactly(1), examples: 1, strays: 1, samples: 200},
	}
)

func exactly(n int) func(int) int { return func(all int) int { return min(n, all) } }

func shuffled[T eval.Case | semantic.Topic | eval.Suite | string](random *rand.Rand, list []T) []T {
	list = slices.Clone(list)
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

// draw returns a catalogue of this shape. The cases of topics that it left out have no topic.
func (s shape) draw(random *rand.Rand, from eval.Suite) eval.Suite {
	drawn := eval.Suite{Topics: shuffled(random, from.Topics)[:s.topics(len(from.Topics))]}
	kept := make(map[string]*semantic.Topic)
	for i := range drawn.Topics {
		topic := &drawn.Topics[i]
		kept[topic.Name] = topic
		if s.bare {
			topic.Description = ""
		}
		topic.Examples = shuffled(random, topic.Examples)[:min(s.examples, len(topic.Examples))]
	}
	var strays []eval.Case
	for _, c := range shuffled(random, from.Cases) {
		switch topic := kept[c.Topic]; {
		case topic == nil:
			strays = append(strays, eval.Case{Message: c.Message})
		case s.learned && len(topic.Examples) < s.examples && random.IntN(3) == 0:
			topic.Examples = append(topic.Examples, c.Message)
		default:
			drawn.Cases = append(drawn.Cases, c)
		}
	}
	wanted := int(s.strays*float64(len(drawn.Cases)) + random.Float64())
	drawn.Cases = shuffled(random, append(drawn.Cases, strays[:min(wanted, len(strays))]...))
	return drawn
}

// drawMany draws catalogues until they hold the shape's number of cases.
func (s shape) drawMany(random *rand.Rand, from eval.Suite) []eval.Suite {
	var drawn []eval.Suite
	// The number of draws is bounded too, for a suite whose topics have no cases.
	for wanted := s.samples; wanted > 0 && len(drawn) < s.samples; {
		next := s.draw(random, from)
		next.Cases = next.Cases[:min(len(next.Cases), wanted)]
		wanted -= len(next.Cases)
		drawn = append(drawn, next)
	}
	return drawn
}

// fit fits the rankers that the matcher uses. Without a model, that is only the one for words.
func (f fitter) fit(suites []eval.Suite) (r semantic.Rankers) {
	r.Words = forWords.train(fitter{f.matcher.WithoutModel()}.samples(suites))
	if f.matcher.HasModel() {
		r.Vectors = forVectors.train(f.samples(suites))
	}
	return r
}

func (f fitter) samples(suites []eval.Suite) (samples []sample) {
	random, drawn := rand.New(rand.NewPCG(1, 1)), shapes
	catalogues := slices.Concat(everyday(random), small(random), siblings(random, f.matcher.HasModel()))
	if f.matcher.HasModel() {
		catalogues = slices.Concat(catalogues, bilingual(random), unrelated(random))
		// The cases of a topic that was left out count as fitting none, even if a broader topic that stayed would do.
		// Vectors find the two alike, so with too many such cases they would learn to doubt every close topic.
		drawn = append([]shape{{topics: every, examples: 20, strays: 0.22, samples: 2000}}, shapes...)
	}
	for _, suite := range suites {
		for _, s := range drawn {
			catalogues = append(catalogues, s.drawMany(random, suite)...)
		}
	}
	texts := make(map[string]semantic.Text)
	for _, catalogue := range catalogues {
		index := f.matcher.Index(catalogue.Topics)
		for _, c := range catalogue.Cases {
			if _, read := texts[c.Message]; !read {
				texts[c.Message] = f.matcher.Text(c.Message)
			}
			if topics, evidence := index.Evidence(texts[c.Message]); len(topics) > 0 {
				samples = append(samples, sample{evidence, slices.Index(topics, c.Topic)})
			}
		}
	}
	return samples
}
