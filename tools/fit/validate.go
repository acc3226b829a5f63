package main

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/tools/eval"
)

const folds = 4

func foldOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % folds) }

// split holds out a fold's topics, with all their cases and a share of those that have no topic.
func split(s eval.Suite, fold int) (rest, held eval.Suite) {
	for _, topic := range s.Topics {
		if foldOf(topic.Name) == fold {
			held.Topics = append(held.Topics, topic)
		} else {
			rest.Topics = append(rest.Topics, topic)
		}
	}
	for _, c := range s.Cases {
		if foldOf(cmp.Or(c.Topic, c.Message)) == fold {
			held.Cases = append(held.Cases, c)
		} else {
			rest.Cases = append(rest.Cases, c)
		}
	}
	return rest, held
}

func splitAll(suites []eval.Suite, fold int) (rest, held []eval.Suite) {
	rest, held = make([]eval.Suite, len(suites)), make([]eval.Suite, len(suites))
	for i, s := range suites {
		rest[i], held[i] = split(s, fold)
	}
	return rest, held
}

// A trial is one way of testing, with counts for each suite.
type trial struct {
	title  string
	counts []eval.CaseCounts
}

func (f fitter) test(counts *eval.CaseCounts, rankers semantic.Rankers, topics []semantic.Topic, cases []eval.Case) {
	index := f.matcher.Index(topics)
	index.SetRankers(rankers)
	counts.Run(f.matcher, index, cases)
}

func (f fitter) validate(out io.Writer, suites []eval.Suite) error {
	newTrial := func(title string) trial { return trial{title, make([]eval.CaseCounts, len(suites))} }
	byTopic := newTrial("Held-out topics, among all the topics of their suite")
	byName := newTrial("The same, by name only")
	tiny := newTrial("Held-out topics, two at a time with no examples; half of the messages fit neither")
	bySuite := newTrial("Held-out suites")

	random := rand.New(rand.NewPCG(2, 2))
	for fold := range folds {
		rest, held := splitAll(suites, fold)
		model := f.fit(rest)
		for i, s := range suites {
			f.test(&byTopic.counts[i], model, s.Topics, held[i].Cases)
			f.test(&byName.counts[i], model, s.NamesOnly().Topics, held[i].Cases)
			for _, drawn := range (shape{topics: exactly(2), strays: 1, samples: 250}).drawMany(random, held[i]) {
				f.test(&tiny.counts[i], model, drawn.Topics, drawn.Cases)
			}
		}
	}
	for i, s := range suites {
		f.test(&bySuite.counts[i], f.fit(slices.Delete(slices.Clone(suites), i, i+1)), s.Topics, s.Cases)
	}

	for _, t := range []trial{byTopic, byName, tiny, bySuite} {
		var results []eval.Result
		for i, s := range suites {
			results = append(results, t.counts[i].Result(s))
		}
		fmt.Fprintf(out, "\n%s:\n", t.title)
		if err := eval.NewReport(results).Print(out); err != nil {
			return err
		}
	}
	fmt.Fprint(out, "\nHeld-out small catalogues, model-labelled:\n")
	return f.testSmall(f.fit(suites)).Print(out)
}

// testSmall scores the small catalogues that no model is fitted on.
func (f fitter) testSmall(m semantic.Rankers) eval.Report {
	score := func(name string, catalogues []eval.Suite) eval.Result {
		var counts eval.CaseCounts
		all := eval.Suite{Name: name}
		for _, s := range catalogues {
			f.test(&counts, m, s.Topics, s.Cases)
			all.Topics = append(all.Topics, s.Topics...)
		}
		return counts.Result(all)
	}
	return eval.NewReport([]eval.Result{
		score("described", readCatalogues(heldOutCatalogues)),
		score("bilingual", inBothLanguages(readCatalogues(heldOutBilingual))),
		score("unrelated", inBothLanguages(readCatalogues(heldOutUnrelated))),
	})
}
