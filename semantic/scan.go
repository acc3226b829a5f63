package semantic

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxPayloadBytes = 8 << 10
	maxWordsBytes   = 512
)

// A field is a run of text whose neighbouring words belong together: a JSON key, a text value,
// a clause or a name.
type field struct {
	text string
	// naming marks keys, topic names and phrases. A number there is part of a name (room 101);
	// elsewhere it is taken for a reading.
	naming bool
}

// head returns at most limit bytes, without cutting a character in two.
func head[T string | []byte](text T, limit int) T {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// payloadFields splits the start of a payload. It is not a JSON parser, since a document that
// was cut short, or is only nearly JSON, is worth reading too.
func payloadFields(payload []byte) (fields []field) {
	payload = readable(payload)
	rest := string(payload)
	if !looksLikeJSON(payload) {
		return appendClauses(nil, rest)
	}
	skipValue := false
	for rest != "" {
		var bare, quoted string
		bare, rest, _ = strings.Cut(rest, `"`)
		if strings.ContainsAny(bare, ",{") {
			skipValue = false
		}
		if strings.ContainsFunc(bare, unicode.IsLetter) {
			fields = appendClauses(fields, bare)
		}
		quoted, rest = cutString(rest)
		if strings.HasPrefix(strings.TrimLeft(rest, " \t\r\n"), ":") {
			quoted, skipValue = cutBookkeeping(quoted)
			fields = append(fields, field{text: quoted, naming: !startsWithDigit(quoted)})
		} else if !skipValue {
			fields = appendClauses(fields, quoted)
		}
	}
	return fields
}

// readable returns the start of a payload, or nothing if it is binary.
func readable(payload []byte) []byte {
	payload = bytes.TrimPrefix(head(payload, maxPayloadBytes), []byte("\uFEFF"))
	// Firmware written in C often sends the string's terminator.
	payload = bytes.TrimSpace(bytes.TrimRight(payload, "\x00"))
	if isBinary(payload) {
		return nil
	}
	return payload
}

func looksLikeJSON(text []byte) bool {
	return len(text) > 0 && strings.IndexByte(`{["`, text[0]) >= 0
}

func isBinary(payload []byte) bool {
	return !utf8.Valid(payload) || bytes.ContainsFunc(payload, func(r rune) bool {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	})
}

// stringEnd finds the closing quote, or else the end, of a JSON string whose opening quote has been consumed.
func stringEnd[T string | []byte](text T) (end int, escaped bool) {
	for ; end < len(text) && text[end] != '"'; end++ {
		if text[end] == '\\' {
			escaped = true
			end++
		}
	}
	return min(end, len(text)), escaped
}

// cutString reads a JSON string whose opening quote has been consumed.
func cutString(text string) (value, rest string) {
	end, escaped := stringEnd(text)
	value, rest = text[:end], text[min(end+1, len(text)):]
	if escaped {
		var decoded string
		if json.Unmarshal([]byte(`"`+value+`"`), &decoded) == nil {
			value = decoded
		}
	}
	return value, rest
}

// cutBookkeeping removes the last word of a key such as deviceId or createdAt, whose value
// tells messages apart but says nothing of their subject.
func cutBookkeeping(key string) (string, bool) {
	tokens := split(nil, key)
	if len(tokens) == 0 {
		return key, false
	}
	last := tokens[len(tokens)-1].text
	if !bookkeepingWords[last] || len(last) > len(key) || !strings.EqualFold(key[len(key)-len(last):], last) {
		return key, false
	}
	return key[:len(key)-len(last)], true
}

func appendClauses(fields []field, text string) []field {
	for clause := range strings.FieldsFuncSeq(text, func(r rune) bool {
		return strings.ContainsRune(",;!?{}[]\n，。；！？、", r)
	}) {
		fields = append(fields, field{text: clause})
	}
	return fields
}
