package inspect

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/vtmq/vtmq/virtualtopic"
)

// Planning implements routing.Tracer.
func (e *explainer) Planning(rules *virtualtopic.Table, again bool) {
	if e.rules = rules; !again {
		e.stepsBeforePlan = len(e.Steps)
	}
	for _, step := range e.Steps[e.stepsBeforePlan:] {
		delete(e.seen, step)
	}
	e.Steps = e.Steps[:e.stepsBeforePlan]
	e.Cut = len(e.Steps) == maxSteps
}

// condition words the result of a condition that the message is tested on.
func (e *explainer) condition(test *virtualtopic.Test, holds bool, err error) {
	step := Step{Kind: "condition", Topic: e.topic, Client: e.client, Text: "when " + test.Condition.String() + ": " + strconv.FormatBool(holds)}
	if err != nil {
		step.Text += " (" + err.Error() + ")"
	}
	if rule := test.Rule; rule != nil {
		step.Rule, step.Text = rule.ID(), rule.ID()+" "+step.Text
		if rule.Kind == virtualtopic.Copy || rule.Kind == virtualtopic.Bind || rule.Maps() {
			step.Topic, step.Client = placeOf(rule, test.Topic), "" // it is tested before any receiver is turned to
		}
	}
	e.add(step)
}

// Step implements routing.Tracer.
func (e *explainer) Step(s virtualtopic.Step) {
	if e.isFull() {
		return
	}
	step := Step{Kind: "passed_over", Topic: s.Topic, Client: s.Client.ID}
	if s.Rule != nil {
		step.Rule = s.Rule.ID()
	}
	passedOver := s.Client.ID + " is passed over: "
	switch acl := e.o.Router.ACLFor(s.From); s.Event {
	case virtualtopic.Applied:
		step.Kind, step.Text = string(s.Rule.Kind), fmt.Sprintf("%s takes %s to %s", s.Rule, s.From, s.To)
		if s.Rule.Kind == virtualtopic.Copy {
			step.To = e.rules.Actual(s.To)
		}
		if s.Rule.Kind != virtualtopic.Forward && (s.Rule.Maps() || e.current().Message != e.message) {
			step.shape = e.current()
		}
	case virtualtopic.Outranked:
		step.Text = s.Rule.String() + " is passed over: another rule wins"
	case virtualtopic.ProxyLoop:
		step.Text = s.Rule.String() + " is passed over: the remote leads back to where the message came from"
	case virtualtopic.MayWrite, virtualtopic.MayNotWrite:
		step.Kind, step.Text = "acl", acl.WhyWrite(s.Client, s.From)
	case virtualtopic.MayRead:
		if virtualtopic.IsMine(s.From) {
			return
		}
		step.Kind, step.Text = "acl", acl.WhyRead(s.Client, s.From)
	case virtualtopic.MayNotRead:
		step.Text = passedOver + acl.WhyRead(s.Client, s.From)
	case virtualtopic.AccessLent:
		step.Kind, step.Text = "acl", fmt.Sprintf("%s lends %s the right to %s", step.Rule, s.Client.ID, s.From)
	case virtualtopic.OwnMessage:
		step.Text = passedOver + "it has subscribed with No Local, and this is its own message"
	case virtualtopic.Unlisted:
		step.Text = passedOver + "it is in the $share group of " + step.Rule + ", which does not list it"
	case virtualtopic.FormerMember:
		step.Text = passedOver + "it was taken out of " + step.Rule + ", and has not subscribed anew"
	case virtualtopic.OutsideParent:
		step.Text = cmp.Or(s.Client.ID, step.Rule) + " is passed over: the topic does not fit the subscription's parent"
	case virtualtopic.NameChosen:
		step.Kind, step.Text = "name", fmt.Sprintf("%s gets the name %s, since %s", s.Client.ID, s.To, s.Reason.Explanation())
		if s.Reason == virtualtopic.PublishersName && s.From == s.To {
			step.Text = fmt.Sprintf("%s gets the name %s, which the publisher used, since %s", s.Client.ID, s.To, s.Reason.Explanation())
		}
	case virtualtopic.NoMatchingFilter:
		step.Text = fmt.Sprintf("%s reaches nobody: none of its clients holds a filter for %s", s.Rule, s.To)
	}
	e.add(step)
}

// Learned implements routing.Tracer.
func (e *explainer) Learned(test *virtualtopic.Test, holds bool) {
	step := Step{Kind: "meaning", Rule: test.Rule.ID()}
	model := "the one that it was learned from"
	if test.Rule.Like == "" {
		model = "those of " + test.Topic
	}
	if step.Text = step.Rule + " holds: the message has no usable words, or is like " + model; !holds {
		step.Kind, step.Text = "passed_over", step.Rule+" is passed over: the message is not like "+model
	}
	e.add(step)
}
