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

func (p *phrases) reread(analyzer *semantic.Analyzer) {
	if p.words = semantic.NewPhrases(analyzer); p.uses == nil {
		p.uses = map[string]int{}
	}
	for phrase := range p.uses {
		p.words.Add(phrase, analyzer.Text(phrase, nil))
	}
}

// CheckPhrase refuses a phrase that no topic could ever fit, or that would be one too many.
func (c *Catalogue) CheckPhrase(phrase string) error {
	if !c.Analyze(phrase, nil).Usable() {
		return message.Refuse(message.FilterInvalid, "the phrase %q has no word to find topics by", phrase)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.phrases.checkRoom(phrase, c.settings.MaxPhrases)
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
		c.phrases.words.Add(phrase, c.analyzer.Text(phrase, nil))
	}
	return nil
}

// ReleasePhrase undoes one Use.
func (c *Catalogue) ReleasePhrase(phrase string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phrases.uses[phrase]--; c.phrases.uses[phrase] == 0 {
		delete(c.phrases.uses, phrase)
		c.phrases.words.Remove(phrase)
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

// PhrasesFor implements virtualtopic.PhraseMatcher. A topic need not be in the catalogue, so its
// very first message is found. It also fits what it did under a former name.
func (c *Catalogue) PhrasesFor(names []string) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.phrases.uses) == 0 || !catalogued(names[0]) {
		return nil
	}
	known := c.known(names)
	return c.phrases.words.Fitting(wordsOf(&known))
}

// Fit implements virtualtopic.PhraseMatcher.
func (c *Catalogue) Fit(phrase string, names []string) float64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	known := c.known(names)
	return c.analyzer.Fit(c.analyzer.Text(phrase, nil), wordsOf(&known))
}

// TopicsFor implements virtualtopic.PhraseMatcher.
func (c *Catalogue) TopicsFor(phrase string) (names []string) {
	text, most := c.Analyze(phrase, nil), c.Len()
	c.query(&c.all, func(x *semantic.Index) {
		for _, candidate := range x.Fitting(text, most) {
			names = append(names, candidate.Topic)
		}
	})
	return names
}
