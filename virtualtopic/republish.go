package virtualtopic

import (
	"errors"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
)

// A Republish is a bind or copy that makes new messages of one, and publishes those on its targets. It does so if it Maps,
// or if it matches a name of another shape than the published one. ResolveRepublished goes on from there.
type Republish struct {
	Rule *Rule
	// Name is the one that the rule has matched. CopyOf is its actual topic, unless the rule is a bind.
	Name, CopyOf string
	// Input leads to the messages that the rule takes. Map, if not nil, is the step after it.
	Input, Map *Mapping
	Targets    []Target
	// Key is the same for two of one publisher's if ResolveRepublished gives the same for them.
	Key string
	// Source is the same for the messages that the rules of one lineage make from one name, and for a bind from one client.
	// It is stored with retained values, so it must never change.
	Source uint64

	copies             []*Rule
	passed             []string // the actual topics that the message has come through
	skipped            []string
	remote, fromRemote bool
}

// A Target is one to of a Republish.
type Target struct {
	// Name is a filter for the names that it can make, if it UsesData.
	Name string

	to        pattern
	captured  captures
	publisher Client
}

// UsesData reports whether each message gives the target its name.
func (t *Target) UsesData() bool { return t.to.usesData() }

// HasKey reports whether each member of an object goes to a name of its own.
func (t *Target) HasKey() bool { return t.to.hasKey() }

// NameFor is the name for a member's key, given a way to look into the payload.
func (t *Target) NameFor(key string, text func(keys []string) (string, error)) (string, error) {
	return t.to.fillFrom(t.captured, t.publisher, dataLevels{key, text})
}

// BeginsWith reports whether a rule, or one that it has replaced, is the first to read the payload.
func (r *Republish) BeginsWith(rule *Rule) bool {
	return r.Input.BeginsWith(rule) || r.Input == nil && r.Rule.Lineage == rule.Lineage
}

// HasPassed reports whether a rule is r's own, or a copy that has brought the message to it.
func (r *Republish) HasPassed(rule *Rule) bool {
	return rule.Lineage == r.Rule.Lineage || slices.ContainsFunc(r.copies, func(c *Rule) bool { return c.Lineage == rule.Lineage })
}

// Skipping is r for a message that some actual topics have had by another path.
func (r *Republish) Skipping(actuals []string) *Republish {
	other := *r
	// No name is empty or has a NUL, so this Key with a name after it is like no other.
	other.skipped, other.Key = actuals, r.Key+"\x00"+strings.Join(actuals, "\x00")+"\x00\x00"
	return &other
}

func newRepublish(rm ruleMatch, name string, input *Mapping, publisher Client) *Republish {
	rule := rm.rule
	r := &Republish{Rule: rule, Name: name, Input: input}
	if rule.Map != "" {
		r.Map = rule.MapAfter(input, name)
	}
	for _, to := range rule.to {
		if filled, ok := to.fill(rm.captured, publisher); ok {
			r.Targets = append(r.Targets, Target{filterOf(filled), to, rm.captured, publisher})
		}
	}
	source := strconv.FormatUint(rule.Lineage, 10) + "\x00" + name
	if rule.Kind == Bind {
		source += "\x00" + publisher.ID
	}
	hash := fnv.New64a()
	hash.Write([]byte(source))
	r.Source, r.Key = hash.Sum64()|1, rule.ID()+"\x00"
	return r
}

