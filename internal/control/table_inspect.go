package control

// RulesCommand is the command that the CLI can also print as YAML.
const RulesCommand = "rules"

// inspectCommands show the broker's state.
var inspectCommands = []*Command{
	{
		Name: RulesCommand, ForAll: true, run: paged(maxPage, (*Service).listRules),
		Summary: "List the rules, with their counts",
		Example: "vtmq rules --kind forward\nvtmq rules --yaml > rules.yaml",
		Fields: []Field{
			{Name: "id", Help: "only this rule", Positional: true},
			{Name: "kind", Help: "only rules of this kind"},
			{Name: "owner", Help: "only those of operator, config, client or learned"},
			{Name: "client", Help: "only those for this client ID; * matches any text"},
			{Name: "topic", Help: "only those with a pattern that overlaps this filter"},
			searchField, limitField, cursorField,
		},
	},
	{
		Name: "explain", run: (*Service).explain,
		Summary: "Show where a message would go and why, sending nothing",
		Example: `vtmq explain --client d7 factory/line1/d7/temp '{"temp":31}'`,
		Fields: []Field{
			{Name: "client", Help: "the publisher's client ID"},
			{Name: "user", Help: "its user name (default: that of its session)"},
			{Name: "topic", Help: "the name that it publishes to", Required: true, Positional: true},
			{Name: "payload", Help: "the message", Positional: true, Payload: true, MayBeEmpty: true},
			{Name: "payload_base64", Help: "in place of payload, a binary message in Base64"},
			{Name: "payload_of", Help: "in place of payload: retained for the topic's value, or the id of a drop for its message"},
			{Name: "qos", Help: "its QoS (default 1)", Number: true},
			{Name: "retain", Help: "its retain flag", Flag: true},
		},
	},
	{
		Name: "drops", run: paged(defaultPage, (*Service).drops),
		Summary: "Show what was not delivered, and why",
		Help:    "The client is who was to receive the messages. If nobody was, it is who published them.",
		Example: "vtmq drops --topic 'plant/#'\nvtmq drops --client phone",
		Fields: []Field{
			{Name: "client", Help: "only for this client ID; * matches any text"},
			{Name: "topic", Help: "only on topics under this filter, by any of their names", Positional: true},
			{Name: "reason", Help: "only for this reason"},
			searchField, limitField, cursorField,
		},
	},
	{
		Name: "history", run: paged(defaultPage, (*Service).history),
		Summary: "List operators' changes, newest first",
		Example: "vtmq history --limit 10",
		Fields:  []Field{searchField, limitField, cursorField},
	},
	{
		Name: "clients", run: paged(defaultPage, (*Service).clients),
		Summary: "List clients, with their subscriptions, rules and queues",
		Example: "vtmq clients 'sensor-*'\nvtmq clients --backlogged",
		Fields: []Field{
			{Name: "client", Help: "only this client ID; * matches any text", Positional: true},
			{Name: "user", Help: "only this user name; * matches any text"},
			{Name: "connected", Help: "only those that are connected; =false for the others", Flag: true},
			{Name: "backlogged", Help: "only those with queued messages", Flag: true},
			searchField, limitField, cursorField,
		},
	},
	{
		Name: "aside", run: paged(shortPage, (*Service).aside),
		Summary: "List the messages that a rule has set aside",
		Help:    "A message is set aside when the rule's program fails on it, or the other side refuses it for good.",
		Example: "vtmq aside r1",
		Fields: []Field{
			idField, limitField, cursorField, {Name: "discard", Help: "delete them all; with =N, the oldest N", Flag: true, Number: true},
			dryRunField, revisionField,
		},
	},
	{
		Name: "tree", run: paged(defaultPage, (*Service).tree),
		Summary: "List one level of the topics, with retained values and descriptions",
		Help:    "With search, it lists the topics at any depth that have that in a name or in their description.",
		Example: "vtmq tree plant/a\nvtmq tree --search oven",
		Fields: []Field{
			{Name: "topic", Help: "the parent, with or without a slash after it (default: the top)", Positional: true},
			searchField, limitField, cursorField,
		},
	},
	{
		Name: "status", run: (*Service).status,
		Summary: "Show the broker's figures and recent load",
		Example: "vtmq status",
	},
	{
		Name: "traffic", run: paged(24, (*Service).traffic),
		Summary: "Show who sends to whom, and how much",
		Help:    "The broker measures for 2 minutes after each call, so the first has nothing to show yet.",
		Example: "vtmq traffic 'plant/#'",
		Fields: []Field{
			{Name: "topic", Help: "only what passes a topic under this filter", Positional: true},
			{Name: "client", Help: "only to or from this client ID; * matches any text"},
			searchField,
			{Name: "inside", Help: "take apart the grouped node with this id; a second one is a node inside that", List: true},
			{Name: "limit", Help: "past this many publishers, topics or subscribers, group them (default 24)", Number: true},
		},
	},
}

var meaningCommands = []*Command{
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
			{Name: "clear", Help: "take its description away; its examples and open stay", Flag: true},
			{Name: "forget", Help: "take the topic out of the catalogue", Flag: true},
			dryRunField, revisionField,
		},
	},
	{
		Name: "topics", run: paged(maxPage, (*Service).topics),
		Summary: "List the catalogue: the topics that were seen or described",
		Example: "vtmq topics 'auto/#'",
		Fields: []Field{
			{Name: "filter", Help: "list only the topics that match (default #)", Positional: true},
			limitField, cursorField,
		},
	},
	{
		Name: "unrouted", run: paged(shortPage, (*Service).unrouted),
		Summary: "List what landed under auto/ because no open topic fitted",
		Help:    "Each group has samples and the nearest open topics. Those in which most messages wait come first.",
		Example: "vtmq unrouted",
		Fields: []Field{
			{Name: "filter", Help: "list only the groups whose topics match (default #)", Positional: true},
			searchField, limitField, cursorField,
		},
	},
	{
		Name: "teach", run: (*Service).teach,
		Summary: "Say which open topic a group of unrouted messages belongs to",
		Help:    "Its samples become examples of that topic, its held messages and learned binds move there, and its auto/ topic is retired.",
		Example: "vtmq teach auto/water-floor alerts/leak --dry-run",
		Fields: []Field{
			{Name: "from", Help: "the group's topic under auto/", Required: true, Positional: true},
			{Name: "to", Help: "the open topic that it belongs to", Required: true, Positional: true},
			dryRunField, revisionField,
		},
	},
	{
		Name: "find", ForAll: true, run: (*Service).find,
		Summary: "Show which topic a message would join by meaning, changing nothing",
		Example: `vtmq find '{"temp":21.5}'` + "\nvtmq find 'kitchen temperature'",
		Fields:  []Field{{Name: "text", Help: "a message or a phrase", Required: true, Positional: true, Payload: true}},
	},
}

var backupCommand = &Command{
	Name: BackupCommand, run: (*Service).backup,
	Summary: "Read the next part of a backup",
	Fields:  []Field{{Name: "cursor", Help: "from the last reply; leave it out to begin"}},
}
