package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
)

// splitWeights are percentages.
var splitWeights = [...]int{40, 40, 20}

// A shareCheck follows the part of one publisher's messages that one member of a pool gets.
// Gaps are expected, so loss and duplicates show only in the sum over all members.
type shareCheck struct {
	next      uint64 // one past the highest sequence number seen
	unsettled uint64 // messages that have yet to give credit
	digest    uint64
	reordered uint64
}

func (c *shareCheck) observe(sequence uint64) {
	if sequence < c.next {
		c.reordered++
	}
	c.next, c.unsettled, c.digest = max(c.next, sequence+1), c.unsettled+1, c.digest+scramble(sequence)
}

// scramble keeps a lost message and a repeated one from making up for each other in a sum.
func scramble(sequence uint64) uint64 {
	x := (sequence + 1) * 0x9e3779b97f4a7c15
	return (x ^ x>>32) * x
}

// split makes the rule that shares the run's topics among its subscribers, if the shape has one.
func (l *load) split(ctx context.Context) error {
	if !l.shape.Pooled || len(l.subscribers) == 1 {
		return nil
	}
	request := struct {
		Topic   string         `json:"topic"`
		Weights map[string]int `json:"weights"`
	}{l.topic("+"), map[string]int{}}
	for n, weight := range splitWeights {
		request.Weights[l.cleanSession("sub", n).ID] = weight
	}
	text, _ := json.Marshal(request) // it holds nothing that can fail
	return l.apply(ctx, []string{fmt.Sprintf(`{"split":%s}`, text)})
}

// countPool adds up what the members of a pool found. Their goroutines must have ended.
func (r *run) countPool() {
	total, intact := r.load.delivered(), true
	for n, p := range r.load.publishers {
		var digest uint64
		for _, s := range r.load.subscribers {
			digest += s.sources[n].share.digest
			r.result.Reordered += s.sources[n].share.reordered
		}
		for sequence := range p.window.close() {
			digest -= scramble(sequence)
		}
		intact = intact && digest == 0
	}
	if r.result.Duplicated = total - min(total, r.result.Published); !intact && total == r.result.Published {
		r.result.Lost, r.result.Duplicated = 1, 1 // at least
	}
	if len(r.load.subscribers) == 1 || total == 0 {
		return
	}
	for n, s := range r.load.subscribers {
		got := float64(s.delivered.Load())
		r.result.Shares = append(r.result.Shares, 100*got/float64(total))
		// The rule promises each share to within one message in a hundred.
		if off := math.Abs(got - float64(total)*float64(splitWeights[n])/100); off > 1+float64(total)/100 {
			r.result.Misdirected += uint64(off)
		}
	}
}
