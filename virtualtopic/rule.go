package virtualtopic

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/condition"
	"github.com/vtmq/vtmq/internal/topic"
)

// maxTargets bounds the list in a rule's to.
const maxTargets = 64

// A Rule is a checked Spec. It never changes once a Table holds it.
type Rule struct {
	Spec
	// Number grows with each rule made, and is never used again.
	Number uint64
	// Counts is shared by the rules of one lineage.
	Counts *RuleCounters

	clients  selector
	from     pattern   // From or Topic, which is # if it has About
	to       []pattern // To, or a subscribe rule's As if it has one
	when     *condition.Condition
	pins     []pin     // Keep and Moved, the strongest first
	programs *compiled // nil unless it Maps
}

// RuleCounters are updated by the broker. They count the messages that a rule acted on, and those for which
// its condition could not be evaluated or its program failed.
type RuleCounters struct {
	Messages, Failures atomic.Int64
}

// ID is the name by which users refer to the rule.
func (r *Rule) ID() string {
	if r.ownTenant() != "" {
		return r.tenantRuleID()
	}
	return ruleID(r.Number)
}

func ruleID(number uint64) string { return "r" + strconv.FormatUint(number, 10) }

func (r *Rule) String() string { return fmt.Sprintf("%s (%s)", r.ID(), r.Spec) }

// OwnerClient is the client that a rule belongs to, if its Owner is one.
func (r *Rule) OwnerClient() Client { return Client{ID: r.Client, User: r.User} }

// IsFor reports whether the rule acts for c. One that names clients is for those of one tenant, or for those of none.
func (r *Rule) IsFor(c Client) bool {
	return r.clients.picks(c) && (r.Kind != Bind && r.Kind != Subscribe || r.tenant() == c.Tenant())
}

// OnlyFor returns the one client ID that the rule is for, if it names one.
func (r *Rule) OnlyFor() (clientID string, ok bool) {
	return r.Client, r.clients.client.exact()
}

// Affects reports whether making or removing the rule could change what becomes of a
// message from publisher that now reaches topics.
func (r *Rule) Affects(publisher Client, topics []Topic) bool {
	if r.Kind == Bind || r.Kind == Forward || r.Kind == Copy || r.Kind.HasRemote() {
		return r.IsFor(publisher)
	}
	return slices.ContainsFunc(topics, func(t Topic) bool { return slices.ContainsFunc(t.Names, r.Matches) })
}

