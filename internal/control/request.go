package control

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Request holds the fields of any command.
type Request struct {
	Client      string             `json:"client,omitempty"`
	User        string             `json:"user,omitempty"`
	From        string             `json:"from,omitempty"`
	To          Texts              `json:"to,omitempty"`
	Topic       string             `json:"topic,omitempty"`
	As          string             `json:"as,omitempty"`
	About       string             `json:"about,omitempty"`
	Description string             `json:"description,omitempty"`
	Examples    Texts              `json:"examples,omitzero"`
	Open        *bool              `json:"open,omitempty"`
	Forget      *bool              `json:"forget,omitempty"`
	Text        string             `json:"text,omitempty"`
	Filter      string             `json:"filter,omitempty"`
	ID          string             `json:"id,omitempty"`
	Cursor      string             `json:"cursor,omitempty"`
	When        string             `json:"when,omitempty"`
	Name        string             `json:"name,omitempty"`
	Priority    *int               `json:"priority,omitempty"`
	MaxLoad     *int               `json:"max_load,omitempty"`
	Parent      string             `json:"parent,omitempty"`
	Weights     map[string]float64 `json:"weights,omitempty"`
	Sticky      string             `json:"sticky,omitempty"`
	URL         string             `json:"url,omitempty"`
	Secret      string             `json:"secret,omitempty"`
	Remote      string             `json:"remote,omitempty"`
	Discard     *bool              `json:"discard,omitempty"`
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

// A home is where a field is kept. One of its pointers is set.
type home struct {
	text    *string
	list    *Texts
	flag    **bool
	number  **int
	weights *map[string]float64
}

func (r *Request) home(f Field) home {
	return map[string]home{
		"client": {text: &r.Client}, "user": {text: &r.User}, "from": {text: &r.From}, "to": {list: &r.To},
		"topic": {text: &r.Topic}, "about": {text: &r.About}, "as": {text: &r.As}, "id": {text: &r.ID},
		"description": {text: &r.Description}, "examples": {list: &r.Examples}, "open": {flag: &r.Open},
		"forget": {flag: &r.Forget}, "text": {text: &r.Text}, "filter": {text: &r.Filter}, "cursor": {text: &r.Cursor},
		"when": {text: &r.When}, "name": {text: &r.Name}, "priority": {number: &r.Priority}, "max_load": {number: &r.MaxLoad},
		"parent": {text: &r.Parent}, "weights": {weights: &r.Weights}, "sticky": {text: &r.Sticky}, "url": {text: &r.URL},
		"secret": {text: &r.Secret}, "remote": {text: &r.Remote}, "discard": {flag: &r.Discard},
	}[f.Name]
}

// Has reports whether a field has been set.
func (r *Request) Has(f Field) bool {
	h := r.home(f)
	return h.text != nil && *h.text != "" || h.list != nil && *h.list != nil || h.flag != nil && *h.flag != nil ||
		h.number != nil && *h.number != nil || h.weights != nil && *h.weights != nil
}

// Set gives a field its value. An empty one is refused, not taken as left out: an unset
// variable in a script must not turn into a rule for somebody else.
func (r *Request) Set(f Field, values []string) error {
	switch {
	case r.Has(f):
		return fmt.Errorf("%s is given twice", f.Name)
	case len(values) == 0 && !f.Payload, slices.Contains(values, ""): // no examples is a value
		return fmt.Errorf("%s cannot be empty", f.Name)
	case len(values) > 1 && !f.List:
		return fmt.Errorf("%s takes one value, not a list", f.Name)
	case slices.ContainsFunc(values, func(value string) bool { return !utf8.ValidString(value) }):
		return fmt.Errorf("%s is not UTF-8 text", f.Name)
	}
	switch h := r.home(f); {
	case h.text != nil:
		*h.text = values[0]
	case h.list != nil:
		*h.list = append(Texts{}, values...)
	case h.weights != nil:
		weights, err := parseWeights(values)
		*h.weights = weights
		return err
	case h.number != nil:
		number, err := strconv.Atoi(values[0])
		if err != nil {
			return fmt.Errorf("%s must be a whole number", f.Name)
		}
		*h.number = &number
	case strings.EqualFold(values[0], "true"), strings.EqualFold(values[0], "false"):
		*h.flag = new(strings.EqualFold(values[0], "true"))
	default:
		return fmt.Errorf("%s must be true or false", f.Name)
	}
	return nil
}

func parseWeights(pairs []string) (map[string]float64, error) {
	weights := make(map[string]float64, len(pairs))
	for _, pair := range pairs {
		at := strings.LastIndex(pair, "=")
		weight, err := strconv.ParseFloat(pair[at+1:], 64)
		if at < 0 || err != nil || math.IsNaN(weight) || math.IsInf(weight, 0) {
			return nil, fmt.Errorf("weights: %q is not a client ID with a number, such as b1=40", pair)
		}
		if _, twice := weights[pair[:at]]; twice {
			return nil, fmt.Errorf("weights: %q is given twice", pair[:at])
		}
		weights[pair[:at]] = weight
	}
	return weights, nil
}

// valueOf is the zero value for a field that was left out.
func valueOf[T bool | int](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}

// Check refuses a request that lacks a required field.
func (c *Command) Check(r *Request) error {
	for _, f := range c.Fields {
		if f.Required && !r.Has(f) {
			return fmt.Errorf("%s needs the field %q (%s)", c.Name, f.Name, f.Help)
		}
	}
	return nil
}

// Spec is the rule that a request asks for.
func (c *Command) Spec(r *Request, owner virtualtopic.Owner) virtualtopic.Spec {
	return virtualtopic.Spec{
		Kind: c.Makes, Owner: owner, Client: r.Client, User: r.User, From: r.From, To: r.To, Topic: r.Topic, About: r.About, As: r.As,
		Settings: message.Settings{Name: r.Name, When: r.When, Priority: valueOf(r.Priority), MaxLoad: valueOf(r.MaxLoad), Parent: r.Parent},
		Weights:  r.Weights, Sticky: virtualtopic.Sticky(r.Sticky), URL: r.URL, Secret: r.Secret, Remote: r.Remote,
	}
}

// Statement is the description that a request asks for.
func (r *Request) Statement() catalogue.Statement {
	return catalogue.Statement{
		Topic: r.Topic, Forget: valueOf(r.Forget),
		Description: storage.Description{Text: r.Description, Examples: r.Examples, Open: r.Open},
	}
}
