package routing

import (
	"iter"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/virtualtopic"
)

// TryNames says where a bind or copy, in force or not, would send its results for an input. That is not a clear.
func (p *Planner) TryNames(by *virtualtopic.Republish, input *delivery.Shape, results []*delivery.Shape) (iter.Seq2[string, *delivery.Shape], *delivery.Miss) {
	p.prepared = new(Prepared)
	named, err := p.nameResults(by, input, results, nil)
	var miss *delivery.Miss
	if len(named) == 0 {
		miss = p.Message.NewMiss(input, by.Rule, "to", by.Name, err)
	}
	return func(yield func(string, *delivery.Shape) bool) {
		for _, n := range named {
			if !yield(n.name, n.shape) {
				return
			}
		}
	}, miss
}
