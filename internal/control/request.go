package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/vtmq/vtmq/virtualtopic"
)

// A Request holds the fields of any command.
type Request struct {
	Client string `json:"client,omitempty"`
	User   string `json:"user,omitempty"`
	From   string `json:"from,omitempty"`
	To     Texts  `json:"to,omitempty"`
	Topic  string `json:"topic,omitempty"`
	As     string `json:"as,omitempty"`
	ID     string `json:"id,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Ref is any JSON value. The reply repeats it.
	Ref json.RawMessage `json:"ref,omitempty"`
}

// Texts is written in JSON as one string, or as a list of several.
type Texts []string

// MarshalJSON implements json.Marshaler.
func (t Texts) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return Encode(t[0]), nil
	}
	return Encode([]string(t)), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Texts) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*[]string)(t))
	}
	*t = make(Texts, 1)
	return json.Unmarshal(data, &(*t)[0])
}

// Encode writes JSON on one line, with < > and & left readable.
func Encode[T Request | Reply | string | []string](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // none of these types can fail, and a Ref was parsed as JSON
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// text is where a field other than to is kept.
func (r *Request) text(field string) *string {
	return map[string]*string{
		"client": &r.Client, "user": &r.User, "from": &r.From, "topic": &r.Topic,
		"as": &r.As, "id": &r.ID, "cursor": &r.Cursor,
	}[field]
}

// Has reports whether a field has been set.
func (r *Request) Has(f Field) bool {
	if text := r.text(f.Name); text != nil {
		return *text != ""
	}
	return len(r.To) > 0
}

// Set gives a field its value. An empty one is refused, not taken as left out: an unset
// variable in a script must not turn into a rule for somebody else.
func (r *Request) Set(f Field, values []string) error {
	switch {
	case r.Has(f):
		return fmt.Errorf("%s is given twice", f.Name)
	case len(values) == 0 || slices.Contains(values, ""):
		return fmt.Errorf("%s cannot be empty", f.Name)
	case len(values) > 1 && !f.List:
		return fmt.Errorf("%s takes one value, not a list", f.Name)
	case slices.ContainsFunc(values, func(value string) bool { return !utf8.ValidString(value) }):
		return fmt.Errorf("%s is not UTF-8 text", f.Name)
	}
	if text := r.text(f.Name); text != nil {
		*text = values[0]
	} else {
		r.To = values
	}
	return nil
}

// Check refuses a request that lacks a required field.
func (c *Command) Check(r *Request) error {
	for _, f := range c.Fields {
		if f.Required && !r.Has(f) {
			return fmt.Errorf("%s needs %s: %s", c.Name, f.Name, f.Help)
		}
	}
	return nil
}

// Spec is the rule that a request asks for.
func (c *Command) Spec(r *Request, owner virtualtopic.Owner) virtualtopic.Spec {
	return virtualtopic.Spec{
		Kind: c.Makes, Owner: owner, Client: r.Client, User: r.User, From: r.From, To: r.To, Topic: r.Topic, As: r.As,
	}
}

// A member is one name and value of a JSON object.
type member struct {
	name  string
	value json.RawMessage
}

// readObject keeps repeated names, so that they can be refused. It also returns the ref.
func readObject(payload []byte) (members []member, ref json.RawMessage, err error) {
	payload = bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\uFEFF")))
	switch {
	case len(payload) == 0:
		return nil, nil, nil
	case !utf8.Valid(payload):
		return nil, nil, errors.New("bad JSON: the payload is not UTF-8")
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
		var values Texts
		if err := json.Unmarshal(m.value, &values); err != nil {
			return r, fmt.Errorf("%s must be text, in quotes", f.Name)
		}
		if err := r.Set(f, values); err != nil {
			return r, err
		}
	}
	return r, c.Check(&r)
}
