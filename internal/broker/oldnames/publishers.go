package oldnames

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxPublishers bounds the pairs of forward and client.
	maxPublishers = 250_000
	// maxNames is how many names of one pair are told apart. Past it, only time ends the use.
	maxNames    = 256
	maxNameSize = 512
)

// A publisher is the record of one client that publishes through one forward.
type publisher struct {
	storage.OldName
	saved time.Time
}

type clientName struct{ client, name string }

// A Use is a topic with several names that a publisher reaches without a copy.
type Use struct {
	topic    virtualtopic.Topic
	forwards []uint64 // the lineages of those that its messages pass
}

// UseOf returns the Use of a resolved topic, if it is one.
func UseOf(to virtualtopic.Topic) (_ Use, ok bool) {
	if len(to.Names) < 2 || len(to.Copies) > 0 {
		return Use{}, false
	}
	use := Use{topic: to}
	for _, forward := range to.Forwards {
		use.forwards = append(use.forwards, forward.Lineage)
	}
	return use, true
}

// NotePublish records a message. If switches allows it, that also ends the client's use of the topic's
// other names. It reports whether the client has switched between names.
func (t *Tracker) NotePublish(clientID string, use Use, now time.Time, switches *rate.Limiter) (switched bool) {
	used := use.topic.Used
	t.mu.Lock()
	defer t.mu.Unlock()
	var left []*publisher
	if records := t.byClient[clientID]; records != nil {
		for _, forward := range use.topic.ForwardsTo() {
			if p := records[forward.Lineage]; p != nil && !p.OnNewName {
				left = append(left, p)
			}
		}
	}
	usesOtherName := slices.ContainsFunc(use.topic.Names, func(name string) bool {
		return name != used && len(t.byName[clientName{clientID, name}]) > 0
	})
	if (len(left) > 0 || usesOtherName) && switches.Allow() {
		for _, p := range left {
			p.OnNewName = true
			t.store.SaveOldName(p.OldName)
		}
		switched = t.endOtherNames(clientID, use) || len(left) > 0
	}
	for _, lineage := range use.forwards {
		p := t.byLineage[lineage][clientID]
		if p == nil && t.publishers >= maxPublishers {
			continue
		} else if p == nil {
			p = t.addPublisher(storage.OldName{Lineage: lineage, Client: clientID, OnNewName: true})
		}
		isNew := len(p.Names) <= maxNames && (len(used) <= maxNameSize || len(p.Names) == 0) && !slices.Contains(p.Names, used)
		if p.At = now; isNew {
			p.Names = append(p.Names, used)
			t.indexName(p, used)
		}
		if isNew || p.OnNewName || now.Sub(p.saved) > SaveEvery {
			switched = switched || p.OnNewName
			p.saved, p.OnNewName = now, false
			t.store.SaveOldName(p.OldName)
		}
	}
	return switched
}

// endOtherNames ends the client's use of the topic's names that a message did not need, and reports whether there were any.
func (t *Tracker) endOtherNames(clientID string, use Use) (ended bool) {
	for _, name := range use.topic.Names {
		for _, p := range slices.Clone(t.byName[clientName{clientID, name}]) {
			if slices.Contains(use.forwards, p.Lineage) || len(p.Names) > maxNames {
				continue
			}
			t.unindexName(p, name)
			if p.Names, ended = slices.DeleteFunc(p.Names, func(other string) bool { return other == name }), true; len(p.Names) == 0 {
				t.removePublisher(p)
			} else {
				t.store.SaveOldName(p.OldName)
			}
		}
	}
	return ended
}

// PublishesOldName implements virtualtopic.OldNameUse.
func (t *Tracker) PublishesOldName(forward *virtualtopic.Rule, clientID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.byLineage[forward.Lineage][clientID]
	return p != nil && !p.OnNewName
}

func (t *Tracker) addPublisher(record storage.OldName) *publisher {
	p := &publisher{record, record.At}
	putNested(t.byLineage, p.Lineage, p.Client, p)
	putNested(t.byClient, p.Client, p.Lineage, p)
	for _, name := range p.Names {
		t.indexName(p, name)
	}
	t.publishers++
	return p
}

func (t *Tracker) removePublisher(p *publisher) {
	for _, name := range p.Names {
		t.unindexName(p, name)
	}
	deleteNested(t.byLineage, p.Lineage, p.Client)
	deleteNested(t.byClient, p.Client, p.Lineage)
	t.publishers--
	t.store.DeleteOldName(p.OldName)
}

func (t *Tracker) indexName(p *publisher, name string) {
	key := clientName{p.Client, name}
	t.byName[key] = append(t.byName[key], p)
}

func (t *Tracker) unindexName(p *publisher, name string) {
	key := clientName{p.Client, name}
	if t.byName[key] = slices.DeleteFunc(t.byName[key], func(other *publisher) bool { return other == p }); len(t.byName[key]) == 0 {
		delete(t.byName, key)
	}
}

func putNested[A, B comparable, V *publisher | *wideFilter](m map[A]map[B]V, a A, b B, value V) {
	if m[a] == nil {
		m[a] = map[B]V{}
	}
	m[a][b] = value
}

func deleteNested[A, B comparable, V *publisher | *wideFilter](m map[A]map[B]V, a A, b B) {
	if delete(m[a], b); len(m[a]) == 0 {
		delete(m, a)
	}
}
