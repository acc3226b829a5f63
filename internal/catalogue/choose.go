package catalogue

import (
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ownPrefix starts each client's own topic, for messages that have no words. No other message is routed there.
const ownPrefix = semantic.AutoPrefix + "clients/"

func isOwn(name string) bool { return strings.HasPrefix(topic.Local(name), ownPrefix) }

// A Requester is the client that a query is for, with its rights and the forwards in force.
type Requester interface {
	// May reports whether the client has the right to a topic that the query needs: to read it or to write it.
	May(name string) bool
	// Names resolves a name to all the names of its topic, the actual one first.
	Names(name string) []string
}

// Choose returns the open topic that a text belongs to, or empty if there is none yet.
func (c *Catalogue) Choose(text semantic.Text, requester Requester) (chosen string) {
	if !text.Usable() {
		return ""
	}
	c.query(&c.open, func(x *semantic.Index) { chosen = c.global(x.Choose(text, c.byLocalName(requester.May), 0).Topic) })
	if chosen != "" {
		return chosen
	}
	// The topic that would be made for the text may be there already.
	names := requester.Names(c.autoName(text))
	c.mu.RLock()
	e := c.byTopic[names[0]]
	open := e != nil && c.isOpen(e.current())
	c.mu.RUnlock()
	if open && requester.May(names[0]) {
		return names[0]
	}
	return ""
}

// Covers reports whether an actual topic has most of the words of a text. A client's own topic has none.
// It does not use the index.
func (c *Catalogue) Covers(name string, text semantic.Text) bool {
	c.mu.RLock()
	analyzer, known := c.analyzer, storage.KnownTopic{Topic: name}
	if e := c.byTopic[name]; e != nil {
		known = *e.current()
	}
	c.mu.RUnlock()
	return !isOwn(name) && analyzer.Profile(wordsOf(&known)).Covers(text)
}

// ChooseOrCreate is Choose, but makes a topic under auto/ if none fits.
func (c *Catalogue) ChooseOrCreate(text semantic.Text, requester Requester, now time.Time) (string, error) {
	if chosen := c.Choose(text, requester); chosen != "" {
		return chosen, nil
	}
	c.makeMu.Lock()
	defer c.makeMu.Unlock()
	if chosen := c.Choose(text, requester); chosen != "" {
		return chosen, nil // a similar message has just made it
	}
	return c.makeAuto(c.autoName(text), text.Sample(), requester, now)
}

// PreviewTopic returns what ChooseOrCreate would, or ClientTopic for a text with no words, and makes no topic.
func (c *Catalogue) PreviewTopic(text semantic.Text, clientID, levels string, requester Requester) (name string, isNew bool, err error) {
	if chosen := c.Choose(text, requester); chosen != "" {
		return chosen, false, nil
	}
	if name = c.ownName(clientID, levels); text.Usable() {
		name = c.autoName(text)
	}
	names, may := requester.Names(name), requester.May(name)
	c.mu.RLock()
	defer c.mu.RUnlock()
	known := c.known(names)
	return known.Topic, c.byTopic[known.Topic] == nil, c.checkAuto(name, &known, may)
}

func (c *Catalogue) ownName(clientID, levels string) string {
	return c.global(ownPrefix + virtualtopic.Escape(topic.Local(clientID)) + levels)
}

// ClientTopic returns a client's own topic for messages with no words. levels follow $me, with their slash.
func (c *Catalogue) ClientTopic(clientID, levels string, requester Requester, now time.Time) (string, error) {
	return c.makeAuto(c.ownName(clientID, levels), "", requester, now)
}

// CreateForPhrase makes a topic under auto/ for a phrase that no topic fits, so that similar messages are
// routed to it.
func (c *Catalogue) CreateForPhrase(phrase string, requester Requester) {
	text := c.Analyze(phrase, nil)
	if !text.Usable() {
		return
	}
	for _, name := range c.TopicsFor(phrase) {
		if requester.May(name) {
			return
		}
	}
	// With no right or no room there is no such topic, and the subscription waits for one.
	_, _ = c.makeAuto(c.autoName(text), text.Sample(), requester, time.Time{})
}

func (c *Catalogue) autoName(text semantic.Text) string {
	return c.global(semantic.AutoPrefix + strings.Join(text.Keywords(), "-"))
}

// checkAuto refuses a topic under auto/ that messages cannot be routed to by meaning.
func (c *Catalogue) checkAuto(name string, known *storage.KnownTopic, mayWrite bool) error {
	switch {
	case !mayWrite:
		return message.Refuse(message.NotAuthorized, "no open topic fits, and the ACL does not allow writing to %s", name)
	case !c.isOpen(known):
		return message.Refuse(message.Rejected, "no open topic fits, and %s is described as not open", name)
	case !c.takes(known.Topic):
		return message.Refuse(message.TopicInvalid, "no open topic fits, and %s cannot be catalogued", name)
	}
	return nil
}

// makeAuto takes the zero time for a topic that no message has joined yet.
func (c *Catalogue) makeAuto(name, seed string, requester Requester, now time.Time) (string, error) {
	names, may := requester.Names(name), requester.May(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.known(names)
	switch err := c.checkAuto(name, &known, may); {
	case err != nil:
		return "", err
	case c.byTopic[known.Topic] != nil:
	case !c.makeRoom(known.Topic, true, now):
		return "", errFull
	default:
		known.Seed, known.Seen = seed, now
		c.save(c.insert(known))
	}
	return known.Topic, nil
}

// A Candidate is a topic that has words in common with a text, or is close to it in meaning.
type Candidate struct {
	Topic string  `json:"topic"`
	Score float64 `json:"score"`
	// Keywords are the words of the text that matched.
	Keywords []string `json:"keywords"`
	Open     bool     `json:"open"`
}

// Candidates ranks topics for a text, open or not. It may have to wait for the model.
func (c *Catalogue) Candidates(text semantic.Text, requester Requester, most int) []Candidate {
	c.awaitAll()
	var found []semantic.Candidate
	c.query(&c.all, func(x *semantic.Index) { found = x.Choose(text, c.byLocalName(requester.May), most).Candidates })
	candidates := make([]Candidate, len(found))
	for i, f := range found {
		f.Topic = c.global(f.Topic)
		candidates[i] = Candidate{f.Topic, f.Score, append([]string{}, f.Keywords...), c.IsOpen(requester.Names(f.Topic))}
	}
	return candidates
}
