package routing

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file finds the topic for a message that was published to $auto, or to $me with no bind.

// A Requester shows the catalogue the topics as one client may use them.
type Requester struct {
	router *Router
	who    virtualtopic.Client
	name   func(*virtualtopic.Table, virtualtopic.Client, string) string
}

// Reader is for a client that wants to read topics.
func (r *Router) Reader(who virtualtopic.Client) Requester {
	return Requester{r, who, (*virtualtopic.Table).ReadableName}
}

// Writer is for a client that wants to publish.
func (r *Router) Writer(who virtualtopic.Client) Requester {
	return Requester{r, who, (*virtualtopic.Table).WritableName}
}

// NameOf is the name under which the client may use a topic, or empty.
func (q Requester) NameOf(name string) string {
	q.router.mu.RLock()
	defer q.router.mu.RUnlock()
	return q.name(q.router.rules, q.who, name)
}

// May implements catalogue.Requester.
func (q Requester) May(name string) bool { return q.router.ACLFor(name) == nil || q.NameOf(name) != "" }

// Names implements catalogue.Requester.
func (q Requester) Names(name string) []string { return q.router.Names(name) }

// Catalogue is that of the publisher's tenant.
func (p *Planner) Catalogue() *catalogue.Catalogue { return p.router.catalogue.For(p.Who.ID) }

// ChooseTopic picks the topic for a message by a plan that is ByMeaning. It makes one if none fits.
// Unless it has just done so for a message of the same shape, it calls embed: the catalogue's Embed or Recall.
func (p *Planner) ChooseTopic(pl *Plan, payload []byte, embed func(semantic.Text) semantic.Text) (string, error) {
	if p.choices == nil {
		p.choices = new(catalogue.Choices)
	}
	_, words, _ := strings.Cut(pl.Name, "/")
	if name, ok := p.Catalogue().Remembered(p.choices, p.router.changes.revision.Load(), words, payload); ok {
		return name, nil
	}
	return p.chooseAfresh(pl, payload, embed)
}

func (p *Planner) chooseAfresh(pl *Plan, payload []byte, embed func(semantic.Text) semantic.Text) (name string, err error) {
	known, writer := p.Catalogue(), p.router.Writer(p.Who)
	root, words, _ := strings.Cut(pl.Name, "/")
	text := known.Analyze(words, payload)
	if text.Usable() {
		name, err = known.ChooseOrCreate(embed(text), writer, time.Now())
		known.NoteUnrouted(name, words, payload, text)
	} else {
		name, err = known.ClientTopic(p.Who.ID, pl.Name[len(root):], writer, time.Now())
	}
	if err != nil {
		return "", err
	}
	if name = cmp.Or(writer.NameOf(name), name); text.Usable() {
		p.choices.Remember(name)
	}
	return name, nil
}

// PreviewTopic is ChooseTopic, but changes nothing.
func (p *Planner) PreviewTopic(pl *Plan, payload []byte) (name string, isNew bool, err error) {
	known, writer := p.Catalogue(), p.router.Writer(p.Who)
	root, words, _ := strings.Cut(pl.Name, "/")
	if name, isNew, err = known.PreviewTopic(known.Embed(known.Analyze(words, payload)), p.Who.ID, pl.Name[len(root):], writer); err != nil {
		return "", false, err
	}
	return cmp.Or(writer.NameOf(name), name), isNew, nil
}

// PlanChosen is Plan for a topic that was chosen by meaning.
func (p *Planner) PlanChosen(name string) *Plan {
	if pl := p.cached(&p.chosenPlans, []byte(name)); pl != nil {
		return pl
	}
	return p.keep(&p.chosenPlans, p.newPlan(name, p.resolveChosen))
}

// MustObserve reports whether the catalogue wants to see the plan's next message.
func (p *Planner) MustObserve(pl *Plan) bool { return pl.observeAt <= p.router.clock.Load() }

