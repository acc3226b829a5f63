// Package jsonindex finds the keys and values of a JSON text. It checks all of the text but converts none of it,
// and allocates nothing once a Document has grown.
package jsonindex

import (
	"errors"
	"strings"
)

// The ways in which Parse can fail.
var (
	ErrNotJSON = errors.New("not JSON")
	ErrTooDeep = errors.New("nested too deep")
)

// A Document is an index of a JSON text: one token for each key and value, in order.
type Document struct {
	Text   string
	Tokens []Token

	maxDepth int
}

// A Token is a scalar at Text[From:To], with the quotes of a string. For an array or object,
// From is instead the number of its members, and To is the token that follows the last of them.
type Token struct {
	Kind     Kind
	Escaped  bool
	From, To int32
}

// A Kind is the type of a token. Each is one bit.
type Kind uint16

// The kinds. A number with a fraction or an exponent is a Float.
const (
	Null Kind = 1 << iota
	Bool
	Int
	Float
	String
	Array
	Object
)

// keptTokens bounds what a connection goes on holding after one large payload.
const keptTokens = 1024

// invalid and tooDeep take the place of an offset when a scan fails.
const (
	invalid = -1
	tooDeep = -2
)

// Release lets go of the text, and of the tokens if they are many.
func (d *Document) Release() {
	d.Text = ""
	if cap(d.Tokens) > keptTokens {
		d.Tokens = nil
	}
}

// After returns the token that follows the whole value at i.
func (d *Document) After(i int) int {
	if t := d.Tokens[i]; t.Kind&(Array|Object) != 0 {
		return int(t.To)
	}
	return i + 1
}

// Parse indexes a text of less than 2 GiB, which may begin with a byte order mark. It returns one of the package's two errors, or nil.
func (d *Document) Parse(text string, maxDepth int) error {
	d.maxDepth = maxDepth
	d.Text, d.Tokens = strings.TrimPrefix(text, "\uFEFF"), d.Tokens[:0]
	switch end := d.scanValue(skipSpace(d.Text, 0), 0); {
	case end == tooDeep:
		return ErrTooDeep
	case end == invalid || skipSpace(d.Text, end) != len(d.Text):
		return ErrNotJSON
	}
	return nil
}

// scanValue, like the other scans, starts at an offset and returns the one after what it read.
func (d *Document) scanValue(at, depth int) int {
	switch byteAt(d.Text, at) {
	case '{':
		return d.scanCollection(at, depth, Object, '}')
	case '[':
		return d.scanCollection(at, depth, Array, ']')
	case '"':
		return d.scanString(at)
	case 't':
		return d.scanWord(at, "true", Bool)
	case 'f':
		return d.scanWord(at, "false", Bool)
	case 'n':
		return d.scanWord(at, "null", Null)
	}
	return d.scanNumber(at)
}

func (d *Document) scanCollection(at, depth int, k Kind, closer byte) int {
	if depth == d.maxDepth {
		return tooDeep
	}
	text, self, members := d.Text, len(d.Tokens), 0
	d.Tokens = append(d.Tokens, Token{Kind: k})
	for at = skipSpace(text, at+1); byteAt(text, at) != closer; members++ {
		if members > 0 {
			if byteAt(text, at) != ',' {
				return invalid
			}
			at = skipSpace(text, at+1)
		}
		if k == Object {
			if at = d.scanKey(at); at < 0 {
				return at
			}
		}
		if at = d.scanValue(at, depth+1); at < 0 {
			return at
		}
		at = skipSpace(text, at)
	}
	d.Tokens[self].From, d.Tokens[self].To = int32(members), int32(len(d.Tokens))
	return at + 1
}

func (d *Document) scanKey(at int) int {
	if byteAt(d.Text, at) != '"' {
		return invalid
	}
	if at = d.scanString(at); at < 0 {
		return at
	}
	if at = skipSpace(d.Text, at); byteAt(d.Text, at) != ':' {
		return invalid
	}
	return skipSpace(d.Text, at+1)
}

func (d *Document) scanString(from int) int {
	text, escaped := d.Text, false
	for at := from + 1; at < len(text); at++ {
		switch c := text[at]; {
		case c == '"':
			d.Tokens = append(d.Tokens, Token{Kind: String, Escaped: escaped, From: int32(from), To: int32(at + 1)})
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

func (d *Document) scanWord(at int, word string, k Kind) int {
	if !strings.HasPrefix(d.Text[at:], word) {
		return invalid
	}
	d.Tokens = append(d.Tokens, Token{Kind: k, From: int32(at), To: int32(at + len(word))})
	return at + len(word)
}

func (d *Document) scanNumber(from int) int {
	text, at, k := d.Text, from, Int
	if byteAt(text, at) == '-' {
		at++
	}
	if byteAt(text, at) == '0' {
		at++
	} else {
		at = scanDigits(text, at)
	}
	if byteAt(text, at) == '.' {
		at, k = scanDigits(text, at+1), Float
	}
	if c := byteAt(text, at); c == 'e' || c == 'E' {
		if c = byteAt(text, at+1); c == '+' || c == '-' {
			at++
		}
		at, k = scanDigits(text, at+1), Float
	}
	if at != invalid {
		d.Tokens = append(d.Tokens, Token{Kind: k, From: int32(from), To: int32(at)})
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
