package broker

import (
	"hash/maphash"
	"slices"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A learned bind holds for messages like the one that it was learned from. That is a test of the
// message, as a bind's condition is, so its name has a plan for each answer.

// keptOutlines is for how many shapes of message one name remembers the answer.
const keptOutlines = 8

var outlineSeed = maphash.MakeSeed()

// An outlineCache has a learned bind's answers to the latest outlines, so that those need not be read again.
type outlineCache struct {
	revision uint64 // of the change log, since synonyms and descriptions bear on the answers
	added    uint
	hashes   [keptOutlines]uint64
	answers  [keptOutlines]answer
}

// outlineInHand is valid until the next call.
func (p *publisher) outlineInHand() []byte {
	p.outline = semantic.AppendOutline(p.outline[:0], p.subject.Payload())
	return p.outline
}

// askLike is ask for a learned bind. cache may be nil.
func (p *publisher) askLike(test *virtualtopic.Test, cache *outlineCache) answer {
	outline := p.outlineInHand()
	if cache == nil {
		got := p.broker.likeness(test, outline)
		if p.explaining != nil {
			p.explaining.testedLike(test, got == yes)
		}
		return got
	}
	if now := p.broker.changes.revision.Load(); cache.revision != now {
		*cache = outlineCache{revision: now}
	}
	hash := maphash.Bytes(outlineSeed, outline)
	at := slices.Index(cache.hashes[:min(cache.added, keptOutlines)], hash)
	if at < 0 {
		at = int(cache.added % keptOutlines)
		cache.hashes[at], cache.answers[at] = hash, p.broker.likeness(test, outline)
		cache.added++
	}
	return cache.answers[at]
}

// likeness says whether a learned bind holds for a message. A bind that has no words of its own goes by those of its topic.
func (b *Broker) likeness(test *virtualtopic.Test, outline []byte) answer {
	text, learned := b.catalogue.Read("", outline), b.catalogue.Read("", []byte(test.Rule.Like))
	switch {
	case !text.Usable(), learned.Usable() && text.Resembles(learned), !learned.Usable() && b.catalogue.Covers(test.Topic, text):
		return yes
	}
	return no
}

// learnsFrom reports whether the choice for a message by a plan with no topic is to be stored as a bind. A message
// that is unlike a learned bind leaves that alone, unless its topic has been closed or denied.
func (p *publisher) learnsFrom(pl *plan) bool {
	if !virtualtopic.IsMine(pl.name) || pl.unlearnable {
		return false
	}
	asker := p.broker.writer(p.who)
	return !slices.ContainsFunc(pl.asked, func(step answered) bool {
		return step.Condition == nil && step.answer == no && p.broker.catalogue.IsOpen(asker.Names(step.Topic)) && asker.May(step.Topic)
	})
}

// testedLike is told whether a learned bind holds for the message.
func (e *explainer) testedLike(test *virtualtopic.Test, holds bool) {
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
