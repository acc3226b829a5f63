package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
)

// A Kind is what a rule does.
type Kind string

// The kinds of rule.
const (
	Bind      Kind = "bind"
	Subscribe Kind = "subscribe"
	Forward   Kind = "forward"
	Copy      Kind = "copy"
	Split     Kind = "split"
	Push      Kind = "push"
	Proxy     Kind = "proxy"
	Bridge    Kind = "bridge"
	Quota     Kind = "quota"
	Record    Kind = "record"
)

// Kinds lists them by name.
func Kinds() []Kind { return slices.Sorted(maps.Keys(fieldsOfKind)) }

// HasBacklog reports whether rules of the kind can have a backlog, or a recording. Such a rule outlasts its removal for as long as it has that.
func (k Kind) HasBacklog() bool { return k == Split || k == Record || k.IsOutbound() }

// An Owner is who made a rule.
type Owner string

// The owners of rules. A rule from the config file counts as an operator's.
const (
	ByOperator Owner = "operator"
	ByConfig   Owner = "config"
	ByClient   Owner = "client"
	// Learned is a bind that the broker chose by meaning. Its From and To are names, not patterns.
	Learned Owner = "learned"
)

// IsClient reports whether a rule belongs to a client. Its Client and User are then
// exactly that client's, with no patterns.
func (o Owner) IsClient() bool { return o.rank() > 0 }

// rank is lower for the owner whose rule wins.
func (o Owner) rank() int {
	switch o {
	case ByClient:
		return 1
	case Learned:
		return 2
	}
	return 0
}

// Sticky is what keeps messages with one member of a split.
type Sticky string

// The keys that a split can be sticky by.
const (
	ByPublisher Sticky = "client"
	ByTopic     Sticky = "topic"
)

// A Direction says which way a bridge carries messages.
type Direction string

// The directions. Out is from this broker to the remote.
const (
	Both Direction = "both"
	Out  Direction = "out"
	In   Direction = "in"
)

// A Spec is a rule as it was written.
type Spec struct {
	Kind   Kind     `json:"kind"`
	Owner  Owner    `json:"owner"`
	Client string   `json:"client,omitempty"`
	User   string   `json:"user,omitempty"`
	From   string   `json:"from,omitempty"`
	To     []string `json:"to,omitempty"`
	Topic  string   `json:"topic,omitempty"`
	About  string   `json:"about,omitempty"`
	As     string   `json:"as,omitempty"`
	message.Settings
	Programs
	Weights   map[string]float64 `json:"weights,omitempty"`
	Sticky    Sticky             `json:"sticky,omitempty"`
	URL       string             `json:"url,omitempty"`
	Secret    string             `json:"secret,omitempty"`
	Remote    string             `json:"remote,omitempty"`
	Direction Direction          `json:"direction,omitempty"`
	// SecretPath is set if the path of URL holds a token.
	SecretPath bool `json:"secret_path,omitempty"`
	// Keep and Moved pin clients to the old and to the new name of a forward.
	Keep  []string `json:"keep,omitempty"`
	Moved []string `json:"moved,omitempty"`

	// Push is nil for a rule that has none of its fields.
	Push *PushOptions `json:"push,omitempty"`
	// Quota is set only for a quota.
	Quota *Allowance `json:"quota,omitempty"`
	// Retention is set only for a record rule.
	Retention *Retention `json:"retention,omitempty"`

	// Like has the words of the message that a bind was learned from. It is empty if that had none,
	// or if the bind was learned in a store of format 2 or older.
	Like string `json:"like,omitempty"`

	// Lineage identifies a series of rules that have replaced each other, by the number of the first. Backlogs
	// and counts belong to the lineage, so they survive a replacement. The table sets it.
	Lineage uint64 `json:"line,omitempty"`
	// MadeIn has the numbers of the changes in which a forward of this lineage was made or given another
	// to. Clients that held a wide filter at one of them keep the old name. The table sets it.
	MadeIn []uint64 `json:"made_in,omitempty"`
	// Draining is set for a rule that has been removed, and only sends out its backlog.
	Draining bool `json:"draining,omitempty"`
}

