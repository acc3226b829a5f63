package control

import (
	"bytes"
	"encoding/json"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/traffic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Reply answers any command.
type Reply struct {
	OK    bool            `json:"ok"`
	Error string          `json:"error,omitempty"`
	Ref   json.RawMessage `json:"ref,omitempty"`

	// ID and Rule are the rule that was made or removed.
	ID   string    `json:"id,omitempty"`
	Rule *RuleView `json:"rule,omitempty"`
	// Replaced is the ID of the rule that the new one took the place of.
	Replaced string `json:"replaced,omitempty"`
	// CutOff has the first of the clients that still used the old name of a forward which the change removed.
	CutOff []string `json:"cut_off,omitempty"`
	// Note says in words what else the caller should know.
	Note string `json:"note,omitempty"`

	// IDs has the rule that stands for each one that apply was given.
	IDs []string `json:"ids,omitempty"`

	// Change is the number of a change in the history, and Revision that of the latest.
	Change   uint64   `json:"change,omitempty"`
	Revision *uint64  `json:"revision,omitempty"`
	DryRun   bool     `json:"dry_run,omitempty"`
	Preview  *Preview `json:"preview,omitempty"`

	Rules    []RuleView           `json:"rules,omitzero"`
	Quotas   []QuotaView          `json:"quotas,omitzero"`
	Recorded []RecordedView       `json:"recorded,omitzero"`
	Aside    []AsideView          `json:"aside,omitzero"`
	Clients  []inspect.ClientView `json:"clients,omitzero"`
	Users    []UserView           `json:"users,omitzero"`
	Bans     []BanView            `json:"bans,omitzero"`
	Drops    []message.Dropped    `json:"drops,omitzero"`
	History  []ChangeView         `json:"history,omitzero"`
	Tree     []*inspect.Branch    `json:"tree,omitzero"`
	Topics   Topics               `json:"topics,omitzero"`
	Unrouted []catalogue.Group    `json:"unrouted,omitzero"`
	Remotes  []RemoteView         `json:"remotes,omitzero"`
	Tenants  []TenantView         `json:"tenants,omitzero"`
	// Total is the length of the list that the reply has a page of.
	Total *int `json:"total,omitempty"`

	Deliveries []inspect.Explained `json:"deliveries,omitzero"`
	Steps      []inspect.Step      `json:"steps,omitzero"`

	Status  *Status        `json:"status,omitempty"`
	Cluster *ClusterView   `json:"cluster,omitempty"`
	Traffic *traffic.Graph `json:"traffic,omitempty"`

	Peek      *inspect.Peek      `json:"peek,omitempty"`
	Migration *inspect.Migration `json:"migration,omitempty"`

	Route        *route.Route        `json:"route,omitempty"`
	Registration *route.Registration `json:"registration,omitempty"`

	// Matcher is in the replies to find and describe.
	Matcher Matcher `json:"matcher,omitzero"`
	// Found is the reply to find, and nil in any other.
	*Found

	// Data is a part of a backup. Cursor asks for the next part or page, and is empty after the last.
	Data   []byte `json:"data,omitempty"`
	Cursor string `json:"cursor,omitempty"`
}

// Topics is a list of names in the reply to explain, and of catalogue entries in any other.
type Topics struct {
	Names []string
	Views []catalogue.View
}

// MarshalJSON implements json.Marshaler.
func (t Topics) MarshalJSON() ([]byte, error) {
	if t.Names != nil {
		return Encode(t.Names), nil
	}
	return Encode(t.Views), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Topics) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`["`)) {
		return json.Unmarshal(data, &t.Names)
	}
	return json.Unmarshal(data, &t.Views)
}

// A Preview is the reply to a dry run.
type Preview struct {
	Summary string     `json:"summary,omitempty"`
	Added   []RuleView `json:"added"`
	Removed []RuleView `json:"removed"`
	// Those lists are cut off at 100.
	AddedCount   int `json:"added_count"`
	RemovedCount int `json:"removed_count"`
	*preview.Preview
}

// Found is the topic that a text would join, or nil, and the closest topics.
type Found struct {
	Topic      *string               `json:"topic"`
	Candidates []catalogue.Candidate `json:"candidates"`
}

