package broker

import (
	"context"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// tailPatience bounds the pause of a tail's publishers.
	tailPatience = 5 * time.Second
	tailPoll     = 100 * time.Millisecond
)

// A tail is the last messages of a removed proxy, on their way back from its remote. Publishers
// on its topics pause until it is done, so that nothing local overtakes those.
type tail struct {
	filter string
	done   <-chan struct{}
	end    context.CancelFunc
}

// setTail gives a draining proxy its tail, and ends that of the rule before it. routeMu is held for writing.
func (b *Broker) setTail(rule *virtualtopic.Rule) {
	b.endTail(rule.Lineage)
	if rule.Kind == virtualtopic.Proxy && rule.Draining && b.role != Isolated {
		ctx, end := context.WithTimeout(context.Background(), tailPatience)
		b.tails[rule.Lineage] = tail{rule.Filter(), ctx.Done(), end}
	}
}

// endTail needs routeMu held for writing.
func (b *Broker) endTail(line uint64) {
	if t, ok := b.tails[line]; ok {
		t.end()
		delete(b.tails, line)
	}
}

func (b *Broker) hasTails() bool {
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return len(b.tails) > 0
}

// checkTails ends those that are done, and those that waiting will not finish.
func (b *Broker) checkTails() {
	if !b.hasTails() {
		return
	}
	b.retireOrLog()
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	for line, t := range b.tails {
		select {
		case <-t.done:
			b.endTail(line)
		default:
			if o := b.outlets[line]; o.Stalled() || o.Counts().SetAside > 0 {
				b.endTail(line)
			}
		}
	}
}

// noteTails needs routeMu.
func (b *Broker) noteTails(pl *plan, to virtualtopic.Topic) {
	for _, t := range b.tails {
		if slices.ContainsFunc(to.Names, func(name string) bool { return topic.Overlap(t.filter, name) }) {
			pl.tails = append(pl.tails, t.done)
		}
	}
}

// awaitTails is called with no lock.
func (c *Client) awaitTails(pl *plan) {
	c.Flush()
	for _, done := range pl.tails {
		select {
		case <-done:
		case <-c.broker.stop:
		}
	}
	pl.tails = nil
}
