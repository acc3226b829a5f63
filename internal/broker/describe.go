package broker

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/topic"
)

// maxCandidates is how many topics find shows.
const maxCandidates = 10

// Describe returns once the statement is stored and in force.
func (b *Broker) Describe(s catalogue.Statement) (catalogue.View, error) {
	err := s.Check()
	if err == nil && !s.Forget {
		err = b.diskFull()
	}
	if err != nil {
		return catalogue.View{}, err
	}
	b.editMu.Lock() // no forward comes between resolving the topic and describing it
	view, ticket, err := b.catalogue.Describe(b.rules.Names(s.Topic), s, time.Now())
	if err == nil {
		b.topicChanged(view.Topic)
		if s.Forget {
			ticket = max(ticket, b.discardHeld(view.Topic))
		} else if s.Open != nil && !*s.Open {
			ticket = max(ticket, b.discardHeld(""))
		}
		view.Held = b.heldCounts()[view.Topic]
	}
	b.editMu.Unlock()
	return view, cmp.Or(err, b.store.Wait(ticket))
}

// SetMeaning puts the config's semantic section and its checked descriptions in force.
func (b *Broker) SetMeaning(settings catalogue.Settings, statements []catalogue.Statement) {
	b.editMu.Lock()
	defer b.editMu.Unlock()
	b.catalogue.Configure(settings)
	b.catalogue.SetConfig(statements, b.rules.Names)
	b.routeMu.Lock()
	b.changed(change{everything: true})
	b.routeMu.Unlock()
	b.discardHeld("")
}

// Topics lists the catalogued topics that a caller may read under filter, in order of name.
func (b *Broker) Topics(caller Caller, filter string) []catalogue.View {
	reader, held := b.reader(caller.Client), b.heldCounts()
	all := b.catalogue.List()
	views := all[:0]
	for _, v := range all {
		if v.Held, v.Topic = held[v.Topic], reader.nameOf(v.Topic); v.Topic != "" && topic.Overlap(filter, v.Topic) {
			views = append(views, v)
		}
	}
	slices.SortFunc(views, func(a, b catalogue.View) int { return cmp.Compare(a.Topic, b.Topic) })
	return views
}

// Find returns the topic that the caller would join by publishing text to $auto, or empty,
// and the closest topics. It changes nothing, and shows only what the caller may read.
func (b *Broker) Find(caller Caller, text string) (chosen string, candidates []catalogue.Candidate) {
	words, reader := b.catalogue.Read("", []byte(text)), b.reader(caller.Client)
	if chosen = b.catalogue.Choose(words, b.writer(caller.Client)); chosen != "" {
		chosen = reader.nameOf(chosen)
	}
	candidates = b.catalogue.Candidates(words, reader, maxCandidates)
	for i := range candidates {
		c := &candidates[i]
		c.Topic, c.Score = reader.nameOf(c.Topic), math.Round(c.Score*1000)/1000
	}
	return chosen, slices.DeleteFunc(candidates, func(c catalogue.Candidate) bool { return c.Topic == "" })
}
