package routing

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The Router counts the uses of each phrase, and tells the catalogue of the first and the last once it has released mu.
// The catalogue must know a phrase before any plan can need it, so whoever adds a use holds the phrase meanwhile.

// A phraseEvent is a phrase that has come into use, or gone out of it.
type phraseEvent struct {
	phrase virtualtopic.Phrase
	inUse  bool
}

// HoldPhrases has the catalogue match topics against phrases until release is called. It may take long. It skips the empty phrase.
func (r *Router) HoldPhrases(phrases []virtualtopic.Phrase) (release func()) {
	tell := func(inUse bool) {
		for _, phrase := range phrases {
			r.tellCatalogue(phraseEvent{phrase, inUse})
		}
	}
	tell(true)
	return func() { tell(false) }
}

func (r *Router) tellCatalogue(e phraseEvent) {
	switch {
	case e.phrase.Text == "":
	case e.inUse:
		r.catalogue.Of(e.phrase.Tenant).UsePhrase(e.phrase.Text)
	default:
		r.catalogue.Of(e.phrase.Tenant).ReleasePhrase(e.phrase.Text)
	}
}

func phrasesOf(who virtualtopic.Client, subs []message.Subscription) (phrases []virtualtopic.Phrase) {
	for _, sub := range subs {
		phrases = append(phrases, who.Phrase(sub.Filter))
	}
	return phrases
}

// usePhrase and releasePhrase take the empty phrase for none. mu is held for writing.
func (r *Router) usePhrase(phrase virtualtopic.Phrase) {
	if phrase.Text == "" {
		return
	}
	if r.phrases[phrase]++; r.phrases[phrase] == 1 {
		r.phraseEvents = append(r.phraseEvents, phraseEvent{phrase, true})
		r.changed(change{everything: true}) // only the catalogue could say which topics fit it
	}
}

func (r *Router) releasePhrase(phrase virtualtopic.Phrase) {
	if phrase.Text == "" {
		return
	}
	if r.phrases[phrase]--; r.phrases[phrase] == 0 {
		delete(r.phrases, phrase)
		r.phraseEvents = append(r.phraseEvents, phraseEvent{phrase, false})
	}
}