// A RuleView is a rule as users see it.
type RuleView struct {
	ID     string            `json:"id"`
	Kind   virtualtopic.Kind `json:"kind"`
	Client string            `json:"client,omitempty"`
	Tenant string            `json:"tenant,omitempty"`
	User   string            `json:"user,omitempty"`
	From   string            `json:"from,omitempty"`
	To     Texts             `json:"to,omitempty"`
	Topic  string            `json:"topic,omitempty"`
	About  string            `json:"about,omitempty"`
	As     string            `json:"as,omitempty"`
	Keep   Texts             `json:"keep,omitempty"`
	Moved  Texts             `json:"moved,omitempty"`
	message.Settings
	virtualtopic.Programs
	virtualtopic.Limits
	virtualtopic.PushOptions
	Weights map[string]float64  `json:"weights,omitempty"`
	Sticky  virtualtopic.Sticky `json:"sticky,omitempty"`
	URL     string              `json:"url,omitempty"`
	// Signed is set for a push that has a secret.
	Signed     bool                   `json:"signed,omitempty"`
	SecretPath bool                   `json:"secret_path,omitempty"`
	Remote     string                 `json:"remote,omitempty"`
	Direction  virtualtopic.Direction `json:"direction,omitempty"`
	Owner      virtualtopic.Owner     `json:"owner"`
	DummyTopic string                 `json:"dummy_topic,omitempty"`
	Draining   bool                   `json:"draining,omitempty"`

	// MaxSize and Recording are for a record rule, whose Keep is one duration.
	MaxSize   int64              `json:"max_size,omitempty"`
	Recording *inspect.Recording `json:"recording,omitempty"`

	// Messages is how many the rule has acted on. Failures is for how many its condition could not be evaluated,
	// or its program failed.
	Messages int64 `json:"messages"`
	Failures int64 `json:"failures,omitempty"`
	*inspect.Backlog
	*inspect.OldNameClients
	// FormerMembers were taken out of a split, and get nothing of its topics until they subscribe anew.
	FormerMembers []string `json:"former_members,omitempty"`
}

// firstViews returns views of the first rules. It stops early once they cover very many users of old names,
// since listing those is slow.
func (s *Service) firstViews(rules []*virtualtopic.Rule) []RuleView {
	const mostUsers = 200_000
	views, users := make([]RuleView, 0, len(rules)), 0
	for _, rule := range rules {
		view := s.viewOf(rule)
		if views = append(views, view); view.OldNameClients != nil {
			users += view.Count
		}
		if users >= mostUsers {
			break
		}
	}
	return views
}

// specView shows a rule as it was written, with no secret and nothing of how it is getting on.
func specView(rule *virtualtopic.Rule) RuleView {
	view := RuleView{
		ID: rule.ID(), Kind: rule.Kind, Client: rule.Client, User: rule.User,
		From: rule.From, To: rule.To, Topic: rule.Topic, About: rule.About, As: rule.As, Settings: rule.Settings, Programs: rule.Programs,
		Weights: rule.Weights, Sticky: rule.Sticky, URL: rule.ShownURL(), Signed: rule.Secret != "", SecretPath: rule.SecretPath, Remote: rule.Remote,
		PushOptions: rule.PushOptions().Shown(), Direction: rule.Direction, Keep: rule.Keep, Moved: rule.Moved, Owner: rule.Owner, Draining: rule.Draining,
	}
	switch rule.Kind {
	case virtualtopic.Quota:
		view.Tenant, view.Limits = rule.Quota.Tenant, rule.Quota.Limits
	case virtualtopic.Record:
		view.Keep, view.MaxSize = Texts{rule.Retention.Keep}, rule.Retention.MaxSize
	}
	return view
}

func (s *Service) viewOf(rule *virtualtopic.Rule) RuleView {
	view := specView(rule)
	view.Messages, view.Failures, view.Backlog = rule.Counts.Messages.Load(), rule.Counts.Failures.Load(), s.broker.Inspect.Backlog(rule)
	if clientID, ok := rule.OnlyFor(); ok && rule.Kind != virtualtopic.Quota {
		view.DummyTopic = virtualtopic.DummyTopic(clientID)
	}
	if rule.Kind == virtualtopic.Record {
		view.Recording = s.broker.Inspect.Recording(rule)
	}
	if rule.Kind == virtualtopic.Forward {
		view.OldNameClients = s.broker.Inspect.OldNameClients(rule)
	}
	if rule.Kind == virtualtopic.Split {
		view.FormerMembers = s.broker.Inspect.FormerMembers(rule)
	}
	if view.Backlog != nil && rule.Kind.HasBacklog() {
		view.Messages = view.Accepted
	}
	return view
}
