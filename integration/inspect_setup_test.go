package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// unreachableWebhook is a URL at a relay that is cut, for pushes that must keep their backlog.
func unreachableWebhook(address string) string { return "http://" + address + "/hook" }

// A commandReply has the fields of every command that shows or changes routing.
type commandReply struct {
	OK              bool
	Error, Note, ID string
	IDs             []string
	Change, Total   int
	Revision        *int
	Cursor          string
	DryRun          bool `json:"dry_run"`
	Preview         previewView
	Rules           []ruleView
	History         []changeView
	Drops           []dropView
	Clients         []clientView
	Topics          json.RawMessage
	Deliveries      []struct {
		Client, As string
		Queued     bool
	}
	Steps []struct{ Kind, Topic, Rule, Client, Text string }

	text string
}

type ruleView struct {
	ID, Kind, Owner    string
	Messages, Accepted int
	Waiting            int
	SetAside           int      `json:"set_aside"`
	OldNameClients     []string `json:"old_name_clients"`
}

type changeView struct {
	Change, Undoes             int
	UndoneBy                   int `json:"undone_by"`
	Time                       string
	Who, Via, Command, Summary string
	Undoable                   bool
}

type dropView struct {
	Time, Client, Topic, Actual, Reason string
	Count                               int
}

type clientView struct {
	Client, User  string
	DummyTopic    string `json:"dummy_topic"`
	Connected     bool
	Subscriptions []struct{ Filter string }
	Rules         []string
	Queued        int
}

type previewView struct {
	Clients, Access, Warnings []string
	AddedCount                int `json:"added_count"`
	Queues                    []struct {
		Name    string
		Waiting int
	}
	Retained []struct{ Topic, To, Effect string }
}

// An operatorAPI runs an operator's commands on a broker. It connects again after a restart.
type operatorAPI struct {
	t     *testing.T
	b     *h.Broker
	login h.Login
	// overHTTP has it use the API in place of $ctrl/.
	overHTTP bool

	c   *h.Client
	pid int
}

func startOperatorAPI(t *testing.T, options h.Options) *operatorAPI {
	t.Helper()
	d := &operatorAPI{t: t, b: h.Start(t, options)}
	if options.Files["passwd"] != "" {
		d.login = asUser("admin", "desk")
	}
	return d
}

// eachOperatorAPI runs a test over $ctrl/ and over HTTP.
func eachOperatorAPI(t *testing.T, options h.Options, test func(*testing.T, *operatorAPI)) {
	t.Parallel()
	for _, way := range []string{"mqtt", "http"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			options := options
			options.HTTP = way == "http"
			d := startOperatorAPI(t, options)
			d.overHTTP = options.HTTP
			test(t, d)
		})
	}
}

func (d *operatorAPI) send(command, request string) string {
	d.t.Helper()
	if d.overHTTP {
		answer := apiCall{command: command, body: request, user: d.login.User}.send(d.t, d.b)
		h.Equal(d.t, "whether the status of "+command+" is 200", answer.status == http.StatusOK, strings.HasPrefix(answer.body, `{"ok":true`))
		return answer.body
	}
	if d.pid != d.b.PID() {
		d.c, d.pid = d.b.Connect(d.login).Subscribe(0, "$ctrl/reply"), d.b.PID()
	}
	d.c.Publish(h.Message{Topic: "$ctrl/" + command, Payload: request})
	return d.c.Receive().Payload
}

func parseCommandReply(t *testing.T, text string) commandReply {
	t.Helper()
	reply := commandReply{text: text}
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		t.Fatalf("reply %.200q: %v", text, err)
	}
	return reply
}

func (d *operatorAPI) try(command, request string) commandReply {
	d.t.Helper()
	return parseCommandReply(d.t, d.send(command, request))
}

func (d *operatorAPI) do(command, request string) commandReply {
	d.t.Helper()
	reply := d.try(command, request)
	if !reply.OK {
		d.t.Fatalf("%s %.200s: %s", command, request, reply.Error)
	}
	return reply
}

func (d *operatorAPI) refused(command, request string, parts ...string) string {
	d.t.Helper()
	reply := d.try(command, request)
	if reply.OK {
		d.t.Fatalf("%s %.200s was not refused: %s", command, request, reply.text)
	}
	h.Contains(d.t, "the refusal of "+command, reply.Error, parts...)
	return reply.Error
}

func (d *operatorAPI) forward(from, to string) commandReply {
	d.t.Helper()
	return d.do("forward", fmt.Sprintf(`{"from":%q,"to":%q}`, from, to))
}

func (d *operatorAPI) wantRules(ids ...string) {
	d.t.Helper()
	var got []string
	for _, rule := range d.do("rules", "").Rules {
		got = append(got, rule.ID)
	}
	h.EqualSlices(d.t, "the rules", got, ids)
}

func (d *operatorAPI) rule(id string) ruleView {
	d.t.Helper()
	return d.do("rules", fmt.Sprintf(`{"id":%q}`, id)).Rules[0]
}

// wantRetained compares all retained values, as sorted lines.
func (d *operatorAPI) wantRetained(want ...string) {
	d.t.Helper()
	login := d.login
	login.ID = ""
	c := d.b.Connect(login).Subscribe(1, "#")
	defer c.Disconnect()
	h.EqualSlices(d.t, "the retained values", slices.Sorted(slices.Values(h.Lines(c.Drain()))), want)
}

func (r commandReply) topicNames(t *testing.T) (names []string) {
	t.Helper()
	if err := json.Unmarshal(r.Topics, &names); err != nil {
		t.Fatalf("the topics of %s: %v", r.text, err)
	}
	return names
}

// asItems makes the request of an apply.
func asItems(items ...string) string { return `{"rules":[` + strings.Join(items, ",") + `]}` }

// withField adds one to a request that has some.
func withField(request, field string) string {
	return strings.TrimSuffix(request, "}") + "," + field + "}"
}
