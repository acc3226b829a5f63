package catalogue

import (
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ownPrefix starts the topics for messages that have no words. Nothing is guessed into them.
const ownPrefix = semantic.AutoPrefix + "clients/"

func isOwn(name string) bool { return strings.HasPrefix(name, ownPrefix) }

// A Requester is a client's view of the topics.
type Requester interface {
	// May reports whether the client has the right that the question needs on a topic.
	May(name string) bool
	// Names resolves a name to all the names of its topic, the actual one first.
	Names(name string) []string
}

// Choose returns the open topic that a text belongs to, or empty if there is none yet.
func (c *Catalogue) Choose(text semantic.Text, asker Requester) (chosen string) {
	if !text.Usable() {
		return ""
	}
	c.ask(&c.open, func(x *semantic.Index) { chosen = x.Choose(text, asker.May, 0).Topic })
	if chosen != "" {
		return chosen
	}
	// The topic that would be made for the text may be there already.
	names := asker.Names(autoName(text))
	c.mu.RLock()
	e := c.byTopic[names[0]]
	open := e != nil && c.isOpen(e.current())
	c.mu.RUnlock()
	if open && asker.May(names[0]) {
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
func (c *Catalogue) ChooseOrCreate(text semantic.Text, asker Requester, now time.Time) (string, error) {
	if chosen := c.Choose(text, asker); chosen != "" {
		return chosen, nil
	}
	c.makeMu.Lock()
	defer c.makeMu.Unlock()
	if chosen := c.Choose(text, asker); chosen != "" {
		return chosen, nil // a like message has just made it
	}
	return c.makeAuto(autoName(text), text.Sample(), asker, now)
}

// PreviewTopic returns what Place would, or ClientTopic for a text with no words, and makes no topic.
func (c *Catalogue) PreviewTopic(text semantic.Text, clientID, levels string, asker Requester) (name string, isNew bool, err error) {
	if chosen := c.Choose(text, asker); chosen != "" {
		return chosen, false, nil
	}
	if name = ownName(clientID, levels); text.Usable() {
		name = autoName(text)
	}
	names, may := asker.Names(name), asker.May(name)
	c.mu.RLock()
	defer c.mu.RUnlock()
	known := c.known(names)
	return known.Topic, c.byTopic[known.Topic] == nil, c.checkAuto(name, &known, may)
}

func ownName(clientID, levels string) string {
	return ownPrefix + virtualtopic.Escape(clientID) + levels
}

// ClientTopic returns a client's own topic for messages with no words. levels follow $me, with their slash.
func (c *Catalogue) ClientTopic(clientID, levels string, asker Requester, now time.Time) (string, error) {
	return c.makeAuto(ownName(clientID, levels), "", asker, now)
}

// CreateForPhrase makes a topic under auto/ for a phrase that no topic fits, so that like messages join it.
func (c *Catalogue) CreateForPhrase(phrase string, asker Requester) {
	text := c.Read(phrase, nil)
	if !text.Usable() {
		return
	}
	for _, name := range c.TopicsFor(phrase) {
		if asker.May(name) {
			return
		}
	}
	// With no right or no room there is no such topic, and the subscription waits for one.
	_, _ = c.makeAuto(autoName(text), text.Sample(), asker, time.Time{})
}

func autoName(text semantic.Text) string {
	return semantic.AutoPrefix + strings.Join(text.Keywords(), "-")
}

// checkAuto refuses a topic under auto/ that a guess cannot land on.
func (c *Catalogue) checkAuto(name string, known *storage.KnownTopic, mayWrite bool) error {
	switch {
	case !mayWrite:
		return message.Refuse(message.NotAuthorized, "no open topic fits, and the ACL does not allow writing to %s", name)
	case !c.isOpen(known):
		return message.Refuse(message.Rejected, "no open topic fits, and %s is described as not open", name)
	case !catalogued(known.Topic):
		return message.Refuse(message.TopicInvalid, "no open topic fits, and %s cannot be catalogued", name)
	}
	return nil
}

// makeAuto takes the zero time for a topic that no message has joined yet.
func (c *Catalogue) makeAuto(name, seed string, asker Requester, now time.Time) (string, error) {
	names, may := asker.Names(name), asker.May(name)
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

// A Candidate is a topic that has words in common with a text.
type Candidate struct {
	Topic string  `json:"topic"`
	Score float64 `json:"score"`
	// Keywords are the words of the text that matched.
	Keywords []string `json:"keywords"`
	Open     bool     `json:"open"`
}

// Candidates ranks topics for a text, open or not.
func (c *Catalogue) Candidates(text semantic.Text, asker Requester, most int) []Candidate {
	var found []semantic.Candidate
	c.ask(&c.all, func(x *semantic.Index) { found = x.Choose(text, asker.May, most).Candidates })
	candidates := make([]Candidate, len(found))
	for i, f := range found {
		candidates[i] = Candidate{f.Topic, f.Score, append([]string{}, f.Keywords...), c.IsOpen(asker.Names(f.Topic))}
	}
	return candidates
}