// republishCopy hands over a copy that cannot take the message as it is.
func (rs *resolver) republishCopy(from Topic, rm ruleMatch, publisher Client) {
	rule, name := rm.rule, from.Names[rm.name]
	r := newRepublish(rm, name, rule.admitAfter(from.ShapeOf(name), name, from.Names, rule.tests(name)), publisher)
	if from.remote { // the copy is made when the message comes back, but none goes from there to a remote
		r.Targets = slices.DeleteFunc(r.Targets, func(t Target) bool { return !rs.table.mayBeProxied(t.Name) })
	}
	r.CopyOf, r.copies, r.passed = from.Actual(), append(slices.Clip(from.Copies), rule), slices.Clone(rs.passed)
	for at := from.Actual(); at != "" && !slices.Contains(r.passed, at); {
		r.passed = append(r.passed, at)
		at = rs.topics[slices.IndexFunc(rs.topics, func(t Topic) bool { return t.Actual() == at })].CopyOf
	}
	r.remote, r.fromRemote = from.remote, rs.fromRemote
	key := slices.Clone(r.passed)
	for _, rule := range r.copies {
		key = append(key, rule.ID())
	}
	r.Key += strconv.FormatBool(r.remote) + strconv.Itoa(len(r.passed)) + "\x00" + strings.Join(key, "\x00") + "\x00\x00"
	rs.republish(r)
}

func (t *Table) mayBeProxied(filter string) bool {
	return slices.ContainsFunc(t.AllNames(filter), func(names string) bool { return len(ranked(&t.proxies, names)) > 0 })
}

func (rs *resolver) republish(r *Republish) {
	if rs.Republish != nil && len(r.Targets) > 0 {
		rs.Republish(r)
	}
}

var errLeadsBack = errors.New("a copy never goes back to a topic that the message has come through")

// IsFromData reports whether a name that r has made was taken from the payload.
func (r *Republish) IsFromData(name string) bool {
	return !slices.ContainsFunc(r.Targets, func(to Target) bool { return !to.UsesData() && to.Name == name })
}

// CheckLeadsOn refuses a name from the payload that stands for a topic which the original has come through.
func (t *Table) CheckLeadsOn(r *Republish, name string) error {
	if r.IsFromData(name) && slices.Contains(r.passed, t.Actual(name)) {
		return &BoundError{r.Rule, name, errLeadsBack}
	}
	return nil
}

// ResolveRepublished is Resolve for a message that r has made for a name. It never comes back to a topic that the
// original has come through. A name from the payload is the publisher's own choice, so the publisher needs the right to it,
// and one that leads back is an error, so that the message is counted.
func (t *Table) ResolveRepublished(r *Republish, publisher Client, name string, options ResolveOptions) ([]Topic, error) {
	rs := resolver{table: t, ResolveOptions: options, fromRemote: r.fromRemote, passed: r.passed, skipped: r.skipped}
	if err := t.CheckLeadsOn(r, name); err != nil {
		return nil, err
	}
	rs.traceStep(Step{Event: Applied, Rule: r.Rule, Topic: r.CopyOf, From: r.Name, To: name})
	var err error
	if r.IsFromData(name) {
		err = rs.checkWrite(publisher, name, nil)
	} else if r.Rule.Kind == Bind {
		err = rs.checkWrite(publisher, name, r.Rule)
	}
	if err != nil {
		return nil, &BoundError{r.Rule, name, err}
	}
	if to := rs.reach(name, r.copies); to != nil && r.Rule.Kind == Bind {
		to.Bind = r.Rule
	} else if to != nil {
		to.remote, to.CopyOf = to.remote || r.remote, r.CopyOf
	}
	return rs.copy(publisher)
}

// ResolveAgain is Resolve for a message on which a rule has failed under name. It gives only the topic of that name,
// and the binds and copies that act on it directly. Binds act only if withBinds is set.
func (t *Table) ResolveAgain(publisher Client, name string, withBinds bool, options ResolveOptions) (topics []Topic, err error) {
	actual, republish := t.Actual(name), options.Republish
	options.Republish = func(r *Republish) {
		if withBinds == (r.Rule.Kind == Bind) && (withBinds || r.CopyOf == actual) {
			republish(r)
		}
	}
	if withBinds {
		_, err = t.Resolve(publisher, name, options)
		return nil, err
	}
	rs := resolver{table: t, ResolveOptions: options}
	rs.reach(name, nil)
	topics, err = rs.copy(publisher)
	return topics[:min(len(topics), 1)], err
}
