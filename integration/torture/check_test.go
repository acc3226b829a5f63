package torture

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

type faultKind string

const (
	lost      faultKind = "lost"
	skipped   faultKind = "skipped"
	reordered faultKind = "reordered"
	misnamed  faultKind = "misnamed"
	misshapen faultKind = "wrong shape"
	doubled   faultKind = "doubled"
	falseWill faultKind = "false will"
	badValue  faultKind = "wrong retained value"

	disconnected faultKind = "disconnected for no reason"
)

type checkResult struct {
	faults  []string // the first few of each kind
	kinds   map[faultKind]int
	figures string
	counts  counts
}

// counts say how often each kind of case came up, by heading and kind.
type counts map[string]map[string]int

func (c counts) add(heading, kind string) {
	if c[heading] == nil {
		c[heading] = map[string]int{}
	}
	c[heading][kind]++
}

func (v *checkResult) report(kind faultKind, text func() string) {
	if v.kinds[kind]++; v.kinds[kind] <= 3 {
		v.faults = append(v.faults, fmt.Sprintf("%s, %s", kind, text()))
	}
}

// A comparison sets what one account got of one message against what it might have.
type comparison struct {
	*message
	account  *account
	routings []routing
	outcomes []outcome
	got      []arrival
}

func (c comparison) String() string {
	text := fmt.Sprintf("%v\n\tgot %v\n\twanted one of %v", c.message, c.got, c.outcomes)
	for _, r := range c.routings {
		text += fmt.Sprint("\n\trules: ", r.rules)
	}
	if c.account.filters != nil {
		text += fmt.Sprint("\n\tfilters: ", c.account.filters.during(c.routed))
	}
	return text
}

// A stream is messages of one publisher that must keep their order: those that arrive under one
// name, or those that were published under one and at most renamed.
type stream struct{ publisher, arrivesAs, publishedAs string }

// An orderAnchor is the message of a stream that all later ones must arrive after.
type orderAnchor struct {
	comparison
	at tick
}

type audit struct {
	*checkResult
	memory  *memory
	leaders map[stream]orderAnchor
}

func check(l *ledger) *checkResult {
	l.mu.Lock()
	defer l.mu.Unlock()
	v, owed := &checkResult{kinds: map[faultKind]int{}, counts: counts{}}, 0
	l.allowForOutages(v.counts)
	l.checkDisconnections(v)
	routings := make([][]routing, len(l.messages))
	ruleSets := l.rules.reduced(ruleSet.forMessages, maps.Equal)
	for i, m := range l.messages {
		for _, rules := range ruleSets.during(m.routed) {
			routings[i] = append(routings[i], rules.route(m)...)
		}
	}
	settleWills(l, v.counts)
	mem := newMemory(l, routings)
	for _, account := range l.accounts {
		a := audit{v, mem, map[stream]orderAnchor{}}
		for _, m := range l.messages {
			if len(account.arrivals[m]) == 0 && !m.routed.overlaps(account.life) {
				continue
			}
			c := comparison{message: m, account: account, routings: routings[m.number], got: account.arrivals[m]}
			if m.will.withheld() {
				a.checkWithheld(c)
				continue
			}
			for _, r := range c.routings {
				c.outcomes = append(c.outcomes, account.outcomes(mem, r)...)
			}
			a.checkNames(c)
			a.checkRepeats(c)
			a.checkLoss(c)
			a.checkOrder(c)
			if len(c.got) > 0 && c.owed(anyName) {
				owed++
			}
			a.count(c)
		}
	}
	for _, leaf := range retainedLeaves {
		checkRetained(mem, leaf, v)
	}
	v.figures = fmt.Sprintf("%d messages, %d acknowledged; %d arrivals, %d owed; %d accounts",
		len(l.messages), l.acknowledged.Load(), l.arrived.Load(), owed, len(l.accounts))
	for f := range l.aside {
		v.counts.add("set aside by", strings.Fields(f.mark[1:])[0])
	}
	for _, c := range l.changes {
		c.count(v.counts)
	}
	return v
}

func (a audit) fail(kind faultKind, c comparison, remarks ...any) {
	a.report(kind, func() string { return fmt.Sprintf("for %s: %v%s", c.account.name, c, fmt.Sprint(remarks...)) })
}

// count notes the arrivals of wills and mapped messages, and those for which a wide filter had one right name.
func (a audit) count(c comparison) {
	for _, got := range c.got {
		if c.will != nil {
			a.counts.add("wills", "arrivals")
		}
		if c.account.replays {
			a.counts.add("replayed to", c.account.name)
		}
		if got.marks != "" {
			a.counts.add("arrivals after so many programs", fmt.Sprint(strings.Count(got.marks, "<")))
			a.counts.add("mapped arrivals", c.way(got))
		}
		if !slices.ContainsFunc(c.outcomes, func(o outcome) bool { return o[got.label].why == noChoice }) {
			a.counts.add("the one right name for a wide filter", c.outcomes[0][got.label].why.String())
		}
	}
}

// way says what is notable about how a mapped message has come.
func (c comparison) way(got arrival) string {
	switch {
	case c.will != nil:
		return "wills"
	case strings.Contains(got.marks, keyField):
		return "by {key}"
	case !isTopicName(got.name):
		return "by a subscribe rule"
	case c.account.unordered:
		return "to a group"
	case got.connection > c.routed.until:
		return "from an offline queue"
	}
	return "others"
}

