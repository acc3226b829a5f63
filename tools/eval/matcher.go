package eval

import (
	"slices"
	"sync"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/semantic/embedding"
)

// A Matcher reads messages and topics as the broker does. It is safe for concurrent use.
type Matcher struct {
	Analyzer *semantic.Analyzer
	modelID  string
	vectors  semantic.VectorSource // nil without a model
}

// NewMatcher takes a nil model to match by words alone. The model runs once for each passage.
func NewMatcher(synonyms [][]string, model semantic.Embedder) Matcher {
	m := Matcher{Analyzer: semantic.NewAnalyzer(synonyms)}
	if model == nil {
		return m
	}
	m.modelID = model.ID()
	encoder := semantic.NewEncoder(model)
	var mu sync.Mutex
	known := make(map[string]*semantic.Vector)
	m.vectors = func(passage string) *semantic.Vector {
		mu.Lock()
		defer mu.Unlock()
		if _, ok := known[passage]; !ok {
			known[passage] = encoder.Encode(passage)
		}
		return known[passage]
	}
	return m
}

// OpenMatcher is NewMatcher with the model that the setting semantic.model would give a broker.
func OpenMatcher(synonyms [][]string, nameOrFolder string) (Matcher, error) {
	model, err := embedding.Open(nameOrFolder)
	if model == nil {
		return NewMatcher(synonyms, nil), err
	}
	return NewMatcher(synonyms, model), nil
}

// WithoutModel returns a Matcher of words alone.
func (m Matcher) WithoutModel() Matcher { return Matcher{Analyzer: m.Analyzer} }

// HasModel reports whether vectors are compared as well as words.
func (m Matcher) HasModel() bool { return m.vectors != nil }

// Text reads a message.
func (m Matcher) Text(message string) semantic.Text {
	text := m.Analyzer.Text("", []byte(message))
	if m.HasModel() {
		return text.Embedded(m.vectors)
	}
	return text
}

// Index returns an index of topics.
func (m Matcher) Index(topics []semantic.Topic) *semantic.Index {
	index := semantic.NewIndex(m.Analyzer)
	for _, topic := range topics {
		if m.HasModel() {
			topic.Vectors = m.Analyzer.EmbedTopic(topic, m.vectors)
		}
		index.Put(topic)
	}
	return index
}

// NamesOnly returns the suite without its descriptions and examples.
func (s Suite) NamesOnly() Suite {
	s.Topics = slices.Clone(s.Topics)
	for i, topic := range s.Topics {
		s.Topics[i] = semantic.Topic{Name: topic.Name}
	}
	return s
}
