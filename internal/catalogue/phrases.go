package catalogue

import (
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

// CheckPhrase refuses a phrase that no topic could ever fit, or that CheckPhraseLimit refuses.
func (c *Catalogue) CheckPhrase(phrase string) error {
	if !c.Analyze(phrase, nil).Usable() {
		return message.Refuse(message.FilterInvalid, "the phrase %q has no word to find topics by", phrase)
	}
	return c.CheckPhraseLimit(phrase)
}

// CheckPhraseLimit refuses a phrase that would be one too many.
func (c *Catalogue) CheckPhraseLimit(phrase string) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.phrases.uses[phrase] == 0 && len(c.phrases.uses) >= c.settings.MaxPhrases {
		return message.Refuse(message.QuotaExceeded, "%d different phrases are in use (semantic.max_phrases)", c.settings.MaxPhrases)
	}
	return nil
}

// UsePhrase counts one more use of a phrase, and reports whether it is the first.
func (c *Catalogue) UsePhrase(phrase string) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phrases.uses[phrase]++; c.phrases.uses[phrase] > 1 {
		return false
	}
	c.phrases.words.Add(phrase, c.analyzer.Text(phrase, nil))
	return true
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
