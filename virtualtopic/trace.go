package virtualtopic

import "github.com/vtmq/vtmq/internal/condition"

// A Test is a condition to be evaluated on a message.
type Test struct {
	// Condition is nil for a learned bind, whose test is whether the message is like the one that it was learned from.
	Condition *condition.Condition
	// Topic is the name that the condition sees, or the actual topic that a learned bind leads to.
	Topic string
	// Rule is nil if the condition came with a SUBSCRIBE.
	Rule *Rule
	// Mapping is set for a bind on a name of another shape, and ends with the condition. The test holds unless that filters everything out.
	Mapping *Mapping
}

// An Evaluator evaluates tests on the message that is being routed.
type Evaluator interface {
	Holds(*Test) bool
}

// AllHold reports whether a message passes every one of tests.
func AllHold(evaluator Evaluator, tests []Test) bool {
	for i := range tests {
		if !evaluator.Holds(&tests[i]) {
			return false
		}
	}
	return true
}

func (r *Rule) tests(name string) []Test {
	if r.when == nil && r.Owner != Learned {
		return nil
	}
	if r.when != nil {
		name = nameIn(r.ownTenant(), name)
	}
	return []Test{{Condition: r.when, Topic: name, Rule: r}}
}

// ResolveOptions are what resolving a message needs besides its publisher and name. Any field may be nil.
type ResolveOptions struct {
	// Evaluator decides the conditions of binds and copies. With none, they all hold.
	Evaluator Evaluator
	// LoopsBack reports whether a proxy, which matched this name, would return the message to the broker that it came from.
	LoopsBack func(proxy *Rule, name string) bool
	// Republish is given each bind and copy that makes new messages.
	Republish func(*Republish)
	// Trace is called for each step, including those of finding the topics' recipients.
	Trace func(Step)
}

func (o *ResolveOptions) holds(rule *Rule, name string) bool {
	return o.Evaluator == nil || AllHold(o.Evaluator, rule.tests(name))
}

// holdsAfter is holds for the messages that input makes, if that is not nil.
func (o *ResolveOptions) holdsAfter(input *Mapping, rule *Rule, name string) bool {
	if input == nil || rule.when == nil || o.Evaluator == nil {
		return o.holds(rule, name)
	}
	return o.Evaluator.Holds(&Test{rule.when, name, rule, input})
}

// A Step is one decision on a message's way.
type Step struct {
	Event Event
	Rule  *Rule
	// Topic is the actual topic that the message is on. It is empty before it reaches one.
	Topic string
	// From and To are the names before and after a rule. A right is to From.
	From, To string
	Client   Client
	Reason   NameReason // of Named
}

// An Event is what a Step decided.
type Event uint8

// The events.
const (
	Applied          Event = iota // the rule took the message from From to To
	Outranked                     // the rule matches, but another wins
	ProxyLoop                     // the proxy would send the message back where it came from
	MayWrite                      // the ACL lets the client write
	MayNotWrite                   // it does not
	MayRead                       // the ACL lets the client read
	MayNotRead                    // it does not
	AccessLent                    // the rule gives the client the right
	OwnMessage                    // the client has subscribed with No Local
	Unlisted                      // the client is in a $share group that the split governs, but not in the split
	FormerMember                  // the client was taken out of the split, and has not subscribed anew
	OutsideParent                 // the topic does not fit the subscription's parent
	NoMatchingFilter              // the rule offers the client To, which none of its filters matches
	NameChosen                    // the client's filter matches several names, and it gets To for Reason; From was published
)

func (o *ResolveOptions) traceStep(step Step) {
	if o.Trace != nil {
		o.Trace(step)
	}
}

func (t Topic) traceStep(step Step) {
	if t.trace != nil {
		step.Topic = t.Actual()
		t.trace(step)
	}
}
