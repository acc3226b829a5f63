package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// maxTargets bounds the list in a rule's to.
const maxTargets = 64

// A Kind is what a rule does.
type Kind string

// The kinds of rule.
const (
	Bind      Kind = "bind"
	Subscribe Kind = "subscribe"
	Forward   Kind = "forward"
	Copy      Kind = "copy"
)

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
}

func (s Spec) String() string {
	if s.About != "" {
		s.Topic = "about " + strconv.Quote(s.About)
	}
	switch {
	case s.Kind != Subscribe:
		return fmt.Sprintf("%s %s to %s", s.Kind, s.From, strings.Join(s.To, ", "))
	case s.As == "":
		return fmt.Sprintf("%s %s", s.Kind, s.Topic)
	}
	return fmt.Sprintf("%s %s as %s", s.Kind, s.Topic, s.As)
}

// A Rule is a checked Spec. It never changes once a Table holds it.
type Rule struct {
	Spec
	// Number grows with each rule made, and is never used again.
	Number uint64

	clients selector
	from    pattern   // From, or a subscribe rule's Topic, which is # if it has About
	to      []pattern // To, or a subscribe rule's As if it has one
}

// ID is the name by which users refer to the rule.
func (r *Rule) ID() string { return "r" + strconv.FormatUint(r.Number, 10) }

func (r *Rule) String() string { return fmt.Sprintf("%s (%s)", r.ID(), r.Spec) }

// Maker is the client that a rule belongs to, if its Owner is one.
func (r *Rule) Maker() Client { return Client{ID: r.Client, User: r.User} }

// IsFor reports whether the rule acts for c.
func (r *Rule) IsFor(c Client) bool { return r.clients.picks(c) }

// OnlyFor returns the one client ID that the rule is for, if it names one.
func (r *Rule) OnlyFor() (clientID string, ok bool) {
	return r.Client, r.clients.client.exact()
}

// Touches reports whether making or removing the rule could change what becomes of a
// message from publisher that now reaches topics.
func (r *Rule) Touches(publisher Client, topics []Topic) bool {
	if r.Kind == Bind || r.Kind == Forward {
		return r.IsFor(publisher)
	}
	return slices.ContainsFunc(topics, func(t Topic) bool { return t.matches(r.from.filter) })
}

