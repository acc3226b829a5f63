package routing

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/sparkplug"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// SomeClient stands for a publisher that is not named.
const SomeClient = "(some client)"

// A Planner makes and keeps the plans of one publisher, and holds its current message. It belongs
// to one goroutine, which calls Flush before it blocks and Close at the end.
type Planner struct {
	// Who is zero for the broker itself.
	Who virtualtopic.Client
	// Remote is set if the messages come from that remote.
	Remote string
	// Unnamed is set if the broker chose the client's ID.
	Unnamed bool
	// Tracer is set if the messages are only explained.
	Tracer Tracer
	// Message must have its Subject begun before a plan is asked for, since conditions shape plans.
	Message delivery.Message

	router                               *Router
	plans, chosenPlans, republishedPlans cache
	prepared                             *Prepared // that of the current message, if its plan is mapped
	assumed                              *Plan     // if set, there is no message, and conditions are answered as they were for this plan
	key                                  []byte
	used                                 []*Plan // those with messages to count
	switches                             int     // how often it has switched between the names of a forward
	switchRate                           *rate.Limiter
	outline                              []byte
	choices                              *catalogue.Choices // nil until it is routed by meaning
}

// A Tracer is told of each decision that goes into a plan, while the table stands still.
type Tracer interface {
	// Planning comes first, with the table that the plan is made from. If again is set, the plan is
	// being made anew, and what was told since the last call does not count.
	Planning(rules *virtualtopic.Table, again bool)
	Step(virtualtopic.Step)
	// Learned is told whether a learned bind holds for the message.
	Learned(test *virtualtopic.Test, holds bool)
}

// NewPlanner returns one for a publisher. It must not be copied once it is in use.
func (r *Router) NewPlanner(who virtualtopic.Client) Planner {
	return Planner{Who: who, router: r, Message: delivery.Message{Shared: r.shared}}
}

// IsBroker reports whether the publisher is no client.
func (p *Planner) IsBroker() bool { return p.Who.ID == "" }

// Begin makes m the message that conditions are tested on.
func (p *Planner) Begin(m *message.Message) {
	p.Message.SetSubject(m, p.Who)
	p.prepared = nil
}

// Plan returns a plan for the current message that is valid now. It fails if name is not a topic name.
func (p *Planner) Plan(name []byte) (*Plan, error) {
	if pl := p.cached(&p.plans, name); pl != nil {
		return pl, nil
	}
	text := string(name)
	if err := topic.CheckName(text); err != nil {
		code := message.MalformedPacket // [MQTT-1.5.4-1] [MQTT-1.5.4-2]
		if text == "" {
			code = message.ProtocolError
		} else if topic.HasWildcard(text) {
			code = message.TopicInvalid
		}
		return nil, message.AsRefusal(err, code)
	}
	return p.keep(&p.plans, p.NewPlan(text)), nil
}

// Renew returns pl, or what has taken its place. It also renews the plans for the messages that its binds and copies make.
func (p *Planner) Renew(pl *Plan) *Plan {
	if pl = p.renew(pl); pl.IsMapped() {
		return p.renewRepublished(pl)
	}
	return pl
}

func (p *Planner) renew(pl *Plan) *Plan {
	switch {
	case pl.Kind == Matched || pl.Refusal != nil || p.IsValid(pl):
		return pl
	case pl.Kind == Chosen:
		return p.PlanChosen(pl.Name)
	}
	pl, _ = p.Plan([]byte(pl.Name)) // the name has been checked
	return pl
}

// IsValid reports whether a plan is still the one that would be made now.
func (p *Planner) IsValid(pl *Plan) bool {
	return pl.revision == p.router.changes.revision.Load() || p.router.outlivesChanges(pl, &pl.revision, p.Who)
}

// NewPlan plans for a valid topic name, and keeps nothing.
func (p *Planner) NewPlan(name string) *Plan {
	if p.Remote != "" {
		return p.newPlan(name, p.resolveFromRemote)
	}
	return p.newPlan(name, p.resolvePublished)
}

// A draft is one attempt at a plan, made while routing stands still.
type draft struct {
	*Plan
	table *virtualtopic.Table
	facts *inquiry
	again bool // there has been one before
}

