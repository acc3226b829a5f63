package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file explains what programs make of a message.

// maxPayloadBytes is how much of its payloads one explanation shows. The rest have only their size.
const maxPayloadBytes = 1 << 20

func (e *explainer) view(payload []byte) message.PayloadView {
	if e.payloadBytes > maxPayloadBytes {
		e.Cut = true
		return message.PayloadView{Size: len(payload)}
	}
	view := message.ViewPayload(payload)
	e.payloadBytes += view.Shown()
	return view
}

// current is the message in the shape that it has at this point.
func (e *explainer) current() *delivery.Shape { return e.planner.Message.Shape() }

// carrying gives a step the current payload, unless it is the same all the way.
func (e *explainer) carrying(step Step) Step {
	if e.isMapped {
		step.shape = e.current()
	}
	return step
}

// programs words what a plan's mappings make of the current shape.
func (e *explainer) programs(pl *routing.Plan) {
	m := &e.planner.Message
	ofMembers := func(a *routing.Audience) {
		for _, g := range a.Dynamic().Groups {
			for i := range g.Members {
				e.mapping(g.Members[i].Mapping)
			}
		}
	}
	ofMembers(&pl.Own)
	ofMembers(&pl.Others)
	for _, a := range pl.MappedAudiences() {
		e.mapping(a.Mapping)
		for _, shape := range m.Mapped(a.Mapping).Shapes {
			m.With(shape, nil, func() { ofMembers(&a.Audience) })
		}
	}
	for _, by := range pl.Republishes() {
		e.mapping(cmp.Or(by.Map, by.Input))
	}
}

func (e *explainer) mapping(steps *virtualtopic.Mapping) {
	m := &e.planner.Message
	for _, step := range steps.Steps() {
		for _, input := range m.Mapped(step.Before).Shapes {
			if !input.IsClear() {
				e.program(step, m.Step(input, step))
			}
		}
	}
}

// laterPrograms is programs for a plan whose copies have been traced already. What they take goes ahead of that.
func (e *explainer) laterPrograms(pl *routing.Plan) {
	if !pl.IsMapped() || e.isFull() {
		return
	}
	at := slices.IndexFunc(e.Steps, func(step Step) bool {
		return step.To != "" && slices.ContainsFunc(pl.Republishes(), func(by *virtualtopic.Republish) bool { return step.Rule == by.Rule.ID() && step.Topic == by.CopyOf })
	})
	known := len(e.Steps)
	if e.programs(pl); at >= 0 {
		e.Steps = slices.Concat(e.Steps[:at], e.Steps[known:], e.Steps[at:known])
	}
}

// program words what one step of a mapping has made.
func (e *explainer) program(of *virtualtopic.Mapping, got delivery.Results) {
	step := Step{Kind: string(of.Action), Topic: placeOf(of.Rule, of.Topic), Rule: of.Rule.ID()}
	for _, miss := range got.Misses {
		e.miss(miss)
	}
	for i := 0; i < len(got.Shapes) && of.Action != virtualtopic.WhenStep && !e.isFull(); i++ {
		step.shape, step.Text = got.Shapes[i], fmt.Sprintf("%s %s gives", step.Rule, of.Action)
		if len(got.Shapes) > 1 {
			step.Text += fmt.Sprintf(" %d of %d", i+1, len(got.Shapes))
		}
		e.add(step)
	}
}

// placeOf is the name of the topic that a rule's step is listed under. A bind acts before there is one.
func placeOf(rule *virtualtopic.Rule, name string) string {
	if rule.Kind == virtualtopic.Bind {
		return ""
	}
	return name
}

func (e *explainer) miss(miss *delivery.Miss) {
	e.add(Step{Kind: miss.Reason.String(), Topic: placeOf(miss.Rule, miss.Topic), Rule: miss.Rule.ID(), Text: message.ClipDropText(miss.Cause)})
}

// settle says so if the message would be set aside, once however many receivers miss it.
func (e *explainer) settle(miss *delivery.Miss) {
	if miss.Reason == message.DropMapFailed {
		id := miss.Rule.ID()
		e.add(Step{Kind: "set_aside", Topic: placeOf(miss.Rule, miss.Topic), Rule: id, Text: id + " sets it aside", shape: miss.Input, miss: miss})
	}
}

func whyMissed(miss *delivery.Miss) string {
	switch miss.Reason {
	case message.DropMapFailed:
		return miss.Rule.ID() + " has failed on the message"
	case message.DropNoUnmap:
		return "it listens on the old name, and " + miss.Rule.ID() + " has no unmap"
	}
	return miss.Rule.ID() + " has filtered the message out"
}

// mappedAudience is audience for each result of a mapping.
func (e *explainer) mappedAudience(a *routing.MappedAudience) {
	m := &e.planner.Message
	results := m.Mapped(a.Mapping)
	for _, shape := range results.Shapes {
		m.With(shape, nil, func() { e.audience(&a.Audience) })
	}
	for _, miss := range results.Misses {
		a.EachReceiver(func(receiver, _, actual string) {
			e.turnTo(actual, "")
			e.passOver(receiver, whyMissed(miss))
		})
		e.settle(miss)
	}
}

// republished explains the messages that binds and copies have made.
func (e *explainer) republished(prepared *routing.Prepared, retains bool) {
	for _, r := range prepared.Messages {
		if refusal := r.Plan.Refusal; refusal != nil {
			e.add(Step{Kind: "dropped", Topic: r.By.CopyOf, Rule: r.By.Rule.ID(), Text: r.Plan.Name + " is left out: " + refusal.Cause})
		} else {
			e.planner.Message.With(r.Shape, nil, func() {
				e.laterPrograms(r.Plan)
				e.receivers(r.Plan, retains)
			})
		}
	}
	for _, miss := range prepared.Misses {
		e.miss(miss.Miss)
		e.settle(miss.Miss)
	}
}
