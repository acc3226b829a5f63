package main

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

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
		var joined eval.Suite
		for _, s := range shuffled(random, subjects)[:1+random.IntN(3)] {
			joined.Topics, joined.Cases = slices.Concat(joined.Topics, s.Topics), slices.Concat(joined.Cases, s.Cases)
		}
		size := len(joined.Topics) - 2 - random.IntN(3)
		for _, s := range inBothLanguages([]eval.Suite{joined}) {
			drawn = append(drawn, shape{topics: exactly(size), strays: 0.35}.draw(random, s))
		}
		drawn = append(drawn, siblings(random))
	}
	return drawn
}

// These are the everyday quantities and sites in Chinese.
var (
	chineseQuantities = strings.Fields("温度 湿度 压力 降雨量 扭矩 盐度 海拔 浊度 重量 臭氧")
	chineseSites      = strings.Fields("阁楼 地窖 谷仓 门廊 车间 温室 储藏室")
)

// siblings has topics such as barn/humidity, and messages in the other language, where no word tells them apart.
func siblings(random *rand.Rand) (suite eval.Suite) {
	places, kinds := [2][]string{sites, chineseSites}, [2][]string{quantities, chineseQuantities}
	s, q, named := random.Perm(len(sites)), random.Perm(len(quantities)), random.IntN(2)
	for _, site := range s[:1+random.IntN(3)] {
		for _, quantity := range q[:1+random.IntN(3)] {
			suite.Topics = append(suite.Topics, semantic.Topic{Name: places[named][site] + "/" + kinds[named][quantity]})
		}
	}
	say := func(site, quantity int) string {
		return fmt.Sprintf([]string{"%s %s is high", "%s的%s很高"}[1-named], places[1-named][s[site]], kinds[1-named][q[quantity]])
	}
	suite.Cases = []eval.Case{{Message: say(0, 0), Topic: suite.Topics[0].Name}, {Message: say(6, 0)}, {Message: say(0, 9)}}
	return suite
}