// plan has fill make drafts until one rests only on true answers. The plan has the revision of the first draft,
// which came before every answer, so any change to those ends it. hold is locked for each draft.
func (r *Router) plan(name string, hold sync.Locker, fill func(draft)) (pl *Plan) {
	var revision uint64
	r.inquire(func(in *inquiry) {
		hold.Lock()
		defer hold.Unlock()
		again := pl != nil
		if !again {
			revision = r.changes.revision.Load()
		}
		pl = &Plan{Name: name, key: name, revision: revision}
		fill(draft{pl, r.rules.Knowing(in), in, again})
	})
	return pl
}

// afterFollowUps read-locks the Router at a moment when no Subscribe or Apply is unfinished.
type afterFollowUps struct{ router *Router }

func (l afterFollowUps) Lock() {
	l.router.planning.RLock()
	defer l.router.planning.RUnlock()
	l.router.mu.RLock()
}

func (l afterFollowUps) Unlock() { l.router.mu.RUnlock() }

// newPlan has resolve find the topics, and adds their receivers.
func (p *Planner) newPlan(name string, resolve func(draft)) *Plan {
	r, delivers := p.router, false
	pl := r.plan(name, afterFollowUps{r}, func(pl draft) {
		if p.Tracer != nil {
			p.Tracer.Planning(pl.table, pl.again)
		}
		resolve(pl)
		if delivers = pl.Refusal == nil && !pl.Filtered && len(pl.Topics) > 0 && !pl.NeedsMessage(); delivers {
			p.addReceivers(pl.Plan)
		}
		pl.unreached = p.findWhyUnreached(pl.Plan)
	})
	// If the held messages are handed over meanwhile, that is a later change, which ends this plan.
	pl.MayHold = delivers && r.mayHold(pl)
	return pl
}

var errClientBind = message.Refuse(message.NotAuthorized, "an ACL hook decides on rights here, so only an operator's bind can carry messages")

// resolvePublished applies the binds, forwards and copies to a name that a client or the broker publishes to.
func (p *Planner) resolvePublished(pl draft) {
	r, name := p.router, pl.Name
	err := r.CheckName(name)
	switch root := topic.Root(name); {
	case err != nil:
		pl.Refusal = message.AsRefusal(err, message.TopicInvalid)
	case root == virtualtopic.Control:
		pl.Kind = Control
	case root == virtualtopic.Auto:
		pl.Kind = ByMeaning
	case virtualtopic.Reserved(topic.Local(name)) && root != virtualtopic.Me && name != virtualtopic.Match && !p.IsBroker() && !virtualtopic.IsBridgeState(topic.Local(name)):
		pl.Refusal = message.Refuse(message.NotAuthorized, "clients cannot publish to %s", message.Clip(name))
	default:
		pl.Topics, err = pl.table.Resolve(p.Who, name, p.resolveOptions(pl))
		pl.byMeaning = len(pl.Topics) > 0 && pl.Topics[0].Bind != nil && pl.Topics[0].Bind.Owner == virtualtopic.Learned
		switch {
		case errors.Is(err, virtualtopic.ErrLearnedDenied):
			pl.Kind = ByMeaning
		case errors.Is(err, virtualtopic.ErrFiltered):
			pl.Filtered = true
		case err != nil:
			pl.Refusal = message.AsRefusal(err, message.Rejected)
			if bound, ok := errors.AsType[*virtualtopic.BoundError](err); ok {
				pl.refusedAt = bound.To
			}
		case r.noClientBinds && len(pl.Topics) > 0 && pl.Topics[0].Bind != nil && pl.Topics[0].Bind.Owner == virtualtopic.ByClient:
			pl.Topics, pl.Refusal = nil, errClientBind
		case name == virtualtopic.Match:
			pl.Kind = ByMatch
		case len(pl.Topics) == 0 && !pl.IsMapped(), pl.byMeaning && !pl.facts.isOpen(pl.Topics[0].Names):
			pl.Kind = ByMeaning // also when a learned bind's topic has since been closed
		}
	}
}

// resolveChosen is for a topic that was chosen by meaning.
func (p *Planner) resolveChosen(pl draft) {
	pl.Kind, pl.byMeaning = Chosen, true
	var err error
	if pl.Topics, err = pl.table.ResolveChosen(p.Who, pl.Name, p.resolveOptions(pl)); err != nil {
		pl.Refusal = message.AsRefusal(err, message.Rejected)
	}
}

