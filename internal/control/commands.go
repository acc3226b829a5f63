// Package control defines each command once: its name, fields, help, and who may run it.
// $ctrl/, the HTTP API, the CLI and the config file are adapters on this one table.
package control

import (
	"slices"

	"github.com/vtmq/vtmq/internal/suggest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Command is one row of the table.
type Command struct {
	Name    string
	Summary string
	Help    string
	Example string
	Fields  []Field
	// Makes is the kind of rule that the command makes, if any.
	Makes virtualtopic.Kind
	// InConfig is set if the command can stand under rules: in the config file though it makes no rule.
	InConfig bool
	// ForAll is set if a client that is not an operator may run it, for itself.
	ForAll bool

	run func(*Service, call) (Reply, error)
}

// A Field is one member of a command's JSON object.
type Field struct {
	Name     string
	Help     string
	Required bool
	// Positional fields can be given to the CLI without their names, in the table's order.
	Positional bool
	// Unless names a field that takes this one's place.
	Unless string
	// List fields take one text or several.
	List bool
	// Flag fields take true or false.
	Flag bool
	// Payload fields hold messages, so any JSON value stands for its own text.
	Payload bool
	// Number fields take a whole number.
	Number bool
	// Weights fields take numbers by client ID. As a List, each is written id=number.
	Weights bool
}

var (
	clientField = Field{Name: "client", Help: "client ID that the rule is for; * matches any text"}
	userField   = Field{Name: "user", Help: "user name that the rule is for; * matches any text"}
	whenField   = Field{Name: "when", Help: "a condition, such as 'payload.temp > 30'; the rule acts only on messages that pass"}
	topicField  = Field{Name: "topic", Help: "filter for the actual topics", Positional: true, Unless: "about"}
	aboutField  = Field{Name: "about", Help: "in place of topic, a phrase: every topic that fits it, now and later"}
	idField     = Field{Name: "id", Help: "the rule's ID", Required: true, Positional: true}
	cursorField = Field{Name: "cursor", Help: "from the last reply, to get the next page"}

	settingFields = []Field{
		whenField,
		{Name: "name", Help: "a name for it; a new rule of that name replaces it"},
		{Name: "priority", Help: "higher is served first (default 0)", Number: true},
		{Name: "max_load", Help: "at this many unacknowledged deliveries, QoS 1 and 2 wait and QoS 0 is dropped", Number: true},
		{Name: "parent", Help: "the name of a subscription that this one narrows, and ends with"},
	}
)

var commands = []*Command{
	{
		Name: "forward", Makes: virtualtopic.Forward, run: (*Service).makeRule,
		Summary: "Rename a topic live: the old and the new name become one topic",
		Help: "Publishing on either name reaches the subscribers of both, and retained values move.\n" +
			"In TO, each + and the # repeat what FROM matched; {name} is a + that can be reordered.",
		Example: "vtmq forward 'factory/line1/+/temp' 'plant/a/+/temperature'\n" +
			"vtmq forward 'tele/{device}/{kind}' 'home/{kind}/{device}'",
		Fields: []Field{
			{Name: "from", Help: "filter for the old names", Required: true, Positional: true},
			{Name: "to", Help: "pattern for the new names", Required: true, Positional: true},
		},
	},
	{
		Name: "copy", Makes: virtualtopic.Copy, run: (*Service).makeRule,
		Summary: "Send a topic's messages to other topics too",
		Help:    "The copies keep the QoS, the retain flag and the properties.",
		Example: "vtmq copy '#' 'archive/#'",
		Fields: []Field{
			{Name: "from", Help: "filter for the topics to copy", Required: true, Positional: true},
			{Name: "to", Help: "pattern for the copies; one or several", Required: true, Positional: true, List: true},
			whenField,
		},
	},
	{
		Name: "bind", Makes: virtualtopic.Bind, ForAll: true, run: (*Service).makeRule,
		Summary: "Send what some clients publish to another topic instead",
		Help:    "A bind is one-way. {client} and {user} stand for the publisher's ID and user name.",
		Example: "vtmq bind --client 'sensor-*' 'sensors/{client}/#'\n" +
			"vtmq bind --client d7 'temp' 'plant/a/d7/temperature'",
		Fields: []Field{
			clientField, userField,
			{Name: "from", Help: "filter for the names that they publish on (default $me/#)", Positional: true},
			{Name: "to", Help: "pattern for the actual topics; one or several", Required: true, Positional: true, List: true},
			whenField,
		},
	},
	{
		Name: "subscribe", Makes: virtualtopic.Subscribe, ForAll: true, run: (*Service).makeRule,
		Summary: "Have some clients receive a topic under a name that they listen on",
		Help:    "The rule delivers once a client holds an MQTT filter that matches the name.",
		Example: "vtmq subscribe --client 'valve-*' 'commands/{client}/#' '$me/#'\n" +
			"vtmq subscribe --client display --about 'kitchen temperature'",
		Fields: append([]Field{
			clientField, userField, topicField, aboutField,
			{Name: "as", Help: "pattern for the name that they see (default $me/<actual topic>)", Positional: true},
		}, settingFields...),
	},
	{
		Name: "split", Makes: virtualtopic.Split, run: (*Service).makeRule,
		Summary: "Share a topic's messages among some clients, by weight",
		Help: "Exactly one of the clients gets each message; other subscribers are untouched.\n" +
			"A new split on the same topic replaces the old, and keeps its backlog.",
		Example: "vtmq split 'orders/#' b1=40 b2=40 bb=20\nvtmq split 'orders/#' old=0 new=100",
		Fields: []Field{
			{Name: "topic", Help: "filter for the topics", Required: true, Positional: true},
			{Name: "weights", Help: "CLIENT=WEIGHT for each member; 0 drains one", Required: true, Positional: true, List: true, Weights: true},
			{Name: "sticky", Help: "client or topic: keep each publisher, or each topic, with one member"},
		},
	},
	{
		Name: "push", Makes: virtualtopic.Push, run: (*Service).makeRule,
		Summary: "POST a topic's messages to a webhook",
		Help:    "They go in order and at least once, from a queue on disk.",
		Example: "vtmq push 'alarms/#' https://hooks.example/alarms --when 'payload.level >= 3'",
		Fields: append([]Field{
			topicField, aboutField,
			{Name: "url", Help: "where to POST", Required: true, Positional: true},
			{Name: "secret", Help: "key to sign with, as Standard Webhooks specifies"},
		}, settingFields...),
	},
	{
		Name: "proxy", Makes: virtualtopic.Proxy, run: (*Service).makeRule,
		Summary: "Move a topic to another broker; local clients keep their names",
		Help:    "Publishes go there from a queue on disk, and local subscribers are fed from there.",
		Example: "vtmq proxy 'plant/b/#' cloud 'sites/b/#'",
		Fields: []Field{
			{Name: "from", Help: "filter for the local names", Required: true, Positional: true},
			{Name: "remote", Help: "an entry of remotes: in the config file", Required: true, Positional: true},
			{Name: "to", Help: "pattern for the names on the remote (default: the same)", Positional: true},
		},
	},
	{
		Name: "rules", ForAll: true, run: (*Service).listRules,
		Summary: "List the rules",
		Example: "vtmq rules --json",
	},
	{
		Name: "remove", ForAll: true, run: (*Service).removeRule,
		Summary: "Remove a rule",
		Help:    "Removing a forward leaves retained values under the new name.",
		Example: "vtmq remove r1",
		Fields:  []Field{idField, {Name: "discard", Help: "delete the backlog of a split, push or proxy", Flag: true}},
	},
	{
		Name: "aside", run: (*Service).aside,
		Summary: "List the messages that a push or proxy has set aside",
		Help:    "A message is set aside when the other side refuses it for good.",
		Example: "vtmq aside r1",
		Fields:  []Field{idField, cursorField, {Name: "discard", Help: "delete them all", Flag: true}},
	},
	{
		Name: "resend", run: (*Service).resend,
		Summary: "Queue again all that a push or proxy has set aside",
		Example: "vtmq resend r1",
		Fields:  []Field{idField},
	},
	{
		Name: "kick", run: (*Service).kick,
		Summary: "Disconnect a client and end its session",
		Help:    "Its subscriptions and queued messages are discarded, and its will is published.",
		Example: "vtmq kick d7",
		Fields:  []Field{{Name: "client", Help: "the exact client ID", Required: true, Positional: true}},
	},
	{
		Name: "describe", InConfig: true, run: (*Service).describe,
		Summary: "Say what a topic is about, and whether a guess may land on it",
		Help:    "What is left out stays as it was. Examples help most.",
		Example: `vtmq describe sensors/climate 'room temperature and humidity' --open --examples '{"temp":21,"rh":40}'` +
			"\nvtmq describe sensors/valve --open=false",
		Fields: []Field{
			{Name: "topic", Help: "the topic's name", Required: true, Positional: true},
			{Name: "description", Help: "what it is about, in words", Positional: true},
			{Name: "examples", Help: "a typical message; one or several", List: true, Payload: true},
			{Name: "open", Help: "let messages that are routed by meaning land here; =false closes the topic", Flag: true},
			{Name: "forget", Help: "take the topic out of the catalogue", Flag: true},
		},
	},
	{
		Name: "topics", run: (*Service).topics,
		Summary: "List the catalogue: the topics that were seen or described",
		Example: "vtmq topics 'auto/#'",
		Fields: []Field{
			{Name: "filter", Help: "list only the topics that match (default #)", Positional: true},
			cursorField,
		},
	},
	{
		Name: "find", ForAll: true, run: (*Service).find,
		Summary: "Show which topic a message would join by meaning, changing nothing",
		Example: `vtmq find '{"temp":21.5}'` + "\nvtmq find 'kitchen temperature'",
		Fields:  []Field{{Name: "text", Help: "a message or a phrase", Required: true, Positional: true, Payload: true}},
	},
	{
		Name: BackupCommand, run: (*Service).backup,
		Summary: "Read the next part of a backup",
		Fields:  []Field{{Name: "cursor", Help: "from the last reply; leave it out to begin"}},
	},
}

// Commands returns the table.
func Commands() []*Command { return commands }

// Lookup finds a command by name.
func Lookup(name string) (*Command, error) { return lookup("command", name, commands) }

// LookupRule finds a command that can stand under rules: in the config file.
func LookupRule(name string) (*Command, error) {
	return lookup("kind of rule", name, slices.DeleteFunc(slices.Clone(commands), func(c *Command) bool { return c.Makes == "" && !c.InConfig }))
}

func lookup(kind, name string, among []*Command) (*Command, error) {
	var names []string
	for _, c := range among {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return nil, suggest.Unknown(kind, name, names)
}

// Field finds one of the command's fields by name.
func (c *Command) Field(name string) (Field, error) {
	var names []string
	for _, f := range c.Fields {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return Field{}, suggest.Unknown("field", name, names)
}