// Compile checks a rule by itself. Table.Prepare checks it against the others.
func Compile(spec Spec, number uint64) (*Rule, error) {
	if err := spec.checkFields(); err != nil {
		return nil, err
	}
	if spec.Kind == Bind && spec.From == "" {
		spec.From = Me + "/#"
	}
	r := &Rule{Spec: spec, Number: number, clients: selector{parseGlob(spec.Client), parseGlob(spec.User)}}
	if spec.Owner.IsClient() {
		r.clients = selector{glob{spec.Client}, glob{spec.User}}
	}
	err := r.parse()
	if err == nil && spec.Kind == Forward {
		err = r.checkReversible()
	}
	if err == nil && (spec.Kind == Forward || spec.Kind == Copy) {
		err = r.checkApplies()
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// checkFields refuses a field that the kind would ignore, so that no rule does more than it says.
func (s Spec) checkFields() error {
	switch s.Kind {
	case Bind, Subscribe:
		if s.Client == "" && s.User == "" {
			return errors.New(`give client or user; "*" means every client`)
		}
	case Forward, Copy:
		if s.Client != "" || s.User != "" {
			return fmt.Errorf("a %s is the same for every client, so it takes no client or user; use bind", s.Kind)
		}
	default:
		return fmt.Errorf("unknown kind of rule %q", s.Kind)
	}
	switch {
	case s.Kind == Subscribe && (s.From != "" || len(s.To) > 0):
		return errors.New("a subscribe rule takes topic and as, not from or to")
	case s.Kind != Subscribe && (s.Topic != "" || s.As != "" || s.About != ""):
		return fmt.Errorf("a %s takes from and to, not topic or as", s.Kind)
	case s.Kind == Subscribe && (s.Topic == "") == (s.About == ""):
		return errors.New("a subscribe rule needs topic or about, and not both")
	}
	return checkPhrase(s.About)
}

func (r *Rule) parse() (err error) {
	fromField, fromText, toField, toTexts := "from", r.From, "to", r.To
	if r.Kind == Subscribe {
		fromField, fromText, toField, toTexts = "topic", cmp.Or(r.Topic, topic.Rest), "as", nil
		if r.As != "" {
			toTexts = []string{r.As}
		}
	} else if len(r.To) == 0 || len(r.To) > maxTargets {
		return fmt.Errorf("to must hold between 1 and %d topics", maxTargets)
	}

	parseFrom, parseTo := parseFilter, parseTarget
	if r.Owner == Learned {
		parseFrom, parseTo = parseLiteral, func(name string, _ pattern) (pattern, error) { return parseLiteral(name) }
	}
	if r.from, err = parseFrom(fromText); err == nil {
		err = checkRoot(fromText, r.Kind == Bind && IsMine(fromText) ||
			(r.Kind == Copy || r.Kind == Subscribe) && topic.Root(fromText) == System)
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", fromField, fromText, err)
	}
	for _, text := range toTexts {
		to, err := parseTo(text, r.from)
		if err == nil {
			err = checkRoot(text, r.Kind == Subscribe && IsMine(text))
		}
		if err != nil {
			return fmt.Errorf("%s %q: %w", toField, text, err)
		}
		r.to = append(r.to, to)
	}
	return nil
}

func checkRoot(text string, allowed bool) error {
	if root := topic.Root(text); !allowed && (Reserved(text) || root == "$share") {
		return fmt.Errorf("%s is reserved and cannot be used here", root)
	}
	return nil
}

// checkReversible makes sure that each new name of a forward stands for one old name.
func (r *Rule) checkReversible() error {
	if len(r.to) != 1 {
		return errors.New("a forward has one to; use copy for several")
	}
	to := r.to[0]
	if r.from.has(clientLevel) || r.from.has(userLevel) || to.has(clientLevel) || to.has(userLevel) {
		return errors.New("a forward is the same for every client, so it cannot use {client} or {user}; use bind")
	}
	used := make([]bool, r.from.slots)
	for _, l := range to.levels {
		if l.kind == single {
			if used[l.slot] {
				return fmt.Errorf("to %q repeats {%s}; use bind", r.To[0], l.text)
			}
			used[l.slot] = true
		}
	}
	if slices.Contains(used, false) || r.from.has(rest) != to.has(rest) {
		return fmt.Errorf("to %q drops a wildcard of %q, so several topics would become one; use bind", r.To[0], r.From)
	}
	return nil
}

func (r *Rule) checkApplies() error {
	for i, to := range r.to {
		if topic.Covers(to.shape(), r.from.shape()) {
			return fmt.Errorf("it can never apply: every topic of %q already lies under %q", r.From, r.To[i])
		}
	}
	return nil
}

// A slot is a rule's identity. A Table holds one rule for each.
type slot struct {
	kind            Kind
	rank            int
	client, user    string
	from, to, about string
}

// slot leaves out the target of a bind or forward: of those, a new rule replaces the old.
func (r *Rule) slot() slot {
	s := slot{
		kind: r.Kind, rank: r.Owner.rank(), about: r.About, from: r.from.shape(),
		client: strings.Join(r.clients.client, "*"), user: strings.Join(r.clients.user, "*"),
	}
	if r.Kind == Copy || r.Kind == Subscribe {
		s.to = r.targets()
	}
	return s
}

// targets is the same for two rules exactly when they send a name to the same places.
func (r *Rule) targets() string {
	numbered := captures{tail: []string{topic.Rest}}
	for i := range r.from.slots {
		numbered.singles = append(numbered.singles, topic.Single+strconv.Itoa(i))
	}
	texts := make([]string, len(r.to))
	for i, to := range r.to {
		texts[i], _ = to.fill(numbered, Client{ID: "\x00client", User: "\x00user"})
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), "\x00\x00")
}

// comparePrecedence puts the rule that wins first, leaving age out.
func comparePrecedence(a, b *Rule) int {
	return cmp.Or(
		cmp.Compare(a.Owner.rank(), b.Owner.rank()),
		cmp.Compare(a.clients.client.rank(), b.clients.client.rank()),
		cmp.Compare(a.clients.user.rank(), b.clients.user.rank()),
		compareSpecificity(a.from, b.from),
	)
}

func newestFirst(a, b *Rule) int { return cmp.Compare(b.Number, a.Number) }

func oldestFirst(a, b *Rule) int { return cmp.Compare(a.Number, b.Number) }

func winnerFirst(a, b *Rule) int { return cmp.Or(comparePrecedence(a, b), newestFirst(a, b)) }
