package condition

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

func mustCompile(t testing.TB, text string) *Condition {
	t.Helper()
	c, err := Compile(text)
	if err != nil {
		t.Fatalf("Compile(%s): %v", text, err)
	}
	return c
}

func sample(t testing.TB, payload string) *message.Message {
	t.Helper()
	properties, err := wire.PassThrough{
		ContentType: "application/json",
		User:        []message.UserProperty{{Key: "unit", Value: "F"}, {Key: "max-age", Value: "12"}, {Key: "unit", Value: "C"}},
	}.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return &message.Message{Payload: []byte(payload), Properties: properties, QoS: message.AtLeastOnce}
}

// outcome is "true", "false", or the error's text.
func outcome(t testing.TB, c *Condition, m *message.Message) string {
	t.Helper()
	var s Subject
	s.Begin(m, "line1-oven", "ann")
	switch holds, err := s.Test(c, "plant/line1/temp"); {
	case err != nil && holds:
		t.Fatalf("%s holds, with the error %v", c, err)
	case err != nil:
		return err.Error()
	case holds:
		return "true"
	}
	return "false"
}

const reading = `{"temp":31.5,"n":7,"on":true,"none":null,"a-b":1,"name":"Ofen","tags":["hot",2,{"k":[3]}],"in":{"x":{"y":2}}}`

var answers = []struct{ condition, payload, want string }{
	{`payload.temp > 30 && client startsWith "line1-"`, reading, "true"},
	{`payload.temp > 31.5`, reading, "false"},
	{`payload.temp >= 31.5 and payload.n <= 7 and payload.n < 8`, reading, "true"},
	{`30 < payload.temp < 31`, reading, "false"},
	{`payload["a-b"] == 1.0 && payload.in.x.y == 2`, reading, "true"},
	{`payload.tags[0] == "hot" && payload.tags[-1].k[0] == 3`, reading, "true"},
	{`payload.tags[3] == nil && payload.tags[-4] == nil`, reading, "true"},
	{`payload.on`, reading, "true"},
	{`!payload.on`, reading, "false"},
	{`payload > 30`, " 31\n", "true"},
	{`payload == "on"`, `"on"`, "true"},
	{`payload[1] == 2`, `[1,2]`, "true"},
	{`payload.x == 1`, "\uFEFF" + `{"x":1}`, "true"},
	{`payload.x == 2`, `{"x":1,"x":2}`, "true"},
	{`payload["é/"] == "a\n😀"`, `{"\u00e9\/":"a\n\ud83d\ude00"}`, "true"},

	{`payload.x != 1`, reading, "true"},
	{`payload.x == nil && payload.none == null && payload.in != nil`, reading, "true"},
	{`payload.n == "7"`, reading, "false"},
	{`payload.x > 1`, reading, "payload.x > 1: cannot compare a missing value with a number"},
	{`!(payload.x > 1)`, reading, "cannot compare a missing value"},
	{`payload.name > 1`, reading, "cannot compare a string with a number"},
	{`payload.x.y == 1`, reading, "payload.x.y: cannot look inside a missing value by a string"},
	{`payload.x?.y.z == nil && payload.x?.[0][1] == nil`, reading, "true"},
	{`(payload?.x ?? 0) == 0`, `5`, "true"},
	{`(payload.n ?? 0) > 5`, reading, "true"},
	{`payload.x`, reading, "expected a boolean, found a missing value"},
	{`payload.tags == payload.tags`, reading, "cannot be compared"},
	{`"none" in payload && "x" not in payload`, reading, "true"},
	{`"hot" in payload.tags && 2.0 in payload.tags && 3 not in payload.tags`, reading, "true"},
	{`payload.n in [1, 7] && payload.x not in ["a"]`, reading, "true"},
	{`"x" in payload`, `5`, "cannot look for a string in a number"},

	{`payload.x != 1`, "on", "the payload is not JSON"},
	{`payload.x == nil`, "", "not JSON"},
	{`(payload?.x ?? 0) == 0`, "\xff\x00", "not JSON"},
	{`payload.x == 1`, `{"x":1,"y":`, "not JSON"},
	{`text == "on" || payload.on`, "on", "true"},
	{`payload.on || text == "on"`, "on", "true"},
	{`text == "on" || payload.on`, "off", "not JSON"},
	{`payload.on && qos == 0`, "on", "false"},
	{`payload.on && qos == 1`, "on", "not JSON"},
	{`text == "on" ? true : payload.on`, "on", "true"},
	{`if retain { false } else { payload.on }`, reading, "true"},
	{`text == ""`, "", "true"},
	{`text contains "\x00" && len(text) == 2`, "\xff\x00", "true"},

	{`payload == 9007199254740993`, "9007199254740993", "true"},
	{`payload == 9007199254740992`, "9007199254740993", "false"},
	{`payload > 9007199254740992.0 && 9007199254740992.0 < payload`, "9007199254740993", "true"},
	{`payload > 9223372036854775807`, "9223372036854775808", "true"},
	{`payload + 1 > payload && payload * 2 > payload && -payload - 9 < 0`, "9223372036854775807", "true"},
	{`abs(payload) > 0 && -1 * payload > 0 && payload % -1 == 0`, "-9223372036854775808", "true"},
	{`payload > 0`, "1e999", "out of range"},
	{`payload / 2 == 3.5 && payload % 4 == 3 && payload ** 2 == 49`, "7", "true"},
	{`1 / payload > 0`, "0", "1 / payload: division by zero"},
	{`payload % 2 == 0`, `"a"`, "cannot apply % to a string and a number"},
	{`floor(payload) == -3 && ceil(payload) == -2 && round(payload) == -3 && int(payload) == -2`, "-2.5", "true"},
	{`min(payload, 3) == 3 && max(payload, 3) == 6 && bitand(payload, 4) != 0`, "6", "true"},
	{`float(text) > 7 && int(text) == 7`, " 007.5\r\n", "true"},
	{`float(text) > 7`, "warm", "not a number"},
	{`float(text) > 7`, "NaN", "out of range"},
	{`string(payload.n) + string(payload.temp) + string(payload.on) == "731.5true"`, reading, "true"},
	{`type(payload.temp) == "float" && type(payload.x) == "nil" && type(payload) == "map"`, reading, "true"},
	{`len(payload) == 8 && len(payload.tags) == 3 && len("é") == 1`, reading, "true"},

	{`topic endsWith "/temp" && user == "ann" && qos == 1 && !retain`, "", "true"},
	{`client startsWith split(topic, "/")[1] && split(topic, "/")[-1] == "temp"`, "", "true"},
	{`len(split(topic, "/")) == 3 && "line1" in split(topic, "/") && split(topic, "/")[3] == nil`, "", "true"},
	{`lower(trim(text)) == "on" && upper(user) > "AN"`, " ON\n", "true"},
	{`topic matches "^plant/line[0-9]+/" && text not matches "(?i)ERROR"`, "fine", "true"},
	{`content_type == "application/json" && props.unit == "C" && int(props["max-age"]) == 12`, "", "true"},
	{`props.x == nil && "unit" in props && "x" not in props && len(props) == 3`, "", "true"},

	{`now.Hour() >= 0 && now().Year() > 2020 && now.Unix() - payload > 60`, "1600000000", "true"},
	{`now - date(payload) > duration("1h")`, `"2020-01-02T03:04:05.678+01:00"`, "true"},
	{`date(payload / 1000) == date("2020-09-13 12:26:40")`, "1600000000000", "true"},
	{`(date(text).In(timezone("Asia/Tokyo")) + duration("1h")).Hour() == 10`, "2020-01-02", "true"},
	{`date(text).UTC().Weekday() in [0, 6] && (date(text) - date("2020-01-03")).Hours() == 24`, "2020-01-04", "true"},
	{`date(text) < now`, "soon", "not a date"},
	{`date(payload) < now`, "1e30", "out of range"},
}

