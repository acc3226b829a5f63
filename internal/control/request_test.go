package control

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/virtualtopic"
)

func parseRequest(name, payload string) (Request, error) {
	command, err := Lookup(name)
	if err != nil {
		return Request{}, err
	}
	members, _, err := readObject(name, []byte(payload))
	if err != nil {
		return Request{}, err
	}
	return command.parse(members)
}

func TestRequestsThatAreRead(t *testing.T) {
	for _, tt := range []struct {
		command, payload string
		want             Request
	}{
		{"rules", "", Request{}},
		{"rules", " \r\n", Request{}},
		{"rules", `{"ref":[1]}`, Request{}},
		{"forward", "\uFEFF{\r\n\"from\": \"a\", \"to\": \"温度\"}\r\n", Request{From: "a", To: Texts{"温度"}}},
		{"forward", `{"from":"a","to":["b"]}`, Request{From: "a", To: Texts{"b"}}},
		{"bind", `{"user":"u","to":["a","b"]}`, Request{User: "u", To: Texts{"a", "b"}}},
	} {
		if got, err := parseRequest(tt.command, tt.payload); err != nil || !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s %q: got %+v, %v", tt.command, tt.payload, got, err)
		}
	}
}

var refusedRequests = []struct{ command, payload, want string }{
	{"forwart", `{}`, `unknown command "forwart"; did you mean "forward"?`},
	{"", `{}`, `unknown command ""`},
	{"forward", `{"form":"a"}`, `unknown field "form"; did you mean "from"?`},
	{"forward", `{"From":"a"}`, `unknown field "From"`},
	{"forward", `{"from":"a","to":"b","client":"c"}`, `unknown field "client"`},
	{"rules", `{"x":"a"}`, `unknown field "x"`},
	{"forward", `{"from":"a"}`, `forward needs the field "to"`},
	{"forward", `{"from":"a","from":"b"}`, `from is given twice`},
	{"forward", `{"from":"a","to":["b","c"]}`, `to takes one value`},
	{"bind", `{"client":"","to":"a"}`, `client cannot be empty`},
	{"bind", `{"client":null,"to":"a"}`, `client cannot be empty`},
	{"copy", `{"from":"a","to":[]}`, `to cannot be empty`},
	{"remove", `{"id":1}`, `id must be text`},
	{"rules", `[]`, `must be an object`},
	{"rules", `null`, `must be an object`},
	{"rules", `{"ref":1`, `not closed`},
	{"rules", `{ref:1}`, `bad JSON near byte 1`},
	{"rules", `{} {}`, `text follows the object`},
	{"kick", "{\"client\":\"\xff\"}", `not UTF-8`},
	{"rules", `{"ref":` + strings.Repeat("[", 100_000), `exceeded max depth`},
}

func TestRequestsThatAreRefused(t *testing.T) {
	for _, tt := range refusedRequests {
		if _, err := parseRequest(tt.command, tt.payload); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s %.40q: got %v, want %s", tt.command, tt.payload, err, tt.want)
		}
	}
}

func TestARefusalRepeatsTheRef(t *testing.T) {
	for _, command := range []string{"forward", "nonsense"} {
		reply, err := new(Service).Control(broker.Caller{Operator: true}, command, []byte(`{"x":1,"ref":{"n":12345678901234567890}}`), nil)
		if err == nil || !strings.HasPrefix(string(reply), `{"ok":false,"error":"unknown `) || !strings.HasSuffix(string(reply), `"ref":{"n":12345678901234567890}}`) {
			t.Errorf("%s: got %s, %v", command, reply, err)
		}
	}
}

func TestEveryFieldHasItsPlaceInARequest(t *testing.T) {
	for _, command := range Commands() {
		for _, field := range command.Fields {
			var r Request
			given, want := "true", `"true"`
			switch {
			case field.Items:
				continue
			case field.Flag:
				want = "true"
			case field.Number:
				given, want = "7", "7"
			case field.Headers:
				given, want = "A: b:c", `{"A":"b:c"}`
			case field.Weights:
				given, want = "a=b=0.5", `{"a=b":0.5}`
			}
			if err := r.Set(field, []string{given}); err != nil || string(Encode(r)) != `{"`+field.Name+`":`+want+`}` {
				t.Errorf("%s %s: got %s, %v", command.Name, field.Name, Encode(r), err)
			}
		}
	}
}

