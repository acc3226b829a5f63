package inspect

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxPeeked is where the subscribers and the rules of one topic are cut off.
const maxPeeked = 100

// A Peek is what there is to know of one topic, under its actual name.
type Peek struct {
	*Branch
	Subscribers     []Subscriber `json:"subscribers"`
	SubscriberCount int          `json:"subscriber_count"`
	// Messages has the latest first. There are none if the topic is Hidden.
	Messages []routing.Watched `json:"messages"`
}

// A Subscriber is a client that gets a topic, or some of its messages.
type Subscriber struct {
	Client    string `json:"client"`
	Connected bool   `json:"connected"`
	// As is the name that it sees, if that is not the actual one.
	As string `json:"as,omitempty"`
	// Group is the $share group or the ID of the split in which it takes turns.
	Group       string `json:"group,omitempty"`
	Conditional bool   `json:"conditional,omitempty"`
}

// Peek looks at the topic that a name stands for, and has its messages kept for the next look.
// It also returns the first rules that name the topic, oldest first.
func (in *Inspector) Peek(who virtualtopic.Client, name string) (_ *Peek, rules []*virtualtopic.Rule, err error) {
	names := in.o.Router.Names(name)
	p := &Peek{Branch: &Branch{Topic: names[0]}, Messages: []routing.Watched{}}
	p.known = in.o.Catalogue.Lookup(p.Topic)
	in.fillBranches(who, []*Branch{p.Branch})
	if !p.Hidden {
		if p.Messages, err = in.o.Router.Watch(p.Topic); err != nil {
			return nil, nil, err
		}
	}
	all := in.subscribersOf(p.Topic)
	p.Subscribers, p.SubscriberCount = all[:min(len(all), maxPeeked)], len(all)
	for i := range p.Subscribers {
		p.Subscribers[i].Connected = in.isConnected(p.Subscribers[i].Client)
	}
	rules = slices.DeleteFunc(in.Rules(), func(r *virtualtopic.Rule) bool { return !slices.ContainsFunc(names, r.Mentions) })
	slices.SortFunc(rules, func(a, b *virtualtopic.Rule) int { return cmp.Compare(a.Number, b.Number) })
	return p, rules[:min(len(rules), maxPeeked)], nil
}

func (in *Inspector) isConnected(clientID string) bool {
	info := in.o.Registry.Find(clientID)
	return info != nil && info.Connected
}

// subscribersOf lists those of an actual topic by client ID.
func (in *Inspector) subscribersOf(actual string) (all []Subscriber) {
	in.o.Router.Read(func(table *virtualtopic.Table, subs *virtualtopic.Subscriptions) {
		all = []Subscriber{}
		add := func(deliveries []virtualtopic.Delivery, group string) {
			for _, d := range deliveries {
				s := Subscriber{Client: d.Client, Group: group, Conditional: d.Conditional != nil}
				if d.Name != actual {
					s.As = d.Name
				}
				all = append(all, s)
			}
		}
		deliveries, groups := table.Recipients(subs, "", table.Topic(actual, actual))
		add(deliveries, "")
		for _, g := range groups {
			if g.Split != nil {
				g.Name = g.Split.ID()
			}
			add(g.Members, g.Name)
		}
	})
	slices.SortStableFunc(all, func(a, b Subscriber) int { return cmp.Compare(a.Client, b.Client) })
	return all
}
