package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Request holds the fields of any command.
type Request struct {
	Client      string             `json:"client,omitempty"`
	User        string             `json:"user,omitempty"`
	Tenant      string             `json:"tenant,omitempty"`
	From        string             `json:"from,omitempty"`
	To          Texts              `json:"to,omitempty"`
	Topic       string             `json:"topic,omitempty"`
	As          string             `json:"as,omitempty"`
	About       string             `json:"about,omitempty"`
	Description string             `json:"description,omitempty"`
	Examples    Texts              `json:"examples,omitzero"`
	Open        *bool              `json:"open,omitempty"`
	Forget      *bool              `json:"forget,omitempty"`
	Clear       *bool              `json:"clear,omitempty"`
	Text        string             `json:"text,omitempty"`
	Filter      string             `json:"filter,omitempty"`
	ID          string             `json:"id,omitempty"`
	Cursor      string             `json:"cursor,omitempty"`
	When        string             `json:"when,omitempty"`
	Decode      string             `json:"decode,omitempty"`
	Map         string             `json:"map,omitempty"`
	Unmap       string             `json:"unmap,omitempty"`
	Name        string             `json:"name,omitempty"`
	Priority    *int               `json:"priority,omitempty"`
	MaxLoad     *int               `json:"max_load,omitempty"`
	Parent      string             `json:"parent,omitempty"`
	Weights     map[string]float64 `json:"weights,omitempty"`
	Sticky      string             `json:"sticky,omitempty"`
	URL         string             `json:"url,omitempty"`
	Secret      string             `json:"secret,omitempty"`
	SecretPath  *bool              `json:"secret_path,omitempty"`
	Headers     map[string]string  `json:"headers,omitempty"`
	Batch       *int               `json:"batch,omitempty"`
	Concurrency *int               `json:"concurrency,omitempty"`
	Table       string             `json:"table,omitempty"`
	KafkaKey    string             `json:"kafka_key,omitempty"`
	Replaces    string             `json:"replaces,omitempty"`
	Remote      string             `json:"remote,omitempty"`
	Direction   string             `json:"direction,omitempty"`
	Keep        Texts              `json:"keep,omitempty"`
	Moved       Texts              `json:"moved,omitempty"`
	Exact       *bool              `json:"exact,omitempty"`
	OfflineFor  string             `json:"offline_for,omitempty"`
	Discard     *Discard           `json:"discard,omitempty"`
	DryRun      *bool              `json:"dry_run,omitempty"`
	Revision    *int               `json:"revision,omitempty"`
	Change      *int               `json:"change,omitempty"`
	Rules       []Item             `json:"rules,omitzero"`
	Payload     string             `json:"payload,omitempty"`
	Base64      string             `json:"payload_base64,omitempty"`
	PayloadOf   string             `json:"payload_of,omitempty"`
	Inside      Texts              `json:"inside,omitempty"`
	QoS         *int               `json:"qos,omitempty"`
	Retain      *bool              `json:"retain,omitempty"`
	Kind        string             `json:"kind,omitempty"`
	Owner       string             `json:"owner,omitempty"`
	Reason      string             `json:"reason,omitempty"`
	Search      string             `json:"search,omitempty"`
	Connected   *bool              `json:"connected,omitempty"`
	Backlogged  *bool              `json:"backlogged,omitempty"`
	Limit       *int               `json:"limit,omitempty"`
	Key         string             `json:"key,omitempty"`
	Address     string             `json:"address,omitempty"`
	Reports     string             `json:"reports,omitempty"`
	Password    string             `json:"password,omitempty"`
	Hash        string             `json:"hash,omitempty"`
	ACL         Texts              `json:"acl,omitzero"`
	Operator    *bool              `json:"operator,omitempty"`
	Replace     *bool              `json:"replace,omitempty"`
	Delete      *bool              `json:"delete,omitempty"`
	Connections *int               `json:"connections,omitempty"`
	Rate        *int               `json:"rate,omitempty"`
	Bandwidth   *Bytes             `json:"bandwidth,omitempty"`
	Stored      *Bytes             `json:"stored,omitempty"`
	Retained    *int               `json:"retained,omitempty"`
	For         string             `json:"for,omitempty"`
	Force       *bool              `json:"force,omitempty"`
	Drain       string             `json:"drain,omitempty"`
	Resume      string             `json:"resume,omitempty"`
	Remove      string             `json:"remove,omitempty"`
	MaxSize     *Bytes             `json:"max_size,omitempty"`
	Since       string             `json:"since,omitempty"`
	Until       string             `json:"until,omitempty"`
	Pick        string             `json:"pick,omitempty"`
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
func Encode[T Request | Reply | string | []string | []catalogue.View](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // none of these types can fail, and a Ref was parsed as JSON
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// fieldIndex finds a field of Request by its name in JSON.
var fieldIndex = func() map[string]int {
	index := map[string]int{}
	for field := range reflect.TypeFor[Request]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		index[name] = field.Index[0]
	}
	return index
}()

// valueFor is where a field is kept.
func (r *Request) valueFor(f Field) reflect.Value {
	return reflect.ValueOf(r).Elem().Field(fieldIndex[f.Name])
}

// Has reports whether a field has been set.
func (r *Request) Has(f Field) bool { return !r.valueFor(f).IsZero() }

// Set gives a field its value. An empty one is refused, not taken as left out: an unset
// variable in a script must not turn into a rule for somebody else.
func (r *Request) Set(f Field, values []string) (err error) {
	switch {
	case r.Has(f):
		return fmt.Errorf("%s is given twice", f.Name)
	case len(values) == 0 && !f.Payload && (!f.List || !f.MayBeEmpty), slices.Contains(values, "") && !f.MayBeEmpty: // an empty list of examples or ACL lines is allowed
		return fmt.Errorf("%s cannot be empty", f.Name)
	case len(values) > 1 && !f.List:
		return fmt.Errorf("%s takes one value, not a list", f.Name)
	case slices.ContainsFunc(values, func(value string) bool { return !utf8.ValidString(value) }):
		return fmt.Errorf("%s is not UTF-8 text", f.Name)
	case f.Scopes && topic.CheckTenant(values[0]) != nil:
		return topic.CheckTenant(values[0])
	}
	switch home := r.valueFor(f).Addr().Interface().(type) {
	case *string:
		*home = values[0]
	case *Texts:
		*home = append(Texts{}, values...)
	case *map[string]float64:
		*home, err = parseWeights(values)
	case *map[string]string:
		*home, err = parseHeaders(values)
	case **int:
		number, err := strconv.Atoi(values[0])
		if err != nil {
			return fmt.Errorf("%s must be a whole number", f.Name)
		} else if number < 0 && !f.Signed {
			return fmt.Errorf("%s cannot be negative", f.Name)
		}
		*home = &number
	case **Bytes:
		*home, err = parseBytes(f.Name, values[0])
	case **Discard:
		*home, err = parseDiscard(values[0])
	case **bool:
		if *home = new(strings.EqualFold(values[0], "true")); !**home && !strings.EqualFold(values[0], "false") {
			return fmt.Errorf("%s must be true or false", f.Name)
		}
	}
	return err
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
func valueOf[T bool | int | Discard](field *T) (value T) {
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
	if c.Makes == virtualtopic.Push && r.Tenant != "" && r.About != "" {
		return errors.New("a push with about finds only topics of no tenant; give it a topic instead")
	}
	return nil
}

// Spec is the rule that a request asks for.
func (c *Command) Spec(r *Request, owner virtualtopic.Owner) virtualtopic.Spec {
	if c.Makes == virtualtopic.Quota {
		allowance := &virtualtopic.Allowance{Tenant: r.Tenant, Limits: r.limits(virtualtopic.Limits{})}
		return virtualtopic.Spec{Kind: c.Makes, Owner: owner, Client: r.Client, User: r.User, Quota: allowance}
	}
	if r = new(c.scoped(*r)); c.Makes == virtualtopic.Record {
		return virtualtopic.Spec{Kind: c.Makes, Owner: owner, Topic: r.Topic, Settings: message.Settings{When: r.When}, Retention: r.retention(virtualtopic.Retention{})}
	}
	return virtualtopic.Spec{
		Kind: c.Makes, Owner: owner, Client: r.Client, User: r.User, From: r.From, To: r.To, Topic: r.Topic, About: r.About, As: r.As,
		Settings: message.Settings{Name: r.Name, When: r.When, Priority: valueOf(r.Priority), MaxLoad: valueOf(r.MaxLoad), Parent: r.Parent},
		Weights:  r.Weights, Sticky: virtualtopic.Sticky(r.Sticky), URL: r.URL, Secret: r.Secret, SecretPath: valueOf(r.SecretPath), Remote: r.Remote,
		Push:      virtualtopic.PushOptions{Headers: r.Headers, Batch: valueOf(r.Batch), Concurrency: valueOf(r.Concurrency), Table: r.Table, KafkaKey: r.KafkaKey}.OrNil(),
		Direction: virtualtopic.Direction(r.Direction), Keep: r.Keep, Moved: r.Moved, Programs: virtualtopic.Programs{Decode: virtualtopic.Decoder(r.Decode), Map: r.Map, Unmap: r.Unmap},
	}
}

// DescribeRequest is the description that a request asks for.
func (r *Request) DescribeRequest() catalogue.DescribeRequest {
	return catalogue.DescribeRequest{
		Topic: r.renamed(r.Tenant, isLocal).Topic, Forget: valueOf(r.Forget), Clear: valueOf(r.Clear),
		Description: storage.Description{Text: r.Description, Examples: r.Examples, Open: r.Open},
	}
}