func (p *Planner) resolveOptions(pl draft) virtualtopic.ResolveOptions {
	o := virtualtopic.ResolveOptions{
		Evaluator: planEvaluator{p, pl},
		Republish: func(r *virtualtopic.Republish) { pl.setMapped().republishes = append(pl.Republishes(), r) },
		LoopsBack: func(proxy *virtualtopic.Rule, name string) bool {
			return p.router.topology.LoopsBack(proxy, name, p.Who.ID)
		},
	}
	if p.Tracer != nil {
		o.Trace = p.Tracer.Step
	}
	return o
}

// addReceivers finishes a plan that has its topics.
func (p *Planner) addReceivers(pl *Plan) {
	pl.Names = []string{pl.Name}
	p.router.addTopic(pl, &pl.Own, pl.Topics[0], p.Who, p.Remote)
	if t := p.router.topology; t.HasPeers() && !p.IsBroker() {
		pl.Gate = t.GateFor(p.Who.ID, p.router.rules.Crossings(pl.Topics[0].Names))
	}
	for _, to := range pl.Topics[1:] {
		p.router.addTopic(pl, &pl.Others, to, p.Who, p.Remote)
	}
	if p.router.addRecorders(pl, p.Who); pl.mapped != nil {
		pl.mapped.byMapping = nil
	}
	// Each rule counts a message once.
	slices.SortFunc(pl.rules, func(a, b *virtualtopic.Rule) int { return cmp.Compare(a.Number, b.Number) })
	pl.rules = slices.Clone(slices.Compact(pl.rules))
	pl.NeverRetains = pl.byMeaning && (len(pl.Republishes()) > 0 ||
		slices.ContainsFunc(pl.Topics, func(t virtualtopic.Topic) bool { return !catalogue.IsAuto(t.Actual()) }))
}

// addTopic adds a topic's receivers to a, and the rules that always act for them to pl. mu is held.
func (r *Router) addTopic(pl *Plan, a *Audience, to virtualtopic.Topic, publisher virtualtopic.Client, remote string) {
	pl.Names = append(pl.Names, to.Names...)
	if pl.rules = append(append(pl.rules, to.Copies...), to.Forwards...); to.Bind != nil {
		pl.rules = append(pl.rules, to.Bind)
	}
	if to.Arrival != nil {
		pl.rules = append(pl.rules, to.Arrival)
	}
	if use, ok := oldnames.UseOf(to); ok {
		pl.oldNames = append(pl.oldNames, use)
	}
	addOutbound := func(target virtualtopic.PushTarget) {
		d := pl.audienceFor(a, target.Mapping).addDynamic()
		d.Outbound = append(d.Outbound, Outbound{target, to.Actual(), new(delivery.Meter), r.outlets[target.Rule.Lineage], r, publisher})
	}
	if to.Proxy != nil { // local receivers get the message when the remote sends it back
		addOutbound(virtualtopic.PushTarget{Rule: to.Proxy, Name: to.ProxiedAs, Mapping: to.ProxyMapping()})
		return
	}
	for _, name := range to.Names {
		if sparkplug.IsBirth(name) && to.ShapeOf(name) == nil {
			pl.Births = append(pl.Births, name)
		}
	}
	for _, b := range r.barriers {
		if slices.ContainsFunc(to.Names, b.proxy.Matches) {
			pl.Barriers = append(pl.Barriers, b.done)
		}
	}
	deliveries, groups := r.rules.Recipients(&r.subscriptions, publisher.ID, to)
	bridges, deliveries := r.bridgeTargets(to, remotes.Origin{ClientID: publisher.ID, Remote: remote}, deliveries)
	for _, d := range deliveries {
		if remote != "" && r.topology.HasHad(r.rules, remote, pl.Name, d.Client) {
			continue
		}
		if r.addDelivery(pl.audienceFor(a, d.Mapping), to.Actual(), d); d.Conditional == nil {
			r.addRulesOf(pl, to, d)
		}
	}
	for _, found := range groups {
		d, g := pl.audienceFor(a, found.Mapping).addDynamic(), r.group(found, to.Actual(), publisher)
		if d.Groups = append(d.Groups, g); g.IsMapped {
			pl.setMapped()
		}
	}
	for _, target := range append(to.Pushes(), bridges...) {
		addOutbound(target)
	}
}

