package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/match"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/sharegroup"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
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
	message.PayloadView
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
	// PayloadView is what the step gives or passes on, if some rule maps the message.
	*message.PayloadView

	// These tell apart steps that read the same. PayloadView is made from shape.
	shape *delivery.Shape
	miss  *delivery.Miss
}

// An explainer makes a publisher's plan with the code that routes, and then reads the plan in
// place of delivering by it. It counts nothing and takes no turn.
type explainer struct {
	Explanation
	o       Options
	planner routing.Planner
	message *message.Message
	rules   *virtualtopic.Table // it may be read only while a plan is made
	seen    map[Step]bool
	groups  sharegroup.DryRun
	// stepsBeforePlan is how many steps there were when the latest plan was begun.
	stepsBeforePlan int
	// topic and client are those that conditions are being tested for.
	topic, client string
	links         map[string]int64 // the publisher's direct links for this message
	// reached says of each of Topics whether it has a receiver.
	reached      map[string]bool
	isMapped     bool
	payloadBytes int
}

// Explain says what would become of a message. If who has no user, it gets that of its session.
func (in *Inspector) Explain(who virtualtopic.Client, name string, m *message.Message) (Explanation, error) {
	if err := topic.CheckName(name); err != nil {
		return Explanation{}, fmt.Errorf("topic %q: %w", name, err)
	}
	if info := in.o.Registry.Find(who.ID); info != nil && who.User == "" {
		who.User = info.User
	}
	e := &explainer{o: in.o, planner: in.o.Router.NewPlanner(who), message: m, seen: map[Step]bool{}, reached: map[string]bool{}}
	defer e.planner.Close()
	e.Explanation = Explanation{Topics: []string{}, Deliveries: []Explained{}, Steps: []Step{}}
	e.planner.Tracer, e.planner.Message.Trace = e, e.condition
	e.planner.Begin(m)
	pl := e.planner.NewPlan(name)
	if pl.Kind == routing.ByMeaning {
		pl = e.byMeaning(pl)
	}
	prepared, refusal := new(routing.Prepared), pl.Refusal
	if e.isMapped = pl.IsMapped(); e.isMapped && refusal == nil {
		e.programs(pl)
		prepared = e.planner.Prepare(pl, in.o.Retained.MadeFrom)
		refusal = prepared.Refusal
	}
	switch {
	case refusal != nil:
		e.add(Step{Kind: "refused", Text: "refused: " + refusal.Cause})
	case pl.Kind == routing.Control:
		e.add(Step{Kind: "dropped", Text: "a control message is run, and never routed"})
	case pl.Kind == routing.ByMatch:
		others := in.o.Matches.Like(who.ID, in.o.Catalogue.Embed(in.o.Catalogue.Analyze("", m.Payload)), time.Now())
		e.add(Step{Kind: "meaning", Text: fmt.Sprintf("clients whose last %s message means the same: %d", virtualtopic.Match, len(others))})
		e.audience(&in.o.Router.PlanMatched(match.Clients(others...)).Own)
	case pl.Filtered:
		e.add(Step{Kind: "dropped", Text: "dropped as filtered: it passes the condition of no bind"})
	default:
		e.plan(pl, prepared)
	}
	e.finishSteps()
	return e.Explanation, nil
}

// finishSteps adds the payloads, and puts the steps of programs, which know a topic by any name, under the actual one.
func (e *explainer) finishSteps() {
	e.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		for i := range e.Steps {
			if step := &e.Steps[i]; step.Topic != "" {
				step.Topic = table.Actual(step.Topic)
			}
		}
	})
	for i := range e.Steps {
		if step := &e.Steps[i]; step.shape != nil {
			step.PayloadView, step.shape, step.miss = new(e.view(step.shape.Payload)), nil, nil
		}
	}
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

