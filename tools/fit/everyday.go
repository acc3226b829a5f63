package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/tools/eval"
)

// These cases are model-labelled: they were written for this program, and state what a small
// installation is expected to do. They are fitted on, and never counted in a reported figure.
var (
	quantities = strings.Fields("temperature humidity pressure rainfall torque salinity altitude turbidity weight ozone")
	sites      = strings.Fields("attic cellar barn porch workshop greenhouse pantry")
	roots      = strings.Fields("sensors plant farm campus")
	extras     = strings.Fields("quality vendor origin revision scale accuracy owner label precision batch")
	strangers  = strings.Fields("invoice parcel ticket customer refund recipe lecture payroll voucher passport")
)

const everydayCatalogues = 240

func everyday(random *rand.Rand) []eval.Suite {
	var suites []eval.Suite
	for range everydayCatalogues / 3 {
		suites = append(suites, byQuantity(random), bySite(random), madeFromMessages(random))
	}
	for range everydayCatalogues / 12 {
		suites = append(suites, byNumber(random))
	}
	return suites
}

func object(keys ...string) string {
	return `{"` + strings.Join(keys, `":1,"`) + `":1}`
}

// byQuantity has topics such as farm/rainfall, bare or with a description or an example.
func byQuantity(random *rand.Rand) eval.Suite {
	q, e, other := shuffled(random, quantities), shuffled(random, extras), shuffled(random, strangers)
	root, site := shuffled(random, roots)[0], shuffled(random, sites)[0]
	var suite eval.Suite
	style := random.IntN(5)
	for _, quantity := range q[:1+random.IntN(4)] {
		topic := semantic.Topic{Name: root + "/" + quantity}
		switch style {
		case 0:
			topic.Description = fmt.Sprintf("%s measured in the %s", quantity, site)
		case 1:
			topic.Examples = []string{object(quantity)}
		case 2:
			topic.Name = quantity + "/" + site
		}
		suite.Topics = append(suite.Topics, topic)
	}
	first := suite.Topics[0].Name
	suite.Cases = []eval.Case{
		{Message: object(q[0]), Topic: first},
		{Message: object(q[0], e[0]), Topic: first},
		{Message: object(q[0], e[0], e[1], e[2]), Topic: first},
		{Message: object(q[0]+"_min", q[0]+"_max", q[0]+"_mean"), Topic: first},
		{Message: object(q[0], q[0]+"_"+e[0], e[1]), Topic: first},
		{Message: object(q[9]+"_min", q[9]+"_max", q[9]+"_mean")},
		{Message: fmt.Sprintf("the %s is 20", q[0]), Topic: first},
		{Message: fmt.Sprintf("the %s %s is rising fast", e[0], q[0]), Topic: first},
		{Message: object(root, other[0])},
		{Message: fmt.Sprintf("%s %s", root, other[0])},
		{Message: object(site, q[9])},
		{Message: fmt.Sprintf("the %s was measured by a %s", other[0], other[1])},
	}
	if len(suite.Topics) > 1 {
		suite.Cases = append(suite.Cases, eval.Case{Message: object(q[0], q[1])})
	}
	return suite
}

// bySite has topics such as barn/humidity.
func bySite(random *rand.Rand) eval.Suite {
	q, s, e := shuffled(random, quantities), shuffled(random, sites), shuffled(random, extras)
	prefix := []string{"", shuffled(random, roots)[0] + "/"}[random.IntN(2)]
	var suite eval.Suite
	places, kinds := 1+random.IntN(3), 1+random.IntN(3)
	for _, site := range s[:places] {
		for _, quantity := range q[:kinds] {
			suite.Topics = append(suite.Topics, semantic.Topic{Name: prefix + site + "/" + quantity})
		}
	}
	first, unplaced := suite.Topics[0].Name, ""
	if places == 1 {
		unplaced = first
	}
	suite.Cases = []eval.Case{
		{Message: object(s[0], q[0]), Topic: first},
		{Message: object(s[0], q[0], e[0], e[1]), Topic: first},
		{Message: fmt.Sprintf("%s in the %s", q[0], s[0]), Topic: first},
		{Message: object(q[0]), Topic: unplaced},
		{Message: object(s[0], q[9])},
		{Message: fmt.Sprintf("the %s %s is 20", s[0], q[9])},
		{Message: fmt.Sprintf("the %s %s is 20", s[6], q[0])},
	}
	return suite
}

// byNumber has topics such as barn/2/humidity.
func byNumber(random *rand.Rand) eval.Suite {
	q, site := shuffled(random, quantities), shuffled(random, sites)[0]
	var suite eval.Suite
	for number := range 2 + random.IntN(3) {
		for _, quantity := range q[:1+random.IntN(2)] {
			suite.Topics = append(suite.Topics, semantic.Topic{Name: fmt.Sprintf("%s/%d/%s", site, number+1, quantity)})
		}
	}
	first := suite.Topics[0].Name
	suite.Cases = []eval.Case{
		{Message: object(site+"1", q[0]), Topic: first},
		{Message: fmt.Sprintf("%s in %s 1", q[0], site), Topic: first},
		{Message: fmt.Sprintf("the %s in %s 1 is rising", q[0], site), Topic: first},
		{Message: fmt.Sprintf("%s in %s 9", q[0], site)},
		{Message: fmt.Sprintf("%s in %s 1", q[9], site)},
	}
	return suite
}

// madeFromMessages has auto/ topics, each with the message that made it.
func madeFromMessages(random *rand.Rand) eval.Suite {
	w, e := shuffled(random, append(shuffled(random, quantities), strangers...)), shuffled(random, extras)
	write := object
	if random.IntN(2) == 0 {
		write = func(words ...string) string { return "the " + strings.Join(words, " ") + " is here" }
	}
	var suite eval.Suite
	size := 2 + random.IntN(4)
	for i := range 1 + random.IntN(3) {
		own := w[i*size:][:size]
		suite.Topics = append(suite.Topics, semantic.Topic{
			Name:     semantic.AutoPrefix + strings.Join(own[:min(size, 4)], "-"),
			Examples: []string{write(own...)},
		})
	}
	first, own := suite.Topics[0].Name, w[:size:size]
	suite.Cases = []eval.Case{
		{Message: write(own...), Topic: first},
		{Message: write(append(own, e[0])...), Topic: first},
		{Message: write(own[size-1], e[0], e[1])},
	}
	if size > 2 {
		suite.Cases = append(suite.Cases,
			eval.Case{Message: write(own[:size-1]...), Topic: first},
			eval.Case{Message: write(append(own[:size-1:size-1], e[0])...), Topic: first},
			eval.Case{Message: write(own[0], e[0])})
	}
	return suite
}