func TestWhoseRuleACallMakes(t *testing.T) {
	me := virtualtopic.Client{ID: "d*", User: "u"}
	device, operator := broker.Caller{Client: me}, broker.Caller{Client: me, Operator: true}
	bind, _ := Lookup("bind")
	for _, tt := range []struct {
		caller  broker.Caller
		request Request
		want    virtualtopic.Owner // empty if it is refused
	}{
		{device, Request{}, virtualtopic.ByClient},
		{device, Request{Client: "d*"}, virtualtopic.ByClient},
		{device, Request{Client: "d*", User: "other"}, ""},
		{device, Request{Client: "*"}, ""},
		{device, Request{User: "u"}, ""},
		{operator, Request{}, virtualtopic.ByClient},
		{operator, Request{Client: "d*"}, virtualtopic.ByOperator},
		{broker.Caller{Operator: true}, Request{}, virtualtopic.ByOperator},
	} {
		spec, err := call{tt.request, bind, tt.caller}.spec()
		if (err != nil) != (tt.want == "") || err == nil && spec.Owner != tt.want {
			t.Errorf("%+v with %+v: got %+v, %v; want %q", tt.caller, tt.request, spec, err, tt.want)
		}
	}
}

// withNamesOnly cuts the commands in a request down to their names, since functions never compare equal.
func withNamesOnly(request Request) Request {
	request.Rules = slices.Clone(request.Rules)
	for i, item := range request.Rules {
		request.Rules[i].Command = &Command{Name: item.Command.Name}
	}
	return request
}

// FuzzRequest checks that only JSON is accepted, and that the CLI would send the same request.
func FuzzRequest(f *testing.F) {
	for _, tt := range refusedRequests[:len(refusedRequests)-1] {
		f.Add(tt.command, tt.payload)
	}
	for command, payload := range map[string]string{
		"bind":      `{"client":"a","user":"u","from":"$me/#","to":["a/#","b"],"when":"payload.t > 3","ref":1}`,
		"subscribe": `{"topic":"a/#","as":"$me/#","name":"n","parent":"p","priority":-2,"max_load":3,"dry_run":true}`,
		"split":     `{"topic":"a/#","weights":{"w1":1,"w2":0.5},"sticky":"client","revision":4}`,
		"push":      `{"about":"heat","url":"http://h/hook","secret":"s"}`,
		"proxy":     `{"from":"a/#","remote":"cloud","to":"b/#"}`,
		"apply":     `{"rules":[{"remove":{"id":"r1"}},{"split":{"topic":"a","weights":{"w":1}}}],"discard":true}`,
		"undo":      `{"change":3}`,
		"describe":  `{"topic":"a","description":"heat","examples":["x",{"t":1}],"open":true}`,
		"explain":   `{"topic":"a","client":"c","payload":{"t":1},"qos":2,"retain":true}`,
		"clients":   `{"connected":false,"backlogged":true,"search":"x","limit":5,"cursor":"c"}`,
		"register":  `{"key":"k","address":"127.0.0.1:1","reports":"r"}`,
	} {
		if _, err := parseRequest(command, payload); err != nil {
			f.Fatalf("the seed for %s is refused: %v", command, err)
		}
		f.Add(command, payload)
	}
	f.Fuzz(func(t *testing.T, command, payload string) {
		request, err := parseRequest(command, payload)
		if err != nil {
			return
		}
		if text := strings.TrimSpace(strings.TrimPrefix(payload, "\uFEFF")); text != "" && request.About != text && !json.Valid([]byte(text)) {
			t.Fatalf("accepted %q", payload)
		}
		if again, err := parseRequest(command, string(Encode(request))); err != nil || !reflect.DeepEqual(withNamesOnly(again), withNamesOnly(request)) {
			t.Errorf("%+v came back as %+v, %v", request, again, err)
		}
	})
}
