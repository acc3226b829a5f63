package main

import (
	_ "embed"
	"math/rand/v2"
	"path"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/tools/eval"
)

// Topics that have only a name, and everyday sentences in English and Chinese that seldom share a word with it.
// They are model-labelled. The format is that of the small catalogues, with the Chinese name for a description.
var (
	//go:embed small/bilingual.txt
	fittedBilingual string
	//go:embed small/bilingual_heldout.txt
	heldOutBilingual string
	//go:embed small/unrelated_heldout.txt
	heldOutUnrelated string
)

// inBothLanguages returns each catalogue under its English names, and again under its Chinese ones.
func inBothLanguages(catalogues []eval.Suite) (all []eval.Suite) {
	for _, s := range catalogues {
		chinese := renamed(s, func(_ int, topic semantic.Topic) semantic.Topic { return semantic.Topic{Name: topic.Description} })
		all = append(all, s.NamesOnly(), chinese)
	}
	return all
}

// bilingual draws catalogues of 2 to 16 topics, from one to three subjects.
func bilingual(random *rand.Rand) (drawn []eval.Suite) {
	subjects := readCatalogues(fittedBilingual)
	for range 40 {
		related := joined(shuffled(random, subjects)[:1+random.IntN(3)])
		size := len(related.Topics) - 2 - random.IntN(3)
		for _, s := range inBothLanguages([]eval.Suite{related}) {
			drawn = append(drawn, shape{topics: exactly(size), strays: 0.35}.draw(random, s))
		}
	}
	return drawn
}

// These first levels say nothing about a topic's subject.
var vagueRoots = [][2]string{{"notices", "通知"}, {"reports", "报告"}, {"inbox", "消息"}, {"data", "数据"}, {"house", "房子"}, {"log", "记录"}, {"problems", "问题"}, {"my", "我的"}}

// unrelated draws catalogues like a new user's first: 2 to 14 topics from any subjects, half of them under a vague first level.
func unrelated(random *rand.Rand) (drawn []eval.Suite) {
	all := joined(readCatalogues(fittedBilingual))
	for range 200 {
		vague := renamed(all, func(_ int, topic semantic.Topic) semantic.Topic {
			if i := random.IntN(2 * len(vagueRoots)); i < len(vagueRoots) {
				topic.Name, topic.Description = path.Join(vagueRoots[i][0], path.Base(topic.Name)), path.Join(vagueRoots[i][1], path.Base(topic.Description))
			}
			return topic
		})
		drawn = append(drawn, shape{topics: exactly(2 + random.IntN(13)), strays: 0.35}.draw(random, inBothLanguages([]eval.Suite{vague})[random.IntN(2)]))
	}
	return drawn
}

func joined(suites []eval.Suite) (all eval.Suite) {
	for _, s := range suites {
		all.Topics, all.Cases = append(all.Topics, s.Topics...), append(all.Cases, s.Cases...)
	}
	return all
}
