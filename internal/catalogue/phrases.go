package catalogue

import (
	"math"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/semantic"
)

// phrases are those that subscriptions and rules use now.
type phrases struct {
	uses  map[string]int
	words *semantic.Phrases
}

// rereadPhrases is for a new analyzer. c.mu is held.
func (c *Catalogue) rereadPhrases() {
	c.phrases.words = semantic.NewPhrases(c.analyzer)
	for phrase := range c.phrases.uses {
		c.addPhrase(phrase)
	}
}

// CheckPhrase refuses a phrase that no topic could ever fit, or that would be one too many. It readies
// any other for use, for which it may have to wait for the model.
func (c *Catalogue) CheckPhrase(phrase string) error {
	if !c.Analyze(phrase, nil).Usable() {
		return message.Refuse(message.FilterInvalid, "the phrase %q has no word to find topics by", phrase)
	}
	c.mu.RLock()
	err := c.phrases.checkRoom(phrase, c.settings.MaxPhrases)
	c.mu.RUnlock()
	if err == nil {
		c.preparePhrase(phrase)
	}
	return err
}

func (p *phrases) checkRoom(phrase string, limit int) error {
	if p.uses[phrase] == 0 && len(p.uses) >= limit {
		return message.Refuse(message.QuotaExceeded, "%d different phrases are in use (semantic.max_phrases)", limit)
	}
	return nil
}

// UseCheckedPhrase is UsePhrase, unless CheckPhrase refuses the phrase.
func (c *Catalogue) UseCheckedPhrase(phrase string) error {
	if err := c.CheckPhrase(phrase); err != nil {
		return err
	}
	return c.usePhrase(phrase, c.Settings().MaxPhrases)
}

// UsePhrase counts one more use of a phrase. Only the first can take long.
func (c *Catalogue) UsePhrase(phrase string) {
	_ = c.usePhrase(phrase, math.MaxInt) // no count reaches that limit
}

func (c *Catalogue) usePhrase(phrase string, limit int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.phrases.checkRoom(phrase, limit); err != nil {
		return err
	}
	if c.phrases.uses[phrase]++; c.phrases.uses[phrase] == 1 {
		c.addPhrase(phrase)
	}
	return nil
}

// ReleasePhrase undoes one Use.
func (c *Catalogue) ReleasePhrase(phrase string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phrases.uses[phrase]--; c.phrases.uses[phrase] == 0 {
		delete(c.phrases.uses, phrase)
		c.removePhrase(phrase)
	}
}

// HasPhrases reports whether any phrase is in use.
func (c *Catalogue) HasPhrases() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.phrases.uses) > 0
}

// Prepare does the indexing that the next TopicsFor would, if a phrase is in use.
func (c *Catalogue) Prepare() {
	if c.HasPhrases() {
		c.query(&c.all, func(*semantic.Index) {})
	}
}

// PhrasesFor lists the phrases in use that fit a topic. A topic need not be in the catalogue, so its
// very first message is found by its words. It also fits what it did under a former name.
func (c *Catalogue) PhrasesFor(names []string) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.phrases.uses) == 0 || !catalogued(names[0]) {
		return nil
	}
	return c.phrases.words.Fitting(c.topicOf(names))
}

// Fit is how well a topic fits a phrase.
func (c *Catalogue) Fit(phrase string, names []string) float64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	text, _ := c.readPhrase(phrase)
	return c.analyzer.Fit(text, c.topicOf(names))
}

// TopicsFor lists the topics that fit a phrase.
func (c *Catalogue) TopicsFor(phrase string) (names []string) {
	c.mu.RLock()
	text, _ := c.readPhrase(phrase)
	most := len(c.list)
	c.mu.RUnlock()
	c.query(&c.all, func(x *semantic.Index) {
		for _, candidate := range x.Fitting(text, most) {
			names = append(names, c.global(candidate.Topic))
		}
	})
	return names
}
