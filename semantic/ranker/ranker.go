// Package ranker turns the evidence for each of a few topics into the chance that it is the right one. Its
// model is a small neural network over shares and counts, and knows no words.
package ranker

import "math"

// A Feature is one measure of how a text and a topic compare. "Rare" measures count a word for
// more, the fewer of the competing topics have it.
type Feature int

// Measures of how much of the text the topic has.
const (
	TextFound     Feature = iota // share of its words
	TextFoundRare                // the same, by rarity, of the words that any topic has
	TextInName
	TextInDescription
	TextInexact // share found only as a typo or an abbreviation
	TextOnlyHere
	TextInRivalName // share that is missing here, but is in another topic's name
	FoundWeight     // how much was found, by rarity and by use in the topic
	FoundStrength   // the same, as a share
	MissedWeight
	PairsFound // share of its neighbouring words
	PairsInName
	FillersFound // stop words and readings, by rarity
	Likelihood   // of its words, if drawn from the topic's rather than from all the topics'

	// Measures of how much of the topic the text has.
	NameFound // without the first level
	NameFoundRare
	NameMissed
	NameFillersMissed
	NameFillersFound
	LeafFound
	RootFound
	CoreFound // words that recur in the examples
	Cosine
	BestExample
	BestExampleFound
	MeanExample
	BestPhrasing // word pairs shared with one example
	NamePairsFound

	// Measures of the topic alone.
	Examples
	Described
	DescriptionOnly // falls as examples join the description

	// Measures of the text and the shortlist, which are the same for every topic.
	TextKnown // share of its words that any topic has
	TextSize
	Rivals

	// Measures of the lead over the best other topic.
	CosineLead
	StrengthLead
	LikelihoodLead
	NameLead

	// Measures of clues: the words of the text that are not generic.
	AnyClue
	Clueless       // the text has clues and the topic none of them; falls with its examples
	OwnClues       // that no other topic has
	RivalClues     // that just one other topic has
	UndisputedClue // DescriptionOnly, if it states a clue of its own and no rival has one
	NarrowedClue   // the same, if all such clues only end a compound

	Features // their number
)

// Evidence holds every Feature for one topic.
type Evidence [Features]float32

// Units is the size of the hidden layer.
const Units = 16

// A Unit is one rectified linear unit.
type Unit struct {
	In        Evidence
	Bias, Out float32
}

// A Model scores evidence. "None fits" competes with the topics, and always scores 0.
type Model struct {
	Hidden [Units]Unit
	Linear Evidence
	Bias   float32
	// Accept is the least chance at which a topic is chosen.
	Accept float64
}

// Dot returns the sum of the products of e and weights.
func (e *Evidence) Dot(weights *Evidence) float32 {
	var sum float32
	for i := range e {
		sum += e[i] * weights[i]
	}
	return sum
}

// Score returns the log odds of a topic against none.
func (m *Model) Score(e *Evidence) float32 {
	score := m.Bias + e.Dot(&m.Linear)
	for i := range m.Hidden {
		unit := &m.Hidden[i]
		score += unit.Out * max(0, unit.Bias+e.Dot(&unit.In))
	}
	return score
}

// Chances returns the chance of each topic. What they leave of 1 is the chance that none fits.
func (m *Model) Chances(topics []Evidence) []float64 {
	chances := make([]float64, len(topics))
	top := 0.0
	for i := range topics {
		chances[i] = float64(m.Score(&topics[i]))
		top = max(top, chances[i])
	}
	sum := math.Exp(-top)
	for i, score := range chances {
		chances[i] = math.Exp(score - top)
		sum += chances[i]
	}
	for i := range chances {
		chances[i] /= sum
	}
	return chances
}
