package semantic

import (
	"slices"
	"strings"
)

// maxPassageBytes bounds what the model reads at once, and so the time that it takes.
const maxPassageBytes = 256

// A VectorSource returns the vector of a passage, or nil if it has none. A passage is the words of a message, a
// name or a description, in lower case and without numbers. So all the messages of one shape are one passage, and
// so are the names of topics that differ only in their numbers.
type VectorSource func(passage string) *Vector

func (source VectorSource) of(words []word) *Vector {
	passage := head(join(words, func(w word) bool { return w.role != detail && w.role != number }), maxPassageBytes)
	if passage == "" {
		return nil
	}
	return source(passage)
}

// join spells the words that are wanted, with a comma between fields.
func join(words []word, wanted func(word) bool) string {
	var text strings.Builder
	var previous word
	newField := false
	for _, w := range words {
		newField = newField || w.first
		if !wanted(w) {
			continue
		}
		switch {
		case text.Len() == 0:
		case newField:
			text.WriteString(", ")
		case !w.han || !previous.han:
			text.WriteByte(' ')
		}
		text.WriteString(w.spelling)
		previous, newField = w, false
	}
	return text.String()
}

// Embedded returns a message with its vector. One that is not usable needs none.
func (t Text) Embedded(source VectorSource) Text {
	if t.Usable() {
		t.vector = source.of(t.words)
	}
	return t
}

// TopicVectors are the vectors of all that is known about a topic. They never change.
type TopicVectors struct {
	names       []nameVectors // the actual name and the former ones
	description *Vector
	examples    []*Vector
	centroid    *Vector // the mean of the actual name, its leaf, the description and the examples
	cohesion    float32 // the mean similarity of those vectors to each other
}

type nameVectors struct {
	whole, leaf *Vector
	parent      *Vector // the level before the leaf; nil if there is none
}

// EmbedTopic returns the vectors of a topic, for its field Vectors. It returns nil if the source has none for it.
func (a *Analyzer) EmbedTopic(topic Topic, source VectorSource) *TopicVectors {
	v := &TopicVectors{description: source.of(a.readDescription(topic))}
	for _, name := range topic.names() {
		if n := a.embedName(name, source); n.whole != nil {
			v.names = append(v.names, n)
		}
	}
	for _, example := range a.readExamples(topic) {
		if vector := source.of(example); vector != nil {
			v.examples = append(v.examples, vector)
		}
	}
	if len(v.names) == 0 {
		v.names = []nameVectors{{}}
	}

	var sum []float32
	var count, ownSquares, squares float32
	for _, part := range append([]*Vector{v.names[0].whole, v.names[0].leaf, v.description}, v.examples...) {
		if part != nil {
			sum, count, ownSquares = part.addTo(sum), count+1, ownSquares+part.similarity(part)
		}
	}
	if count == 0 {
		return nil
	}
	for _, value := range sum {
		squares += value * value
	}
	v.centroid = newVector(sum, sqrt(ownSquares/count))
	v.cohesion = ratio(squares-ownSquares, count*(count-1))
	return v
}

func (a *Analyzer) embedName(name string, source VectorSource) (n nameVectors) {
	levels, _ := a.readLevels(name)
	levels = slices.DeleteFunc(levels, func(words []word) bool { return !slices.ContainsFunc(words, word.significant) })
	if len(levels) == 0 {
		return n
	}
	whole := slices.Concat(levels...)
	for i := range whole {
		whole[i].first = false
	}
	n.whole, n.leaf = source.of(whole), source.of(levels[len(levels)-1])
	if len(levels) > 1 {
		n.parent = source.of(levels[len(levels)-2])
	}
	return n
}

func (w word) significant() bool { return w.role.significant() }

// Vectors returns those that came from the source. Some may be nil, and so may t.
func (t *TopicVectors) Vectors() []*Vector {
	if t == nil {
		return nil
	}
	all := append([]*Vector{t.description}, t.examples...)
	for _, n := range t.names {
		all = append(all, n.whole, n.leaf, n.parent)
	}
	return all
}
