package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// overviewCommands each gather what is known of a topic, a forward, the remotes or the tenants.
var overviewCommands = []*Command{
	{
		Name: "peek", run: (*Service).peek,
		Summary: "Show a topic's latest messages, its subscribers and its rules",
		Help:    "The broker keeps the topic's last 50 messages for 15 s after each call. A first call has only samples.",
		Example: "vtmq peek plant/a/temp",
		Fields:  []Field{{Name: "topic", Help: "any name of the topic", Required: true, Positional: true}},
	},
	{
		Name: "migration", run: paged(shortPage, (*Service).migration),
		Summary: "Show who still needs the old name of a forward, and who has moved",
		Example: "vtmq migration r1",
		Fields:  []Field{idField, searchField, {Name: "limit", Help: "the most clients of each name, and rules, that are listed (default 100)", Number: true}},
	},
	{
		Name: "remotes", run: paged(shortPage, (*Service).remotes),
		Summary: "List the remote brokers, with their state and their bridges and proxies",
		Example: "vtmq remotes",
		Fields:  []Field{searchField, limitField, cursorField},
	},
	{
		Name: "tenants", run: paged(defaultPage, (*Service).tenants),
		Summary: "List the tenants that have a stored user or have had a client, with their figures",
		Example: "vtmq tenants",
		Fields:  []Field{searchField, limitField, cursorField},
	},
}

func (s *Service) peek(c call) (Reply, error) {
	if err := topic.CheckName(c.Topic); err != nil {
		return Reply{}, fmt.Errorf("topic %q: %w", c.Topic, err)
	}
	found, rules, err := s.broker.Inspect.Peek(c.caller.Client, c.Topic)
	return Reply{Peek: found, Rules: s.firstViews(rules)}, err
}

func (s *Service) migration(l listing) (Reply, error) {
	revision, rule := s.broker.Admin.Revision(), s.broker.Inspect.Rule(l.ID)
	if rule == nil || rule.Kind != virtualtopic.Forward {
		return Reply{}, fmt.Errorf("no forward in force has the ID %.64q", l.ID)
	}
	onOld := s.broker.Inspect.OldNameRules(rule)
	return Reply{
		Migration: s.broker.Inspect.Migration(rule, l.search(), l.limit), Rule: new(s.viewOf(rule)),
		Rules: s.firstViews(onOld[:min(len(onOld), l.limit)]), Total: new(len(onOld)), Revision: &revision,
	}, nil
}

// pageByName returns a page of some names, and starts the reply with it.
func (l listing) pageByName(names []string) (Reply, []string) {
	found := page.Of(names, l.limit, func(name string) bool { return name > l.Cursor }, strings.Compare)
	return replyWith(found, func(last string) string { return last }), found.Items
}

// A RemoteView is an entry of the config's remotes.
type RemoteView struct {
	Remote string `json:"remote"`
	// State is connected, disconnected or unused. The broker connects only to a remote that a rule uses.
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	// Rules has the first of its RuleCount bridges and proxies.
	Rules     []RuleView `json:"rules"`
	RuleCount int        `json:"rule_count"`
}

var linkStates = map[outlet.LinkState]string{outlet.Connected: "connected", outlet.Disconnected: "disconnected", outlet.Unused: "unused"}

func (s *Service) remotes(l listing) (Reply, error) {
	search, rules := l.search(), map[string][]*virtualtopic.Rule{}
	for _, rule := range s.broker.Inspect.OutboundRules() {
		rules[rule.Remote] = append(rules[rule.Remote], rule)
	}
	reply, names := l.pageByName(slices.DeleteFunc(s.node.Remotes(), func(name string) bool {
		return !search.Finds(name) && !slices.ContainsFunc(rules[name], func(r *virtualtopic.Rule) bool { return findsRule(search, r) })
	}))
	reply.Remotes = make([]RemoteView, len(names))
	for i, name := range names {
		own := rules[name]
		state, since := s.broker.Inspect.LinkState(name)
		if len(own) > 0 { // a link that is making its first attempt has said nothing yet
			state = cmp.Or(state, outlet.Disconnected)
		}
		reply.Remotes[i] = RemoteView{name, linkStates[state], since, s.firstViews(own[:min(len(own), shortPage)]), len(own)}
	}
	return reply, nil
}

// A TenantView has the figures of one tenant. Received counts its messages since the broker started.
type TenantView struct {
	Tenant      string `json:"tenant"`
	Users       int    `json:"users"`
	Connected   int64  `json:"connected"`
	Sessions    int64  `json:"sessions"`
	Queued      int64  `json:"queued"`
	QueuedBytes int64  `json:"queued_bytes"`
	Received    int64  `json:"received"`
}

func (s *Service) tenants(l listing) (Reply, error) {
	search, views := l.search(), map[string]TenantView{}
	for name, f := range s.broker.Stats().Tenants {
		views[name] = TenantView{Connected: f.Connected, Sessions: f.Sessions, Queued: f.Queued, QueuedBytes: f.QueuedBytes, Received: f.Received}
	}
	for _, user := range s.broker.Admin.Users(func(u *storage.User) bool { return u.Tenant != "" }) {
		view := views[user.Tenant]
		view.Users++
		views[user.Tenant] = view
	}
	reply, names := l.pageByName(slices.DeleteFunc(slices.Collect(maps.Keys(views)), func(name string) bool { return !search.Finds(name) }))
	reply.Tenants = make([]TenantView, len(names))
	for i, name := range names {
		reply.Tenants[i] = views[name]
		reply.Tenants[i].Tenant = name
	}
	return reply, nil
}
