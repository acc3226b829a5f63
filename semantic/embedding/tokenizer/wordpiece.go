package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// BERT reads a longer word as one unknown token.
const maxWordRunes = 100

// wordPiece takes the longest piece that a word starts with, and goes on from there.
type wordPiece struct {
	pieces       *vocabulary
	unknown      int32
	continuation string // marks a piece that does not start a word

	lowercase, stripAccents, splitChinese bool
}

func newWordPiece(f *file, pieces *vocabulary) (*wordPiece, error) {
	normalizer, err := f.Normalizer.only("BertNormalizer")
	if err != nil {
		return nil, err
	}
	if _, err := f.PreTokenizer.only("BertPreTokenizer"); err != nil {
		return nil, err
	}
	var ids map[string]int32
	if err := json.Unmarshal(f.Model.Vocab, &ids); err != nil {
		return nil, err
	}
	for piece, id := range ids {
		if id < 0 || int(id) >= len(ids) {
			return nil, fmt.Errorf("the token %q has the number %d, in a vocabulary of %d", piece, id, len(ids))
		}
		pieces.add(piece, id)
	}
	unknown, ok := ids[f.Model.UnknownToken]
	if !ok {
		return nil, fmt.Errorf("the vocabulary lacks %q, the token for unknown words", f.Model.UnknownToken)
	}
	w := &wordPiece{pieces, unknown, f.Model.Continuation, normalizer.Lowercase, normalizer.Lowercase, normalizer.SplitChinese}
	if normalizer.StripAccents != nil {
		w.stripAccents = *normalizer.StripAccents
	}
	return w, nil
}

func (w *wordPiece) words(text string) []string {
	if w.stripAccents {
		text = norm.NFD.String(text)
	}
	if w.lowercase {
		text = strings.ToLower(text)
	}
	var spaced strings.Builder
	for _, r := range text {
		switch {
		case r == '\t' || r == '\n' || r == '\r':
			spaced.WriteByte(' ')
		case r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) || w.stripAccents && unicode.Is(unicode.Mn, r):
		case unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r) || w.splitChinese && unicode.Is(ideographs, r):
			spaced.WriteString(" " + string(r) + " ")
		default:
			spaced.WriteRune(r)
		}
	}
	return strings.Fields(spaced.String())
}

// ideographs are the CJK blocks of which BERT takes each character as a word.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1}},
}

func (w *wordPiece) appendTokens(tokens []int32, word string) []int32 {
	if utf8.RuneCountInString(word) > maxWordRunes {
		return append(tokens, w.unknown)
	}
	before := len(tokens)
	for mark := ""; word != ""; mark = w.continuation {
		id, length := w.longestPiece(mark, word)
		if length == 0 {
			return append(tokens[:before], w.unknown)
		}
		tokens, word = append(tokens, id), word[length:]
	}
	return tokens
}

func (w *wordPiece) longestPiece(mark, word string) (id int32, length int) {
	marked := mark + word
	for length = min(len(word), w.pieces.longest); length > 0; length-- {
		if id, ok := w.pieces.find(marked[:len(mark)+length]); ok {
			return id, length
		}
	}
	return 0, 0
}
