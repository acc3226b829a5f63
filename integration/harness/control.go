package harness

import (
	"encoding/json"
	"testing"
)

// A Reply answers a command.
type Reply struct {
	OK       bool
	Error    string
	Ref      json.RawMessage
	ID       string
	Replaced string
	Note     string
	Rule     Rule
	Rules    []Rule

	Ack Packet `json:"-"` // the PUBACK, for a command that Client.Control sent
}

// A Rule is as replies show it.
type Rule struct {
	ID, Kind, Owner string
	Client, User    string
	From, Topic, As string
	To              OneOrList
	DummyTopic      string `json:"dummy_topic"`
}

// OneOrList is a JSON string, or a list of them.
type OneOrList []string

// UnmarshalJSON takes either form.
func (l *OneOrList) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]string)(l))
	}
	*l = make(OneOrList, 1)
	return json.Unmarshal(data, &(*l)[0])
}

// ParseReply reads a reply from MQTT, HTTP or the CLI's --json.
func ParseReply(t testing.TB, text string) (reply Reply) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		t.Fatalf("reply %q: %v", text, err)
	}
	return reply
}

// Control sends a command to $ctrl/ and returns the reply, refused or not. Messages that come
// meanwhile are kept for Receive.
func (c *Client) Control(command, request string) Reply {
	c.t.Helper()
	c.Subscribe(0, "$ctrl/reply")
	ack := c.Publish(Message{Topic: "$ctrl/" + command, Payload: request, QoS: 1})
	var others []Packet
	p := c.Expect(PUBLISH)
	for ; p.Topic != "$ctrl/reply"; p = c.Expect(PUBLISH) {
		others = append(others, p)
	}
	c.skipped = append(others, c.skipped...)
	reply := ParseReply(c.t, p.Payload)
	reply.Ack = ack
	return reply
}

// MustControl is Control for a command that has to succeed.
func (c *Client) MustControl(command, request string) Reply {
	c.t.Helper()
	reply := c.Control(command, request)
	if !reply.OK || reply.Ack.Code != 0 {
		c.t.Fatalf("%s %s: %s (%v)", command, request, reply.Error, reply.Ack)
	}
	return reply
}