func TestAnswers(t *testing.T) {
	for _, test := range answers {
		got := outcome(t, mustCompile(t, test.condition), sample(t, test.payload))
		if exact := test.want == "true" || test.want == "false"; exact && got != test.want || !strings.Contains(got, test.want) {
			t.Errorf("%s on %q: got %q, want %q", test.condition, test.payload, got, test.want)
		}
	}
}

var refusals = []struct{ condition, want string }{
	{" ", "cannot be empty"},
	{"payload.temp >", "syntax error at character"},
	{"payload.temp = 3", "syntax error at character 14"},
	{"qos == 1 &&\n\"a\nb", "syntax error"},
	{"qos = 1", "compare with =="},
	{"retain AND qos > 0", "write &&"},
	{"retain OR qos > 0", "write ||"},
	{"temp > 30", "unknown variable temp; write payload.temp for a JSON field, put a text in quotes, or use client,"},
	{"$env.qos == 1", "unknown variable $env"},
	{"qos + 1", "expected a boolean, found a number"},
	{"text && retain", "expected a boolean, found a string"},
	{`qos == "1"`, "cannot compare a number with a string"},
	{`qos in [0, "1"]`, "cannot compare a number with a string"},
	{"props.n > 3", "cannot compare a string with a number"},
	{"props.n == 3", "cannot compare a string with a number"},
	{"now > payload.ts", "cannot compare a time with a JSON value"},
	{"topic.x == 1", "cannot look inside a string"},
	{"qos > 1 / 0", "division by zero"},
	{`now - now > duration("soon")`, "not a duration"},
	{`now.In(timezone("Mars/Base")).Hour() > 1`, "unknown time zone"},
	{"now.In(timezone(text)).Hour() > 1", "must be written out"},
	{`now.Format("15") == "22"`, "the method Format is not allowed"},
	{"now.Hour(1) > 1", "takes no arguments"},
	{"payload.Hour() > 1", "cannot apply Hour to a JSON value"},
	{"len(text, 1) > 1", "takes one argument"},
	{"min(1) > 1", "takes two arguments"},
	{"all(payload, # > 1)", "the function all is not allowed"},
	{"(payload | map(# + 1) | len()) > 1", "the function map is not allowed"},
	{`repeat(text, 99) == ""`, "the function repeat is not allowed"},
	{"launch()", "the function launch is not allowed"},
	{"qos in 1..9", "a range is not allowed"},
	{`let a = text + text; a == ""`, "let is not allowed"},
	{"true; true", "a semicolon is not allowed"},
	{"payload == [1]", "a list that does not follow in"},
	{"payload == {a: 1}", "a map is not allowed"},
	{`text[1:] == ""`, "a slice is not allowed"},
	{"text matches topic", "must be a quoted string"},
	{`text matches "("`, "missing closing )"},
	{`text matches "(abcdefgh){900}"`, "1000 instructions"},
	{`text matches "a{400}" || text matches "b{400}"`, "1000 instructions"},
	{`text matches "(?i)[` + strings.Repeat("B-\U0001E942", 5) + `]"`, "1000 instructions"},
	{`text == "` + strings.Repeat("a", maxLength) + `"`, "longer than 1024 bytes"},
	{strings.Repeat("1+", 200) + "1 > 0", "more than 256 parts"},
	{strings.Repeat("(", 100) + "retain" + strings.Repeat("?:true)", 100), "more than 256 parts"},
	{strings.Repeat("0<(", 100) + "1" + strings.Repeat(")<2", 100), "more than 256 parts"},
}

