package wire

import (
	"encoding/binary"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// PassThrough is the content of Message.Properties. A field at its zero value is absent;
// CorrelationData that is empty but not nil is present.
type PassThrough struct {
	PayloadFormat              *byte
	ContentType, ResponseTopic string
	CorrelationData            []byte
	User                       []message.UserProperty
}

const passThroughProperties = messageProperties &^ (1 << propMessageExpiry)

func passThroughList(properties []byte) propertyList {
	return propertyList{cursor: cursor{data: properties}, allowed: passThroughProperties}
}

// CheckStored reports why a message from the store cannot be sent over MQTT under a name. Formats
// 1 and 2 can hold characters that make a receiver hang up, each time that it is sent them again.
func CheckStored(name string, properties []byte) error {
	if err := topic.CheckCharacters(name); err != nil {
		return err
	}
	list := passThroughList(properties)
	return list.check()
}

// ReadPassThrough decodes properties that have been checked. The result shares no memory with them.
func ReadPassThrough(properties []byte) PassThrough {
	var p PassThrough
	list := passThroughList(properties)
	list.anyText = true // an old store can hold what is now refused
	for prop, ok := list.next(); ok; prop, ok = list.next() {
		switch prop.id() {
		case propPayloadFormat:
			p.PayloadFormat = new(byte(prop.number))
		case propContentType:
			p.ContentType = string(prop.text())
		case propResponseTopic:
			p.ResponseTopic = string(prop.text())
		case propCorrelationData:
			p.CorrelationData = slices.Clone(prop.text())
		case propUser:
			pair := cursor{data: prop.raw[1:]}
			key, value := pair.binary(), pair.binary()
			p.User = append(p.User, message.UserProperty{Key: string(key), Value: string(value)})
		}
	}
	return p
}

// Encode returns the wire form, or an error for properties that a PUBLISH could not carry.
func (p PassThrough) Encode() ([]byte, error) {
	var w propertyWriter
	if p.PayloadFormat != nil {
		if *p.PayloadFormat > 1 {
			return nil, violation("a Payload Format Indicator must be 0 or 1")
		}
		w.out = append(w.out, propPayloadFormat, *p.PayloadFormat)
	}
	if p.ContentType != "" {
		w.add(propContentType, "a Content Type", p.ContentType)
	}
	if p.ResponseTopic != "" {
		w.add(propResponseTopic, "a Response Topic", p.ResponseTopic)
	}
	if p.CorrelationData != nil {
		w.add(propCorrelationData, "Correlation Data", string(p.CorrelationData))
	}
	for _, pair := range p.User {
		w.add(propUser, "a User Property", pair.Key, pair.Value)
	}
	if w.err != nil {
		return nil, w.err
	}
	list := passThroughList(w.out)
	if err := list.check(); err != nil {
		return nil, err
	}
	return w.out, nil
}

// AppendUserProperty appends one whose name and value are known to be valid.
func AppendUserProperty(properties []byte, name, value string) []byte {
	w := propertyWriter{out: properties}
	w.add(propUser, "a User Property", name, value)
	return w.out
}

// A propertyWriter appends properties that are made of strings, and keeps the first error.
type propertyWriter struct {
	out []byte
	err error
}

func (w *propertyWriter) add(id byte, name string, values ...string) {
	w.out = append(w.out, id)
	for _, value := range values {
		switch badText := topic.CheckText(value); {
		case w.err != nil:
		case len(value) > maxText:
			w.err = malformed("%s cannot be longer than %d bytes", name, maxText)
		case id != propCorrelationData && badText != nil:
			w.err = malformed("%s must be UTF-8 text that MQTT allows, but it %v", name, badText)
		default:
			w.out = append(binary.BigEndian.AppendUint16(w.out, uint16(len(value))), value...)
		}
	}
}
