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

// Small catalogues with short descriptions, which the suites lack. They are model-labelled: they
// were written for this program. A blank line ends a catalogue, and each other line is
//
//	topic | description | message | message ...
//
// or else "-" and the messages that fit no topic.
var (
	//go:embed small/fitted.txt
	fittedCatalogues string
	//go:embed small/heldout.txt
	heldOutCatalogues string
)

func readCatalogues(text string) []eval.Suite {
	var suites []eval.Suite
	for block := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		var suite eval.Suite
		for line := range strings.SplitSeq(block, "\n") {
			cells := strings.Split(line, " | ")
			name, messages := "", cells[1:]
			if cells[0] != "-" {
				name, messages = cells[0], cells[2:]
				suite.Topics = append(suite.Topics, semantic.Topic{Name: name, Description: cells[1]})
			}
			for _, message := range messages {
				suite.Cases = append(suite.Cases, eval.Case{Message: message, Topic: name})
			}
		}
		suites = append(suites, suite)
	}
	return suites
}

// small draws variants of each catalogue: whole, in part, with a first example, joined with two
// others, and under names that say nothing.
func small(random *rand.Rand) []eval.Suite {
	var drawn []eval.Suite
	all := readCatalogues(fittedCatalogues)
	for i, s := range all {
		joined := s
		for _, step := range []int{1, 2} {
			joined.Topics = slices.Concat(joined.Topics, all[(i+step)%len(all)].Topics)
		}
		drawn = append(drawn, s, s, joined, numbered(s))
		for _, variant := range []shape{
			{topics: exactly(2), strays: 1},
			{topics: exactly(3), strays: 1},
			{topics: every, examples: 1, learned: true, strays: 1},
		} {
			drawn = append(drawn, variant.draw(random, s), variant.draw(random, s))
		}
	}
	return drawn
}

// numbered moves the last level of each name to the description, and leaves a number in its place.
func numbered(s eval.Suite) eval.Suite {
	return renamed(s, func(i int, topic semantic.Topic) semantic.Topic {
		leaf := topic.Name[strings.LastIndex(topic.Name, "/")+1:]
		return semantic.Topic{Name: fmt.Sprintf("t/%d", i), Description: leaf + ", " + topic.Description}
	})
}

// renamed replaces each topic, and has its cases follow.
func renamed(s eval.Suite, replace func(i int, topic semantic.Topic) semantic.Topic) (result eval.Suite) {
	names := make(map[string]string)
	for i, topic := range s.Topics {
		result.Topics = append(result.Topics, replace(i, topic))
		names[topic.Name] = result.Topics[i].Name
	}
	for _, c := range s.Cases {
		result.Cases = append(result.Cases, eval.Case{Message: c.Message, Topic: names[c.Topic]})
	}
	return result
}