func (r *Router) addDelivery(a *Audience, actual string, d virtualtopic.Delivery) {
	if d.Conditional == nil {
		a.Targets = append(a.Targets, Target{r.sessions[d.Client], d.Envelope, actual, d.Rules})
		return
	}
	dynamic := a.addDynamic()
	dynamic.Receivers = append(dynamic.Receivers, delivery.NewReceiver(r.sessions[d.Client], actual, d))
}

// addRulesOf lists the rules that take a plan's messages from a topic to a client, with the forwards that keep its name alive.
func (r *Router) addRulesOf(pl *Plan, to virtualtopic.Topic, d virtualtopic.Delivery) {
	if d.Mapping == nil || d.Mapping.Rule.Kind != virtualtopic.Subscribe {
		pl.rules = append(pl.rules, d.Rules...)
	}
	if name := d.Source(); name != to.Actual() && name != pl.lastFollowed {
		pl.lastFollowed = name
		r.rules.Follow(name, func(rule *virtualtopic.Rule, _, _ string) { pl.rules = append(pl.rules, rule) })
	}
}

func (r *Router) mayHold(pl *Plan) bool {
	if pl.HasSubscriber() {
		return r.hasHeld(pl.Topics[0].Names)
	}
	if !pl.byMeaning {
		return false
	}
	settings := r.catalogue.Settings()
	return settings.Hold > 0 && settings.MaxHeld > 0
}

// PlanTopic plans for a message that has waited: for the receivers of one topic, with no binds or copies.
// The message has the shape of the origin's name.
// It may be called inside a commit, and so cannot wait for a follow-up.
func (r *Router) PlanTopic(origin storage.Origin) *Plan {
	return r.plan(origin.Topic, r.mu.RLocker(), func(pl draft) {
		to := pl.table.Topic(r.rules.Actual(origin.Topic), "").InShapeOf(origin.Topic)
		to.Proxy, to.ProxiedAs = r.rules.ProxyOf(to.Names)
		to.Bridges = to.BridgesOut(virtualtopic.ResolveOptions{})
		pl.Topics = []virtualtopic.Topic{to}
		r.addTopic(pl.Plan, &pl.Own, to, origin.Client, "")
	})
}

// PlanMatched plans a $match message for some clients.
func (r *Router) PlanMatched(clients []virtualtopic.Client) *Plan {
	return r.plan(virtualtopic.Match, afterFollowUps{r}, func(pl draft) {
		pl.Kind = Matched
		to := r.rules.Topic(virtualtopic.Match, virtualtopic.Match) // it has no other name, and fits no phrase
		for _, who := range clients {
			if r.subscriptions.ClientByID(who.ID) != who {
				continue
			}
			for _, d := range to.Deliveries(r.subscriptions.Subscriber(who, r.subscriptions.Of(who.ID))) {
				r.addDelivery(&pl.Own, virtualtopic.Match, d)
			}
		}
	})
}

// Count notes messages that go by a plan. The shared counters are touched only at the next Flush.
func (p *Planner) Count(pl *Plan, messages int64) {
	if pl.uncounted += messages; pl.uncounted == messages {
		p.used = append(p.used, pl)
	}
}

// Flush counts the publisher's messages, and writes out what they have caused to be sent.
func (p *Planner) Flush() {
	r := p.router
	for i, pl := range p.used {
		delivery.CountRules(pl.rules, pl.uncounted)
		for i := range pl.answers {
			if test := &pl.answers[i]; test.answer == delivery.Unknown {
				r.shared.CountFailures(&test.Test, pl.uncounted)
			}
		}
		if window := r.shared.MeterWindow.Load(); window != 0 && (!p.IsBroker() || p.Remote != "") {
			if pl.window != window {
				pl.window = window
				r.onTraffic(Sighting{pl, p.label(), p.Who, p.Remote, pl.revision})
			}
			pl.Meter.Add(pl.uncounted)
		}
		pl.uncounted, p.used[i] = 0, nil
	}
	p.used, p.prepared = p.used[:0], nil
	p.Message.ForgetShapes()
	p.Message.Out.Flush()
}

// label names the publisher in the graph of traffic.
func (p *Planner) label() string {
	if p.Unnamed {
		return oldnames.Unnamed
	}
	return cmp.Or(p.Who.ID, RemoteLabel(p.Remote))
}

// Close flushes, and gives up the plans.
func (p *Planner) Close() {
	p.Flush()
	p.router.budget.clear(&p.plans)
	p.router.budget.clear(&p.chosenPlans)
	p.router.budget.clear(&p.republishedPlans)
}