func (a audit) checkWithheld(c comparison) {
	if len(c.got) > 0 {
		a.fail(falseWill, c)
	}
}

func (c comparison) allows(o outcome, got arrival) bool {
	d, ok := o[got.label]
	return ok && (d.qos == got.qos || c.account.relayed)
}

func (a audit) checkNames(c comparison) {
	for _, got := range c.got {
		if !slices.ContainsFunc(c.outcomes, func(o outcome) bool { return c.allows(o, got) }) {
			if slices.Contains(c.names(), got.name) && !slices.ContainsFunc(c.outcomes, func(o outcome) bool { return o.has(got.label) }) {
				a.fail(misshapen, c)
			} else {
				a.fail(misnamed, c, a.memory.describe(c))
			}
			return
		}
	}
	// A message that was sent again may be routed again, but only one routing can deliver at QoS 2.
	fromOneRouting := func(o outcome) bool {
		return !slices.ContainsFunc(c.got, func(got arrival) bool {
			return (c.sendings == 1 || c.isExactlyOnce(got) && !c.account.relayed) && !c.allows(o, got)
		})
	}
	if !slices.ContainsFunc(c.outcomes, fromOneRouting) {
		a.fail(doubled, c, "\n\tno one outcome has all these names")
	}
}

// isExactlyOnce is false for the replay at QoS 2 of a message that may have been recorded twice.
func (c comparison) isExactlyOnce(got arrival) bool {
	return got.qos == 2 && (c.qos == 2 || c.sendings == 1)
}

func (a audit) checkRepeats(c comparison) {
	if c.account.relayed {
		return
	}
	once := c.account.onceOnly == "" || c.always(func(r routing) bool { return r.rules.has(c.account.onceOnly) })
	for i, got := range c.got {
		for _, earlier := range c.got[:i] {
			exactlyOnce := once && c.isExactlyOnce(got) && earlier.qos == 2
			nothingResent := c.sendings == 1 && got.connection == earlier.connection
			if got.label != earlier.label || !exactlyOnce && !nothingResent {
				continue
			}
			why := a.memory.redelivery(c, earlier, got)
			if why == "" {
				a.fail(doubled, c)
				return
			}
			a.counts.add("repeats on one connection", why)
		}
	}
}

func (a audit) checkLoss(c comparison) {
	fulfilled := func(o outcome) bool {
		for l, d := range o {
			switch {
			case d.qos == 0:
			case l.isGone && !a.memory.isAccountedFor(c.message, l.shape):
				return false
			case !l.isGone && !slices.ContainsFunc(c.got, func(got arrival) bool { return got.label == l }):
				return false
			}
		}
		return true
	}
	if c.acknowledged && c.account.life.until == never && !slices.ContainsFunc(c.outcomes, fulfilled) {
		a.fail(lost, c)
	}
}

func (a audit) checkOrder(c comparison) {
	if c.account.unordered || c.will != nil {
		return
	}
	for _, name := range c.names() {
		a.follow(stream{publisher: c.publisher, arrivesAs: name}, c, named(name))
	}
	if c.always(routing.onlyRenamed) {
		a.follow(stream{publisher: c.publisher, publishedAs: c.topic()}, c, isTopicName)
	}
}

func (c comparison) always(holds func(routing) bool) bool {
	return !slices.ContainsFunc(c.routings, func(r routing) bool { return !holds(r) })
}

func (c comparison) names() (names []string) {
	for _, o := range c.outcomes {
		for l := range o {
			if !l.isGone {
				names = append(names, l.name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// mayPass is true if a rule has ended since the earlier message, and so parted their ways.
func mayPass(s stream, c, earlier comparison) bool {
	return s.publishedAs != "" && slices.ContainsFunc(earlier.names(), func(name string) bool {
		return isTopicName(name) && !c.always(func(r routing) bool { return r.reaches(path.Dir(name)) })
	})
}

// follow also finds the gaps in what a session got before it ended.
func (a audit) follow(s stream, c comparison, counts func(name string) bool) {
	at, ahead := c.firstArrival(counts), a.leaders[s]
	switch {
	case at >= ahead.at || mayPass(s, c, ahead.comparison):
		// One that was sent twice and not owed may have been passed over the first time.
		if c.owed(counts) || at != never && c.sendings == 1 && !c.straggles {
			a.leaders[s] = orderAnchor{c, at}
		}
		return
	case ahead.at == never:
		a.fail(skipped, ahead.comparison, "\n\tthough there came ", c)
	default:
		a.fail(reordered, ahead.comparison, "\n\tit was overtaken by ", c)
	}
	delete(a.leaders, s)
}

func anyName(string) bool { return true }

// isTopicName is false for what a subscribe rule makes, which is a topic apart for the client.
func isTopicName(name string) bool { return !strings.HasPrefix(name, feedRoot("")) }

func named(name string) func(string) bool {
	return func(other string) bool { return other == name }
}

func (c comparison) firstArrival(counts func(name string) bool) tick {
	if i := slices.IndexFunc(c.got, func(got arrival) bool { return counts(got.name) }); i >= 0 {
		return c.got[i].at
	}
	return never
}

// owed is true if the message was promised under a name that counts, whichever outcome it had.
func (c comparison) owed(counts func(name string) bool) bool {
	return c.acknowledged && !slices.ContainsFunc(c.outcomes, func(o outcome) bool {
		for l, d := range o {
			if d.qos > 0 && !l.isGone && counts(l.name) {
				return false
			}
		}
		return true
	})
}