// Observe shows a message to the catalogue, which can change who receives it, and keeps it for dry runs and watches.
func (p *Planner) Observe(pl *Plan, payload []byte) {
	r, now, soonest := p.router, time.Now(), catalogue.ObserveInterval
	if len(payload) > 0 {
		p.keepRecent(pl, now)
	}
	if p.keepWatched(pl, payload, now) {
		soonest = 0
	}
	if pl.byMeaning {
		payload = nil // a topic must not learn its words from what was only guessed to belong there
	}
	for _, t := range pl.Topics {
		if storage.CheckDiskSpace(r.shared.Store) != nil {
			break
		}
		known := r.catalogue.For(t.Actual())
		learned, again := known.Observe(t.Names, payload, now)
		if soonest = min(soonest, again); learned && known.HasPhrases() {
			r.TopicChanged(t.Actual())
		}
	}
	pl.observeAt = r.clock.Load() + int64(soonest)
}

// ShouldLearn reports whether the choice for a message by a plan that is ByMeaning is to be stored as a bind.
// A message that is unlike a learned bind leaves that alone, unless its topic has been closed or denied.
// Nothing is learned while open topics wait for their vectors, since the choice may soon be a better one.
func (p *Planner) ShouldLearn(pl *Plan) bool {
	if !virtualtopic.IsMine(pl.Name) || pl.Unlearnable || p.Catalogue().IsCatchingUp() {
		return false
	}
	writer := p.router.Writer(p.Who)
	return !slices.ContainsFunc(pl.answers, func(test answeredTest) bool {
		return test.Condition == nil && test.answer == delivery.No && p.router.catalogue.IsOpen(writer.Names(test.Topic)) && writer.May(test.Topic)
	})
}

// LearnedBind is the rule that takes messages like the current one from a plan's name to a topic.
func (p *Planner) LearnedBind(pl *Plan, to string) virtualtopic.Spec {
	return virtualtopic.Spec{
		Kind: virtualtopic.Bind, Owner: virtualtopic.Learned, Client: p.Who.ID, User: p.Who.User, From: pl.Name, To: []string{to},
		Like: p.Catalogue().Analyze("", p.currentOutline()).Sample(),
	}
}

// A learned bind holds for messages like the one that it was learned from. That is a test of the
// message, as a bind's condition is, so its name has a plan for each answer.

// keptOutlines is for how many shapes of message one name remembers the answer.
const keptOutlines = 8

var outlineSeed = maphash.MakeSeed()

// An outlineCache has a learned bind's answers to the latest outlines, so that those need not be analyzed again.
type outlineCache struct {
	revision uint64 // of the change log, since synonyms and descriptions bear on the answers
	added    uint
	hashes   [keptOutlines]uint64
	answers  [keptOutlines]delivery.Answer
}

// currentOutline is the words of the current message without its readings. It is valid until the next call.
func (p *Planner) currentOutline() []byte {
	p.outline = semantic.AppendOutline(p.outline[:0], p.Message.Subject.Payload())
	return p.outline
}

// isLikeLearned says whether a learned bind holds. One that has no words of its own goes by those of its topic.
func (p *Planner) isLikeLearned(test *virtualtopic.Test) bool {
	known := p.Catalogue()
	text, learned := known.Analyze("", p.currentOutline()), known.Analyze("", []byte(test.Rule.Like))
	if text.Usable() && text.Opposes(known.Analyze(topic.Local(test.Topic), nil)) {
		return false
	}
	return !text.Usable() || learned.Usable() && text.Resembles(learned) || !learned.Usable() && known.Covers(test.Topic, text)
}

func answerFor(holds bool) delivery.Answer {
	if holds {
		return delivery.Yes
	}
	return delivery.No
}

func (p *Planner) testLearnedCached(test *virtualtopic.Test, cache *outlineCache) delivery.Answer {
	if now := p.router.changes.revision.Load(); cache.revision != now {
		*cache = outlineCache{revision: now}
	}
	hash := maphash.Bytes(outlineSeed, p.currentOutline())
	at := slices.Index(cache.hashes[:min(cache.added, keptOutlines)], hash)
	if at < 0 {
		at = int(cache.added % keptOutlines)
		cache.hashes[at], cache.answers[at] = hash, answerFor(p.isLikeLearned(test))
		cache.added++
	}
	return cache.answers[at]
}
