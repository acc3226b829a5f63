package mapping

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/jsonindex"
)

// A parser turns JSON into gojq's values. They are those that encoding/json would give, in a fraction of its time.
type parser struct {
	jsonindex.Document
	next          int // the token that is read next
	isUTF8        bool
	hasLongNumber bool
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func parse(payload []byte) (Value, error) {
	if len(payload) > MaxInput {
		return Value{}, fmt.Errorf("the payload is larger than %d MiB", MaxInput>>20)
	}
	// The keys, strings and numbers are all parts of this one copy.
	text, p := string(payload), parsers.Get().(*parser)
	defer parsers.Put(p)
	defer p.Release()
	switch err := p.Parse(text, maxDepth); {
	case err == nil:
		p.next, p.isUTF8, p.hasLongNumber = 0, utf8.ValidString(text), false
		if value := p.value(); !p.hasLongNumber {
			return Value{value}, nil
		}
		return Value{}, fmt.Errorf("the payload %w", errLongNumber)
	case errors.Is(err, jsonindex.ErrTooDeep) && json.Valid([]byte(p.Text)):
		return Value{}, fmt.Errorf("the payload %w", errTooDeep)
	}
	return Value{text}, nil
}

func (p *parser) value() any {
	t := p.Tokens[p.next]
	if t.Kind == jsonindex.String {
		return p.text()
	}
	switch p.next++; t.Kind {
	case jsonindex.Object:
		object := make(map[string]any, t.From)
		for range t.From {
			key := p.text()
			object[key] = p.value()
		}
		return object
	case jsonindex.Array:
		array := make([]any, t.From)
		for i := range array {
			array[i] = p.value()
		}
		return array
	case jsonindex.Bool:
		return p.Text[t.From] == 't'
	case jsonindex.Null:
		return nil
	}
	// Any number that an int would not give back as it was written stays text, so large integers stay exact.
	digits := p.Text[t.From:t.To]
	if isLongNumber(digits) {
		p.hasLongNumber = true
	} else if t.Kind == jsonindex.Int && digits != "-0" {
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
	}
	return json.Number(digits)
}

func (p *parser) text() string {
	t := p.Tokens[p.next]
	if p.next++; !t.Escaped && p.isUTF8 {
		return p.Text[t.From+1 : t.To-1]
	}
	var text string
	_ = json.Unmarshal([]byte(p.Text[t.From:t.To]), &text) // the index has checked it
	return text
}
