package broker

import (
	"github.com/vtmq/vtmq/virtualtopic"
)

// An answer is the result of a test.
type answer uint8

const (
	no answer = iota
	yes
	unknown // it could not be evaluated, which counts as no
)

func (p *publisher) ask(test *virtualtopic.Test) answer {
	if test.Condition == nil {
		return p.askLike(test, nil)
	}
	holds, err := p.subject.Test(test.Condition, test.Topic)
	if p.explaining != nil {
		p.explaining.tested(test, holds, err)
	}
	switch {
	case err != nil:
		return unknown
	case holds:
		return yes
	}
	return no
}

// Holds implements virtualtopic.Evaluator for the message in hand, and counts the failures.
func (p *publisher) Holds(test *virtualtopic.Test) bool {
	got := p.ask(test)
	if got == unknown && p.explaining == nil {
		p.broker.countFailures(test, 1)
	}
	return got == yes
}

func (b *Broker) countFailures(test *virtualtopic.Test, messages int64) {
	if b.conditionFailures.Add(messages); test.Rule != nil {
		test.Rule.Counts.Failures.Add(messages)
	}
}

// A quietJudge looks ahead at what Holds will say, and counts nothing.
type quietJudge publisher

func (j *quietJudge) Holds(test *virtualtopic.Test) bool { return (*publisher)(j).ask(test) == yes }

// An answered is a test of a bind or copy, with the answer that a plan is for.
type answered struct {
	virtualtopic.Test
	answer answer
}

// A planJudge notes the tests that shape a plan.
type planJudge struct {
	publisher *publisher
	plan      *plan
}

func (j planJudge) Holds(test *virtualtopic.Test) bool {
	got := j.publisher.ask(test)
	j.plan.asked = append(j.plan.asked, answered{*test, got})
	return got == yes
}

// maxBranches is how many plans are kept for one name. Past it they are all made again.
const maxBranches = 256

// A fork leads a message to the plan for its answers, where binds or copies have conditions.
// So the rules are resolved once for each way through them, and not for each message.
type fork struct {
	test virtualtopic.Test
	next [unknown + 1]*fork
	plan *plan // at the end of a way
	// outlines is set where the test is that of a learned bind.
	outlines *outlineCache
}

// follow returns nil if no message has gone this way before.
func (p *publisher) follow(f *fork) *plan {
	for f != nil && f.plan == nil {
		if f.outlines != nil {
			f = f.next[p.askLike(&f.test, f.outlines)]
		} else {
			f = f.next[p.ask(&f.test)]
		}
	}
	if f == nil {
		return nil
	}
	return f.plan
}

// graft adds a plan at the end of its way. It fails if the forks were made under other rules.
func graft(at **fork, pl *plan) bool {
	for _, step := range pl.asked {
		if *at == nil {
			if *at = (&fork{test: step.Test}); step.Condition == nil {
				(*at).outlines = new(outlineCache)
			}
		} else if (*at).test != step.Test {
			return false
		}
		at = &(*at).next[step.answer]
	}
	*at = &fork{plan: pl}
	return true
}