// byMeaning returns the plan for the topic that would be chosen.
func (e *explainer) byMeaning(pl *routing.Plan) *routing.Plan {
	name, isNew, err := e.planner.PreviewTopic(pl, e.message.Payload)
	if err != nil {
		return routing.Refused(pl.Name, message.AsRefusal(err, message.Rejected))
	}
	text := "routed by meaning to the open topic " + name
	if isNew {
		text = "no open topic fits, so " + name + " would be made"
	}
	if e.planner.ShouldLearn(pl) {
		text += "; the choice would be kept as a learned bind"
	}
	e.add(Step{Kind: "meaning", Text: text})
	return e.planner.PlanChosen(name)
}

func (e *explainer) plan(pl *routing.Plan, prepared *routing.Prepared) {
	e.links = e.o.Direct.Links(e.planner.Who.ID, pl)
	if pl.MayHold && (pl.HasSubscriber() || !e.message.Retain) {
		text := map[bool]string{true: "it waits behind the held messages", false: "held on disk for the first subscriber"}[pl.HasSubscriber()]
		e.add(Step{Kind: "held", Topic: pl.Actual(), Text: text})
	}
	retains := e.message.Retain && !pl.NeverRetains
	e.receivers(pl, retains)
	e.republished(prepared, retains)
	for i, name := range e.Topics {
		if !e.reached[name] && (i > 0 || !pl.MayHold) {
			e.add(Step{Kind: "dropped", Topic: name, Text: "no subscriber"})
		}
	}
}

// receivers words what a plan does with the current shape.
func (e *explainer) receivers(pl *routing.Plan, retains bool) {
	for _, to := range pl.Topics {
		if _, known := e.reached[to.Actual()]; !known {
			e.Topics, e.reached[to.Actual()] = append(e.Topics, to.Actual()), false
		}
		if retains {
			verb := map[bool]string{true: "clears", false: "becomes"}[len(e.current().Payload) == 0]
			e.add(Step{Kind: "retained", Topic: to.Actual(), Text: "it " + verb + " the retained value"})
		}
	}
	e.audience(&pl.Own)
	e.audience(&pl.Others)
	for _, a := range pl.MappedAudiences() {
		e.mappedAudience(a)
	}
	e.recorders(pl)
}

func (e *explainer) turnTo(actual, clientID string) {
	e.topic, e.client, e.reached[actual] = actual, clientID, true
}

// audience words what each receiver would get.
func (e *explainer) audience(a *routing.Audience) {
	for _, t := range a.Targets {
		e.turnTo(t.Topic, "")
		e.deliver(t.Session, virtualtopic.Delivery{Client: t.Session.ClientID(), Envelope: t.Envelope, Rules: t.Rules})
	}
	dynamic := a.Dynamic()
	for i := range dynamic.Receivers {
		r := &dynamic.Receivers[i]
		e.turnTo(r.Topic, r.Session.ClientID())
		deliveries := r.Deliveries(&e.planner.Message)
		if len(deliveries) == 0 {
			e.passOver(e.client, "the message does not pass its condition")
		}
		for _, d := range deliveries {
			e.deliver(r.Session, d)
		}
	}
	for _, g := range dynamic.Groups {
		e.turnTo(g.Topic, "")
		e.group(g)
	}
	for _, o := range dynamic.Outbound {
		e.turnTo(o.Topic, "")
		step := e.carrying(Step{Kind: string(o.Rule.Kind), Topic: e.topic, Rule: o.Rule.ID(), Text: o.Rule.String() + " queues it"})
		if !virtualtopic.AllHold(&e.planner.Message, o.Tests) {
			step.Kind, step.shape, step.Text = "passed_over", nil, o.Rule.String()+" is passed over: the message does not pass its condition"
		} else if o.Rule.Kind == virtualtopic.Proxy {
			step.Text += "; local subscribers and copies get it when the remote sends it back"
		}
		e.add(step)
	}
}

func (e *explainer) passOver(clientID, why string) {
	e.add(Step{Kind: "passed_over", Topic: e.topic, Client: clientID, Text: clientID + " is passed over: " + why})
}

