// Package ranker turns the evidence for each of a few topics into the chance that it is the right one. Its
// model is a small neural network over shares, counts and similarities, and knows no words.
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
	Opposed // how much it uses the opposite of a word of the text, and never that word

	// Measures of the topic alone.
	Examples
	Described
	DescriptionOnly // falls as examples join the description
	OtherScript     // just one of the text and the topic has Chinese

	// Measures of the text and the shortlist, which are the same for every topic.
	TextKnown // share of its words that any topic has
	TextSize
	Rivals
	Chinese
	Structured // the text is JSON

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

	// Measures of the text's fields: its JSON keys and values, or its clauses.
	FieldsFound // share of which the topic has every word
	FieldsWithLeaf
	FieldIsLeaf
	FirstFieldInLeaf

	// Measures of the names that the text has in full.
	NameComplete
	NameOutdone       // another such name has all that this one has of the text
	RivalNameComplete // another such name has other words of the text

	// Measures of vectors, which are 0 where the words alone are compared.
	NameSimilarity
	LeafSimilarity
	ParentSimilarity // of the level before the leaf
	LeafUnworded     // LeafSimilarity, as far as the text lacks the leaf's words
	ParentUnworded
	NameOverLeaf
	LeafToName
	DescriptionSimilarity
	ExampleSimilarity
	SecondSimilarity // of the second best example
	CentroidSimilarity
	Cohesion // of the topic's own vectors
	Closeness
	ClosenessShare
	ClosenessOverMean
	Blend    // of Closeness and Cosine
	Siblings // another topic has the same leaf
	SiblingLead
	ClosenessLead
	NameSimilarityLead
	LeafSimilarityLead
	CentroidLead
	BlendLead

	// Measures of the text's vector, when it is written as a weighted sum of the closest centroids.
	CentroidWeight
	CentroidWeightLead
	CentroidsExplain // how much of it the sum makes up
	Crowding         // how similar its centroid is to the other close ones

	Features // their number
)

// Evidence holds every Feature for one topic.
type Evidence [Features]float32

// A Unit is one rectified linear unit.
type Unit struct {
	In        Evidence
	Bias, Out float32
}

// A Model scores evidence. "None fits" competes with the topics, and always scores 0.
type Model struct {
	Hidden []Unit
	Linear Evidence
	Bias   float32
	// Accept is the least chance at which a topic is chosen.
	Accept float64
}

// Dot returns the sum of the products of e and weights.
func (e *Evidence) Dot(weights *Evidence) float32 {
	// Separate sums let the processor work on several products at once.
	var a, b, c, d float32
	i := 0
	for ; i+4 <= len(e); i += 4 {
		a, b, c, d = a+e[i]*weights[i], b+e[i+1]*weights[i+1], c+e[i+2]*weights[i+2], d+e[i+3]*weights[i+3]
	}
	for ; i < len(e); i++ {
		a += e[i] * weights[i]
	}
	return a + b + c + d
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

// Chances returns the chance of each topic, given its log odds against none. What they leave of 1 is the chance that none fits.
func Chances(topics []Evidence, score func(*Evidence) float32) []float64 {
	chances := make([]float64, len(topics))
	top := 0.0
	for i := range topics {
		chances[i] = float64(score(&topics[i]))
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
