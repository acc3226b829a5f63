package virtualtopic

import "github.com/vtmq/vtmq/internal/condition"

// A Test is a condition to be put to a message.
type Test struct {
	// Condition is nil for a learned bind, whose test is whether the message is like the one that it was learned from.
	Condition *condition.Condition
	// Topic is the name that the condition sees, or the actual topic that a learned bind leads to.
	Topic string
	// Rule is nil if the condition came with a SUBSCRIBE.
	Rule *Rule
}

// A Judge puts tests to the message in hand.
type Judge interface {
	Holds(*Test) bool
}

// AllHold reports whether a message passes every one of tests.
func AllHold(judge Judge, tests []Test) bool {
	for i := range tests {
		if !judge.Holds(&tests[i]) {
			return false
		}
	}
	return true
}

func (r *Rule) tests(name string) []Test {
	if r.when == nil && r.Owner != Learned {
		return nil
	}
	return []Test{{r.when, name, r}}
}

// An Inquiry is what resolving a message needs besides its publisher and name. Any field may be nil.
type Inquiry struct {
	// Judge decides the conditions of binds and copies. With none, they all hold.
	Judge Judge
	// LeadsBack reports whether a proxy, which matched this name, would return the message to the broker that it came from.
	LeadsBack func(proxy *Rule, name string) bool
	// Witness is told each step, also of finding who receives the topics.
	Witness func(Step)
}

func (i *Inquiry) holds(rule *Rule, name string) bool {
	return i.Judge == nil || AllHold(i.Judge, rule.tests(name))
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
	Acted         Event = iota // the rule took the message from From to To
	Outranked                  // the rule matches, but another wins
	Returning                  // the proxy would send the message back where it came from
	MayWrite                   // the ACL lets the client write
	MayNotWrite                // it does not
	MayRead                    // the ACL lets the client read
	MayNotRead                 // it does not
	Lent                       // the rule gives the client the right
	OwnMessage                 // the client has subscribed with No Local
	Unlisted                   // the client is in a $share group that the split governs, but not in the split
	FormerMember               // the client was taken out of the split, and has not subscribed anew
	OutsideParent              // the topic does not fit the subscription's parent
	Unheard                    // the rule offers the client To, which none of its filters matches
	Named                      // the client's filter matches several names, and it gets To for Reason; From was published
)

func (i *Inquiry) tell(step Step) {
	if i.Witness != nil {
		i.Witness(step)
	}
}

func (t Topic) tell(step Step) {
	if t.witness != nil {
		step.Topic = t.Actual()
		t.witness(step)
	}
}
