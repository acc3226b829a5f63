package sparkplug

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"

	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
)

// An object is a JSON object, in the types that package mapping works on.
type object = map[string]any

var errTooLarge = fmt.Errorf("the decoded payload is larger than %d MiB", mapping.MaxOutput>>20)

// A decoder turns one payload into JSON values.
type decoder struct {
	reader
	topic Topic
	birth *Birth
	// textSize is that of the names and texts so far. Aliases and columns repeat theirs, so the payload's size is no bound.
	textSize int
}

// Decode gives an object of the names and values of a payload's metrics, and the value of $sparkplug. The topic is zero
// if the message has no Sparkplug name. birth is the last one of the topic's node or device, or nil.
func Decode(topic Topic, birth *Birth, payload []byte) (value, details mapping.Value, err error) {
	all := object{}
	setText(all, "group", topic.Group)
	setText(all, "type", topic.Type)
	setText(all, "node", topic.Node)
	setText(all, "device", topic.Device)
	if topic.Type == "STATE" { // its payload is JSON
		var in mapping.Input
		in.Begin(&message.Message{Payload: payload}, "", "")
		all["metrics"], all["samples"] = object{}, []any{}
		value, err = in.Value()
		return value, mapping.Object(all), err
	}
	d := decoder{topic: topic, birth: birth}
	e := d.open(payload, mapping.MaxInput)
	samples := d.samples(e.message, 0, age{timestamp: e.timestamp})
	if d.err != nil {
		return value, details, d.err
	}
	setNumber(all, "timestamp", e.timestamp)
	setNumber(all, "seq", e.seq)
	setText(all, "uuid", e.uuid)
	setText(all, "body", base64.StdEncoding.EncodeToString(e.body))
	inOrder := make([]any, len(samples))
	for i := range samples {
		inOrder[i] = samples[i].details
	}
	values, byName := newest(samples)
	all["metrics"], all["samples"] = byName, inOrder
	return mapping.Object(values), mapping.Object(all), nil
}

func setText(in object, key, text string) {
	if text != "" {
		in[key] = text
	}
}

func setNumber(in object, key string, n optional) {
	if n.isSet {
		in[key] = unsigned(n.value)
	}
}

func setFlag(in object, key string, flag bool) {
	if flag {
		in[key] = true
	}
}

// spend counts a name or text that goes into the result.
func (d *decoder) spend(text string) string {
	if d.textSize += len(text); d.textSize > mapping.MaxOutput {
		d.fail(errTooLarge)
	}
	return text
}

// notBorn is the ID of a template that the birth does not have.
const notBorn = math.MaxUint32

// samples reads the metrics of a payload, or those of the template that has this ID in the birth.
// They are as old as what holds them, unless they say otherwise.
func (d *decoder) samples(encoded []byte, template uint32, outer age) (all []sample) {
	for m := range d.metrics(encoded) {
		if d.isDefinition(&m) {
			continue
		}
		id := d.complete(&m, template)
		if d.err != nil {
			break
		}
		all = append(all, d.sample(&m, id, age{outer.isHistorical || m.isHistorical, cmp.Or(m.timestamp, outer.timestamp)}))
		if d.err != nil {
			d.err = fmt.Errorf("metric %q: %w", message.Clip(m.name), d.err)
		}
	}
	return all
}

// complete takes the name and type that a metric lacks from the birth. It returns the metric's ID as a template.
func (d *decoder) complete(m *wireMetric, template uint32) (id uint32) {
	var born, other *Metric
	switch {
	case m.name == "" && !m.alias.isSet:
		d.fail(errors.New("a metric has neither a name nor an alias"))
	case d.birth == nil || d.topic.IsBirth():
	case m.name != "":
		born = d.birth.named(template, m.name)
	default:
		born, other = d.birth.aliased(template, m.alias.value)
	}
	if id = notBorn; born != nil {
		m.name, m.dataType, id = born.Name, cmp.Or(m.dataType, born.Type), cmp.Or(born.ID, notBorn)
	}
	switch {
	case other != nil:
		d.fail(fmt.Errorf("alias %d is both %q and %q in the birth on %s; give each metric of the node an alias of its own",
			m.alias.value, message.Clip(born.Name), message.Clip(other.Name), message.Clip(d.topic.BirthName())))
	case m.name == "":
		d.fail(d.unknown(fmt.Sprintf("alias %d", m.alias.value)))
	case m.dataType == 0 && !m.isNull && (m.value.kind == intValue || m.value.kind == longValue || m.value.kind == bytesValue):
		d.fail(d.unknown(fmt.Sprintf("the type of metric %q", message.Clip(m.name))))
	}
	return id
}

// unknown says why the birth has not told something, and what to do.
func (d *decoder) unknown(what string) error {
	const rebirth = "restart the edge node or send it the command Node Control/Rebirth, and then resend this message"
	name := message.Clip(d.topic.BirthName())
	switch {
	case d.topic == Topic{}:
		return fmt.Errorf("%s is unknown, since only a topic with a name like %sGROUP/DDATA/NODE/DEVICE has a birth; give this one such a name with a forward", what, namespace)
	case d.topic.IsBirth():
		return fmt.Errorf("%s is unknown; a birth must give the name and type of each metric", what)
	case d.birth == nil:
		return fmt.Errorf("%s is unknown, since there is no birth from %s; %s", what, name, rebirth)
	case d.birth.Problem != "":
		return fmt.Errorf("%s is unknown, since the last birth on %s could not be read: %s", what, name, d.birth.Problem)
	}
	return fmt.Errorf("%s is unknown, since the last birth on %s does not have it; %s", what, name, rebirth)
}

func (d *decoder) sample(m *wireMetric, id uint32, when age) sample {
	s := sample{name: d.spend(m.name), age: when, details: object{"name": m.name}}
	if m.isNull {
		m.value = wireValue{}
	}
	t := d.typeOf(m.dataType, m.value)
	if s.details["type"] = t.name; m.value.kind == templateValue {
		d.nested(func() { s.members = d.samples(m.value.data, id, when) })
		s.isTemplate, s.details["template"] = true, d.template(m.value.data)
		s.details["value"], s.details["metrics"] = newest(s.members)
	} else {
		s.details["value"] = d.value(m.dataType, m.value)
	}
	setNumber(s.details, "timestamp", when.timestamp)
	setNumber(s.details, "alias", m.alias)
	setFlag(s.details, "historical", when.isHistorical)
	setFlag(s.details, "transient", m.isTransient)
	if len(m.properties) > 0 {
		s.details["properties"] = d.properties(m.properties)
	}
	if len(m.metadata) > 0 {
		s.details["metadata"] = d.metadata(m.metadata)
	}
	return s
}
