package broker

import (
	"cmp"
	"slices"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A NameChoice says which name of a forward a client would get through a filter that matches both.
type NameChoice struct {
	Client string `json:"client"`
	Filter string `json:"filter"`
	Rule   string `json:"rule"`
	// Gets is the forward's from or its to. It is empty for the name that each publisher uses.
	Gets   string                  `json:"gets,omitempty"`
	Reason virtualtopic.NameReason `json:"reason"`
}

// chooseNames lists the choices for a forward of the change, which after has in force.
func (p *previewer) chooseNames(after *virtualtopic.Table, forward *virtualtopic.Rule) {
	wide := p.broker.wideFiltersOf(after, []*virtualtopic.Rule{forward})
	p.effort += len(wide)
	p.NameCount += len(wide)
	isMade := slices.Contains(forward.MadeIn, p.broker.history.Revision()+1)
	first := page.Of(wide, maxPreviewed, func(virtualtopic.WideFilter) bool { return true }, func(a, b virtualtopic.WideFilter) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Filter, b.Filter))
	})
	for _, w := range first.Items {
		choice := NameChoice{Client: w.ID, Filter: w.Filter, Rule: forward.ID(), Reason: after.NameReason(forward, w.Client, w.Filter)}
		if isMade && choice.Reason == virtualtopic.PublishersName {
			choice.Reason = virtualtopic.HeldFilter
		}
		if choice.Reason.IsOld() {
			choice.Gets = forward.From
		} else if choice.Reason == virtualtopic.PinnedNew {
			choice.Gets = forward.To[0]
		}
		addShort(&p.Names, choice)
	}
}
