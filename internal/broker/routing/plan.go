package routing

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Plan is all that must be done with one publisher's messages on one name. It belongs to the
// goroutine of its Planner. Others may read what never changes in it, and its meters.
type Plan struct {
	// Name is the one that is published to.
	Name     string
	key      string // under which it is cached; Name, but for a republished message
	revision uint64 // of the change log, when the plan was last found valid
	// Own is the audience of the first topic, and Others that of the rest.
	Own, Others Audience
	mapped      *mappedPlan // nil if all receivers get the payload as it is
	// Topics are the actual ones that the messages reach, through binds, forwards and copies.
	Topics []virtualtopic.Topic
	// Names has Name, and then every name of Topics.
	Names []string
	// Births are those of Names under which the messages are to be noted as Sparkplug births.
	Births []string
	// Recorded are those of Topics that record rules take.
	Recorded []RecordedTopic
	// Refusal is set if the messages are not taken.
	Refusal   *message.Refusal
	refusedAt string        // the topic that a bind led to, if that was refused
	unreached *message.Loss // why it has no receiver, if there is more to say than that nobody subscribes
	Kind      Kind
	observeAt int64 // when, by the Router's clock, the catalogue next wants a message
	// Barriers are for a client to wait on before its next message. Each is closed when a proxy has drained.
	Barriers []<-chan struct{}
	// Gate is set if the publisher is a remote's bridge, and the topic one that a bridge here shares with that remote.
	Gate *remotes.Gate

	rules        []*virtualtopic.Rule // those that act on every message
	uncounted    int64                // messages that the rules have yet to count
	lastFollowed string
	oldNames     []oldnames.Use
	noteAt       int64 // when, by the Router's clock, oldNames are next recorded
	switches     int   // those of the Planner, when they last were
	Meter        delivery.Meter
	window       int64 // the traffic measurement that was last told of this plan

	answers []answeredTest // the plan is only for messages that give these answers
	// branches, if set, makes this only an entry in the cache, which leads to the plans for the name.
	branches    *branch
	branchCount int
	cost        int64 // what it takes of the budget

	// Partial is set if it leaves out the receivers that the publisher has reached by direct delivery.
	Partial bool
	// Filtered is set if the messages are for $me, and pass the condition of no bind.
	Filtered  bool
	byMeaning bool // the topic was chosen by meaning, now or for a learned bind
	// MayHold is set if messages may have to wait for a first subscriber, or behind those that do.
	MayHold bool
	// NeverRetains is set because a choice by meaning must not leave a lasting value outside auto/.
	NeverRetains bool
	// Unlearnable is set once a choice for this name could not be stored as a bind.
	Unlearnable bool
}

// A Kind says how a plan finds its receivers.
type Kind uint8

// The kinds.
const (
	Fixed     Kind = iota // they follow from the name
	Control               // there are none, since the message is a command
	ByMeaning             // each message needs a plan of its own, which is Fixed or Chosen
	ByMatch               // each message needs a plan of its own, which is Matched
	Chosen                // they are those of a topic that was chosen by meaning
	Matched               // they are the clients whose last $match message means the same
)

// Refused returns a plan that refuses the messages on a name.
func Refused(name string, refusal *message.Refusal) *Plan { return &Plan{Name: name, Refusal: refusal} }

// Key is the same for the plans that one publisher has for one name, from one moment to another.
func (pl *Plan) Key() string { return cmp.Or(pl.key, pl.Name) }

// NeedsMessage reports whether the receivers depend on the words of each message.
func (pl *Plan) NeedsMessage() bool { return pl.Kind == ByMeaning || pl.Kind == ByMatch }

// IsConditional reports whether the plan is only for the messages that pass and fail certain tests.
func (pl *Plan) IsConditional() bool { return len(pl.answers) > 0 }

// Actual is the first topic that the plan's messages reach or are refused at, if there is one.
func (pl *Plan) Actual() string {
	if len(pl.Topics) > 0 {
		return pl.Topics[0].Actual()
	}
	return pl.refusedAt
}

// HasSubscriber reports whether the first topic has a receiver.
func (pl *Plan) HasSubscriber() bool {
	return pl.Own.size() > 0 || slices.ContainsFunc(pl.MappedAudiences(), func(a *MappedAudience) bool { return a.IsOwn })
}

// Receivers is about how many there are, with those that cost more counted several times.
func (pl *Plan) Receivers() int {
	count := 4 * (len(pl.MappedAudiences()) + len(pl.Republishes()))
	for a := range pl.Audiences() {
		count += a.size()
	}
	return count
}

// Bytes is about how much memory the plan takes.
func (pl *Plan) Bytes() int64 {
	size := 400 + len(pl.key) + 128*pl.Receivers() + 128*len(pl.answers) + 256*len(pl.Recorded)
	for _, t := range pl.Topics {
		size += (64 + len(t.Actual())) * len(t.Names)
	}
	return int64(size)
}

// WithAudiences returns a Partial plan for the same topics. Its messages count for no rule.
func (pl *Plan) WithAudiences(own, others Audience) *Plan {
	return &Plan{Name: pl.Name, Names: pl.Names, Topics: pl.Topics, Own: own, Others: others, mapped: pl.mapped, Partial: true, NeverRetains: pl.NeverRetains}
}

// CountAs has the plan's messages count for the rules and old names of another.
func (pl *Plan) CountAs(other *Plan) {
	pl.rules, pl.oldNames, pl.answers = other.rules, other.oldNames, other.answers
}

// Keeps reports whether a message may be stored other than in a receiver's queue: as a held message or a retained value.
func (pl *Plan) Keeps(m *message.Message) bool {
	return pl.MayHold || m.Retain && !pl.NeverRetains && len(m.Payload) > 0
}

// EachMeter visits the plan's own, and those of its recordings and Dynamic receivers.
func (pl *Plan) EachMeter(visit func(*delivery.Meter)) {
	visit(&pl.Meter)
	for _, t := range pl.Recorded {
		for i := range t.Meters {
			visit(&t.Meters[i])
		}
	}
	for a := range pl.Audiences() {
		d := a.Dynamic()
		for i := range d.Receivers {
			visit(d.Receivers[i].Meter)
		}
		for i := range d.Outbound {
			visit(d.Outbound[i].Meter)
		}
		for _, g := range d.Groups {
			for i := range g.Members {
				visit(g.Members[i].Meter)
			}
		}
	}
}

// ForCounting returns a plan with no receivers, whose messages count for the same rules and old names.
func (pl *Plan) ForCounting() *Plan {
	return &Plan{Name: pl.Name, Topics: pl.Topics, rules: pl.rules, oldNames: pl.oldNames}
}
