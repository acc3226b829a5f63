package sparkplug_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/sparkplug"
	sp "github.com/vtmq/vtmq/internal/sparkplug/sparkplugtest"
)

var (
	data       = sparkplug.ParseTopic("spBv1.0/g/DDATA/n/d")
	historical = sp.Varint(5, 1)
	null       = sp.Varint(7, 1)
)

func text(s string) string             { return sp.Delimited(15, s) }
func raw(s string) string              { return sp.Delimited(16, s) }
func dataSet(fields ...string) string  { return sp.Delimited(17, fields...) }
func column(name string) string        { return sp.Delimited(2, name) }
func template(fields ...string) string { return sp.Delimited(18, fields...) }

func row(cells ...string) string {
	var fields []string
	for _, cell := range cells {
		fields = append(fields, sp.Delimited(1, cell))
	}
	return sp.Delimited(4, fields...)
}

func property(key string, value ...string) string {
	return sp.Delimited(1, key) + sp.Delimited(2, value...)
}

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, payload string) string {
	var body bytes.Buffer
	w := newWriter(&body)
	_, _ = io.WriteString(w, payload) // a buffer takes all
	_ = w.Close()
	return sp.Delimited(4, "SPBV1.0_COMPRESSED") + sp.Delimited(5, body.String())
}

// decode returns the JSON of the value, or the error. An empty birth stands for none.
func decode(topic sparkplug.Topic, birth, payload string) string {
	var born *sparkplug.Birth
	if birth != "" {
		born = sparkplug.ReadBirth([]byte(birth))
	}
	value, _, err := sparkplug.Decode(topic, born, []byte(payload))
	if err != nil {
		return "error: " + err.Error()
	}
	return string(value.Payload())
}

var valueCases = []struct {
	name     string
	dataType uint64
	value    string
	want     string
}{
	{"Int8 in 8 bits", sp.Int8, sp.IntValue(0x80), "-128"},
	{"Int8 in 32 bits", sp.Int8, sp.IntValue(0xffffff80), "-128"},
	{"Int8 in 64 bits", sp.Int8, sp.IntValue(math.MaxUint64), "-1"},
	{"highest Int8", sp.Int8, sp.IntValue(127), "127"},
	{"Int8 past its range is not wrapped", sp.Int8, sp.IntValue(300), "300"},
	{"Int16 in 16 bits", sp.Int16, sp.IntValue(0xfffe), "-2"},
	{"Int16 in 32 bits", sp.Int16, sp.IntValue(0xffff8000), "-32768"},
	{"Int16 that an Int8 would have negative", sp.Int16, sp.IntValue(200), "200"},
	{"Int32", sp.Int32, sp.IntValue(1 << 31), "-2147483648"},
	{"Int32 as a long", sp.Int32, sp.LongValue(math.MaxUint64 - 4), "-5"},
	{"lowest Int64", sp.Int64, sp.LongValue(1 << 63), "-9223372036854775808"},
	{"Int64 that an Int32 would have negative", sp.Int64, sp.LongValue(math.MaxUint32), "4294967295"},
	{"Int64 that a float cannot hold", sp.Int64, sp.LongValue(1<<53 + 1), "9007199254740993"},
	{"Int64 as an int", sp.Int64, sp.IntValue(math.MaxUint32), "-1"},
	{"UInt8", sp.UInt8, sp.IntValue(255), "255"},
	{"UInt32 as an int", sp.UInt32, sp.IntValue(math.MaxUint32), "4294967295"},
	{"UInt32 as a long", sp.UInt32, sp.LongValue(math.MaxUint32), "4294967295"},
	{"UInt64", sp.UInt64, sp.LongValue(math.MaxUint64), "18446744073709551615"},
	{"Float", sp.Float, sp.FloatValue(0.1), "0.1"},
	{"large Float", sp.Float, sp.FloatValue(-math.MaxFloat32), "-3.4028235e+38"},
	{"Double", sp.Double, sp.DoubleValue(float64(float32(0.1))), "0.10000000149011612"},
	{"Double as a float", sp.Double, sp.FloatValue(21.7), "21.7"},
	{"NaN", sp.Float, sp.FloatValue(float32(math.NaN())), "null"},
	{"infinity", sp.Double, sp.DoubleValue(math.Inf(-1)), "null"},
	{"false", sp.Boolean, sp.Varint(14, 0), "false"},
	{"String", sp.String, text("é\"\n"), `"é\"\n"`},
	{"String in Latin-1", sp.String, text("\xb0C"), "\"\ufffdC\""},
	{"DateTime", sp.DateTime, sp.LongValue(1700000000123), "1700000000123"},
	{"DateTime before 1970", sp.DateTime, sp.LongValue(math.MaxUint64 - 999), "-1000"},
	{"Bytes", sp.Bytes, raw("\x00\xff"), `"AP8="`},
	{"null with a value", sp.Int32, null + sp.IntValue(0), "null"},
	{"no value", sp.String, "", "null"},
	{"a field from an extension", sp.Int8, sp.Delimited(99, "x") + sp.IntValue(1), "1"},
	{"Int16Array", 23, raw("\xff\xff\x00\x01"), "[-1,256]"},
	{"UInt64Array", 29, raw(strings.Repeat("\xff", 8)), "[18446744073709551615]"},
	{"FloatArray", 30, raw("\xcd\xcc\xcc\x3d"), "[0.1]"},
	{"empty array", 32, raw(""), "[]"},
	{"BooleanArray", 32, raw("\x09\x00\x00\x00\x40\x80"), "[false,true,false,false,false,false,false,false,true]"},
	{"StringArray", 33, raw("a\x00\x00b\x00"), `["a","","b"]`},
	{
		"DataSet", sp.DataSet,
		dataSet(row(sp.Varint(1, 0xff), sp.Delimited(6, "x")), row("", sp.Delimited(6, "y")), column("n"), column("s"), sp.Varint(3, sp.Int8), sp.Varint(3, sp.String)),
		`[{"n":-1,"s":"x"},{"n":null,"s":"y"}]`,
	},
	{"DataSet with packed types", sp.DataSet, dataSet(column("a"), column("b"), sp.Delimited(3, "\x05\x0b"), row(sp.Varint(1, 0xff), sp.Varint(5, 1))), `[{"a":255,"b":true}]`},
	{"Template", sp.Template, template(sp.Metric(sp.Name("rpm"), sp.Type(sp.Int16), sp.IntValue(0xffff))), `{"rpm":-1}`},
}

