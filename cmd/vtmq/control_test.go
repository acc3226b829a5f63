package main

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/control"
)

func TestArgumentsFillTheFieldsThatFlagsLeave(t *testing.T) {
	for line, want := range map[string]string{
		"forward a b":                  `{"from":"a","to":"b"}`,
		"forward to=b a":               `{"from":"a","to":"b"}`,
		"copy a b c":                   `{"from":"a","to":["b","c"]}`,
		"bind client=c b":              `{"client":"c","to":"b"}`,
		"bind client=c a b":            `{"client":"c","from":"a","to":"b"}`,
		"bind user=u to=b to=c a":      `{"user":"u","from":"a","to":["b","c"]}`,
		"subscribe client=c a":         `{"client":"c","topic":"a"}`,
		"subscribe client=c a b":       `{"client":"c","topic":"a","as":"b"}`,
		"subscribe client=c about=p b": `{"client":"c","as":"b","about":"p"}`,
		"describe open=true t false":   "write --open=true or --open=false",
		"describe open=false t d":      `{"topic":"t","description":"d","open":false}`,
		"bind a b":                     "give --client or --user",
		"bind client= a":               "client cannot be empty",
		"forward a":                    `forward needs the field "to"`,
		"forward a b c":                `"c" is one argument too many`,
		"forward from=a from=b to":     "from takes one value",
	} {
		words := strings.Fields(line)
		command, err := control.Lookup(words[0])
		if err != nil {
			t.Fatal(err)
		}
		given := map[string]*[]string{}
		for _, field := range command.Fields {
			given[field.Name] = new([]string)
		}
		var args []string
		for _, word := range words[1:] {
			if name, value, isFlag := strings.Cut(word, "="); isFlag {
				*given[name] = append(*given[name], value)
			} else {
				args = append(args, word)
			}
		}
		request, err := buildRequest(command, control.Request{}, given, args)
		got := string(control.Encode(request))
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestPrintableDisarmsTerminalCodes(t *testing.T) {
	if got, want := printable("客厅 a\x1b[2J\t\n\u009b\u202e'"), `客厅 a\x1b[2J\t\n\u009b\u202e'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
