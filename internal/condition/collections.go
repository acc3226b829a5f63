package condition

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// The work of passing over one member of a collection, and of starting to decode an escaped string.
const (
	memberWork   = 4
	unescapeWork = 128
)

var (
	indexing = operation{misuse: "cannot look inside %s by %s", forms: []form{
		{objectKind, stringKind, jsonKinds, field},
		{arrayKind, intKind, jsonKinds, element},
		{propsKind, stringKind, stringKind | nilKind, property},
		{piecesKind, intKind, stringKind | nilKind, piece},
	}}
	optionalIndexing = operation{misuse: indexing.misuse, forms: append(slices.Clone(indexing.forms),
		form{jsonKinds, stringKind | intKind, nilKind, func(*evaluation, value, value) (value, error) {
			return value{kind: nilKind}, nil
		}},
	)}
	membership = operation{misuse: "cannot look for %s in %s", forms: []form{
		{stringKind, objectKind, boolKind, hasField},
		{jsonKinds, arrayKind, boolKind, hasElement},
		{stringKind, propsKind, boolKind, hasProperty},
		{stringKind, piecesKind, boolKind, hasPiece},
	}}
)

// valueAt converts a token of the payload.
func (e *evaluation) valueAt(i int) (value, error) {
	t := e.document.Tokens[i]
	if kind(t.Kind)&collectionKinds != 0 {
		return value{kind: kind(t.Kind), n: int64(i)}, nil
	}
	raw := e.document.Text[t.From:t.To]
	switch {
	case kind(t.Kind)&numberKinds != 0:
		return e.parseNumber(raw, kind(t.Kind))
	case t.Escaped:
		return e.unescape(raw)
	case kind(t.Kind) == stringKind:
		return stringValue(raw[1 : len(raw)-1]), nil
	case kind(t.Kind) == boolKind:
		return boolValue(raw == "true"), nil
	}
	return value{kind: nilKind}, nil
}

func (e *evaluation) unescape(quoted string) (value, error) {
	if err := e.spend(unescapeWork + 2*len(quoted)); err != nil {
		return value{}, err
	}
	var s string
	err := json.Unmarshal([]byte(quoted), &s)
	return stringValue(s), err
}

// findField returns the token of a field's value, or 0. Of two with one name the last counts,
// as it does for the parsers that subscribers use.
func (e *evaluation) findField(object value, name string) (found int, err error) {
	d := &e.document
	whole := d.Tokens[object.n]
	work := int(whole.From) * memberWork
	for i := int(object.n) + 1; i < int(whole.To); i = d.After(i + 1) {
		t := d.Tokens[i]
		key := d.Text[t.From+1 : t.To-1]
		if t.Escaped {
			decoded, err := e.valueAt(i)
			if err != nil {
				return 0, err
			}
			key = decoded.s
		}
		if len(key) == len(name) {
			if work += len(key); key == name {
				found = i + 1
			}
		}
	}
	return found, e.spend(work)
}

func field(e *evaluation, object, name value) (value, error) {
	i, err := e.findField(object, name.s)
	if i == 0 || err != nil {
		return value{kind: nilKind}, err
	}
	return e.valueAt(i)
}

func hasField(e *evaluation, name, object value) (value, error) {
	i, err := e.findField(object, name.s)
	return boolValue(i != 0), err
}

// position resolves an index, which counts from the end if it is negative.
func position(index int64, length int) (at int, ok bool) {
	if index < 0 {
		index += int64(length)
	}
	return int(index), index >= 0 && index < int64(length)
}

func element(e *evaluation, array, index value) (value, error) {
	at, ok := position(index.n, int(e.document.Tokens[array.n].From))
	if !ok {
		return value{kind: nilKind}, nil
	}
	if err := e.spendEach(at, memberWork); err != nil {
		return value{}, err
	}
	i := int(array.n) + 1
	for range at {
		i = e.document.After(i)
	}
	return e.valueAt(i)
}

func hasElement(e *evaluation, wanted, array value) (value, error) {
	whole := e.document.Tokens[array.n]
	if err := e.spendEach(int(whole.From), memberWork); err != nil {
		return value{}, err
	}
	for i := int(array.n) + 1; i < int(whole.To); i = e.document.After(i) {
		member, err := e.valueAt(i)
		if err != nil {
			return value{}, err
		}
		if same, err := equal(e, wanted, member); same || err != nil {
			return boolValue(same), err
		}
	}
	return boolValue(false), nil
}

func property(e *evaluation, _, name value) (value, error) {
	if err := e.spend(len(e.message.Properties)); err != nil {
		return value{}, err
	}
	found := value{kind: nilKind}
	for _, pair := range e.properties.User {
		if pair.Key == name.s {
			found = stringValue(pair.Value)
		}
	}
	return found, nil
}

func hasProperty(e *evaluation, name, props value) (value, error) {
	found, err := property(e, props, name)
	return boolValue(found.kind == stringKind), err
}

// split only notes the separator. The pieces are found when one is asked for.
func split(_ *evaluation, text, separator value) (value, error) {
	r, size := utf8.DecodeRuneInString(separator.s)
	if r == utf8.RuneError || size != len(separator.s) {
		return value{}, errSeparator
	}
	return value{kind: piecesKind, n: int64(r), s: text.s}, nil
}

func (v value) separator() string { return string(rune(v.n)) }

// countPieces also pays for one walk over them.
func countPieces(e *evaluation, pieces value) (int, error) {
	if err := e.spend(len(pieces.s)); err != nil {
		return 0, err
	}
	count := strings.Count(pieces.s, pieces.separator()) + 1
	return count, e.spendEach(count, memberWork)
}

func piece(e *evaluation, pieces, index value) (value, error) {
	count, err := countPieces(e, pieces)
	at, ok := position(index.n, count)
	if !ok || err != nil {
		return value{kind: nilKind}, err
	}
	found, rest, separator := "", pieces.s, pieces.separator()
	for range at + 1 {
		found, rest, _ = strings.Cut(rest, separator)
	}
	return stringValue(found), nil
}

func hasPiece(e *evaluation, wanted, pieces value) (value, error) {
	if _, err := countPieces(e, pieces); err != nil {
		return value{}, err
	}
	for found := range strings.SplitSeq(pieces.s, pieces.separator()) {
		if found == wanted.s {
			return boolValue(true), nil
		}
	}
	return boolValue(false), nil
}

func length(e *evaluation, v, _ value) (value, error) {
	switch v.kind {
	case stringKind:
		if err := e.spend(len(v.s)); err != nil {
			return value{}, err
		}
		return intValue(utf8.RuneCountInString(v.s)), nil
	case propsKind:
		return intValue(len(e.properties.User)), nil
	case piecesKind:
		count, err := countPieces(e, v)
		return intValue(count), err
	}
	return intValue(int(e.document.Tokens[v.n].From)), nil
}
