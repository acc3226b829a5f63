package control

import (
	"slices"

	"github.com/vtmq/vtmq/virtualtopic"
)

var (
	clientField = Field{Name: "client", Help: "client ID that the rule is for; * matches any text"}
	userField   = Field{Name: "user", Help: "user name that the rule is for; * matches any text"}
	whenField   = Field{Name: "when", Help: "a condition, such as 'payload.temp > 30'; the rule acts only on messages that pass"}
	mapField    = Field{Name: "map", Help: "a jq program that reshapes the payload, such as '{celsius: (.t / 10)}'"}
	decodeField = Field{Name: "decode", Help: "sparkplug: read the payload as Sparkplug B, before when and map"}
	topicField  = Field{Name: "topic", Help: "filter for the actual topics", Positional: true, Unless: "about"}
	aboutField  = Field{Name: "about", Help: "in place of topic, a phrase: every topic that fits it, now and later"}
	idField     = Field{Name: "id", Help: "the rule's ID", Required: true, Positional: true}
	cursorField = Field{Name: "cursor", Help: "from the last reply, to get the next page"}
	limitField  = Field{Name: "limit", Help: "the most items in the reply", Number: true}
	searchField = Field{Name: "search", Help: "only those that hold this text, in any case; * matches any text, and a filter such as site/# its topics"}

	localField    = Field{Name: "from", Help: "filter for the local names", Required: true, Positional: true}
	remoteField   = Field{Name: "remote", Help: "an entry of remotes: in the config file", Required: true, Positional: true}
	remoteToField = Field{Name: "to", Help: "pattern for the names on the remote (default: the same)", Positional: true}

	dryRunField   = Field{Name: "dry_run", Help: "change nothing, and show what would be touched", Flag: true, OfChange: true}
	revisionField = Field{Name: "revision", Help: "refuse the change if there have been others since this revision", Number: true, OfChange: true}
	discardField  = Field{Name: "discard", Help: "delete the rule's backlog, and what it has set aside; with =N, only if it has at most N messages", Flag: true, Number: true, OfChange: true}

	settingFields = []Field{
		whenField,
		{Name: "name", Help: "a name for it; a new rule of that name replaces it"},
		{Name: "priority", Help: "higher is served first (default 0)", Number: true, Signed: true},
		{Name: "max_load", Help: "at this many unacknowledged deliveries, QoS 1 and 2 wait and QoS 0 is dropped", Number: true},
		{Name: "parent", Help: "the name of a subscription that this one narrows, and ends with"},
	}
)

