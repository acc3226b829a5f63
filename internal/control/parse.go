package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/vtmq/vtmq/virtualtopic"
)

// A member is one name and value of a JSON object.
type member struct {
	name  string
	value json.RawMessage
}

// readObject keeps repeated names, so that they can be refused. It also returns the ref.
// For subscribe, text that is no object is the phrase to subscribe to.
func readObject(command string, payload []byte) (members []member, ref json.RawMessage, err error) {
	payload = bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\uFEFF")))
	switch {
	case len(payload) == 0:
		return nil, nil, nil
	case !utf8.Valid(payload):
		return nil, nil, errors.New("bad JSON: the payload is not UTF-8")
	case payload[0] != '{' && command == string(virtualtopic.Subscribe):
		return []member{{"about", Encode(string(payload))}}, nil, nil
	case payload[0] != '{':
		return nil, nil, errors.New("bad JSON: the payload must be an object, starting with {")
	}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	_, err = decoder.Token()
	for err == nil && decoder.More() {
		var token json.Token
		var m member
		if token, err = decoder.Token(); err == nil {
			m.name, _ = token.(string)
			err = decoder.Decode(&m.value)
		}
		if m.name == "ref" && err == nil {
			ref = m.value
		} else {
			members = append(members, m)
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, ref, errors.New("bad JSON: the object is not closed")
	case err != nil:
		return nil, ref, fmt.Errorf("bad JSON near byte %d: %w", decoder.InputOffset(), err)
	case decoder.InputOffset() < int64(len(payload)):
		return nil, ref, errors.New("bad JSON: text follows the object")
	}
	return members, ref, nil
}

func (c *Command) parse(members []member) (r Request, err error) {
	for _, m := range members {
		f, err := c.Field(m.name)
		if err != nil {
			return r, err
		}
		if f.Items && r.Rules == nil {
			if r.Rules, err = readItems(m.value); err != nil {
				return r, err
			}
			continue
		} else if f.Items {
			return r, fmt.Errorf("%s is given twice", f.Name)
		}
		values, err := f.read(m.value)
		if err != nil {
			return r, err
		}
		if err := r.Set(f, values); err != nil {
			return r, err
		}
	}
	return r, c.Check(&r)
}

func (f Field) read(value json.RawMessage) (values []string, err error) {
	if f.Weights {
		return readWeights(value)
	} else if f.Headers {
		return readHeaders(value)
	}
	items := []json.RawMessage{value}
	if value[0] == '[' && (f.List || !f.Payload) {
		items = nil
		_ = json.Unmarshal(value, &items) // it has been parsed
	}
	for _, item := range items {
		var text string
		if err := json.Unmarshal(item, &text); err != nil {
			if !f.Payload && !f.Flag && !f.Number {
				return nil, fmt.Errorf("%s must be text, in quotes", f.Name)
			}
			text = string(item)
		}
		values = append(values, text)
	}
	return values, nil
}

func readWeights(value json.RawMessage) (pairs []string, err error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if open, _ := decoder.Token(); open != json.Delim('{') { // it has been parsed
		return nil, errors.New(`weights must be an object of client IDs and numbers, such as {"b1":40,"b2":60}`)
	}
	for decoder.More() {
		var weight json.RawMessage
		id, _ := decoder.Token()
		_ = decoder.Decode(&weight)
		pairs = append(pairs, fmt.Sprintf("%s=%s", id, weight))
	}
	return pairs, nil
}
