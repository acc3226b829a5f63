package storage

import (
	"reflect"
	"testing"
)

func (ref bodyRef) asBody() *Body { return &Body{Message: ref.inline.Clone(), block: ref.block} }

// survivesEncoding checks that whatever read accepts comes back the same from write.
func survivesEncoding[R any](t *testing.T, data []byte, read func(*decoder) R, write func(R) []byte) {
	t.Helper()
	first := decoder{data: data}
	record := read(&first)
	if first.err != nil {
		return
	}
	second := decoder{data: write(record)}
	if again := read(&second); second.err != nil || len(second.data) > 0 || !reflect.DeepEqual(again, record) {
		t.Errorf("%+v came back as %+v, with error %v and %d bytes left", record, again, second.err, len(second.data))
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add([]byte("\x02\x05\x01a\x01\x01s\x01\x09\x00\x05\xe8\x07\x02\x01\x01\x02hi\x02\x01b\x00\x00\x00\x02\x00"))
	f.Add([]byte("\x03new\x03old\x0b\x00\x01\x00\x00\x01!"))
	f.Add([]byte("\x00\x03old\x0b\x00\x00\x01c\x00\x00\x01\x00\x00\x01!"))
	f.Add([]byte("\x05\x02\x0d"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		survivesEncoding(t, data, (*decoder).progress, func(p Progress) []byte { return appendProgress(nil, p) })
		survivesEncoding(t, data, func(d *decoder) *RetainedValue {
			value := d.retained(keyRetainedValue + "name")
			if value.Body == nil {
				value.Body = &Body{block: value.block}
			}
			if value.Body.Expires = value.expires; len(value.Name) <= maxNameInKey {
				value.Name = "name" // a short one is only ever in the key
			}
			return value
		}, func(value *RetainedValue) []byte { return appendRetained(nil, value) })
		_, _ = (&decoder{data: data}).oldRetained()
		survivesEncoding(t, data, func(d *decoder) (entries []Entry) {
			d.chunk(func(name []byte, entry Entry, ref bodyRef) {
				entry.Name, entry.Body = string(name), ref.asBody()
				entries = append(entries, entry)
			})
			return entries
		}, func(entries []Entry) []byte {
			chunk := appendNumbers(nil, uint64(len(entries)))
			for _, entry := range entries {
				chunk = appendEntry(chunk, entry)
			}
			return chunk
		})
	})
}
