package mapping

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// outcome is the results joined by " | ", or the error after "error: ".
func outcome(program string, m message.Message) string {
	p, err := Compile(program, []string{"", "id", "not-a-name"})
	if err != nil {
		return "error: " + err.Error()
	}
	var in Input
	in.Begin(&m, "d7", "ada")
	results, err := p.Run(&in, "old/7/x", []string{"old", "7", "x"})
	if err != nil {
		return "error: " + err.Error()
	}
	var payloads []string
	for _, result := range results {
		payloads = append(payloads, string(result.Payload()))
	}
	return strings.Join(payloads, " | ")
}

func encoded(t *testing.T, p wire.PassThrough) []byte {
	properties, err := p.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return properties
}

func TestResults(t *testing.T) {
	t.Setenv("SECRET", "x")
	properties := encoded(t, wire.PassThrough{User: []message.UserProperty{{Key: "unit", Value: "C"}, {Key: "unit", Value: "F"}}})
	for _, c := range []struct{ program, payload, want string }{
		{`{celsius: (.t / 10)}`, `{"t":215}`, `{"celsius":21.5}`},
		{`{t: (.celsius * 10 | round)}`, "\ufeff{\"celsius\": 21.5}\r\n", `{"t":215}`},
		{`if .on then "ON" else "OFF" end`, `{"on":true}`, "ON"},
		{`{on: (. == "ON")}`, "ON", `{"on":true}`},
		{`.`, "\xff\x00", "\xff\x00"},
		{`type`, `{"a":1} trailing`, "string"},
		{`type`, "", "string"},
		{`.n, .n + 1`, `{"n":18446744073709551617}`, "18446744073709551617 | 18446744073709551618"},
		{`select(.t > 300)`, `{"t":215}`, ""},
		{`1, halt, 2`, `0`, "1"},
		{`[$topic, $client, $user, $props.unit, $id, $sparkplug]`, `0`, `["old/7/x","d7","ada","C","7",null]`},
		{`[$ENV, env]`, `0`, `[{},{}]`},
	} {
		if got := outcome(c.program, message.Message{Payload: []byte(c.payload), Properties: properties}); got != c.want {
			t.Errorf("%s on %q: got %q, want %q", c.program, c.payload, got, c.want)
		}
	}
}

func TestRefusalsAndFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ program, payload, want string }{
		{"{a: 1,\n b: ]}", "", "line 2, column 5: unexpected token"},
		{`{rund: .rund | rund}`, "", "line 1, column 16: function not defined: rund/0"},
		{`. + $idx`, "", "column 5: variable not defined: $idx; there are $topic"},
		{" ", "", "blank"},
		{strings.Repeat(".", maxProgram+1), "", "longer than"},
		{`input`, "", "not allowed"},
		{`import "x" as x; .`, "", "cannot load module"},
		{`1, .t / 10`, `{"t":"hot"}`, "cannot divide"},
		{`def f: 1 + f; f`, "0", "the program "},
		{`last(repeat(.))`, "0", "the program "},
		{`range(2000)`, "0", "more than 1000 results"},
		{`reduce range(60) as $_ (0; [., .])`, "0", "the result is larger than 4 MiB"},
		{`reduce range(300) as $_ (0; [.])`, "0", "the result is nested"},
		{`1`, strings.Repeat("[", 300) + strings.Repeat("]", 300), "the payload is nested"},
		{`1`, strings.Repeat("x", MaxInput+1), "the payload is larger"},
	} {
		if got := outcome(c.program, message.Message{Payload: []byte(c.payload)}); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, c.want) {
			t.Errorf("%.40s: got %.200q, want an error with %q", c.program, got, c.want)
		}
	}
}

func TestPropertiesStayTrue(t *testing.T) {
	t.Parallel()
	original := message.Message{Properties: encoded(t, wire.PassThrough{PayloadFormat: new(byte(1)), ContentType: "text/csv", ResponseTopic: "r"})}
	for _, c := range []struct {
		result      Value
		contentType string
		isText      bool
	}{{Value{1}, "application/json", true}, {Value{"ON"}, "text/plain; charset=utf-8", true}, {Value{"\xff"}, "application/octet-stream", false}} {
		got := wire.ReadPassThrough(c.result.Message(&original).Properties)
		if got.ContentType != c.contentType || got.PayloadFormat != nil != c.isText || got.ResponseTopic != "r" {
			t.Errorf("%q has %+v", c.result.Payload(), got)
		}
	}
}

func BenchmarkThreeFields(b *testing.B) {
	p, _ := Compile(`{celsius: (.t / 10), humidity: .h, id: .n}`, nil)
	m, in := message.Message{Payload: []byte(`{"t":215,"h":40,"n":123456}`)}, new(Input)
	for b.Loop() {
		in.Begin(&m, "d7", "")
		results, _ := p.Run(in, "old/7/temp", nil)
		results[0].Message(&m)
	}
}
