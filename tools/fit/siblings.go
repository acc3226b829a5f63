package main

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/tools/eval"
)

// These are the levels of the names of siblings, in English and in Chinese. The cases made from them are model-labelled.
var (
	siblingRoots = [2][]string{{"", "house", "farm"}, {"", "房子", "农场"}}
	siblingSites = [2][]string{
		slices.Concat(sites, strings.Fields("lobby classroom warehouse balcony bathroom")),
		strings.Fields("阁楼 地窖 谷仓 门廊 车间 温室 储藏室 大厅 教室 仓库 阳台 浴室"),
	}
	siblingKinds = [2][]string{
		slices.Concat(quantities, strings.Fields("fan camera pump door noise socket")),
		strings.Fields("温度 湿度 压力 降雨量 扭矩 盐度 海拔 浊度 重量 臭氧 风扇 摄像头 水泵 门 噪音 插座"),
	}
	siblingSentences = [2][]string{{"%s %s", "%s %s is high", "check the %s %s"}, {"%s%s", "%s的%s很高", "查一下%s的%s"}}
)

// siblings draws topics such as barn/humidity, often among unrelated ones. A message about another site or another kind of
// thing is then far closer to one of them than to the rest, and yet fits none. If translated, half of the messages are in the other language.
func siblings(random *rand.Rand, translated bool) (drawn []eval.Suite) {
	others := inBothLanguages([]eval.Suite{joined(readCatalogues(fittedBilingual))})
	for range 200 {
		s, k, named := random.Perm(len(siblingSites[0])), random.Perm(len(siblingKinds[0])), random.IntN(2)
		root := shuffled(random, siblingRoots[named])[0]
		var suite eval.Suite
		for _, site := range s[:max(1, random.IntN(4))] {
			for _, kind := range k[:max(1, random.IntN(4))] {
				suite.Topics = append(suite.Topics, semantic.Topic{Name: path.Join(root, siblingSites[named][site], siblingKinds[named][kind])})
			}
		}
		suite.Topics = append(suite.Topics, shuffled(random, others[named].Topics)[:2*random.IntN(4)]...)
		say := func(site, kind int) string {
			in := named
			if translated {
				in = random.IntN(2)
			}
			return fmt.Sprintf(shuffled(random, siblingSentences[in])[0], siblingSites[in][s[site]], siblingKinds[in][k[kind]])
		}
		first := suite.Topics[0].Name
		suite.Cases = []eval.Case{{Message: say(0, 0), Topic: first}, {Message: say(0, 0), Topic: first}, {Message: say(0, 3)}}
		if translated {
			// Words alone cannot tell a site that no topic has from any other word, and would learn to doubt them all.
			suite.Cases = append(suite.Cases, eval.Case{Message: say(3, 0)})
		}
		drawn = append(drawn, suite)
	}
	return drawn
}
