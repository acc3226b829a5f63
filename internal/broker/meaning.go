package broker

import (
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/match"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file makes the plan for one message whose receivers depend on its words.

// planAndLearn is for a plan that is ByMeaning. A choice for $me is stored as a learned bind,
// so that the client's later messages of that kind take the usual path.
func (c *Client) planAndLearn(pl *routing.Plan, payload []byte) *routing.Plan {
	name, err := c.ChooseTopic(pl, payload, c.embed)
	if err == nil && c.ShouldLearn(pl) {
		c.Flush()
		_, err := c.broker.Admin.MakeRule(c.LearnedBind(pl, name))
		if pl.Unlearnable = err != nil; pl.Unlearnable {
			c.logRefusal("learned bind", pl.Name, err.Error()+"; its topic is chosen afresh for each message")
		} else if learned, err := c.Plan([]byte(pl.Name)); err == nil && learned.Kind == routing.Fixed {
			return learned
		}
	}
	return c.planChoice(pl, name, err)
}

// embed may wait for the model, so it first writes out what the client's earlier messages have caused to be sent.
func (c *Client) embed(text semantic.Text) semantic.Text {
	c.Flush()
	return c.Catalogue().Embed(text)
}

// embedWill has the vector of a will made while only its own client waits. When the will is due, the model must not
// run, since every connect would wait for it.
func (b *Broker) embedWill(name string, payload []byte) {
	if root, words, _ := strings.Cut(name, "/"); root == virtualtopic.Auto || root == virtualtopic.Me || name == virtualtopic.Match {
		b.catalogue.Embed(b.catalogue.Analyze(words, payload))
	}
}

// planChoice is the plan for what ChooseTopic has returned.
func (p *publisher) planChoice(pl *routing.Plan, name string, err error) *routing.Plan {
	if err != nil {
		return routing.Refused(pl.Name, message.AsRefusal(err, message.Rejected))
	}
	return p.PlanChosen(name)
}

// planMatch is for a $match message. It also sends the publisher what its new matches last said.
func (p *publisher) planMatch(m *message.Message, embed func(semantic.Text) semantic.Text) *routing.Plan {
	b := p.broker
	m.Retain = false
	text := embed(b.catalogue.Analyze("", m.Payload))

	b.matchMu.Lock()
	self, others := b.matches.Record(p.Who, m, text, time.Now())
	pl, toSelf := b.router.PlanMatched(match.Clients(others...)), b.router.PlanMatched(match.Clients(self))
	reachable := map[string]bool{}
	pl.Own.NoteReachable(m.QoS, reachable)
	toSelf.Own.NoteReachable(m.QoS, reachable)
	unseen := b.matches.Exchange(self, others, reachable)
	b.matchMu.Unlock()

	if b.store.Full() == nil {
		for _, other := range unseen {
			p.Message.Begin(nil, &other.Body.Message)
			p.Message.SetSubject(&other.Body.Message, other.Client)
			toSelf.Own.Deliver(&p.Message)
		}
		p.Begin(m)
	}
	return pl
}
