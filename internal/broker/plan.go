package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A plan is all that must be done with one publisher's messages on one name. It is worked
// out once, and holds until a rule or subscription that bears on it changes.
type plan struct {
	name     string
	revision uint64 // of the change log, when the plan was last found valid
	// own is the audience of the first topic, and others that of the rest.
	own, others audience
	topics      []virtualtopic.Topic
	names       []string // name, then every name of topics
	refusal     *message.Refusal
	refusedAt   string // the topic that a bind led to, if that was refused
	way         way
	seeAt       int64             // when, by the broker's clock, the catalogue next wants to see a message
	tails       []<-chan struct{} // for a client to wait on before its next message

	rules        []*virtualtopic.Rule // those that act on every message
	uncounted    int64                // messages that rules have yet to count
	lastFollowed string
	renamings    []renaming
	noteAt       int64 // when, by the broker's clock, they are next recorded
	switches     int   // the publisher's, when they last were
	meter        meter
	window       int64 // of the watch, when it was last shown this plan

	asked []answered // the plan is only for messages that give these answers
	// forks, if set, makes this a mere entry in the cache, which leads to the plans for the name.
	forks    *fork
	branches int
	cost     int64 // what it takes of the budget

	partial bool // it leaves out the receivers that a service has reached by itself

	filtered     bool // no bind's condition let a message to $me pass
	byMeaning    bool // the topic was chosen by meaning, now or for a learned bind
	holds        bool // messages may have to be held, so they are sent under retainMu
	neverRetains bool // a guess must not leave a lasting value outside auto/
	unlearnable  bool // a guess for this name could not be stored as a bind
}

// A way is how a plan finds its receivers.
type way uint8

const (
	direct way = iota
	toControl
	byGuess // each message needs a plan of its own, which is direct or chosen
	byMatch // each message needs a plan of its own, which is matched
	chosen
	matched
)

// checkName applies the limits on a name or filter.
func (b *Broker) checkName(name string) error {
	switch limits := b.limits; {
	case len(name) > limits.MaxTopicLength:
		return fmt.Errorf("the topic is longer than %d bytes (limits.max_topic_length)", limits.MaxTopicLength)
	case topic.Depth(name) > limits.MaxTopicDepth:
		return fmt.Errorf("the topic has more than %d levels (limits.max_topic_depth)", limits.MaxTopicDepth)
	}
	return nil
}

// newPlan has fill work a plan out while routing stands still.
func (b *Broker) newPlan(name string, fill func(*plan)) *plan {
	b.replayMu.RLock()
	defer b.replayMu.RUnlock()
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	pl := &plan{name: name, revision: b.changes.revision.Load()}
	fill(pl)
	return pl
}

// makePlan plans for a valid topic name.
func (p *publisher) makePlan(name string) *plan {
	if p.remote != "" {
		return p.broker.newPlan(name, p.fillFed)
	}
	return p.broker.newPlan(name, p.fillPublished)
}

// planChosen plans for a topic that was chosen by meaning.
func (p *publisher) planChosen(name string) *plan { return p.broker.newPlan(name, p.fillChosen) }

// inquiry is for resolving the message in hand into pl. routeMu is held.
func (p *publisher) inquiry(pl *plan) virtualtopic.ResolveOptions {
	var witness func(virtualtopic.Step)
	if p.explaining != nil {
		witness = p.explaining.witness
	}
	return virtualtopic.ResolveOptions{
		Trace:     witness,
		Evaluator: planJudge{p, pl},
		LoopsBack: func(proxy *virtualtopic.Rule, name string) bool { return p.broker.leadsBack(proxy, name, p.who.ID) },
	}
}

func (p *publisher) fillPublished(pl *plan) {
	b, name := p.broker, pl.name
	err := b.checkName(name)
	switch root := topic.Root(name); {
	case err != nil:
		pl.refusal = message.AsRefusal(err, message.TopicInvalid)
	case root == virtualtopic.Control:
		pl.way = toControl
	case root == virtualtopic.Auto:
		pl.way = byGuess
	case virtualtopic.Reserved(name) && root != virtualtopic.Me && name != virtualtopic.Match && !p.isBroker() && !virtualtopic.IsBridgeState(name):
		pl.refusal = message.Refuse(message.NotAuthorized, "clients cannot publish to %s", clip(name))
	default:
		pl.topics, err = b.rules.Resolve(p.who, name, p.inquiry(pl))
		pl.byMeaning = len(pl.topics) > 0 && pl.topics[0].Bind != nil && pl.topics[0].Bind.Owner == virtualtopic.Learned
		switch {
		case errors.Is(err, virtualtopic.ErrLearnedDenied):
			pl.way = byGuess
		case errors.Is(err, virtualtopic.ErrFiltered):
			pl.filtered = true
		case err != nil:
			pl.refusal = message.AsRefusal(err, message.Rejected)
			if bound, ok := errors.AsType[*virtualtopic.BoundError](err); ok {
				pl.refusedAt = bound.To
			}
		case b.hooks.EdgeACL && len(pl.topics) > 0 && pl.topics[0].Bind != nil && pl.topics[0].Bind.Owner == virtualtopic.ByClient:
			pl.topics, pl.refusal = nil, errOwnBind
		case name == virtualtopic.Match:
			pl.way = byMatch
		case len(pl.topics) == 0, pl.byMeaning && !b.catalogue.IsOpen(pl.topics[0].Names):
			pl.way = byGuess // also when a learned bind's topic has since been closed
		default:
			p.complete(pl)
		}
	}
}

func (p *publisher) fillChosen(pl *plan) {
	pl.way, pl.byMeaning = chosen, true
	var err error
	if pl.topics, err = p.broker.rules.ResolveChosen(p.who, pl.name, p.inquiry(pl)); err != nil {
		pl.refusal = message.AsRefusal(err, message.Rejected)
	} else {
		p.complete(pl)
	}
}

// complete finishes a plan that has its topics.
func (p *publisher) complete(pl *plan) {
	pl.names = []string{pl.name}
	p.addTopic(pl, &pl.own, pl.topics[0])
	for _, to := range pl.topics[1:] {
		p.addTopic(pl, &pl.others, to)
	}
	pl.settleRules()
	pl.holds = p.broker.mayHold(pl)
	pl.neverRetains = pl.byMeaning && slices.ContainsFunc(pl.topics, func(t virtualtopic.Topic) bool { return !catalogue.IsAuto(t.Actual()) })
}

// actual is the first topic that the plan's messages reach or are refused at, if there is one.
func (pl *plan) actual() string {
	if len(pl.topics) > 0 {
		return pl.topics[0].Actual()
	}
	return pl.refusedAt
}

// heardOnTopic reports whether the first topic has a subscriber.
func (pl *plan) heardOnTopic() bool { return pl.own.size() > 0 }

// command is what follows $ctrl/ in a control message's topic.
func (pl *plan) command() string {
	_, command, _ := strings.Cut(pl.name, "/")
	return command
}

func (pl *plan) receivers() int { return pl.own.size() + pl.others.size() }