func (s Spec) String() string {
	if s.Kind == Quota {
		return "quota for " + s.QuotaSubject() + ": " + s.Quota.String()
	}
	source := cmp.Or(s.Topic, s.From)
	if s.About != "" {
		source = "about " + strconv.Quote(s.About)
	}
	text := string(s.Kind) + " " + source
	switch {
	case s.Kind == Subscribe && s.As != "":
		text += " as " + s.As
	case s.Kind == Record:
		text += " " + s.retention().String()
	case s.Kind == Split:
		text += " among " + s.Shares()
	case s.Kind == Push:
		text += " to " + s.pushDestination()
	case s.Kind == Proxy:
		text += " to " + strings.Join(s.To, "") + " on " + s.Remote
	case s.Kind == Bridge:
		text += map[Direction]string{Both: " with ", Out: " to ", In: " from "}[cmp.Or(s.Direction, Both)] + strings.Join(s.To, "") + " on " + s.Remote
	case s.Kind != Subscribe:
		text += " to " + strings.Join(s.To, ", ")
	}
	if s.When != "" {
		text += " when " + s.When
	}
	for _, field := range [...][2]string{{"decode", string(s.Decode)}, {"map", s.Map}, {"unmap", s.Unmap}} {
		if field[1] != "" {
			text += "; " + field[0] + " " + shorten(field[1])
		}
	}
	if len(s.Keep) > 0 {
		text += "; keep " + strings.Join(s.Keep, ", ")
	}
	if len(s.Moved) > 0 {
		text += "; moved " + strings.Join(s.Moved, ", ")
	}
	return text
}

// shorten puts a program on one short line.
func shorten(program string) string {
	const most = 60
	line := []rune(strings.Join(strings.Fields(program), " "))
	if len(line) > most {
		return string(line[:most]) + "..."
	}
	return string(line)
}

// Shares spells out the weights of a split.
func (s Spec) Shares() string {
	var shares []string
	for _, id := range slices.Sorted(maps.Keys(s.Weights)) {
		shares = append(shares, id+"="+strconv.FormatFloat(s.Weights[id], 'f', -1, 64))
	}
	return strings.Join(shares, ", ")
}

var settingFields = []string{"name", "when", "priority", "max_load", "parent"}

// fieldsOfKind lists the fields of each kind.
var fieldsOfKind = map[Kind][]string{
	Bind:      {"client", "user", "from", "to", "when", "map"},
	Subscribe: append([]string{"client", "user", "topic", "about", "as", "decode", "map"}, settingFields...),
	Forward:   {"from", "to", "keep", "moved", "map", "unmap"},
	Copy:      {"from", "to", "when", "decode", "map"},
	Quota:     nil,               // compileQuota checks them
	Record:    {"topic", "when"}, // and those of Retention
	Split:     {"topic", "weights", "sticky"},
	Push:      append([]string{"topic", "about", "url", "secret", "secret_path", "headers", "batch", "concurrency", "table", "kafka_key", "decode", "map"}, settingFields...),
	Bridge:    {"from", "remote", "to", "direction", "when", "map", "unmap"},
	Proxy:     {"from", "remote", "to", "map"},
}

// checkFields refuses a field that the kind would ignore, so that no rule does more than it says.
func (s Spec) checkFields() error {
	fields, known := fieldsOfKind[s.Kind]
	forClients := s.Client != "" || s.User != ""
	switch {
	case !known:
		return fmt.Errorf("unknown kind of rule %q", s.Kind)
	case slices.Contains(fields, "client") && !forClients:
		return errors.New(`give client or user; "*" means every client`)
	case !slices.Contains(fields, "client") && forClients:
		return fmt.Errorf("a %s is the same for every client, so it takes no client or user; use bind", s.Kind)
	}
	push := s.PushOptions()
	given := map[string]bool{
		"headers": len(push.Headers) > 0, "batch": push.Batch != 0, "concurrency": push.Concurrency != 0, "table": push.Table != "", "kafka_key": push.KafkaKey != "",
		"from": s.From != "", "to": len(s.To) > 0, "topic": s.Topic != "", "about": s.About != "", "as": s.As != "",
		"name": s.Name != "", "when": s.When != "", "priority": s.Priority != 0, "max_load": s.MaxLoad != 0, "parent": s.Parent != "",
		"weights": s.Weights != nil, "sticky": s.Sticky != "", "url": s.URL != "", "secret": s.Secret != "", "remote": s.Remote != "",
		"secret_path": s.SecretPath, "direction": s.Direction != "", "decode": s.Decode != "", "map": s.Map != "", "unmap": s.Unmap != "",
		"keep": len(s.Keep) > 0, "moved": len(s.Moved) > 0,
	}
	for field, isGiven := range given {
		if isGiven && !slices.Contains(fields, field) {
			return fmt.Errorf("a %s takes no %s; its fields are %s", s.Kind, field, strings.Join(fields, ", "))
		}
	}
	if slices.Contains(fields, "about") && given["topic"] == given["about"] {
		return fmt.Errorf("a %s rule needs topic or about, and not both", s.Kind)
	}
	return cmp.Or(checkPhrase(s.About), s.Check())
}
