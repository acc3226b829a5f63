package sparkplug

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vtmq/vtmq/internal/message"
)

// typeOf finds the type of a value, and checks that the value is of it.
func (d *decoder) typeOf(declared DataType, v wireValue) *typeInfo {
	if declared == 0 {
		declared = evidentTypes[v.kind]
	}
	if declared >= DataType(len(dataTypes)) {
		d.fail(fmt.Errorf("the data type %d is not one of Sparkplug B", declared))
		return &dataTypes[0]
	}
	t := &dataTypes[declared]
	if v.kind != noValue && !t.fits(v.kind) {
		d.fail(fmt.Errorf("the type is %s, but the value is %s", t.name, v.kind))
	}
	return t
}

// value gives any but a template. One that is absent is null.
func (d *decoder) value(declared DataType, v wireValue) any {
	t := d.typeOf(declared, v)
	if d.err != nil {
		return nil
	}
	switch v.kind {
	case intValue, longValue, floatValue, doubleValue:
		return t.number(v.kind, v.bits)
	case booleanValue:
		return v.bits != 0
	case stringValue:
		return d.spend(validText(v.data))
	case bytesValue:
		if t.isArray {
			return d.array(t, v.data)
		}
		return d.spend(base64.StdEncoding.EncodeToString(v.data))
	case dataSetValue:
		return d.dataSet(v.data)
	case propertySetValue:
		return d.properties(v.data)
	case propertySetsValue:
		sets := []any{}
		for f := range d.fields(v.data) {
			if f.number == 1 && d.count(1) {
				sets = append(sets, d.properties(d.data(f)))
			}
		}
		return sets
	}
	return nil
}

// array reads packed items. Numbers are little-endian, and each string ends with a zero byte.
// Booleans follow their count, eight to a byte from its top bit down.
func (d *decoder) array(t *typeInfo, data []byte) []any {
	var count int
	var isWhole bool
	var item func(i int) any
	switch size := t.bits / 8; t.kind {
	case booleanValue:
		if len(data) >= 4 {
			stated := binary.LittleEndian.Uint32(data)
			count, isWhole = int(stated), uint64(stated) <= 8*uint64(len(data)-4)
		}
		item = func(i int) any { return data[4+i/8]&(0x80>>(i%8)) != 0 }
	case stringValue:
		count, isWhole = bytes.Count(data, []byte{0}), bytes.HasSuffix(data, []byte{0})
		item = func(int) any {
			var text []byte
			text, data, _ = bytes.Cut(data, []byte{0})
			return d.spend(validText(text))
		}
	default:
		count, isWhole = len(data)/size, len(data)%size == 0
		item = func(i int) any {
			var padded [8]byte
			copy(padded[:size], data[i*size:])
			return t.number(t.kind, binary.LittleEndian.Uint64(padded[:]))
		}
	}
	if !isWhole && len(data) > 0 {
		d.fail(fmt.Errorf("the %s is cut short", t.name))
	}
	if !d.count(count) {
		return nil
	}
	items := make([]any, count)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// dataSet gives an object for each row, with the columns' names for its keys.
func (d *decoder) dataSet(encoded []byte) []any {
	const columnField, typeField, rowField = 2, 3, 4
	var columns []string
	var types []DataType
	for f := range d.fields(encoded) {
		switch {
		case f.number == columnField && d.count(1):
			columns = append(columns, d.text(f))
		case f.number == typeField:
			types = d.appendTypes(types, f)
		}
	}
	if len(types) != len(columns) {
		d.fail(fmt.Errorf("the data set has %d columns and %d types", len(columns), len(types)))
	}
	rows := []any{}
	for f := range d.fields(encoded) {
		if f.number == rowField && d.count(1) {
			rows = append(rows, d.row(d.data(f), columns, types))
		}
	}
	return rows
}

// appendTypes takes a list of numbers in both of protobuf's forms: one to a field, or packed.
func (d *decoder) appendTypes(types []DataType, f field) []DataType {
	if f.wireType != protowire.BytesType && d.count(1) {
		return append(types, DataType(d.number(f)))
	}
	for packed := f.data; len(packed) > 0 && d.count(1); {
		n, size := protowire.ConsumeVarint(packed)
		if size < 0 {
			d.fail(errMalformed)
			break
		}
		types, packed = append(types, DataType(n)), packed[size:]
	}
	return types
}

func (d *decoder) row(encoded []byte, columns []string, types []DataType) object {
	row := object{}
	for f := range d.fields(encoded) {
		if f.number != 1 || !d.count(1) {
			continue
		}
		var cell wireValue
		for f := range d.fields(d.data(f)) {
			d.takeValue(&cell, f, 1, extensionValue)
		}
		if i := len(row); i == len(columns) {
			d.fail(fmt.Errorf("a row of the data set has more than its %d columns", i))
		} else if row[d.spend(columns[i])] = d.value(types[i], cell); len(row) == i {
			d.fail(fmt.Errorf("the data set has two columns named %q", message.Clip(columns[i])))
		}
	}
	return row
}

// properties gives an object of a property set's keys and values.
func (d *decoder) properties(encoded []byte) object {
	const keyField, valueField = 1, 2
	var keys []string
	var values []any
	d.nested(func() {
		for f := range d.fields(encoded) {
			switch {
			case f.number == keyField && d.count(1):
				keys = append(keys, d.spend(d.text(f)))
			case f.number == valueField && d.count(1):
				values = append(values, d.property(d.data(f)))
			}
		}
	})
	if len(keys) != len(values) {
		d.fail(errors.New("a property set has not as many keys as values"))
		return nil
	}
	set := make(object, len(keys))
	for i, key := range keys {
		set[key] = values[i]
	}
	return set
}

func (d *decoder) property(encoded []byte) any {
	var declared DataType
	var v wireValue
	var isNull bool
	for f := range d.fields(encoded) {
		switch f.number {
		case 1:
			declared = DataType(d.number(f))
		case 2:
			isNull = d.flag(f)
		default:
			d.takeValue(&v, f, 3, propertySetValue, propertySetsValue, extensionValue)
		}
	}
	if isNull {
		return nil
	}
	return d.value(declared, v)
}

// template gives what an instance says of itself, besides its members.
func (d *decoder) template(encoded []byte) object {
	parameters := object{}
	about := object{"parameters": parameters}
	for f := range d.fields(encoded) {
		switch {
		case f.number == templateRef:
			setText(about, "ref", d.text(f))
		case f.number == templateVersion:
			setText(about, "version", d.text(f))
		case f.number == templateParameter && d.count(1):
			name, value := d.parameter(d.data(f))
			parameters[name] = value
		}
	}
	return about
}

func (d *decoder) parameter(encoded []byte) (name string, value any) {
	var declared DataType
	var v wireValue
	for f := range d.fields(encoded) {
		switch f.number {
		case 1:
			name = d.text(f)
		case 2:
			declared = DataType(d.number(f))
		default:
			d.takeValue(&v, f, 3, extensionValue)
		}
	}
	return name, d.value(declared, v)
}

var metadataKeys = [...]string{1: "multi_part", "content_type", "size", "seq", "file_name", "file_type", "md5", "description"}

func (d *decoder) metadata(encoded []byte) object {
	all := object{}
	for f := range d.fields(encoded) {
		if int(f.number) >= len(metadataKeys) {
			continue
		}
		switch key := metadataKeys[f.number]; key {
		case "multi_part":
			all[key] = d.flag(f)
		case "size", "seq":
			all[key] = unsigned(d.number(f))
		default:
			all[key] = d.text(f)
		}
	}
	return all
}