func TestEveryTypeIsReadByItsOwnOrItsBirthsDataType(t *testing.T) {
	t.Parallel()
	for _, c := range valueCases {
		birth, want := sp.Born("m", 0, c.dataType), `{"m":`+c.want+`}`
		for how, got := range map[string]string{
			"name and type": decode(sparkplug.Topic{}, "", sp.Metric(sp.Name("m"), sp.Type(c.dataType), c.value)),
			"name":          decode(data, birth, sp.Metric(sp.Name("m"), c.value)),
			"alias":         decode(data, birth, sp.Metric(sp.Alias(0), c.value)),
			"empty name":    decode(data, birth, sp.Metric(sp.Name(""), sp.Alias(0), sp.Type(0), c.value)),
		} {
			if got != want {
				t.Errorf("%s, by %s: got %s, want %s", c.name, how, got, want)
			}
		}
	}
}

var (
	motor     = sp.Metric(sp.Name("motor"), sp.Alias(1), sp.Type(sp.Template), template(sp.Born("rpm", 2, sp.Int8), sp.Born("amps", 3, sp.UInt8)))
	motorData = func(fields ...string) string {
		return sp.Metric(sp.Alias(1), fields[0], template(fields[1:]...))
	}
	oneMetric = sp.Metric(sp.Name("m"), sp.FloatValue(1))
)

func at(milli, value uint64, more ...string) string {
	return sp.Metric(sp.Alias(7), sp.At(milli), sp.IntValue(value), strings.Join(more, ""))
}

func nest(depth int, inner string, wrap func(string) string) string {
	for range depth {
		inner = wrap(inner)
	}
	return inner
}

func inTemplate(metric string) string { return sp.Metric(sp.Name("u"), template(metric)) }

