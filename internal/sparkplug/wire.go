package sparkplug

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// maxBirthSize is higher than mapping.MaxInput, since a birth lists every metric with all its properties.
	maxBirthSize = 16 << 20
	// maxValues counts metrics, items of arrays, rows and cells of data sets, and properties.
	maxValues = 200_000
	// maxDepth is how far templates and property sets may nest.
	maxDepth = 16
	// A compressed body may grow to maxRatio times its size, and to minUnpacked bytes whatever its size.
	maxRatio, minUnpacked = 200, 64 << 10
)

var (
	errMalformed = errors.New("the payload is not Sparkplug B, or is cut short")
	errTooMany   = fmt.Errorf("the payload has more than %d metrics, items and properties", maxValues)
	errTooDeep   = fmt.Errorf("templates or properties are nested more than %d deep", maxDepth)
)

// A reader reads the protobuf of one payload, and keeps it within the limits. It stops at its first error.
type reader struct {
	err           error
	values, depth int
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// count notes that some values are about to be read, and reports whether they may be.
func (r *reader) count(values int) bool {
	if values > maxValues-r.values {
		r.fail(errTooMany)
	}
	r.values += values
	return r.err == nil
}

// nested runs read one level further down.
func (r *reader) nested(read func()) {
	if r.depth++; r.depth > maxDepth {
		r.fail(errTooDeep)
	} else {
		read()
	}
	r.depth--
}

// A field is one of a protobuf message. It has bits or data, by its wire type.
type field struct {
	number   protowire.Number
	wireType protowire.Type
	bits     uint64
	data     []byte
}

// fields gives those of a message, in order.
func (r *reader) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && r.err == nil {
			f, size := consumeField(message)
			if size < 0 {
				r.fail(errMalformed)
			}
			if r.err != nil || !yield(f) {
				return
			}
			message = message[size:]
		}
	}
}

// consumeField returns a negative size if the field is malformed. Sparkplug has no groups.
func consumeField(message []byte) (f field, size int) {
	var tagSize int
	if f.number, f.wireType, tagSize = protowire.ConsumeTag(message); tagSize < 0 {
		return f, tagSize
	}
	switch rest := message[tagSize:]; f.wireType {
	case protowire.VarintType:
		f.bits, size = protowire.ConsumeVarint(rest)
	case protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(rest)
		f.bits = uint64(bits)
	case protowire.Fixed64Type:
		f.bits, size = protowire.ConsumeFixed64(rest)
	case protowire.BytesType:
		f.data, size = protowire.ConsumeBytes(rest)
	}
	if size <= 0 {
		return f, -1
	}
	return f, tagSize + size
}

func (r *reader) expect(f field, wireType protowire.Type) field {
	if f.wireType != wireType {
		r.fail(errMalformed)
	}
	return f
}

func (r *reader) number(f field) uint64 { return r.expect(f, protowire.VarintType).bits }
func (r *reader) flag(f field) bool     { return r.number(f) != 0 }
func (r *reader) data(f field) []byte   { return r.expect(f, protowire.BytesType).data }
func (r *reader) text(f field) string   { return validText(r.data(f)) }

// validText replaces what is not UTF-8, since one unit in Latin-1 is no reason to refuse a message.
func validText(data []byte) string { return strings.ToValidUTF8(string(data), "\ufffd") }

// An optional is a number that may be absent.
type optional struct {
	value uint64
	isSet bool
}

// The fields of a payload.
const (
	payloadTimestamp = iota + 1
	payloadMetric
	payloadSeq
	payloadUUID
	payloadBody
)

// An envelope is what a payload has besides its metrics, which are read from message.
type envelope struct {
	message        []byte
	timestamp, seq optional
	uuid           string
	body           []byte
}

// compressedUUID marks a payload whose body is the real one, as Eclipse Tahu and Ignition send it.
const compressedUUID = "SPBV1.0_COMPRESSED"

// open reads the envelope of a payload that has at most maxSize bytes, also when it has been unpacked.
func (r *reader) open(payload []byte, maxSize int) envelope {
	if len(payload) > maxSize {
		r.fail(fmt.Errorf("the payload is larger than %d MiB", maxSize>>20))
	}
	e := r.envelope(payload)
	if e.uuid != compressedUUID || r.err != nil {
		return e
	}
	payload, err := unpack(e.body, min(maxSize, max(minUnpacked, maxRatio*len(e.body))))
	if err != nil {
		r.fail(fmt.Errorf("the compressed payload cannot be unpacked: %w", err))
	}
	if e = r.envelope(payload); e.uuid == compressedUUID {
		r.fail(errors.New("the payload is compressed twice"))
	}
	return e
}

