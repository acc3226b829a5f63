package condition

import "strings"

// A document is an index of a JSON text: one token for each key and value, in order. Parsing
// checks all of the text but converts none of it, and allocates nothing once tokens has grown.
type document struct {
	text   string
	tokens []token
}

// A token is a scalar at text[from:to], with the quotes of a string. For an array or object,
// from is instead the number of its members, and to is the token that follows the last of them.
type token struct {
	kind     kind
	escaped  bool
	from, to int32
}

// keptTokens bounds what a connection goes on holding after one large payload.
const keptTokens = 1024

// invalid and tooDeep take the place of an offset when a scan fails.
const (
	invalid = -1
	tooDeep = -2
)

func (d *document) release() {
	d.text = ""
	if cap(d.tokens) > keptTokens {
		d.tokens = nil
	}
}

// after returns the token that follows the whole value at i.
func (d *document) after(i int) int {
	if t := d.tokens[i]; t.kind&collectionKinds != 0 {
		return int(t.to)
	}
	return i + 1
}

func (d *document) parse(text string) error {
	d.text, d.tokens = strings.TrimPrefix(text, "\uFEFF"), d.tokens[:0]
	switch end := d.scanValue(skipSpace(d.text, 0), 0); {
	case end == tooDeep:
		return errTooDeep
	case end == invalid || skipSpace(d.text, end) != len(d.text):
		return errNotJSON
	}
	return nil
}

// scanValue, like the other scans, starts at an offset and returns the one after what it read.
func (d *document) scanValue(at, depth int) int {
	switch byteAt(d.text, at) {
	case '{':
		return d.scanCollection(at, depth, objectKind, '}')
	case '[':
		return d.scanCollection(at, depth, arrayKind, ']')
	case '"':
		return d.scanString(at)
	case 't':
		return d.scanWord(at, "true", boolKind)
	case 'f':
		return d.scanWord(at, "false", boolKind)
	case 'n':
		return d.scanWord(at, "null", nilKind)
	}
	return d.scanNumber(at)
}

func (d *document) scanCollection(at, depth int, k kind, closer byte) int {
	if depth == maxDepth {
		return tooDeep
	}
	text, self, members := d.text, len(d.tokens), 0
	d.tokens = append(d.tokens, token{kind: k})
	for at = skipSpace(text, at+1); byteAt(text, at) != closer; members++ {
		if members > 0 {
			if byteAt(text, at) != ',' {
				return invalid
			}
			at = skipSpace(text, at+1)
		}
		if k == objectKind {
			if at = d.scanKey(at); at < 0 {
				return at
			}
		}
		if at = d.scanValue(at, depth+1); at < 0 {
			return at
		}
		at = skipSpace(text, at)
	}
	d.tokens[self].from, d.tokens[self].to = int32(members), int32(len(d.tokens))
	return at + 1
}

func (d *document) scanKey(at int) int {
	if byteAt(d.text, at) != '"' {
		return invalid
	}
	if at = d.scanString(at); at < 0 {
		return at
	}
	if at = skipSpace(d.text, at); byteAt(d.text, at) != ':' {
		return invalid
	}
	return skipSpace(d.text, at+1)
}

func (d *document) scanString(from int) int {
	text, escaped := d.text, false
	for at := from + 1; at < len(text); at++ {
		switch c := text[at]; {
		case c == '"':
			d.tokens = append(d.tokens, token{kind: stringKind, escaped: escaped, from: int32(from), to: int32(at + 1)})
			return at + 1
		case c == '\\':
			at, escaped = at+1, true
			if !startsWithEscape(text[at:]) {
				return invalid
			}
		case c < ' ':
			return invalid
		}
	}
	return invalid
}

// startsWithEscape reports whether text may follow a backslash.
func startsWithEscape(text string) bool {
	if byteAt(text, 0) == 'u' {
		return len(text) >= 5 && strings.TrimLeft(text[1:5], "0123456789abcdefABCDEF") == ""
	}
	return strings.IndexByte(`"\/bfnrt`, byteAt(text, 0)) >= 0
}

func (d *document) scanWord(at int, word string, k kind) int {
	if !strings.HasPrefix(d.text[at:], word) {
		return invalid
	}
	d.tokens = append(d.tokens, token{kind: k, from: int32(at), to: int32(at + len(word))})
	return at + len(word)
}

func (d *document) scanNumber(from int) int {
	text, at, k := d.text, from, intKind
	if byteAt(text, at) == '-' {
		at++
	}
	if byteAt(text, at) == '0' {
		at++
	} else {
		at = scanDigits(text, at)
	}
	if byteAt(text, at) == '.' {
		at, k = scanDigits(text, at+1), floatKind
	}
	if c := byteAt(text, at); c == 'e' || c == 'E' {
		if c = byteAt(text, at+1); c == '+' || c == '-' {
			at++
		}
		at, k = scanDigits(text, at+1), floatKind
	}
	if at != invalid {
		d.tokens = append(d.tokens, token{kind: k, from: int32(from), to: int32(at)})
	}
	return at
}

func scanDigits(text string, from int) int {
	at := from
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	if at == from {
		return invalid
	}
	return at
}

func skipSpace(text string, at int) int {
	for at < len(text) && text[at] <= ' ' && (text[at] == ' ' || text[at] == '\n' || text[at] == '\t' || text[at] == '\r') {
		at++
	}
	return at
}

// byteAt returns 0, which no JSON holds, for an offset outside text.
func byteAt(text string, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}
