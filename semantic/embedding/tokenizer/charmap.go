package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"
)

// A charMap is SentencePiece's table for normalising text: NFKC with some changes, as of when the model was trained.
// It is stored as the size of a double-array trie, that trie, and the replacements, each ended by a zero byte.
type charMap struct {
	trie         []byte
	replacements string
}

func parseCharMap(data []byte) (charMap, error) {
	if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
		return charMap{}, errors.New("precompiled_charsmap is cut short")
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return charMap{data[4:end], string(data[end:])}, nil
}

// A unit of the trie is a node, or the value of a key that ends at its parent.
type unit uint32

const isValue unit = 1 << 31

func (u unit) hasLabel(b byte) bool { return u&(isValue|0xFF) == unit(b) }
func (u unit) endsKey() bool        { return u&(1<<8) != 0 }
func (u unit) children() uint32     { return uint32(u >> 10 << (u & (1 << 9) >> 6)) }

func (m charMap) unit(at uint32) unit {
	if int64(at) >= int64(len(m.trie)/4) {
		return isValue
	}
	return unit(binary.LittleEndian.Uint32(m.trie[4*at:]))
}

func (m charMap) apply(text string) string {
	var out strings.Builder
	for text != "" && out.Len() < MaxBytes {
		replacement, length := m.longestKey(text)
		if length == 0 {
			_, length = utf8.DecodeRuneInString(text)
			replacement = text[:length]
		}
		out.WriteString(replacement)
		text = text[length:]
	}
	return out.String()
}

// longestKey returns the replacement and the length of the longest key that text starts with. That is what SentencePiece
// does. Hugging Face's port leaves some letters and their marks uncomposed, such as half-width katakana.
func (m charMap) longestKey(text string) (replacement string, length int) {
	at := m.unit(0).children()
	for i := 0; i < min(len(text), maxPieceBytes) && text[i] != 0; i++ {
		at ^= uint32(text[i])
		node := m.unit(at)
		if !node.hasLabel(text[i]) {
			break
		}
		at ^= node.children()
		if offset := int(m.unit(at) &^ isValue); node.endsKey() && offset < len(m.replacements) {
			replacement, _, _ = strings.Cut(m.replacements[offset:], "\x00")
			length = i + 1
		}
	}
	return replacement, length
}