func TestMessages(t *testing.T) {
	t.Parallel()
	birth := sp.Born("t", 7, sp.Int8) + motor + sp.Born("rpm", 9, sp.UInt8)
	for _, c := range []struct{ name, payload, want string }{
		{"no metrics", sp.Timestamp(5), `{}`},
		{"the newest sample", at(2, 20) + at(3, 30) + at(1, 10), `{"t":30}`},
		{"the last of equally new samples", at(1, 10) + at(1, 20), `{"t":20}`},
		{"a current sample before any historical one", at(1, 10) + at(2, 20, historical), `{"t":10}`},
		{"only historical samples", at(2, 20, historical) + at(1, 10, historical), `{"t":20}`},
		{"a sample is as old as its payload", sp.Metric(sp.Alias(7), sp.IntValue(50)) + at(4, 40) + sp.Timestamp(5), `{"t":50}`},
		{"the message's type before the birth's", sp.Metric(sp.Alias(7), sp.Type(sp.UInt8), sp.IntValue(255)), `{"t":255}`},
		{"the name before the alias", sp.Metric(sp.Name("rpm"), sp.Alias(7), sp.IntValue(255)), `{"rpm":255}`},
		{"types that are evident", oneMetric + sp.Metric(sp.Name("s"), text("x")) + sp.Metric(sp.Name("z"), null), `{"m":1,"s":"x","z":null}`},
		{"members by name and alias", motorData("", sp.Metric(sp.Name("rpm"), sp.IntValue(255)), sp.Metric(sp.Alias(3), sp.IntValue(255))), `{"motor":{"amps":255,"rpm":-1}}`},
		{
			"samples of a template are joined",
			motorData(sp.At(2), sp.Metric(sp.Alias(2), sp.IntValue(2))) + motorData(sp.At(1), sp.Metric(sp.Alias(2), sp.IntValue(1)), sp.Metric(sp.Alias(3), sp.IntValue(1))),
			`{"motor":{"amps":1,"rpm":2}}`,
		},
		{"a definition is no value", sp.Metric(sp.Name("Motor"), template(sp.Varint(5, 1), oneMetric)) + oneMetric, `{"m":1}`},
		{"the deepest template", nest(16, oneMetric, inTemplate), nest(16, `{"m":1}`, func(s string) string { return `{"u":` + s + `}` })},
		{"GZIP", compressed(gzip.NewWriter, at(1, 10)), `{"t":10}`},
		{"DEFLATE", compressed(zlib.NewWriter, at(1, 10)), `{"t":10}`},
	} {
		for _, birth := range []string{birth, compressed(zlib.NewWriter, birth)} {
			if got := decode(data, birth, c.payload); got != c.want {
				t.Errorf("%s: got %s, want %s", c.name, got, c.want)
			}
		}
	}
}

func TestDetails(t *testing.T) {
	t.Parallel()
	birth := sparkplug.ReadBirth([]byte(sp.Born("t", 7, sp.Int8) + motor))
	properties := sp.Delimited(9,
		property("Quality", sp.Varint(1, sp.Int32), sp.Varint(3, 192)), property("none", sp.Varint(1, sp.Int32), sp.Varint(2, 1)),
		property("sets", sp.Varint(1, 21), sp.Delimited(10, sp.Delimited(1, property("unit", sp.Delimited(8, "V"))))))
	parameter := sp.Delimited(3, sp.Name("poles"), sp.Varint(2, sp.Int8), sp.Varint(3, 0xfc))
	payload := sp.Timestamp(100) + sp.Varint(3, 0) + sp.Delimited(4, "id") + sp.Delimited(5, "hi") +
		at(90, 1, historical) + at(99, 2, sp.Varint(6, 1), properties, sp.Delimited(8, sp.Varint(3, 8), sp.Delimited(5, "f"))) +
		motorData("", sp.Delimited(1, "v1"), sp.Delimited(4, "Motor"), parameter, sp.Metric(sp.Name("rpm"), sp.IntValue(3)))
	_, details, err := sparkplug.Decode(data, birth, []byte(payload))
	old := `{"alias":7,"historical":true,"name":"t","timestamp":90,"type":"Int8","value":1}`
	current := `{"alias":7,"metadata":{"file_name":"f","size":8},"name":"t","properties":{"Quality":192,"none":null,"sets":[{"unit":"V"}]},` +
		`"timestamp":99,"transient":true,"type":"Int8","value":2}`
	instance := `{"alias":1,"metrics":{"rpm":{"name":"rpm","timestamp":100,"type":"Int8","value":3}},"name":"motor",` +
		`"template":{"parameters":{"poles":-4},"ref":"Motor","version":"v1"},"timestamp":100,"type":"Template","value":{"rpm":3}}`
	want := `{"body":"aGk=","device":"d","group":"g","metrics":{"motor":` + instance + `,"t":` + current + `},"node":"n",` +
		`"samples":[` + old + "," + current + "," + instance + `],"seq":0,"timestamp":100,"type":"DDATA","uuid":"id"}`
	if got := string(details.Payload()); err != nil || got != want {
		t.Errorf("got %s with error %v, want %s", got, err, want)
	}
}

