package virtualtopic_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// maxExactNames is how many names a client may have to choose from for the fewest to be promised.
const maxExactNames = 12

// An option is a name under which some of a client's subscriptions can take a topic.
type option struct {
	name string
	via  message.Via
	subs []message.Subscription
}

func (m *model) mayRead(name string) bool {
	return m.acl == nil || isMine(name) || m.acl.MayRead(vt.Client{}, name)
}

// labels lists every name that c may know a topic by, best first.
func (m *model) labels(c vt.Client, to vt.Topic) (labels []option) {
	names, usedFirst := to.Names, slices.Clone(to.Names)
	toFront(usedFirst, to.Used)
	for _, name := range usedFirst {
		labels = append(labels, option{name: name})
	}
	for _, r := range m.rules {
		sources := usedFirst
		if r.As == "" {
			sources = names
		}
		for _, source := range sources {
			if r.Kind != vt.Subscribe || !r.isFor(c) || !r.from.matches(source, c) || !r.lends() && !m.mayRead(source) {
				continue
			}
			shown := r.targets(source, c)
			if r.As == "" {
				shown = []string{"$me/" + names[0], "$me/" + source}
			}
			for _, name := range shown {
				labels = append(labels, option{name: name, via: message.Via{Source: source, Lent: r.lends()}})
			}
		}
	}
	return slices.DeleteFunc(labels, func(o option) bool { return m.denied(names) || !m.mayRead(o.name) })
}

func (m *model) options(c vt.Client, to vt.Topic, subs []message.Subscription) (options []option) {
	take := func(label option, sub message.Subscription) {
		at := slices.IndexFunc(options, func(o option) bool { return o.name == label.name })
		if at < 0 {
			at, options = len(options), append(options, label)
		}
		options[at].subs = append(options[at].subs, sub)
	}
	labels := m.labels(c, to)
	for _, label := range labels {
		for _, sub := range subs {
			if filterMatches(sub.Filter, label.name) {
				take(label, sub)
			}
		}
	}
	for _, label := range labels {
		for _, sub := range subs {
			if sub.Filter == "$me" && isMine(label.name) {
				take(option{name: "$me", via: label.via}, sub)
			}
		}
	}
	return options
}

func served(options []option) int {
	subs := map[message.Subscription]bool{}
	for _, o := range options {
		for _, sub := range o.subs {
			subs[sub] = true
		}
	}
	return len(subs)
}

// fewest tries every subset, those that keep the better names first.
func fewest(options []option) []option {
	best, all := options, served(options)
	for mask := 1<<len(options) - 1; mask > 0; mask-- {
		var chosen []option
		for i, o := range options {
			if mask>>(len(options)-1-i)&1 == 1 {
				chosen = append(chosen, o)
			}
		}
		if len(chosen) < len(best) && served(chosen) == all {
			best = chosen
		}
	}
	return best
}

func (o option) delivery(c vt.Client) vt.Delivery {
	d := vt.Delivery{Client: c.ID, Envelope: message.Envelope{Name: o.name, Via: o.via}}
	ids := map[uint32]bool{}
	for _, sub := range o.subs {
		d.QoS, d.Retain = max(d.QoS, sub.QoS), d.Retain || sub.RetainAsPublished
		ids[sub.ID] = true
	}
	delete(ids, 0)
	d.SubscriptionIDs = slices.Sorted(maps.Keys(ids))
	return d
}

// deliveries says how c receives a topic through subs. It gives up if there are too many names.
func (m *model) deliveries(c vt.Client, to vt.Topic, subs []message.Subscription) (list []vt.Delivery, known bool) {
	options := m.options(c, to, subs)
	if len(options) > maxExactNames {
		return nil, false
	}
	for _, o := range fewest(options) {
		list = append(list, o.delivery(c))
	}
	return list, true
}

// groups describes each group that a topic goes to, by its members and their names for the topic.
func (m *model) groups(to vt.Topic, held map[vt.Client][]message.Subscription) (groups []string) {
	asName := strings.NewReplacer("+", "<one>", "#", "<rest>")
	members := map[string]string{}
	for _, c := range someClients {
		byGroup := map[string][]message.Subscription{}
		for _, sub := range held[c] {
			if sub.Group != "" {
				key := sub.Group + "/" + m.actual(asName.Replace(sub.Filter))
				byGroup[key] = append(byGroup[key], sub)
			}
		}
		for key, subs := range byGroup {
			if options := m.options(c, to, subs); len(options) > 0 {
				members[key] += c.ID + " as " + options[0].name + "; "
			}
		}
	}
	return slices.Sorted(maps.Values(members))
}
