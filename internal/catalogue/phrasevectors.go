package catalogue

import (
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/semantic"
)

// readPhrase returns a phrase with the vectors that are stored for it, and whether some are not. It never
// runs the model. c.mu is held.
func (c *Catalogue) readPhrase(phrase string) (text semantic.Text, unembedded bool) {
	if text, inUse := c.phrases.words.Get(phrase); inUse {
		return text, false
	}
	if text = c.analyzer.Text(phrase, nil); c.embedding != nil {
		text = text.EmbeddedPhrase(c.embedding.cache.onlyStored(&unembedded))
	}
	return text, unembedded
}

// addPhrase indexes a phrase that has come into use. c.mu is held.
func (c *Catalogue) addPhrase(phrase string) {
	text, unembedded := c.readPhrase(phrase)
	c.phrases.words.Add(phrase, text)
	if m := c.embedding; m != nil {
		if m.wantClosed(); unembedded {
			m.phrases[phrase] = struct{}{}
			wait.Wake(m.wake)
		}
	}
}

// removePhrase undoes addPhrase. c.mu is held.
func (c *Catalogue) removePhrase(phrase string) {
	c.phrases.words.Remove(phrase)
	if m := c.embedding; m != nil {
		delete(m.phrases, phrase)
		m.changes++
	}
}

// preparePhrase makes the vectors that it takes to find the topics for a phrase, so that they are found from its
// first use on. It may have to wait for the model, so no lock may be held.
func (c *Catalogue) preparePhrase(phrase string) {
	if c.embedding != nil {
		c.embedPhrase(phrase)
		c.awaitAll()
	}
}

// embedPhrase reports whether the phrase was in use without its vectors.
func (c *Catalogue) embedPhrase(phrase string) (changed bool) {
	m := c.embedding
	c.mu.RLock()
	analyzer, limit := c.analyzer, c.maxVectors(false)
	c.mu.RUnlock()
	text := analyzer.Text(phrase, nil).EmbeddedPhrase(m.cache.storing(&m.stored, limit))

	c.mu.Lock()
	defer c.mu.Unlock()
	m.changes++
	if _, changed = m.phrases[phrase]; changed && analyzer == c.analyzer {
		delete(m.phrases, phrase)
		c.phrases.words.Add(phrase, text)
	}
	return changed
}

// phrasesAtOnce is how many are embedded before the plans are made again, and the topics get their turn.
const phrasesAtOnce = 16

// embedPhrases is for those that came into use unprepared, as after a change of the model. It reports whether there were any.
func (c *Catalogue) embedPhrases() (changed bool) {
	c.mu.RLock()
	waiting := slices.Collect(maps.Keys(c.embedding.phrases))
	c.mu.RUnlock()
	for _, phrase := range waiting[:min(len(waiting), phrasesAtOnce)] {
		changed = c.embedPhrase(phrase) || changed
	}
	if changed {
		c.embedding.OnPhrases()
	}
	return changed
}

// topicOf is all that a phrase is tested against for the topic with these names. One that has no vectors yet
// may still find them stored, as it does when its name differs from another's only in a number. c.mu is held.
func (c *Catalogue) topicOf(names []string) semantic.Topic {
	known := c.known(names)
	t := wordsOf(&known)
	if e := c.byTopic[names[0]]; e != nil {
		t.Vectors = e.vectors
	}
	if t.Vectors == nil && c.embedding != nil && !isOwn(t.Name) {
		t.Vectors = c.analyzer.EmbedTopic(t, c.embedding.cache.onlyStored(new(bool)))
	}
	return t
}
