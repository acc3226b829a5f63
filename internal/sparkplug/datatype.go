package sparkplug

import (
	"encoding/json"
	"math"
	"strconv"
)

// A DataType is one of Sparkplug's numbers for the type of a value. 0 means that none was given.
type DataType uint32

// A typeInfo says how the values of a DataType are sent.
type typeInfo struct {
	name string
	// kind is that of the value, or of each item of an array. An integer or a float may also come in the other size.
	kind valueKind
	// bits is the size of a number.
	bits              int
	isSigned, isArray bool
}

var dataTypes = [...]typeInfo{
	0:  {name: "Unknown"},
	1:  {name: "Int8", kind: intValue, bits: 8, isSigned: true},
	2:  {name: "Int16", kind: intValue, bits: 16, isSigned: true},
	3:  {name: "Int32", kind: intValue, bits: 32, isSigned: true},
	4:  {name: "Int64", kind: longValue, bits: 64, isSigned: true},
	5:  {name: "UInt8", kind: intValue, bits: 8},
	6:  {name: "UInt16", kind: intValue, bits: 16},
	7:  {name: "UInt32", kind: intValue, bits: 32},
	8:  {name: "UInt64", kind: longValue, bits: 64},
	9:  {name: "Float", kind: floatValue, bits: 32},
	10: {name: "Double", kind: doubleValue, bits: 64},
	11: {name: "Boolean", kind: booleanValue},
	12: {name: "String", kind: stringValue},
	13: {name: "DateTime", kind: longValue, bits: 64, isSigned: true},
	14: {name: "Text", kind: stringValue},
	15: {name: "UUID", kind: stringValue},
	16: {name: "DataSet", kind: dataSetValue},
	17: {name: "Bytes", kind: bytesValue},
	18: {name: "File", kind: bytesValue},
	19: {name: "Template", kind: templateValue},
	20: {name: "PropertySet", kind: propertySetValue},
	21: {name: "PropertySetList", kind: propertySetsValue},
	22: {name: "Int8Array", kind: intValue, bits: 8, isSigned: true, isArray: true},
	23: {name: "Int16Array", kind: intValue, bits: 16, isSigned: true, isArray: true},
	24: {name: "Int32Array", kind: intValue, bits: 32, isSigned: true, isArray: true},
	25: {name: "Int64Array", kind: longValue, bits: 64, isSigned: true, isArray: true},
	26: {name: "UInt8Array", kind: intValue, bits: 8, isArray: true},
	27: {name: "UInt16Array", kind: intValue, bits: 16, isArray: true},
	28: {name: "UInt32Array", kind: intValue, bits: 32, isArray: true},
	29: {name: "UInt64Array", kind: longValue, bits: 64, isArray: true},
	30: {name: "FloatArray", kind: floatValue, bits: 32, isArray: true},
	31: {name: "DoubleArray", kind: doubleValue, bits: 64, isArray: true},
	32: {name: "BooleanArray", kind: booleanValue, isArray: true},
	33: {name: "StringArray", kind: stringValue, isArray: true},
	34: {name: "DateTimeArray", kind: longValue, bits: 64, isSigned: true, isArray: true},
}

// evidentTypes are those of the values that can be read with no data type. An integer may or may not have
// a sign, and bytes may be an array.
var evidentTypes = map[valueKind]DataType{
	floatValue: 9, doubleValue: 10, booleanValue: 11, stringValue: 12, dataSetValue: 16, templateValue: 19, propertySetValue: 20, propertySetsValue: 21,
}

// fits reports whether a value of this type may be sent as a certain kind.
func (t *typeInfo) fits(sent valueKind) bool {
	switch {
	case t.isArray:
		return sent == bytesValue
	case t.kind == intValue || t.kind == longValue:
		return sent == intValue || sent == longValue
	case t.kind == floatValue || t.kind == doubleValue:
		return sent == floatValue || sent == doubleValue
	}
	return sent == t.kind
}

// number gives the JSON value of an integer or a float that was sent as a certain kind.
func (t *typeInfo) number(sent valueKind, bits uint64) any {
	size := t.bits
	switch sent {
	case floatValue:
		// The shortest decimal that stands for the float is what its sender meant: 0.1, not 0.10000000149011612.
		meant, _ := strconv.ParseFloat(strconv.FormatFloat(float64(math.Float32frombits(uint32(bits))), 'e', -1, 32), 64)
		return finite(meant)
	case doubleValue:
		return finite(math.Float64frombits(bits))
	case intValue:
		bits, size = bits&math.MaxUint32, min(size, 32)
	}
	if !t.isSigned {
		return unsigned(bits)
	}
	// An Int8 of -1 is sent as 0xff by some libraries, and as 0xffffffff by others. So the sign is
	// the top bit of the smallest size, from that of the type on, that holds what was sent.
	if bits>>size != 0 {
		size = 32
	}
	if bits>>size != 0 {
		size = 64
	}
	n := int64(bits<<(64-size)) >> (64 - size)
	if int64(int(n)) != n {
		return json.Number(strconv.FormatInt(n, 10))
	}
	return int(n)
}

func unsigned(n uint64) any {
	if n > math.MaxInt {
		return json.Number(strconv.FormatUint(n, 10))
	}
	return int(n)
}

// finite gives null for NaN and the infinities, which JSON does not have. jq would print an infinity as a number.
func finite(f float64) any {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return nil
	}
	return f
}