func TestAHostsStateIsJSON(t *testing.T) {
	t.Parallel()
	if got := decode(sparkplug.ParseTopic("spBv1.0/STATE/scada"), "", `{"online": true}`); got != `{"online":true}` {
		t.Error(got)
	}
}

func TestAFailureSaysWhy(t *testing.T) {
	t.Parallel()
	birth := sp.Born("t", 7, sp.Int8) + motor
	typed := func(dataType uint64, value string) string { return sp.Metric(sp.Name("m"), sp.Type(dataType), value) }
	oneColumn, cell := column("a")+sp.Varint(3, sp.Int8), sp.Varint(1, 1)
	inProperty := func(set string) string { return property("p", sp.Delimited(9, set)) }
	for _, c := range []struct {
		topic                sparkplug.Topic
		birth, payload, want string
	}{
		{data, "", at(1, 1), "alias 7 is unknown, since there is no birth from spBv1.0/g/DBIRTH/n/d; restart the edge node or send it the command Node Control/Rebirth"},
		{sparkplug.ParseTopic("spBv1.0/g/NCMD/n"), "", at(1, 1), "no birth from spBv1.0/g/NBIRTH/n;"},
		{data, motor, at(1, 1), "alias 7 is unknown, since the last birth on spBv1.0/g/DBIRTH/n/d does not have it"},
		{data, birth, sp.Metric(sp.Alias(2), sp.IntValue(1)), "alias 2 is unknown"},
		{data, birth, motorData("", at(1, 1)), `metric "motor": alias 7 is unknown`},
		{data, birth, inTemplate(at(1, 1)), `metric "u": alias 7 is unknown`},
		{data, birth[:len(birth)-1], at(1, 1), "could not be read: the payload is not Sparkplug B"},
		{data, birth + sp.Born("u", 7, sp.Int8), at(1, 1), `alias 7 is both "t" and "u"`},
		{sparkplug.Topic{}, "", at(1, 1), "give this one such a name with a forward"},
		{sparkplug.ParseTopic("spBv1.0/g/DBIRTH/n/d"), birth, at(1, 1), "a birth must give the name and type"},
		{data, birth, sp.Metric(sp.Name("m"), sp.IntValue(255)), `the type of metric "m" is unknown`},
		{data, birth, sp.Metric(sp.IntValue(1)), "neither a name nor an alias"},
		{data, birth, sp.Metric(sp.Alias(7), text("x")), `metric "t": the type is Int8, but the value is a string`},
		{data, "", typed(35, ""), "the data type 35"},
		{data, "", typed(0, sp.Delimited(19)), "the value is an extension"},
		{data, "", "", "not Sparkplug B"},
		{data, "", "hi", "not Sparkplug B"},
		{data, "", `{"t":215}`, "not Sparkplug B"},
		{data, "", oneMetric[:len(oneMetric)-1], "cut short"},
		{data, "", sp.Varint(2, 1), "not Sparkplug B"},
		{data, "", typed(24, raw("12345")), "the Int32Array is cut short"},
		{data, "", typed(32, raw("\xff\xff\xff\xff\x00")), "the BooleanArray is cut short"},
		{data, "", typed(33, raw("a\x00b")), "the StringArray is cut short"},
		{data, "", typed(sp.DataSet, dataSet(column("a"), row(cell))), "1 columns and 0 types"},
		{data, "", typed(sp.DataSet, dataSet(oneColumn, row(cell, cell))), "more than its 1 columns"},
		{data, "", typed(sp.DataSet, dataSet(oneColumn, oneColumn, row(cell, cell))), `two columns named "a"`},
		{data, "", typed(sp.String, sp.Delimited(9, sp.Delimited(1, "key"))), "not as many keys as values"},
		{data, "", nest(17, oneMetric, inTemplate), "more than 16 deep"},
		{data, "", typed(sp.String, sp.Delimited(9, nest(16, "", inProperty))), "more than 16 deep"},
		{data, "", typed(22, raw(strings.Repeat("x", 200_000))), "more than 200000"},
		{data, "", typed(sp.String, text(strings.Repeat("x", 4<<20))), "the payload is larger than 4 MiB"},
		{data, sp.Born(strings.Repeat("x", 1<<20), 7, sp.Int8), strings.Repeat(at(1, 1), 5), "the decoded payload is larger than 4 MiB"},
		{data, strings.Repeat(sp.Metric(), 200_001), at(1, 1), "could not be read: the payload has more than 200000"},
		{data, "", compressed(gzip.NewWriter, typed(sp.Bytes, raw(strings.Repeat("x", 1<<20)))), "grow to more than"},
		{data, "", compressed(gzip.NewWriter, compressed(gzip.NewWriter, oneMetric)), "compressed twice"},
		{data, "", sp.Delimited(4, "SPBV1.0_COMPRESSED"), "cannot be unpacked"},
	} {
		if got := decode(c.topic, c.birth, c.payload); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, c.want) {
			t.Errorf("got %.400s, want an error with %s", got, c.want)
		}
	}
}