func (r *reader) envelope(payload []byte) envelope {
	e, isKnown := envelope{message: payload}, false
	for f := range r.fields(payload) {
		switch isKnown = isKnown || f.number <= payloadBody; f.number {
		case payloadTimestamp:
			e.timestamp = optional{r.number(f), true}
		case payloadSeq:
			e.seq = optional{r.number(f), true}
		case payloadUUID:
			e.uuid = r.text(f)
		case payloadBody:
			e.body = r.data(f)
		}
	}
	if !isKnown { // much short text is valid protobuf, with fields that Sparkplug does not have
		r.fail(errMalformed)
	}
	return e
}

// unpack reads GZIP, or the zlib format that Sparkplug calls DEFLATE. No zlib header begins as GZIP's does.
func unpack(body []byte, maxSize int) (payload []byte, err error) {
	var from io.Reader
	if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
		from, err = gzip.NewReader(bytes.NewReader(body))
	} else {
		from, err = zlib.NewReader(bytes.NewReader(body))
	}
	if err == nil {
		payload, err = io.ReadAll(io.LimitReader(from, int64(maxSize)+1))
	}
	if len(payload) > maxSize {
		return nil, fmt.Errorf("its %d bytes grow to more than %d", len(body), maxSize)
	}
	return payload, err
}

// A wireMetric is a metric as it was sent. Its parts are still encoded.
type wireMetric struct {
	name                              string
	alias, timestamp                  optional
	dataType                          DataType
	isHistorical, isTransient, isNull bool
	metadata, properties              []byte
	value                             wireValue
}

// metrics gives those of a payload or a template, which have them in the same field.
func (r *reader) metrics(message []byte) iter.Seq[wireMetric] {
	return func(yield func(wireMetric) bool) {
		for f := range r.fields(message) {
			if f.number != payloadMetric {
				continue
			}
			if m := r.metric(r.data(f)); !r.count(1) || !yield(m) {
				return
			}
		}
	}
}

func (r *reader) metric(message []byte) (m wireMetric) {
	for f := range r.fields(message) {
		switch f.number {
		case 1:
			m.name = r.text(f)
		case 2:
			m.alias = optional{r.number(f), true}
		case 3:
			m.timestamp = optional{r.number(f), true}
		case 4:
			m.dataType = DataType(r.number(f))
		case 5:
			m.isHistorical = r.flag(f)
		case 6:
			m.isTransient = r.flag(f)
		case 7:
			m.isNull = r.flag(f)
		case 8:
			m.metadata = r.data(f)
		case 9:
			m.properties = r.data(f)
		default:
			r.takeValue(&m.value, f, 10, bytesValue, dataSetValue, templateValue, extensionValue)
		}
	}
	return m
}

// The fields of a template, besides its metrics.
const (
	templateVersion    = 1
	templateParameter  = 3
	templateRef        = 4
	templateDefinition = 5
)

// isDefinition reports whether a metric only defines a template, for others to be instances of.
func (r *reader) isDefinition(m *wireMetric) (is bool) {
	if m.value.kind == templateValue {
		for f := range r.fields(m.value.data) {
			if f.number == templateDefinition {
				is = r.flag(f)
			}
		}
	}
	return is
}

// A valueKind says which of a message's alternative fields has its value.
type valueKind uint8

const (
	noValue valueKind = iota
	intValue
	longValue
	floatValue
	doubleValue
	booleanValue
	stringValue
	bytesValue
	dataSetValue
	templateValue
	propertySetValue
	propertySetsValue
	extensionValue
)

func (k valueKind) String() string {
	return [...]string{
		"no value", "an integer", "an integer", "a float", "a float", "a boolean", "a string", "bytes", "a data set", "a template",
		"a property set", "a list of property sets", "an extension",
	}[k]
}

func (k valueKind) wireType() protowire.Type {
	switch k {
	case intValue, longValue, booleanValue:
		return protowire.VarintType
	case floatValue:
		return protowire.Fixed32Type
	case doubleValue:
		return protowire.Fixed64Type
	}
	return protowire.BytesType
}

// A wireValue is that of a metric, a cell, a parameter or a property, which only its data type gives a meaning.
type wireValue struct {
	kind valueKind
	field
}

// takeValue sets v if f is one of a message's fields for a value. In every message these are
// intValue to stringValue from the number first on, and then some more.
func (r *reader) takeValue(v *wireValue, f field, first protowire.Number, more ...valueKind) {
	switch i := int(f.number - first); {
	case i < 0 || i >= int(stringValue)+len(more):
		return
	case i < int(stringValue):
		v.kind = intValue + valueKind(i)
	default:
		v.kind = more[i-int(stringValue)]
	}
	v.field = r.expect(f, v.kind.wireType())
}
