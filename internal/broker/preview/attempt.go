package preview

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An attempt takes one message through the rules as they would be, and counts nothing.
type attempt struct {
	*trials
	planner routing.Planner
	source  *routing.Recent
	origin  origin
	// testFailure is why the latest condition could not be evaluated, or nil.
	testFailure error
	// passedOver has the tests of the binds that the latest resolving has left out.
	passedOver []virtualtopic.Test
}

// An origin is where a message that is tried has been kept.
type origin uint8

const (
	fromRecent origin = iota
	fromRetained
	fromRecording
)

// A sampleKey tells that a rule has met a message already, as it does one that is both retained and recent.
type sampleKey struct {
	rule         *virtualtopic.Rule
	name, client string
	payload      uint64
}

var payloadSeed = maphash.MakeSeed()

type resolver func(*virtualtopic.Table, virtualtopic.ResolveOptions) ([]virtualtopic.Topic, error)

func (t *trials) try(m *routing.Recent, from origin) {
	a := &attempt{trials: t, planner: t.router.NewPlanner(m.Publisher), source: m, origin: from}
	defer a.planner.Close()
	a.planner.Message.Trace = func(_ *virtualtopic.Test, _ bool, err error) { a.testFailure = err }
	a.planner.Begin(&m.Message)
	a.follow(func(table *virtualtopic.Table, o virtualtopic.ResolveOptions) ([]virtualtopic.Topic, error) {
		return table.Resolve(m.Publisher, m.Name, o)
	})
	a.testConditions()
	if from != fromRecent { // it stays on its topic, whatever binds there are
		a.follow(func(table *virtualtopic.Table, o virtualtopic.ResolveOptions) ([]virtualtopic.Topic, error) {
			return table.ResolveChosen(m.Publisher, m.Name, o)
		})
	}
}

// testConditions tries the rules that do not map, if they are for the message's own topic.
func (a *attempt) testConditions() {
	after := a.change.After
	to := after.Topic(after.Actual(a.source.Name), a.source.Name)
	for rule := range a.byRule {
		if e, ok := to.Tested(rule, a.source.Publisher); ok && !rule.Maps() {
			a.meet(e, nil)
		}
	}
}

// Holds implements virtualtopic.Evaluator. The test of a learned bind is taken to hold.
func (a *attempt) Holds(test *virtualtopic.Test) bool {
	holds := test.Condition == nil || a.planner.Message.Holds(test)
	if !holds && test.Rule.Maps() {
		a.passedOver = append(a.passedOver, *test)
	}
	return holds
}

func (t *trials) isOver() bool {
	over := time.Now().After(t.deadline)
	if over {
		t.Warn("programs were tried for %s, which was not enough for all recent messages", maxTrialTime)
	}
	return over
}

// follow tries the rules that the current shape meets, and goes on with what binds and copies make of it.
func (a *attempt) follow(resolve resolver) {
	if a.isOver() {
		return
	}
	var encounters []virtualtopic.Encounter
	var republishes []*virtualtopic.Republish
	a.change.ReadAfter(a.change.Change, func(after *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		encounters, republishes, a.passedOver = nil, nil, nil
		// A message that would be refused reaches no topic.
		topics, _ := resolve(after, virtualtopic.ResolveOptions{Evaluator: a, Republish: func(r *virtualtopic.Republish) { republishes = append(republishes, r) }})
		for _, t := range topics {
			encounters = append(encounters, t.Encounters()...)
		}
	})
	for _, test := range a.passedOver {
		when := &virtualtopic.Mapping{Action: virtualtopic.WhenStep, Rule: test.Rule, Topic: test.Topic, Tests: []virtualtopic.Test{test}}
		encounters = append(encounters, virtualtopic.Encounter{Rule: test.Rule, Name: test.Topic, Mapping: cmp.Or(test.Mapping, when)})
	}
	for _, e := range encounters {
		if a.byRule[e.Rule] != nil {
			a.meet(e, nil)
		}
	}
	for _, by := range republishes {
		a.meet(virtualtopic.Encounter{Rule: by.Rule, Name: by.Name, Mapping: cmp.Or(by.Map, by.Input)}, by)
	}
}

// meet runs a rule's own steps on each message that comes to it. by is set for a bind or copy.
func (a *attempt) meet(e virtualtopic.Encounter, by *virtualtopic.Republish) {
	m := &a.planner.Message
	before, steps := e.Mapping.Split(e.Rule)
	for _, input := range m.Mapped(before).Shapes {
		if input.IsClear() || a.isOver() {
			continue
		}
		s := Sample{
			Topic: e.Name, Retained: a.origin == fromRetained, Recorded: a.origin == fromRecording,
			Time: a.source.Time, Before: message.ViewPayload(input.Payload), Outcome: Mapped,
		}
		admitted, got := a.runSteps(&s, input, steps)
		results, miss := allOn(e.To, got.Shapes), cmp.Or(got.Misses...)
		if by != nil && miss == nil {
			results, miss = a.planner.TryNames(by, admitted, got.Shapes)
		}
		if trial := a.trialFor(e, input); trial != nil {
			if s.record(results, miss, a.testFailure); by != nil {
				a.checkNames(&s, by, results)
			} else if miss == nil && !e.Rule.Maps() {
				s.Outcome, s.After, s.AfterCount = Passed, nil, 0
			} else if e.Back != nil && miss == nil {
				s.Back = roundTrip(m, input, got.Shapes, e.Back)
			}
			a.add(trial, s)
		}
		if by != nil {
			a.republish(by, results)
		}
	}
}