func TestTopics(t *testing.T) {
	t.Parallel()
	type parsed struct {
		sparkplug.Topic
		isBirth bool
	}
	for name, want := range map[string]parsed{
		"spBv1.0/g/NBIRTH/n":              {sparkplug.Topic{Group: "g", Type: "NBIRTH", Node: "n"}, true},
		"spBv1.0/g/DBIRTH/n/d":            {sparkplug.Topic{Group: "g", Type: "DBIRTH", Node: "n", Device: "d"}, true},
		"spBv1.0/STATE/DCMD/n/d":          {sparkplug.Topic{Group: "STATE", Type: "DCMD", Node: "n", Device: "d"}, false},
		"$tenant/acme/spBv1.0/g/NBIRTH/n": {sparkplug.Topic{Group: "g", Type: "NBIRTH", Node: "n", Tenant: "acme"}, true},
		"spBv1.0/g/NBIRTH/n/d":            {}, "spBv1.0/g/DBIRTH/n": {}, "spBv1.0/g/DBIRTH/n/": {}, "spBv1.0/g/DBIRTH/n/d/e": {}, "spAv1.0/g/NBIRTH/n": {}, "spBv1.0/": {},
	} {
		if got := (parsed{sparkplug.ParseTopic(name), sparkplug.IsBirth(name)}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

// FuzzDecode checks that whatever is decoded is JSON, and that whatever can be decoded can be read as a birth.
func FuzzDecode(f *testing.F) {
	for _, c := range valueCases {
		f.Add([]byte(sp.Born("m", 1, c.dataType)), []byte(sp.Metric(sp.Alias(1), c.value)))
	}
	f.Add([]byte(motor), []byte(motorData("", sp.Metric(sp.Alias(2), sp.IntValue(2)))+motorData(sp.Delimited(9, property("p", sp.Delimited(8, "x"))))))
	f.Add([]byte(compressed(gzip.NewWriter, motor)), []byte(compressed(zlib.NewWriter, oneMetric)))
	f.Fuzz(func(t *testing.T, birth, payload []byte) {
		value, details, err := sparkplug.Decode(data, sparkplug.ReadBirth(birth), payload)
		if err != nil {
			return
		}
		if !json.Valid(value.Payload()) || !json.Valid(details.Payload()) {
			t.Errorf("got %s and %s", value.Payload(), details.Payload())
		}
		if problem := sparkplug.ReadBirth(payload).Problem; problem != "" {
			t.Errorf("it decodes to %s, but as a birth %s", value.Payload(), problem)
		}
	})
}

func BenchmarkDecodeTenAliases(b *testing.B) {
	var birth, payload string
	for alias := range uint64(100) {
		if birth += sp.Born(fmt.Sprint("Line/Metric ", alias), alias, sp.Float); alias%10 == 0 {
			payload += sp.Metric(sp.Alias(alias), sp.At(1700000000000), sp.FloatValue(21.7))
		}
	}
	born, encoded := sparkplug.ReadBirth([]byte(birth)), []byte(payload)
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := sparkplug.Decode(data, born, encoded); err != nil {
			b.Fatal(err)
		}
	}
}
