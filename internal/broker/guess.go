package broker

import (
	"cmp"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An asker shows the catalogue the topics as one client may use them.
type asker struct {
	broker *Broker
	who    virtualtopic.Client
	name   func(*virtualtopic.Table, virtualtopic.Client, string) string
}

func (b *Broker) reader(who virtualtopic.Client) asker {
	return asker{b, who, (*virtualtopic.Table).ReadableName}
}

func (b *Broker) writer(who virtualtopic.Client) asker {
	return asker{b, who, (*virtualtopic.Table).WritableName}
}

// nameOf is the name under which the client may use a topic, or empty.
func (a asker) nameOf(name string) string {
	a.broker.routeMu.RLock()
	defer a.broker.routeMu.RUnlock()
	return a.name(a.broker.rules, a.who, name)
}

func (a asker) May(name string) bool { return a.broker.Policy().ACL() == nil || a.nameOf(name) != "" }

func (a asker) Names(name string) []string {
	a.broker.routeMu.RLock()
	defer a.broker.routeMu.RUnlock()
	return a.broker.rules.Names(name)
}

// choose picks the topic for a message that was published to $auto, or to $me with no bind.
func (p *publisher) choose(published string, payload []byte) (name string, err error) {
	b, now := p.broker, time.Now()
	asker := b.writer(p.who)
	root, words, _ := strings.Cut(published, "/")
	if text := b.catalogue.Read(words, payload); text.Usable() {
		name, err = b.catalogue.ChooseOrCreate(text, asker, now)
	} else {
		name, err = b.catalogue.ClientTopic(p.who.ID, published[len(root):], asker, now)
	}
	if err != nil {
		return "", err
	}
	return cmp.Or(asker.nameOf(name), name), nil
}

// foresee is choose with no trace left.
func (p *publisher) foresee(published string, payload []byte) (name string, isNew bool, err error) {
	b, asker := p.broker, p.broker.writer(p.who)
	root, words, _ := strings.Cut(published, "/")
	if name, isNew, err = b.catalogue.PreviewTopic(b.catalogue.Read(words, payload), p.who.ID, published[len(root):], asker); err != nil {
		return "", false, err
	}
	return cmp.Or(asker.nameOf(name), name), isNew, nil
}

// guess turns a plan that has no topic yet into one for this message. A choice for $me is
// stored as a learned bind, so that the client's later messages of that kind take the ordinary path.
func (c *Client) guess(pl *plan, payload []byte) *plan {
	name, err := c.choose(pl.name, payload)
	if err == nil && c.learnsFrom(pl) {
		c.Flush()
		_, err := c.broker.MakeRule(virtualtopic.Spec{
			Kind: virtualtopic.Bind, Owner: virtualtopic.Learned, Client: c.ID, User: c.User, From: pl.name, To: []string{name},
			Like: c.broker.catalogue.Read("", c.outlineInHand()).Sample(),
		})
		if pl.unlearnable = err != nil; pl.unlearnable {
			c.logRefusal("learned bind", pl.name, err.Error()+"; its topic is chosen afresh for each message")
		} else if learned, err := c.plan([]byte(pl.name)); err == nil && learned.way == direct {
			return learned
		}
	}
	return c.planGuessed(pl, name, err)
}

// planGuessed is the plan for what choose returned.
func (p *publisher) planGuessed(pl *plan, name string, err error) *plan {
	if err != nil {
		return &plan{name: pl.name, refusal: message.AsRefusal(err, message.Rejected)}
	}
	return p.chosenPlan(name)
}

// see shows a message to the catalogue. That can change who receives it.
func (p *publisher) see(pl *plan, payload []byte) {
	b, now, soonest := p.broker, time.Now(), catalogue.ObserveInterval
	if pl.byMeaning {
		payload = nil
	}
	for _, t := range pl.topics {
		if b.diskFull() != nil {
			break
		}
		learned, again := b.catalogue.Observe(t.Names, payload, now)
		if soonest = min(soonest, again); learned && b.catalogue.HasPhrases() {
			b.topicChanged(t.Actual())
		}
	}
	pl.seeAt = b.clock.Load() + int64(soonest)
}

// topicChanged has the plans for a topic made again.
func (b *Broker) topicChanged(name string) {
	b.routeMu.Lock()
	defer b.routeMu.Unlock()
	b.changed(change{topic: name})
}

// expectPhrase checks a phrase that a client is about to use, and gives it a topic if none fits.
// It may have to index the catalogue, so no lock is held.
func (b *Broker) expectPhrase(who virtualtopic.Client, phrase string) error {
	err := b.catalogue.CheckPhrase(phrase)
	if err == nil && b.diskFull() == nil {
		b.catalogue.CreateForPhrase(phrase, b.reader(who))
	}
	return err
}

// usePhrase and releasePhrase take the empty phrase for none. They need routeMu held for writing.
func (b *Broker) usePhrase(phrase string) {
	if phrase != "" && b.catalogue.UsePhrase(phrase) {
		b.changed(change{phrase: phrase})
	}
}

func (b *Broker) releasePhrase(phrase string) {
	if phrase != "" {
		b.catalogue.ReleasePhrase(phrase)
	}
}