// runSteps also returns what decode and when have let through to map. Only the last step can have several results.
func (a *attempt) runSteps(s *Sample, input *delivery.Shape, steps []*virtualtopic.Mapping) (admitted *delivery.Shape, got delivery.Results) {
	got.Shapes, a.testFailure = []*delivery.Shape{input}, nil
	for _, step := range steps {
		if got = a.planner.Message.Step(input, step); len(got.Shapes) > 0 && step.Action == virtualtopic.DecodeStep {
			input, s.Decoded = got.Shapes[0], new(message.ViewPayload(got.Shapes[0].Payload))
		} else if len(got.Shapes) == 0 {
			break
		}
	}
	return input, got
}

func allOn(name string, shapes []*delivery.Shape) iter.Seq2[string, *delivery.Shape] {
	return func(yield func(string, *delivery.Shape) bool) {
		_ = slices.ContainsFunc(shapes, func(s *delivery.Shape) bool { return !yield(name, s) })
	}
}

func (a *attempt) republish(by *virtualtopic.Republish, results iter.Seq2[string, *delivery.Shape]) {
	for name, shape := range results {
		a.planner.Message.With(shape, nil, func() {
			a.follow(func(table *virtualtopic.Table, o virtualtopic.ResolveOptions) ([]virtualtopic.Topic, error) {
				return table.ResolveRepublished(by, a.source.Publisher, name, o)
			})
		})
	}
}

// trialFor returns the trial that a message counts for, or nil.
func (a *attempt) trialFor(e virtualtopic.Encounter, input *delivery.Shape) *Trial {
	trial, key := a.byRule[e.Rule], sampleKey{e.Rule, e.Name, a.source.Publisher.ID, maphash.Bytes(payloadSeed, input.Payload)}
	if trial == nil || trial.Tried == maxTried || a.seen[key] {
		return nil
	}
	if a.seen[key] = true; !a.reader.May(a.source.Topic) {
		trial.Hidden++
		return nil
	}
	return trial
}

func (s *Sample) record(results iter.Seq2[string, *delivery.Shape], miss *delivery.Miss, testFailure error) {
	if miss != nil {
		if s.Outcome, s.Cause = Outcome(miss.Reason.String()), miss.Cause; testFailure != nil {
			s.Cause += " (" + testFailure.Error() + ")"
		}
		s.Cause = message.ClipDropText(s.Cause)
	}
	for name, shape := range results {
		if s.AfterCount++; len(s.After) < maxResults {
			s.After = append(s.After, Result{name, message.ViewPayload(shape.Payload)})
		}
	}
}

// checkNames notes the first name from the payload that leads back, or that the publisher may not write to.
func (a *attempt) checkNames(s *Sample, by *virtualtopic.Republish, results iter.Seq2[string, *delivery.Shape]) {
	for name := range results {
		if err := a.change.After.CheckLeadsOn(by, name); err != nil {
			s.Outcome, s.Cause = Outcome(message.DropRefused.String()), message.ClipDropText(name+" is left out: "+err.Error())
			return
		}
		if who := a.source.Publisher; by.IsFromData(name) && who.ID != "" && !a.router.Writer(who).May(name) {
			s.Outcome, s.Cause = Outcome(message.DropNotAuthorized.String()), "the ACL does not let "+who.ID+" write to "+name
			a.Warn("%s makes names that their publishers may not write to, so those messages would not be delivered", by.Rule.Spec)
			return
		}
	}
}

// roundTrip returns nil if back makes the very bytes of the original of its results.
func roundTrip(m *delivery.Message, original *delivery.Shape, results []*delivery.Shape, back *virtualtopic.Mapping) *RoundTrip {
	if len(results) > 1 {
		return &RoundTrip{Text: fmt.Sprintf("%s cannot make one message of %d", back.Action, len(results))}
	}
	got := m.Step(results[0], back)
	switch {
	case len(got.Shapes) == 0:
		return &RoundTrip{Text: message.ClipDropText(got.Misses[0].Cause)}
	case len(got.Shapes) > 1:
		return &RoundTrip{Text: fmt.Sprintf("%s gives %d messages back", back.Action, len(got.Shapes))}
	case bytes.Equal(got.Shapes[0].Payload, original.Payload):
		return nil
	}
	trip := &RoundTrip{Text: string(back.Action) + " does not give the original back", PayloadView: new(message.ViewPayload(got.Shapes[0].Payload))}
	was, _ := original.Value() // a program has read it
	if is, err := got.Shapes[0].Value(); err == nil && is.Equal(was) {
		trip.Equal, trip.Text = true, string(back.Action)+" gives the same value back, and only the spelling differs"
	}
	return trip
}
