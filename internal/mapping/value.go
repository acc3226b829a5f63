package mapping

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Value is a JSON value, in the types that gojq works on. It is never changed.
type Value struct{ json any }

// Object makes a Value of members that are in gojq's types.
func Object(members map[string]any) Value { return Value{members} }

// Payload is a string as it is, like jq -r, and any other value as compact JSON.
func (v Value) Payload() []byte {
	if text, ok := v.json.(string); ok {
		return []byte(text)
	}
	payload, _ := gojq.Marshal(v.json) // it never fails
	return payload
}

// Message is original with v for its payload. A Content Type or Payload Format Indicator is made to fit that.
func (v Value) Message(original *message.Message) message.Message {
	m := *original
	if m.Payload = v.Payload(); len(m.Properties) == 0 {
		return m
	}
	p, isText := wire.ReadPassThrough(m.Properties), utf8.Valid(m.Payload)
	if !isText {
		p.PayloadFormat = nil
	}
	switch _, isString := v.json.(string); {
	case p.ContentType == "":
	case !isString:
		p.ContentType = "application/json"
	case isText:
		p.ContentType = "text/plain; charset=utf-8"
	default:
		p.ContentType = "application/octet-stream"
	}
	m.Properties, _ = p.Encode() // only properties from an old store can fail, and those cannot be sent anyway
	return m
}

// A Member is one of an object, or one item of an array with its index for a key.
type Member struct {
	Key   string
	Value Value
}

// Members lists those of an object in the order of their keys, or those of an array.
func (v Value) Members() (members []Member, _ error) {
	switch all := v.json.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(all)) {
			members = append(members, Member{key, Value{all[key]}})
		}
	case []any:
		for i, item := range all {
			members = append(members, Member{strconv.Itoa(i), Value{item}})
		}
	default:
		return nil, fmt.Errorf("{key} needs an object, not %s", gojq.Preview(v.json))
	}
	if len(members) > MaxResults {
		return nil, fmt.Errorf("the object has more than %d members", MaxResults)
	}
	return members, nil
}

// Text returns the string, number or boolean that some keys lead to. A key that is a number can index an array.
func (v Value) Text(keys []string) (string, error) {
	at := v.json
	for _, key := range keys {
		object, _ := at.(map[string]any)
		array, _ := at.([]any)
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(array) {
			at = array[i]
		} else {
			at = object[key]
		}
	}
	switch at.(type) {
	case nil:
		return "", fmt.Errorf("the payload has no %s", strings.Join(keys, "."))
	case map[string]any, []any:
		return "", fmt.Errorf("the payload's %s is an %s, which cannot be a level", strings.Join(keys, "."), gojq.TypeOf(at))
	}
	return string(Value{at}.Payload()), nil
}

// An Input is a message as programs see it. It belongs to one goroutine, which uses it again for each message.
type Input struct {
	// Sparkplug is the value of $sparkplug.
	Sparkplug Value

	message      *message.Message
	client, user string
	value        Value
	err          error
	isParsed     bool
	limiter      limiter
}

// Begin turns to a message, which must not change while it is in use.
func (in *Input) Begin(m *message.Message, client, user string) {
	in.message, in.client, in.user, in.isParsed, in.Sparkplug = m, topic.Local(client), message.NamedUser(user), false, Value{}
}

// SetValue saves parsing a payload that was made from v. A string is still parsed, since it may hold JSON.
func (in *Input) SetValue(v Value) {
	if _, isString := v.json.(string); !isString {
		in.value, in.err, in.isParsed = v, nil, true
	}
}

// Value is the payload as JSON, or as a string if it is not JSON. It is parsed only once.
func (in *Input) Value() (Value, error) {
	if !in.isParsed {
		in.value, in.err = parse(in.message.Payload)
		in.isParsed = true
	}
	return in.value, in.err
}

// props has the user properties. Of several with one key, it has the first, as a condition does.
func (in *Input) props() map[string]any {
	props := map[string]any{}
	for _, p := range slices.Backward(wire.ReadPassThrough(in.message.Properties).User) {
		props[p.Key] = p.Value
	}
	return props
}
