package broker

import (
	"cmp"
	"fmt"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxSteps and maxExplained are where an explanation's steps and deliveries are cut off.
const (
	maxSteps     = 2000
	maxExplained = 10_000
)

// An Explanation is what would become of a message.
type Explanation struct {
	Topics     []string
	Deliveries []Explained
	Steps      []Step
	// Cut is set if there were more steps or deliveries than it lists.
	Cut bool
}

// An Explained is one delivery. It is Queued if the client is away.
type Explained struct {
	Client string      `json:"client"`
	As     string      `json:"as"`
	Topic  string      `json:"topic"`
	QoS    message.QoS `json:"qos"`
	Queued bool        `json:"queued,omitempty"`
	// Direct is set if a QoS 0 message would go straight from the publisher.
	Direct bool `json:"direct,omitempty"`
}

// A Step is one decision, in words.
type Step struct {
	Kind string `json:"kind"`
	// Topic is the actual topic that the message is on, if it has reached one. To is the one that a copy leads to.
	Topic  string `json:"topic,omitempty"`
	To     string `json:"to,omitempty"`
	Rule   string `json:"rule,omitempty"`
	Client string `json:"client,omitempty"`
	Text   string `json:"text"`
}

// An explainer makes a publisher's plan with the code that routes, and then reads the plan in
// place of sending by it. It counts nothing and takes no turn.
type explainer struct {
	publisher
	Explanation
	message *message.Message
	seen    map[Step]bool
	// turns and credits stand in for those of the pools, since one message can take several turns of one.
	turns   map[*pool]*pool
	credits map[*int64]*int64
	// at and about are the topic and the client that conditions are being tested for.
	at, about string
	links     map[string]int64 // the publisher's direct links for this message
}

// Explain says what would become of a message, and changes nothing. If who has no user, it gets that of its session.
func (b *Broker) Explain(who virtualtopic.Client, name string, m *message.Message) (Explanation, error) {
	if err := topic.CheckName(name); err != nil {
		return Explanation{}, fmt.Errorf("topic %q: %w", name, err)
	}
	b.lifeMu.Lock()
	if r := b.residents[who.ID]; r != nil && who.User == "" {
		who.User = r.record.User
	}
	b.lifeMu.Unlock()

	e := &explainer{publisher: publisher{broker: b, who: who}, message: m, seen: map[Step]bool{}, turns: map[*pool]*pool{}, credits: map[*int64]*int64{}}
	e.Explanation = Explanation{Topics: []string{}, Deliveries: []Explained{}, Steps: []Step{}}
	e.explaining = e
	e.subject.Begin(m, who.ID, who.User)
	pl := e.makePlan(name)
	if pl.way == byGuess {
		pl = e.guess(pl)
	}
	switch {
	case pl.refusal != nil:
		e.add(Step{Kind: "refused", Text: "refused: " + pl.refusal.Cause})
	case pl.way == toControl:
		e.add(Step{Kind: "dropped", Text: "a control message is run, and never routed"})
	case pl.way == byMatch:
		e.match()
	case pl.filtered:
		e.add(Step{Kind: "dropped", Text: "dropped as filtered: it passes the condition of no bind"})
	default:
		e.read(pl)
	}
	return e.Explanation, nil
}

func (e *explainer) add(step Step) {
	if !e.seen[step] && !e.isFull() {
		e.seen[step], e.Steps = true, append(e.Steps, step)
	}
}

// isFull reports that there is no room for the step that is about to be worded.
func (e *explainer) isFull() bool {
	e.Cut = e.Cut || len(e.Steps) == maxSteps
	return len(e.Steps) == maxSteps
}

// guess is publisher.choose, but makes no topic.
func (e *explainer) guess(pl *plan) *plan {
	name, isNew, err := e.foresee(pl.name, e.message.Payload)
	if err != nil {
		return e.planGuessed(pl, name, err)
	}
	text := "routed by meaning to the open topic " + name
	if isNew {
		text = "no open topic fits, so " + name + " would be made"
	}
	if e.learnsFrom(pl) {
		text += "; the choice would be kept as a learned bind"
	}
	e.add(Step{Kind: "meaning", Text: text})
	return e.planChosen(name)
}

func (e *explainer) match() {
	b := e.broker
	others := b.matches.like(e.who.ID, b.catalogue.Read("", e.message.Payload))
	e.add(Step{Kind: "meaning", Text: fmt.Sprintf("clients whose last %s message means the same: %d", virtualtopic.Match, len(others))})
	b.routeMu.RLock()
	pl := b.planMatched(others)
	b.routeMu.RUnlock()
	e.audience(&pl.own)
}

func (e *explainer) read(pl *plan) {
	e.links = e.broker.directLinks(e.who, pl)
	for _, to := range pl.topics {
		e.Topics = append(e.Topics, to.Actual())
		if e.message.Retain && !pl.neverRetains {
			verb := map[bool]string{true: "clears", false: "becomes"}[len(e.message.Payload) == 0]
			e.add(Step{Kind: "retained", Topic: to.Actual(), Text: "it " + verb + " the retained value"})
		}
	}
	if pl.holds && (pl.heardOnTopic() || !e.message.Retain) {
		text := map[bool]string{true: "it waits behind the held messages", false: "held on disk for the first subscriber"}[pl.heardOnTopic()]
		e.add(Step{Kind: "held", Topic: e.Topics[0], Text: text})
	}
	e.audience(&pl.own)
	e.audience(&pl.others)
	heard := map[string]bool{}
	pl.own.noteTopics(heard)
	pl.others.noteTopics(heard)
	for i, name := range e.Topics {
		if !heard[name] && (i > 0 || !pl.holds) {
			e.add(Step{Kind: "dropped", Topic: name, Text: "no subscriber"})
		}
	}
}

// noteTopics adds the actual topics that have some receiver.
func (a *audience) noteTopics(heard map[string]bool) {
	for i := range a.targets {
		heard[a.targets[i].topic] = true
	}
	s := cmp.Or(a.steered, &steered{})
	for i := range s.choosers {
		heard[s.choosers[i].topic] = true
	}
	for _, g := range s.groups {
		heard[g.topic] = true
	}
	for _, e := range s.exits {
		heard[e.topic] = true
	}
}

func (e *explainer) audience(a *audience) {
	for _, t := range a.targets {
		e.at = t.topic
		e.deliver(t.session.Online(), virtualtopic.Delivery{Client: t.session.ClientID(), Envelope: t.Envelope, Rules: t.rules})
	}
	if a.steered == nil {
		return
	}
	for i := range a.steered.choosers {
		r := &a.steered.choosers[i]
		e.at, e.about = r.topic, r.session.ClientID()
		deliveries := r.decide(&e.publisher)
		if len(deliveries) == 0 {
			e.passOver(e.about, "the message does not pass its condition")
		}
		for _, d := range deliveries {
			e.deliver(r.session.Online(), d)
		}
	}
	for _, g := range a.steered.groups {
		e.at, e.about = g.topic, ""
		e.group(g)
	}
	for _, exit := range a.steered.exits {
		e.at, e.about = exit.topic, ""
		step := Step{Kind: string(exit.Rule.Kind), Topic: e.at, Rule: exit.Rule.ID(), Text: exit.Rule.String() + " queues it"}
		if !virtualtopic.AllHold(&e.publisher, exit.Tests) {
			step.Kind, step.Text = "passed_over", exit.Rule.String()+" is passed over: the message does not pass its condition"
		} else if exit.Rule.Kind == virtualtopic.Proxy {
			step.Text += "; local subscribers and copies get it when the remote sends it back"
		}
		e.add(step)
	}
}

func (e *explainer) passOver(clientID, why string) {
	e.add(Step{Kind: "passed_over", Topic: e.at, Client: clientID, Text: clientID + " is passed over: " + why})
}

func (e *explainer) deliver(online bool, d virtualtopic.Delivery) {
	qos := min(d.QoS, e.message.QoS)
	if qos == message.AtMostOnce && !online {
		e.passOver(d.Client, "it is not connected, and QoS 0 does not wait")
		return
	}
	sent, isDirect := e.links[d.Client]
	if e.Cut = e.Cut || len(e.Deliveries) == maxExplained; len(e.Deliveries) < maxExplained {
		e.Deliveries = append(e.Deliveries, Explained{d.Client, d.Name, e.at, qos, !online, isDirect})
	}
	if e.isFull() {
		return
	}
	for _, rule := range d.Rules {
		e.add(Step{Kind: string(rule.Kind), Topic: e.at, Rule: rule.ID(), Client: d.Client, Text: rule.String() + " gives it to " + d.Client})
	}
	if source := cmp.Or(d.Via.Source, d.Name); source != e.at {
		e.broker.routeMu.RLock()
		e.broker.rules.Follow(source, func(rule *virtualtopic.Rule, _, _ string) {
			e.add(Step{Kind: string(rule.Kind), Topic: e.at, Rule: rule.ID(), Text: rule.String() + " keeps the old name " + source + " alive"})
		})
		e.broker.routeMu.RUnlock()
	}
	text := fmt.Sprintf("%s gets it as %s at QoS %d", d.Client, d.Name, qos)
	if d.Ranking != nil && d.Ranking.Priority != 0 {
		text += fmt.Sprintf(", with priority %d", d.Ranking.Priority)
	}
	if !online {
		text += ", when it returns"
	}
	e.add(Step{Kind: "delivery", Topic: e.at, Client: d.Client, Text: text})
	if isDirect {
		text := fmt.Sprintf("at QoS 0, %s sends it to %s directly; messages on that link so far: %d", e.who.ID, d.Client, sent)
		e.add(Step{Kind: "direct", Topic: e.at, Client: d.Client, Text: text})
	}
}

// rehearse has a group of the explainer's own plan take its turns from a copy.
func (e *explainer) rehearse(g *group) {
	live := g.pools[0]
	live.turnMu.Lock()
	defer live.turnMu.Unlock()
	if e.turns[live] == nil {
		e.turns[live] = &pool{turn: live.turn}
	}
	g.pools = []*pool{e.turns[live]}
	for i := range g.members {
		if m := &g.members[i]; m.credit != nil {
			if e.credits[m.credit] == nil {
				e.credits[m.credit] = new(*m.credit)
			}
			m.credit = e.credits[m.credit]
		}
	}
}

func (e *explainer) group(g *group) {
	step := Step{Kind: "share", Topic: e.at, Text: g.pools[0].label}
	if g.split != nil {
		step = Step{Kind: string(virtualtopic.Split), Topic: e.at, Rule: g.split.ID(), Text: g.split.String()}
	}
	e.rehearse(g)
	wanted, next := g.judge(&e.publisher), g.next()
	switch {
	case !wanted:
		step.Text += " drops it as filtered: it passes no member's condition"
	case next == nil && g.split == nil && e.message.QoS == message.AtMostOnce:
		step.Text += " drops it: no member is connected, and QoS 0 does not wait"
	case next == nil:
		step.Text += " keeps it for the first member that returns"
	case g.sticky():
		step.Text += " picks " + next.session.ClientID() + " for this " + string(g.split.Sticky)
	default:
		step.Text += " picks " + next.session.ClientID() + ", whose turn is next"
	}
	e.add(step)

	why := map[string]string{}
	if g.split != nil {
		for id, weight := range g.split.Weights {
			why[id] = map[bool]string{true: "its weight is 0", false: "it is not subscribed to this topic"}[weight == 0]
		}
	}
	for i := range g.members {
		switch m := &g.members[i]; {
		case m.wants == nil:
			why[m.session.ClientID()] = "the message does not pass its condition"
		case !m.session.Online():
			why[m.session.ClientID()] = "it is not connected"
		default:
			why[m.session.ClientID()] = "only one member gets each message"
		}
	}
	if next != nil {
		delete(why, next.session.ClientID())
		e.deliver(true, *next.wants)
	}
	for _, id := range sortedKeys(why) {
		e.passOver(id, why[id])
	}
}
