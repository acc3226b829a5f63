package semantic

import (
	"slices"
	"strings"
)

const (
	maxDescriptionBytes = 1024 // of words, counted as in a sample
	maxSamples          = 8
)

// A Topic is what is known about a topic. Of its words, those in the first 512 bytes of the
// name, 1 KiB of the description, 20 examples and 8 samples are read, up to 512 distinct ones.
type Topic struct {
	Name        string
	Former      []string // names that it had before; it is matched under each, and the best counts
	Description string
	Examples    []string // messages
	Samples     []string // learned from traffic, with Text.Sample
	// Vectors come from Analyzer.EmbedTopic. With nil, the topic is matched by its words alone.
	Vectors *TopicVectors
}

func (t Topic) names() []string { return append([]string{t.Name}, t.Former...) }

// A Profile is a Topic that has been read, to be tested against any number of phrases.
type Profile struct {
	bag
	name     string
	viewName string    // the name that it is read under, which in a view may be a former one
	nameBags []nameBag // nil unless it was renamed; the bag then has the words of them all
	examples int       // samples included
	vectors  *TopicVectors
}

// Profile reads a topic.
func (a *Analyzer) Profile(topic Topic) *Profile {
	p := &Profile{name: topic.Name, viewName: topic.Name, vectors: topic.Vectors}
	builder := newBagBuilder()
	for _, name := range topic.names() {
		a.readName(builder, name)
		if len(topic.Former) > 0 {
			alone := newBagBuilder()
			a.readName(alone, name)
			p.nameBags = append(p.nameBags, nameBag{alone.bag(), name})
		}
	}
	builder.add(a.readDescription(topic), inBody)
	for _, example := range a.readExamples(topic) {
		builder.add(example, inExample<<p.examples)
		p.examples++
	}
	p.bag = builder.bag()
	return p
}

func (a *Analyzer) readDescription(topic Topic) []word {
	r := reader{analyzer: a, room: maxDescriptionBytes}
	// A colon parts a heading from a list, so the words on either side are no compound.
	for part := range strings.SplitSeq(head(topic.Description, maxPayloadBytes), ": ") {
		r.readAll(appendClauses(nil, part))
	}
	return r.words
}

// readExamples returns the words of each example and sample that has any.
func (a *Analyzer) readExamples(topic Topic) (all [][]word) {
	examples := topic.Examples[:min(len(topic.Examples), maxExamples-maxSamples)]
	for _, example := range slices.Concat(examples, topic.Samples[:min(len(topic.Samples), maxSamples)]) {
		r := reader{analyzer: a, room: MaxSampleBytes}
		r.readAll(payloadFields([]byte(head(example, maxPayloadBytes))))
		if len(r.words) > 0 {
			all = append(all, r.words)
		}
	}
	return all
}

// readLevels returns the words of each level of a name that has any, and which is the last with a significant one.
func (a *Analyzer) readLevels(name string) (levels [][]word, leaf int) {
	for level := range strings.SplitSeq(head(strings.TrimPrefix(name, AutoPrefix), maxWordsBytes), "/") {
		r := reader{analyzer: a, room: maxWordsBytes}
		r.read(field{text: level, naming: true})
		if len(r.words) == 0 {
			continue
		}
		if slices.ContainsFunc(r.words, word.significant) {
			leaf = len(levels)
		}
		levels = append(levels, r.words)
	}
	return levels, leaf
}

func (a *Analyzer) readName(builder *bagBuilder, name string) {
	levels, leaf := a.readLevels(name)
	var previous key
	for i, words := range levels {
		place := inBranch
		if i >= leaf {
			place = inLeaf
		} else if i == 0 {
			place = inRoot
		}
		builder.add(words, place)
		if i > 0 {
			builder.addPair(pairHash(previous, words[0].key), place)
		}
		for _, w := range words {
			if !w.inside {
				previous = w.key
			}
		}
	}
}

// madeFor tells whether p is the auto/ topic that is named after t.
func (p *Profile) madeFor(t Text) bool {
	return isAuto(p.viewName) && p.viewName == t.autoName()
}

// madeFrom also accepts an auto/ topic whose first example has the same words as t.
func (p *Profile) madeFrom(t Text) bool {
	return p.madeFor(t) || isAuto(p.viewName) &&
		p.foundIn(&t.bag, inExample).complete() && t.foundIn(&p.bag, inBody).complete()
}
