// Package tokenizer splits text into a model's tokens, as its tokenizer.json says. It knows the WordPiece of BERT
// and the Unigram of XLM-R. Text stays text: "[SEP]" or "<s>" in a message is not read as a special token.
package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
)

// MaxBytes is how much of a text is read.
const MaxBytes = 4096

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	model       model
	first, last int32
	size        int
}

// A model normalises text and splits it into words, and words into tokens.
type model interface {
	words(text string) []string
	appendTokens(tokens []int32, word string) []int32
}

// file is what matters of tokenizer.json.
type file struct {
	AddedTokens []struct {
		Content string `json:"content"`
		Special bool   `json:"special"`
	} `json:"added_tokens"`
	Normalizer    step `json:"normalizer"`
	PreTokenizer  step `json:"pre_tokenizer"`
	PostProcessor struct {
		Single []struct {
			SpecialToken struct{ ID string }
		} `json:"single"`
		SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
	} `json:"post_processor"`
	Model struct {
		Type         string          `json:"type"`
		Vocab        json.RawMessage `json:"vocab"`
		UnknownID    int32           `json:"unk_id"`
		UnknownToken string          `json:"unk_token"`
		Continuation string          `json:"continuing_subword_prefix"`
		ByteFallback bool            `json:"byte_fallback"`
	} `json:"model"`
}

// A step is a normaliser or a pre-tokenizer, or a sequence of them.
type step struct {
	Type          string `json:"type"`
	Normalizers   []step `json:"normalizers"`
	PreTokenizers []step `json:"pretokenizers"`

	Lowercase    bool                   `json:"lowercase"`
	StripAccents *bool                  `json:"strip_accents"`
	SplitChinese bool                   `json:"handle_chinese_chars"`
	CharMap      []byte                 `json:"precompiled_charsmap"`
	Pattern      struct{ Regex string } `json:"pattern"`
}

// only returns the step of one type, and fails if another step would change the words.
func (s step) only(wanted string) (step, error) {
	steps := []step{s}
	if s.Type == "Sequence" {
		steps = slices.Concat(s.Normalizers, s.PreTokenizers)
	}
	// Every model here splits at white space, which makes these steps needless.
	steps = slices.DeleteFunc(steps, func(s step) bool {
		return s.Type == "WhitespaceSplit" || s.Type == "Strip" || s.Type == "Replace" && s.Pattern.Regex == " {2,}"
	})
	if len(steps) != 1 || steps[0].Type != wanted {
		return step{}, fmt.Errorf("the step %q is not supported in place of %s", s.Type, wanted)
	}
	return steps[0], nil
}

// Parse reads the contents of tokenizer.json.
func Parse(data []byte) (t *Tokenizer, err error) {
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, err
	}
	t, pieces := &Tokenizer{}, &vocabulary{seed: maphash.MakeSeed(), ids: map[uint64]int32{}}
	switch f.Model.Type {
	case "WordPiece":
		t.model, err = newWordPiece(&f, pieces)
	case "Unigram":
		t.model, err = newUnigram(&f, pieces)
	default:
		err = fmt.Errorf("the tokenizer %q is not supported, only WordPiece and Unigram", f.Model.Type)
	}
	if err != nil {
		return nil, err
	}
	for _, token := range f.AddedTokens {
		if token.Special {
			delete(pieces.ids, maphash.String(pieces.seed, token.Content))
		}
	}
	var special []int32
	for _, item := range f.PostProcessor.Single {
		special = append(special, f.PostProcessor.SpecialTokens[item.SpecialToken.ID].IDs...)
	}
	if len(special) != 2 || !pieces.has(special[0]) || !pieces.has(special[1]) {
		return nil, errors.New("the post-processor does not put one token before the text and one after it")
	}
	t.first, t.last, t.size = special[0], special[1], pieces.size
	return t, nil
}

// Size is one more than the highest token.
func (t *Tokenizer) Size() int { return t.size }

// Encode returns the tokens of the start of text, between the model's first and last token.
// They are at most limit in all, which must be 2 or more.
func (t *Tokenizer) Encode(text string, limit int) []int32 {
	tokens := append(make([]int32, 0, limit), t.first)
	for _, word := range t.model.words(strings.ToValidUTF8(text[:min(len(text), MaxBytes)], " ")) {
		if tokens = t.model.appendTokens(tokens, word); len(tokens) >= limit {
			break
		}
	}
	return append(tokens[:min(len(tokens), limit-1)], t.last)
}

// maxPieceBytes bounds the work for each character. The longest piece of XLM-R has 48.
const maxPieceBytes = 128

// A vocabulary knows its pieces by their 64-bit hashes, so that the garbage collector has no 250,000 strings to visit.
type vocabulary struct {
	seed    maphash.Seed
	ids     map[uint64]int32
	size    int
	longest int
}

func (v *vocabulary) add(piece string, id int32) {
	v.ids[maphash.String(v.seed, piece)] = id
	v.size, v.longest = max(v.size, int(id)+1), max(v.longest, min(len(piece), maxPieceBytes))
}

func (v *vocabulary) find(piece string) (int32, bool) {
	id, ok := v.ids[maphash.String(v.seed, piece)]
	return id, ok
}

func (v *vocabulary) has(id int32) bool { return id >= 0 && int(id) < v.size }