// ruleCommands each make a rule.
var ruleCommands = asChanges([]*Command{
	{
		Name: "forward", Makes: virtualtopic.Forward, run: (*Service).makeRule,
		Summary: "Rename a topic live: the old and the new name become one topic",
		Help: "Publishing on either name reaches the subscribers of both, and retained values move.\n" +
			"In TO, each + and the # repeat what FROM matched; {name} is a + that can be reordered,\n" +
			"and can be part of a level. {{ and }} are literal braces.\n" +
			"A client whose filter matches both names keeps the old one if it holds that filter now.\n" +
			"Making the forward again with no --map keeps its programs, and sets its pins (--keep and --moved).\n" +
			"With --map it sets both programs, and keeps the pins unless it gives some.",
		Example: "vtmq forward 'factory/line1/+/temp' 'plant/a/+/temperature'\n" +
			"vtmq forward 'tele/tasmota_{id}/{kind}' 'home/{kind}/{id}'\n" +
			"vtmq forward 'old/{id}/temp' 'plant/{id}/climate' --map '{celsius: (.t / 10)}' --unmap '{t: (.celsius * 10 | round)}'\n" +
			"vtmq forward 'zb/0x02/#' 'zb/hall/#' --keep gateway --moved 'app-*' --moved user:grafana",
		Fields: []Field{
			{Name: "from", Help: "filter for the old names", Required: true, Positional: true},
			{Name: "to", Help: "pattern for the new names", Required: true, Positional: true},
			{Name: "keep", Help: "client IDs, or user:NAME, that get the old name where a filter matches both; * matches any text", List: true},
			{Name: "moved", Help: "likewise, those that get the new name", List: true},
			{Name: "map", Help: "a jq program that turns the old name's payload into the new name's"},
			{Name: "unmap", Help: "the way back; with map alone, nothing on the new name reaches the old one"},
		},
	},
	{
		Name: "copy", Makes: virtualtopic.Copy, run: (*Service).makeRule,
		Summary: "Send a topic's messages to other topics too",
		Help: "The copies keep the QoS, the retain flag and the properties.\n" +
			"In TO, {key} gives each member of the payload its own topic, and {payload.a.b} takes a level from it.",
		Example: "vtmq copy '#' 'archive/#'\nvtmq copy 'tele/{dev}/SENSOR' 'home/{dev}/{key}' --map '.ENERGY'",
		Fields: []Field{
			{Name: "from", Help: "filter for the topics to copy", Required: true, Positional: true},
			{Name: "to", Help: "pattern for the copies; one or several", Required: true, Positional: true, List: true},
			decodeField, whenField, mapField,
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
			whenField, mapField,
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
			decodeField, mapField,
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
		Summary: "Deliver a topic's messages to a webhook, PostgreSQL or Kafka",
		Help:    "They go in order, from a queue on disk: exactly once to PostgreSQL, and at least once to the others.\nA dry run connects, and says what is wrong.",
		Example: "vtmq push 'alarms/#' https://hooks.example/alarms --when 'payload.level >= 3'\n" +
			"vtmq push 'plant/#' postgres://vtmq:secret@db/plant --table messages\nvtmq push 'plant/#' kafka://kafka:9092/plant",
		Fields: append([]Field{
			topicField, aboutField,
			{Name: "url", Help: "http://, https://, postgres:// or kafka://; a webhook's path and query can hold {client} and named levels", Required: true, Positional: true},
			{Name: "secret", Help: "key to sign with, as Standard Webhooks specifies"},
			{Name: "secret_path", Help: "the URL's path holds a token, so never show it", Flag: true},
			{Name: "headers", Help: "for a webhook, 'Name: value', once for each header; the values are never shown", List: true, Headers: true},
			{Name: "batch", Help: "for a webhook, send up to so many messages as one JSON array", Number: true},
			{Name: "concurrency", Help: "for a webhook, the most requests at once; each topic keeps its order (default 1)", Number: true},
			{Name: "table", Help: "for PostgreSQL, the table; with no map it is made if missing, and with one the result's keys are its columns"},
			{Name: "kafka_key", Help: "for Kafka, each record's key, which can hold {client} and named levels (default: the topic)"},
			{Name: "replaces", Help: "the ID of a push whose place and backlog this one takes", OfChange: true},
			decodeField, mapField,
		}, settingFields...),
	},
	{
		Name: "bridge", Makes: virtualtopic.Bridge, run: (*Service).makeRule,
		Summary: "Share a topic with another broker",
		Help: "Local delivery goes on whatever the remote does. Publishes go there from a queue on disk,\n" +
			"and the remote's arrive as local messages. Retained values cross too.",
		Example: "vtmq bridge 'home/#' cloud 'site1/#'\nvtmq bridge 'alarms/#' cloud --direction out --when 'payload.level >= 3'",
		Fields: []Field{
			localField, remoteField, remoteToField,
			{Name: "direction", Help: "out, in or both (default both)"},
			whenField,
			{Name: "map", Help: "a jq program that turns the local payload into the remote's"},
			{Name: "unmap", Help: "the way back; with map alone, nothing comes in"},
		},
	},
	{
		Name: "proxy", Makes: virtualtopic.Proxy, run: (*Service).makeRule,
		Summary: "Move a topic to another broker; local clients keep their names",
		Help:    "Publishes go there from a queue on disk, and local subscribers are fed from there.",
		Example: "vtmq proxy 'plant/b/#' cloud 'sites/b/#'",
		Fields:  []Field{localField, remoteField, remoteToField, mapField},
	},
})

func asChanges(commands []*Command) []*Command {
	for _, c := range commands {
		c.Fields = append(slices.Clip(c.Fields), dryRunField, revisionField)
	}
	return commands
}

// changeCommands are the other changes.
var changeCommands = asChanges([]*Command{
	{
		Name: "remove", ForAll: true, run: (*Service).removeRule,
		Summary: "Remove a rule",
		Help:    "Removing a forward leaves retained values under the new name; undo takes them back.",
		Example: "vtmq remove r1",
		Fields:  []Field{idField, discardField},
	},
	{
		Name: ApplyCommand, run: (*Service).apply,
		Summary: "Make and remove many rules as one change: all or none, and undone together",
		Help: "FILE is in the form of the config's rules, as 'vtmq rules --yaml' prints them; - is standard input.\n" +
			"An item can also be '- remove: {id: r3}'. Rules that are not in the file stay.",
		Example: "vtmq apply migration.yaml --dry-run",
		Fields:  []Field{{Name: "rules", Help: "a list of commands with their fields", Required: true, Items: true}, discardField},
	},
	{
		Name: "undo", run: (*Service).undo,
		Summary: "Take a change back",
		Help:    "With no number, it is the latest that still stands, so each undo goes one step further back.",
		Example: "vtmq undo\nvtmq undo 7 --dry-run",
		Fields:  []Field{{Name: "change", Help: "its number in the history", Positional: true, Number: true}, discardField},
	},
	{
		Name: "resend", run: (*Service).resend,
		Summary: "Try again all that a rule has set aside",
		Example: "vtmq resend r1",
		Fields:  []Field{idField},
	},
	{
		Name: "kick", run: (*Service).kick,
		Summary: "Disconnect clients and end their sessions",
		Help:    "Its subscriptions and queued messages are discarded, and its will is published.\nIt no longer counts as using an old name, even if it has no session.",
		Example: "vtmq kick d7\nvtmq kick 'sensor-*' --offline-for 30d --dry-run",
		Fields: []Field{
			{Name: "client", Help: "a client ID, or a pattern in which * matches any text", Positional: true},
			{Name: "exact", Help: "client is one ID, even if it holds *", Flag: true},
			{Name: "offline_for", Help: "only those that have been away for this long, such as 12h or 30d", Payload: true},
		},
	},
	userCommand,
})