// Compile checks a rule by itself. Table.Prepare checks it against the others.
func Compile(spec Spec, number uint64) (*Rule, error) {
	if spec.Kind == Quota {
		return compileQuota(spec, number)
	}
	if err := spec.checkFields(); err != nil {
		return nil, err
	}
	if spec.Kind == Bind && spec.From == "" {
		spec.From = Me + "/#"
	}
	if spec.Kind.HasRemote() && len(spec.To) == 0 {
		spec.To = []string{spec.From}
	}
	if spec.Kind == Bridge {
		spec.Direction = cmp.Or(spec.Direction, Both)
	}
	spec.Lineage = cmp.Or(spec.Lineage, number)
	r := &Rule{Spec: spec, Number: number, Counts: new(RuleCounters), clients: selector{parseGlob(spec.Client), parseGlob(spec.User)}}
	if spec.Owner.IsClient() {
		r.clients = selector{glob{spec.Client}, glob{spec.User}}
	}
	if err := r.parse(); err != nil {
		return nil, err
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	return r, nil
}

// check does what is particular to the rule's kind.
func (r *Rule) check() (err error) {
	if r.When != "" {
		if r.when, err = condition.Compile(r.When); err != nil {
			return fmt.Errorf("when: %w", err)
		}
	}
	if tenant := r.tenant(); tenant != "" && topic.CheckTenant(tenant) != nil {
		return fmt.Errorf("client %q: %w", r.Client, topic.CheckTenant(tenant))
	}
	if err := r.compilePrograms(); err != nil {
		return err
	}
	if (r.Kind == Split || r.Kind == Push || r.Kind == Record) && (r.from.has(clientLevel) || r.from.has(userLevel)) {
		return fmt.Errorf("a %s is the same for every client, so it cannot use {client} or {user}", r.Kind)
	}
	switch r.Kind {
	case Forward:
		return cmp.Or(r.checkReversible(), r.checkApplies(), r.parsePins())
	case Copy:
		return r.checkApplies()
	case Proxy:
		return r.checkReversible()
	case Bridge:
		return r.checkBridge()
	case Split:
		return r.checkSplit()
	case Record:
		return r.checkRecord()
	case Push:
		return r.checkPush()
	}
	return nil
}

func (r *Rule) parse() (err error) {
	fromField, fromText, toField, toTexts := "from", r.From, "to", r.To
	if r.Kind == Subscribe || r.Kind == Push || r.Kind == Split || r.Kind == Record {
		fromField, fromText, toField, toTexts = "topic", cmp.Or(r.Topic, topic.InTenant(r.tenant(), topic.Rest)), "as", nil
		if r.As != "" {
			toTexts = []string{r.As}
		}
		if r.Kind == Split || r.Kind == Record {
			fromText = r.Topic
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
			(r.Kind == Copy || r.Kind == Subscribe || r.Kind == Push || r.Kind == Bridge || r.Kind == Record) && topic.Root(fromText) == System)
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", fromField, fromText, err)
	}
	for _, text := range toTexts {
		to, err := parseTo(text, r.from)
		if err == nil {
			err = checkRoot(text, r.Kind == Subscribe && IsMine(text) || r.Kind == Bridge && topic.Root(text) == System)
		}
		if err != nil {
			return fmt.Errorf("%s %q: %w", toField, text, err)
		}
		r.to = append(r.to, to)
	}
	return nil
}

func checkRoot(text string, allowed bool) error {
	if root := topic.Root(text); !allowed && (Reserved(text) && root != Replay || root == "$share") {
		return fmt.Errorf("%s is reserved and cannot be used here", root)
	}
	return nil
}

// checkReversible makes sure that each new name of a forward, proxy or bridge stands for one old name.
func (r *Rule) checkReversible() error {
	if len(r.to) != 1 {
		return fmt.Errorf("a %s has one to; use copy for several", r.Kind)
	}
	to := r.to[0]
	if r.from.has(clientLevel) || r.from.has(userLevel) || to.has(clientLevel) || to.has(userLevel) {
		return fmt.Errorf("a %s is the same for every client, so it cannot use {client} or {user}; use bind", r.Kind)
	}
	used := make([]bool, r.from.slots)
	for _, l := range to.levels {
		if l.kind == single {
			if used[l.slot] {
				return fmt.Errorf("to %q repeats {%s}; use bind", r.To[0], l.name)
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
		if !to.usesData() && covers(to.shape(), r.from.shape()) {
			return fmt.Errorf("it can never apply: every topic of %q already lies under %q", r.From, r.To[i])
		}
	}
	return nil
}

// A slot is a rule's identity. A Table holds one rule for each, so a new rule replaces the one in its slot.
// It is a hash of 128 bits with secret seeds, which takes an eighth of the room of what it stands for.
type slot [2]uint64

var slotSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// slot is a rule's name, if it has one. It leaves out the target of a bind, forward, proxy or split.
func (r *Rule) slot() slot {
	s := struct {
		kind                  Kind
		rank                  int
		client, user, name    string
		from, to, about, when string
	}{
		kind: r.Kind, rank: r.Owner.rank(), name: r.Name,
		client: strings.Join(r.clients.client, "*"), user: strings.Join(r.clients.user, "*"),
	}
	if r.Kind == Quota {
		s.client, s.user, s.name = r.Client, r.User, r.Quota.Tenant
	} else if r.Name == "" {
		s.about, s.from, s.when = r.About, r.from.shape(), r.When
		if r.Kind == Copy || r.Kind == Subscribe || r.Kind == Push || r.Kind == Bridge {
			s.to = r.targets() + r.pushTarget() + "\x00" + r.Remote
		}
	}
	return slot{maphash.Comparable(slotSeeds[0], s), maphash.Comparable(slotSeeds[1], s)}
}

// sameAs reports whether two rules of one slot do the same.
func (r *Rule) sameAs(other *Rule) bool {
	return r.targets() == other.targets() && r.from.shape() == other.from.shape() && r.About == other.About &&
		r.Settings == other.Settings && maps.Equal(r.Weights, other.Weights) && r.Sticky == other.Sticky &&
		r.URL == other.URL && r.Secret == other.Secret && r.SecretPath == other.SecretPath && r.Remote == other.Remote && r.Draining == other.Draining &&
		r.PushOptions().equal(other.PushOptions()) && r.Direction == other.Direction && r.allowance() == other.allowance() && r.retention() == other.retention() && r.SamePins(other.Spec) && r.samePrograms(other)
}

// targets is the same for two rules exactly when they send a name to the same places.
func (r *Rule) targets() string {
	texts := make([]string, len(r.to))
	for i, to := range r.to {
		texts[i] = to.identity()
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