func TestRefusals(t *testing.T) {
	for _, test := range refusals {
		_, err := Compile(test.condition)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("Compile(%q): got %v, want one line with %q", test.condition, err, test.want)
		}
	}
}

func TestLimits(t *testing.T) {
	full := strings.Repeat("a", maxPayload)
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	list := func(member string, count int) string { return "[" + strings.Repeat(member+",", count) + "1]" }
	for _, test := range []struct{ name, condition, payload, want string }{
		{"largest text", `lower(text) contains "b"`, full, "false"},
		{"larger text", `text contains "b"`, full + "a", "larger than 1 MiB"},
		{"larger JSON", `payload == ""`, `"` + full + `"`, "larger than 1 MiB"},
		{"larger but unread", "qos == 1", full + "a", "true"},
		{"deepest", "len(payload) == 1", nested(maxDepth), "true"},
		{"deeper", "len(payload) == 1", nested(maxDepth + 1), "more than 128 deep"},
		{"long array", "1 in payload", list("0", 500_000), "true"},
		{"slow numbers", "1 in payload", list("5e-324", 100_000), "too much work"},
		{"long number", "payload > 0", strings.Repeat("9", 1000), "out of range"},
		{"growing string", `text + text + text + text == ""`, full, "too much work"},
		{"long search", "payload[0] contains payload[1]", `["` + full[:500_000] + `","` + full[:250_000] + `b"]`, "too much work"},
		{"pattern on short text", `text matches "a+b"`, full[:100_000], "false"},
		{"pattern on long text", `text matches "a+b"`, full, "too much work"},
		{"spent work ends the test", `text matches "a+b" || true`, full, "too much work"},
	} {
		if got := outcome(t, mustCompile(t, test.condition), sample(t, test.payload)); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
	m := &message.Message{Properties: make([]byte, maxProperties+1)}
	if got := outcome(t, mustCompile(t, "props.a == nil"), m); !strings.Contains(got, "larger than 64 KiB") {
		t.Errorf("large properties: got %q", got)
	}
}

func FuzzCondition(f *testing.F) {
	for _, test := range answers {
		f.Add(test.condition, test.payload)
	}
	for _, test := range refusals {
		f.Add(test.condition, reading)
	}
	f.Fuzz(func(t *testing.T, text, payload string) {
		c, err := Compile(text)
		var said string
		if err != nil {
			said = err.Error()
		} else {
			said = outcome(t, c, sample(t, payload))
		}
		if strings.ContainsAny(said, "\r\n") || strings.Contains(said, "%!s(") && !strings.Contains(text, "%") {
			t.Errorf("%q on %q: badly worded: %q", text, payload, said)
		}
	})
}
