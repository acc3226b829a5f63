package inspect

import (
	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Recording is what a record rule holds. Oldest says how far back it reaches.
type Recording struct {
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
	Oldest   string `json:"oldest,omitempty"`
	Newest   string `json:"newest,omitempty"`
}

// Recording is nil unless the rule is a record rule in force.
func (in *Inspector) Recording(rule *virtualtopic.Rule) *Recording {
	if rule.Kind != virtualtopic.Record {
		return nil
	}
	recording := in.o.Router.Backlog(rule).Recording
	if recording == nil {
		return nil
	}
	has := recording.Summary()
	view := &Recording{Messages: has.Messages, Bytes: has.Bytes}
	if has.Messages > 0 {
		view.Oldest, view.Newest = replay.FormatStamp(has.Oldest), replay.FormatStamp(has.Newest)
	}
	return view
}

// recorders words what the record rules of a plan do with the current shape.
func (e *explainer) recorders(pl *routing.Plan) {
	m := &e.planner.Message
	for _, t := range pl.Recorded {
		e.turnTo(t.Topic, "")
		for i := range t.Recorders {
			by := &t.Recorders[i]
			step := e.carrying(Step{Kind: string(by.Rule.Kind), Topic: t.Topic, Rule: by.Rule.ID(), Text: by.Rule.String() + " records it"})
			if !routing.Passes(by, m, m) {
				step.Kind, step.shape, step.Text = "passed_over", nil, by.Rule.String()+" is passed over: the message does not pass its condition"
			}
			e.add(step)
		}
	}
}
