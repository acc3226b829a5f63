// Package sparkplugtest writes Sparkplug B payloads field by field, so that tests can also make faulty ones.
// Each function returns encoded fields, and a message is those one after another.
package sparkplugtest

import (
	"math"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Some of the data types.
const (
	Int8, Int16, Int32, Int64, UInt8, UInt32, UInt64 = 1, 2, 3, 4, 5, 7, 8
	Float, Double, Boolean, String, DateTime         = 9, 10, 11, 12, 13
	DataSet, Bytes, Template                         = 16, 17, 19
)

// Varint is a field with an integer or a boolean.
func Varint(field protowire.Number, n uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), n))
}

// Delimited is a field with a text, bytes or a message, made of some parts.
func Delimited(field protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), strings.Join(parts, "")))
}

// Timestamp is that of a payload.
func Timestamp(milli uint64) string { return Varint(1, milli) }

// Metric is one of a payload or a template. The functions below give its fields.
func Metric(fields ...string) string { return Delimited(2, fields...) }

// Born is a metric as a birth has it, with no value.
func Born(name string, alias, dataType uint64) string {
	return Metric(Name(name), Alias(alias), Type(dataType))
}

// Name is a metric's.
func Name(name string) string { return Delimited(1, name) }

// Alias is a metric's.
func Alias(alias uint64) string { return Varint(2, alias) }

// At is a metric's timestamp.
func At(milli uint64) string { return Varint(3, milli) }

// Type is a metric's data type.
func Type(dataType uint64) string { return Varint(4, dataType) }

// IntValue is a metric's value in the field for 32 bits.
func IntValue(bits uint64) string { return Varint(10, bits) }

// LongValue is a metric's value in the field for 64 bits.
func LongValue(bits uint64) string { return Varint(11, bits) }

// FloatValue is a metric's value.
func FloatValue(f float32) string {
	return string(protowire.AppendFixed32(protowire.AppendTag(nil, 12, protowire.Fixed32Type), math.Float32bits(f)))
}

// DoubleValue is a metric's value.
func DoubleValue(f float64) string {
	return string(protowire.AppendFixed64(protowire.AppendTag(nil, 13, protowire.Fixed64Type), math.Float64bits(f)))
}
