package tokenizer

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	wordStart = "▁"
	// An unknown character scores this much less than the rarest piece, as in SentencePiece.
	unknownPenalty = 10
)

// unigram splits a word into the pieces whose scores have the highest sum.
type unigram struct {
	chars        charMap
	pieces       *vocabulary
	scores       []float64
	unknown      int32
	unknownScore float64
}

// A scoredPiece is written as ["piece", score].
type scoredPiece struct {
	text  string
	score float64
}

func (p *scoredPiece) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[2]any{&p.text, &p.score})
}

func newUnigram(f *file, pieces *vocabulary) (*unigram, error) {
	normalizer, err := f.Normalizer.only("Precompiled")
	if err != nil {
		return nil, err
	}
	if _, err := f.PreTokenizer.only("Metaspace"); err != nil {
		return nil, err
	}
	if f.Model.ByteFallback {
		return nil, errors.New("byte_fallback is not supported")
	}
	var scored []scoredPiece
	if err := json.Unmarshal(f.Model.Vocab, &scored); err != nil {
		return nil, err
	}
	u := &unigram{pieces: pieces, scores: make([]float64, len(scored)), unknown: f.Model.UnknownID}
	for id, piece := range scored {
		pieces.add(piece.text, int32(id))
		u.scores[id] = piece.score
	}
	if !pieces.has(u.unknown) {
		return nil, errors.New("the vocabulary lacks the token for unknown characters")
	}
	u.unknownScore = slices.Min(u.scores) - unknownPenalty
	u.chars, err = parseCharMap(normalizer.CharMap)
	return u, err
}

func (u *unigram) words(text string) []string { return strings.Fields(u.chars.apply(text)) }

func (u *unigram) appendTokens(tokens []int32, word string) []int32 {
	word = wordStart + word
	// best[i] is the last piece of the best split of word[:i]. Its length is 0 until there is one.
	type split struct {
		score  float64
		id     int32
		length int
	}
	best := make([]split, len(word)+1)
	offer := func(start, end int, id int32, score float64) {
		if score += best[start].score; best[end].length == 0 || score > best[end].score {
			best[end] = split{score, id, end - start}
		}
	}
	for start := 0; start < len(word); {
		_, width := utf8.DecodeRuneInString(word[start:])
		for end := start + width; end <= min(len(word), start+u.pieces.longest); end++ {
			if id, ok := u.pieces.find(word[start:end]); ok {
				offer(start, end, id, u.scores[id])
			}
		}
		offer(start, start+width, u.unknown, u.unknownScore)
		start += width
	}
	before := len(tokens)
	for end := len(word); end > 0; end -= best[end].length {
		// A run of unknown characters is one token.
		if id := best[end].id; id != u.unknown || len(tokens) == before || tokens[len(tokens)-1] != id {
			tokens = append(tokens, id)
		}
	}
	slices.Reverse(tokens[before:])
	return tokens
}