func (e *explainer) deliver(to *session.Session, d virtualtopic.Delivery) {
	qos, online := min(d.QoS, e.message.QoS), to.Online()
	if !online && !to.QueuesOffline(qos) {
		e.passOver(d.Client, "it is not connected, and QoS 0 does not wait")
		return
	}
	sent, isDirect := e.links[d.Client]
	if e.Cut = e.Cut || len(e.Deliveries) == maxExplained; len(e.Deliveries) < maxExplained {
		e.Deliveries = append(e.Deliveries, Explained{d.Client, d.Name, e.topic, qos, !online, isDirect, e.view(e.current().Payload)})
	}
	if e.isFull() {
		return
	}
	for _, rule := range d.Rules {
		e.add(Step{Kind: string(rule.Kind), Topic: e.topic, Rule: rule.ID(), Client: d.Client, Text: rule.String() + " gives it to " + d.Client})
	}
	if source := cmp.Or(d.Via.Source, d.Name); source != e.topic {
		e.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
			table.Follow(source, func(rule *virtualtopic.Rule, _, _ string) {
				e.add(Step{Kind: string(rule.Kind), Topic: e.topic, Rule: rule.ID(), Text: rule.String() + " keeps the old name " + source + " alive"})
			})
		})
	}
	text := fmt.Sprintf("%s gets it as %s at QoS %d", d.Client, d.Name, qos)
	if d.Ranking != nil && d.Ranking.Priority != 0 {
		text += fmt.Sprintf(", with priority %d", d.Ranking.Priority)
	}
	if !online {
		text += ", when it returns"
	}
	e.add(e.carrying(Step{Kind: "delivery", Topic: e.topic, Client: d.Client, Text: text}))
	if isDirect {
		text := fmt.Sprintf("at QoS 0, %s sends it to %s directly; messages on that link so far: %d", e.planner.Who.ID, d.Client, sent)
		e.add(Step{Kind: "direct", Topic: e.topic, Client: d.Client, Text: text})
	}
}

func (e *explainer) group(g *sharegroup.Group) {
	step := Step{Kind: "share", Topic: e.topic, Text: g.Queues[0].Label}
	if g.Split != nil {
		step = Step{Kind: string(virtualtopic.Split), Topic: e.topic, Rule: g.Split.ID(), Text: g.Split.String()}
	}
	next, wanted := e.groups.Pick(g, &e.planner.Message)
	miss := g.WorstMiss(&e.planner.Message)
	switch {
	case !wanted && miss != nil:
		step.Text += " has no member that could take it"
		defer e.settle(miss)
	case !wanted:
		step.Text += " drops it as filtered: it passes no member's condition"
	case next == nil && g.Split == nil && e.message.QoS == message.AtMostOnce && !e.o.Shared.QueueQoS0:
		step.Text += " drops it: no member is connected, and QoS 0 does not wait"
	case next == nil:
		step.Text += " keeps it for the first member that returns"
	case g.IsSticky():
		step.Text += " picks " + next.Session.ClientID() + " for this " + string(g.Split.Sticky)
	default:
		step.Text += " picks " + next.Session.ClientID() + ", whose turn is next"
	}
	e.add(step)

	why := map[string]string{}
	if g.Split != nil {
		for id, weight := range g.Split.Weights {
			why[id] = map[bool]string{true: "its weight is 0", false: "it is not subscribed to this topic"}[weight == 0]
		}
	}
	for i := range g.Members {
		m := &g.Members[i]
		switch misses := e.planner.Message.Mapped(m.Mapping).Misses; {
		case m.Delivery == nil && len(misses) > 0:
			why[m.Session.ClientID()] = whyMissed(misses[0])
		case m.Delivery == nil:
			why[m.Session.ClientID()] = "the message does not pass its condition"
		case !m.Session.Online():
			why[m.Session.ClientID()] = "it is not connected"
		default:
			why[m.Session.ClientID()] = "only one member gets each message"
		}
	}
	if next != nil {
		delete(why, next.Session.ClientID())
		next.EachShape(&e.planner.Message, func() { e.deliver(next.Session, *next.Delivery) })
	}
	for _, id := range slices.Sorted(maps.Keys(why)) {
		e.passOver(id, why[id])
	}
}
